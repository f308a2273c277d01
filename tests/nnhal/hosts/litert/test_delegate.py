"""What the delegate takes, and what it computes."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hal
from drivers import CpuDriver
from drivers.kit import generation
from hal.formats.tflite.reader import model_from_tflite
from hal.formats.tflite.writer import model_to_tflite
from nnhal.hosts.litert.options import LAYOUTS
from tests.support.hosts import (
    ABS_SQRT_NEG,
    DELEGATE,
    X,
    assert_same_bits,
    declined,
    interpreter_of,
    small_tflite,
)
from tests.support.litert import (
    Op,
    Subgraph,
    Tensor,
    constant,
    fed,
    invoke,
    run_litert,
    tflite_file,
)
from tests.support.shared import SHARED, shared

pytestmark = pytest.mark.filterwarnings("ignore:the application never reached")
ORACLE = hal.Runtime([CpuDriver()])


def test_the_device_computes_the_graph_in_one_step(hosts):
    npu = hosts()

    (y,) = invoke(interpreter_of(small_tflite()), [X])

    summary = npu.summary()
    assert y.tolist() == ABS_SQRT_NEG
    assert summary.steps == {"npu": 1}
    assert summary.latency_ms("npu")["total"] == 2
    assert summary.plug_ins[0]["options"] == {"backend_type": "htp"}


def test_litert_runs_what_the_device_declines(hosts):
    npu = hosts(supports={"except": ["SQRT"]})

    (y,) = invoke(interpreter_of(small_tflite()), [X])

    assert y.tolist() == ABS_SQRT_NEG
    assert npu.summary().steps == {"npu": 2}
    assert declined(npu) == {"SQRT": "SQRT is not implemented"}


@pytest.mark.parametrize(("relaxed", "steps"), [(False, 0), (True, 1)])
def test_a_float16_device_takes_float32_only_when_relaxed(hosts, relaxed, steps):
    npu = hosts(
        supports={"float32": "relaxed"}, compute={"float16": True}, switches={"relaxed": relaxed}
    )

    (y,) = invoke(interpreter_of(small_tflite()), [np.full((1, 4), 2, np.float32)])

    assert npu.summary().steps == {"npu": steps}
    assert y[0, 0] == -np.sqrt(np.float16(2) if relaxed else np.float32(2))


@pytest.mark.filterwarnings("ignore:npu computed in float16")
def test_an_overflow_of_float16_is_told(hosts):
    npu = hosts(compute={"float16": True}, switches={"relaxed": True})

    (y,) = invoke(interpreter_of(small_tflite()), [X * 1e6])

    assert np.isinf(y).any()
    assert "NaN or infinity" in npu.summary().warnings[0]


def test_each_library_stands_for_its_own_device(nnhal_hosts):
    devices = {"npu": {"supports": {"operations": ["ABS"]}}, "gpu": {}}
    both = nnhal_hosts({"devices": devices}, delegates={DELEGATE: "npu", "libgpu.so": "gpu"})

    invoke(interpreter_of(small_tflite(), f"/opt/vendor/{DELEGATE}"), [X])
    on_gpu = interpreter_of(small_tflite(), "libgpu.so")
    for _ in range(2):
        invoke(on_gpu, [X])

    assert both.summary().steps == {"npu": 1, "gpu": 2}


@pytest.mark.parametrize("supports", [{"dynamic_shapes": False}, {"except": ["SQRT"]}], ids=str)
def test_inputs_can_be_resized(hosts, supports):
    npu = hosts(supports=supports)
    interpreter = interpreter_of(small_tflite())

    for rows in (1, 3, 2):
        (y,) = invoke(interpreter, [np.repeat(X, rows, axis=0)])
        assert y.tolist() == ABS_SQRT_NEG * rows

    assert npu.summary().steps["npu"] >= 3


def test_an_output_whose_shape_depends_on_values(hosts):
    npu = hosts(supports={"except": ["NEG"]})
    mask, places, y = fed([True] * 3), Tensor("int64", (None, 1)), Tensor("int64", (None, 1))
    graph = Subgraph([Op("WHERE", [mask], [places]), Op("NEG", [places], [y])])
    interpreter = interpreter_of(tflite_file(graph))

    for given, expected in ([0, 1, 1], [[-1], [-2]]), ([0, 0, 0], []), ([0, 0, 1], [[-2]]):
        assert invoke(interpreter, [np.array(given, bool)])[0].tolist() == expected

    assert npu.summary().steps == {"npu": 3}


def test_float16_weights_stay_constants_in_every_partition(hosts):
    npu = hosts(supports={"variable_weights": False, "except": ["NEG"]})
    x, halves = fed([[1.0, 2.0]]), constant([[1, 0], [1, 1]], "float16")
    weights, a, b, y = Tensor("float32", (2, 2)), x.like(), x.like(), x.like()
    ops = [
        Op("DEQUANTIZE", [halves], [weights]),
        Op("FULLY_CONNECTED", [x, weights, None], [a]),
        Op("NEG", [a], [b]),
        Op("FULLY_CONNECTED", [b, weights, None], [y]),
    ]

    (result,) = invoke(interpreter_of(tflite_file(Subgraph(ops))), [x.value])

    assert result.tolist() == [[-1, -4]]
    assert npu.summary().steps == {"npu": 2}


def test_litert_keeps_and_resets_recurrent_state(hosts):
    npu = hosts()
    x, state = fed([[1.0]]), Tensor("float32", (1, 1), variable=True)
    rnn = Op("RNN", [x, [[1.0]], [[2.0]], [0.0], state], [x.like()])
    interpreter = interpreter_of(tflite_file(Subgraph([rnn])))

    sums = [invoke(interpreter, [x.value])[0].item() for _ in range(3)]
    interpreter.reset_all_variables()

    assert [*sums, invoke(interpreter, [x.value])[0].item()] == [1, 3, 7, 1]
    assert npu.summary().steps == {"npu": 4}


def test_threads_with_an_interpreter_each(hosts):
    npu = hosts()

    def work(scale):
        interpreter = interpreter_of(small_tflite())
        return {invoke(interpreter, [X * scale**2])[0][0, 3] for _ in range(20)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [1, 2, 3, 4])) == [{-3}, {-6}, {-9}, {-12}]
    assert npu.summary().steps == {"npu": 80}


@pytest.mark.parametrize(
    ("name", "operation", "reason"),
    [
        ("quant_spec", "FULLY_CONNECTED", "quant_spec"),
        ("dynamic_wi4b32_afp32", "FULLY_CONNECTED", "in blocks"),
        ("with_if", "IF", "control flow"),
    ],
)
def test_what_the_delegate_cannot_read_stays_with_litert(hosts, name, operation, reason):
    npu = hosts()

    interpreter_of(shared(f"faults/tflite/{name}.tflite").read_bytes())

    assert reason in declined(npu)[operation]


def weights(*shape):
    return np.linspace(-1, 2, np.prod(shape), dtype=np.float32).reshape(shape)


def state(size=2):
    return Tensor("float32", (1, size), variable=True)


GATES = [*[weights(2, 2)] * 8, *[None] * 3, *[weights(2)] * 4, None, None]
CLIPPED = {"fused_activation_function": "TANH", "cell_clip": 0.25}
ROW, STEPS = fed(weights(1, 2)), fed(weights(3, 1, 2))
# Operations with the options that the sweep below does not reach.
UNDRAWN = {
    "LocalResponseNormalization": Op(
        "LOCAL_RESPONSE_NORMALIZATION",
        [fed(weights(1, 1, 1, 6))],
        [Tensor("float32", (1, 1, 1, 6))],
        radius=1,
        bias=2.0,
        alpha=3.0,
        beta=0.5,
    ),
    "SVDF": Op(
        "SVDF",
        [ROW, weights(4, 2), weights(4, 3), weights(2), state(12)],
        [ROW.like()],
        rank=2,
        fused_activation_function="RELU",
    ),
    "LSTM": Op("LSTM", [ROW, *GATES, state(), state()], [ROW.like()], **CLIPPED),
    "BidirectionalSequenceLSTM": Op(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        [STEPS, *GATES, *GATES, *(state() for _ in range(4)), *[None] * 9],
        [STEPS.like((3, 1, 4))],
        merge_outputs=True,
        time_major=True,
        **CLIPPED,
    ),
}


@pytest.mark.parametrize("table", UNDRAWN)
def test_options_mean_what_they_do_to_litert(hosts, table):
    npu, graph = hosts(), Subgraph([UNDRAWN[table]])
    contents = tflite_file(graph)

    (y,) = invoke(interpreter_of(contents), graph.values)

    # The reference kernel's normalisation leaves out the last element of its window.
    (expected,) = run_litert(contents, graph.values, "optimized")
    np.testing.assert_allclose(y, expected, atol=1e-5)
    assert npu.summary().steps == {"npu": 1}


def files_of_single_operations():
    """One for each operation, and several where LiteRT has options."""
    for declaration in generation.testable_operations():
        for number, flavour in enumerate(generation.flavours_of(declaration)[:4]):
            try:
                case = generation.single_case(declaration, flavour, number, seed=0)
                contents = model_to_tflite(case.model)
                model = model_from_tflite(contents)
                inputs = [x for x in case.inputs if x is not None][: len(model.inputs)]
                run_litert(contents, inputs)
                yield case.name, contents, inputs, ORACLE.run(model, *inputs).outputs
            except (generation.Unsuitable, hal.HalError, RuntimeError, ValueError):
                continue


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_every_operation_gives_what_its_file_does(hosts, monkeypatch):
    """The options come from LiteRT's structures here, and from the file's tables there."""
    from nnhal.hosts.litert import options

    npu, tables, structure_of = hosts(), set(), options.structure_of
    monkeypatch.setattr(options, "structure_of", lambda t: tables.add(t) or structure_of(t))

    for name, contents, inputs, expected in files_of_single_operations():
        assert_same_bits(invoke(interpreter_of(contents), inputs), expected, name)

    unexpected = {
        n: why for n, why in declined(npu).items() if not re.search("flow|passes no", why)
    }
    assert not unexpected
    assert set(LAYOUTS) - tables <= set(UNDRAWN)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(SHARED.glob("models/*.tflite")), ids=lambda path: path.stem)
def test_a_shared_model_gives_nnhals_bits(hosts, path):
    npu = hosts()
    model = hal.read_model(path).with_input_shapes()
    inputs = hal.random_inputs(model)

    outputs = invoke(interpreter_of(path.read_bytes()), inputs)

    assert_same_bits(outputs, ORACLE.run(model, *inputs).outputs)
    assert (npu.summary().steps, declined(npu)) == ({"npu": 1}, {})


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(SHARED.glob("models/*.tflite")), ids=lambda path: path.stem)
def test_a_shared_model_runs_on_the_shipped_npu(nnhal_hosts, path):
    npu = nnhal_hosts("phone", delegates={DELEGATE: "npu"}, relaxed=True)
    inputs = hal.random_inputs(hal.read_model(path).with_input_shapes())

    outputs = invoke(interpreter_of(path.read_bytes()), inputs)

    expected = run_litert(path.read_bytes(), inputs, "xnnpack")
    assert [(y.dtype, y.shape) for y in outputs] == [(y.dtype, y.shape) for y in expected]
    assert bool(npu.summary().steps["npu"]) == bool(npu.summary().graphs[0]["taken"])
