"""`--signature`, `--dim` and `--shape`, in every command and in scenarios."""

import numpy as np
import pytest

import sim
from drivers import load_model
from hal import BadInput, HalWarning, ModelBuilder, OperandType, write_model
from hal.io.yaml_files import write_yaml
from tests.support.shared import shared

# Each token costs one multiplication of 8 by 8, which is 128 operations and so 1 ms.
DEVICE = {"latency": {"rates": "0.128 MOPS"}}


def text_model():
    """It flattens its input by a shape that it computes, as converted text models do."""
    b = ModelBuilder()
    x = b.input([None, None, 8], name="tokens.1")
    sizes = b.apply(
        "SLICE", b.apply("litert.SHAPE", x, out_type=OperandType.TENSOR_INT32), [1], [1]
    )
    rows = b.apply("RESHAPE", x, b.apply("litert.CONCATENATION", [sizes, b.constant([-1])], axis=0))
    return b.build(b.apply("FULLY_CONNECTED", rows, np.eye(8, dtype=np.float32), np.zeros(8, "f")))


def fixed_model(rows=2):
    b = ModelBuilder()
    x = b.input([rows, 8])
    return b.build(b.apply("FULLY_CONNECTED", x, np.eye(8, dtype=np.float32), np.zeros(8, "f")))


def scenario(text=(), **keys):
    streams = {
        "text": {"model": "models/text.tflite", "arrival": {"periodic": "1 Hz"}, **dict(text)},
        "fixed": {"model": "models/fixed.json", "arrival": {"periodic": "1 Hz", "start": "0.5 s"}},
    }
    return {"duration": "1 s", "devices": {"cpu": DEVICE}, "streams": streams, **keys}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    write_model(text_model(), "models/text.tflite")
    write_model(fixed_model(), "models/fixed.json")
    write_yaml("device.yaml", DEVICE)
    write_yaml("study.yaml", scenario())
    rows = ["network,latency_ms", "text,100"]
    for count in range(3, 7):
        write_model(fixed_model(count), f"models/fixed{count}.json")
        rows.append(f"fixed{count},{count}")
    (tmp_path / "times.csv").write_text("\n".join(rows))


COMMANDS = [
    "plan models/text.tflite --platform study.yaml",
    "run models/text.tflite --platform study.yaml",
    "compare models/text.tflite cpu --in-process",
    "predict --models models --device device.yaml",
    "calibrate --models models --measured times.csv --output fitted.yaml",
    "simulate study.yaml",
    "explore study.yaml --kinds slowdown --pairs 0",
    pytest.param("sweep study.yaml --seeds 1 --no-cache", marks=pytest.mark.slow),
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_warns_of_an_assumed_length_unless_it_is_given(cli, command):
    assumed, given = cli(*command.split()), cli(*command.split(), "--shape", "tokens.1=1x100x8")

    assert assumed.stderr.count("[?, ?, 8], which is taken as [1, 1, 8]") == 1
    assert "`--dim sequence=N` or `--shape tokens.1=NxNx8`" in assumed.stderr
    assert (given.status, "taken as" in given.stderr) == (0, False), given.stderr


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("flag", ["--dim=tokens=4", "--shape=words=1x4x8", "--signature=decode"])
def test_every_command_refuses_a_name_that_no_model_has(cli, command, flag):
    outcome = cli(*command.split(), flag)

    assert outcome.status == 2
    assert "the model has no " in outcome.stderr
    assert f"`{flag.split('=')[1]}`" in outcome.stderr


@pytest.mark.parametrize(
    "flags", [["--dim", "batch=1,sequence=100"], ["--shape", "tokens.1=1,100,8"]]
)
def test_every_command_costs_the_length_that_was_given(cli, flags):
    plan, run, predict, simulate = (
        cli(*COMMANDS[n].split(), "--json", *flags) for n in (0, 1, 3, 5)
    )

    assert run.json["outputs"][0]["shape"] == [100, 8]
    assert [
        plan.json["latency_ms"],
        run.json["latency_ms"],
        predict.json["latency_ms"]["text"],
        simulate.json["streams"]["text"]["latency_ms"]["max"],
    ] == pytest.approx([100] * 4, rel=0.02)
    assert predict.json["latency_ms"]["fixed"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--dim=128", "needs a name and a value"),
        ("--dim=sequence=many", "`many` is not a size"),
        ("--dim=sequence=1,sequence=2", "`sequence` is given twice"),
        ("--dim=sequence=9999999999", "over the limit"),
        ("--shape=0=1xNx8", "`1xNx8` is not a shape"),
    ],
)
def test_a_flag_that_cannot_be_used_says_why(cli, flag, message):
    outcome = cli("plan", "models/text.tflite", flag)

    assert (outcome.status, message in outcome.stderr) == (2, True)


@pytest.mark.filterwarnings("ignore::hal.HalWarning")
def test_a_stream_outranks_its_scenario_and_a_flag_outranks_both(cli):
    both = scenario({"dims": {"sequence": 20}}, dims={"sequence": 10})
    write_yaml("both.yaml", both)

    results = [
        sim.simulate(scenario(dims={"sequence": 10})).to_json(),
        sim.simulate(both).to_json(),
        cli("simulate", "both.yaml", "--dim", "sequence=30", "--json").json,
    ]

    latencies_ms = [each["streams"]["text"]["latency_ms"]["max"] for each in results]
    assert latencies_ms == pytest.approx([10, 20, 30], rel=0.02)


def test_the_result_keeps_the_warning_even_if_the_model_was_read_before():
    for _ in range(2):
        with pytest.warns(HalWarning, match="stream text: input 0"):
            (warning,) = sim.simulate(scenario()).to_json()["warnings"]
        assert "which is taken as [1, 1, 8]" in warning


def test_a_stream_must_have_the_names_that_it_gives_itself():
    overrides = {"streams.fixed.dims.sequence": 4}

    with pytest.raises(BadInput, match=r"streams\.fixed.* no unknown size `sequence`"):
        sim.simulate(scenario(), overrides=overrides)


def test_a_model_that_cannot_follow_a_shared_batch_says_so(cli):
    outcome = cli(*COMMANDS[3].split(), "--dim", "batch=4")

    assert "fixed: its batch is not an unknown size" in outcome.stderr


def test_a_model_from_python_takes_a_shape_too():
    result = sim.simulate(scenario({"model": text_model(), "shapes": {"tokens.1": [1, 50, 8]}}))

    assert result.streams["text"]["latency_ms"]["max"] == pytest.approx(50, rel=0.02)


def test_shapes_that_the_model_computes_are_known_once_its_inputs_are():
    model = load_model("models/text.tflite", shapes={"0": [1, 5, 8]})

    assert model.outputs[0].shape == (5, 8)


def test_a_size_that_depends_on_the_data_is_costed_as_1_with_a_warning(cli):
    b = ModelBuilder()
    found = b.apply("litert.WHERE", b.input([4, 4], OperandType.TENSOR_BOOL8))
    write_model(b.build(found), "where.json")

    assert "in the costs, [?, 2] is taken as [1, 2]" in cli("plan", "where.json").stderr


def test_the_signature_is_for_the_streams_that_have_it(cli):
    path = shared("faults/tflite/toy_model_with_kv_cache_multi_signature.tflite")
    write_yaml("two.yaml", scenario({"model": str(path)}))

    first, second = (
        cli("simulate", "two.yaml", "--json", *flags).json
        for flags in ([], ["--signature", "signature_2"])
    )

    assert "the first is taken" in first["warnings"][0]
    assert (second["warnings"], second["scenario"]["signature"]) == ([], "signature_2")
