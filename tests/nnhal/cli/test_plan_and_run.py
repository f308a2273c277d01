import html
import json
from pathlib import Path

import numpy as np
import pytest

from hal import ModelBuilder, random_inputs, read_model, write_model
from tests.sim.report.test_report import text_of
from tests.support.devices import CHAIN_ANSWER, X, chain
from tests.support.litert import Op, Subgraph, Tensor, run_litert, tflite_file
from tests.support.shared import shared

TWO_DEVICES = """
devices:
  dsp: {latency: {per_invoke: 2 ms}, supports: {operations: [RELU, TANH]}}
  cpu: {latency: {per_invoke: 5 ms}}
"""
ON_THE_DSP = ("run", "chain.json", "--platform", "two.yaml", "--devices", "dsp")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model(chain(), "chain.json")
    np.save("x.npy", X)
    (tmp_path / "two.yaml").write_text(TWO_DEVICES)
    return tmp_path


def steps(outcome):
    assert outcome.status == 0, outcome.stderr
    return [(step["device"], step["operations"]) for step in outcome.json["steps"]]


def test_the_phone_has_four_devices(cli):
    devices = cli("devices", "--json").json["devices"]
    assert [(d["name"], d["type"], d["status"]) for d in devices] == [
        ("gpu", "GPU", "AVAILABLE"),
        ("dsp", "ACCELERATOR", "AVAILABLE"),
        ("npu", "ACCELERATOR", "AVAILABLE"),
        ("cpu", "CPU", "AVAILABLE"),
    ]


def test_a_plan_is_written_as_a_page_with_its_warnings(cli, tmp_path):
    b = ModelBuilder()
    write_model(b.build(b.tanh(b.input([None]))), tmp_path / "open.json")

    outcome = cli("plan", "open.json", "--html", "plan.html", "--json")

    assert (outcome.status, len(outcome.json["steps"])) == (0, 1)
    warning = outcome.stderr.splitlines()[0].removeprefix("warning: ")
    assert warning in html.unescape((tmp_path / "plan.html").read_text("utf-8"))


@pytest.mark.parametrize("source", ["chain.json", "two.yaml"])
def test_a_page_is_not_written_over_what_the_plan_reads(cli, tmp_path, source):
    before = (tmp_path / source).read_bytes()

    outcome = cli("plan", "chain.json", "--platform", "two.yaml", "--html", f"./{source}")

    assert (outcome.status, "would be lost" in outcome.stderr) == (2, True)
    assert (tmp_path / source).read_bytes() == before


def test_a_plan_shows_steps_refusals_the_baseline_and_what_would_help(cli):
    assert cli("plan", "chain.json", "--platform", "two.yaml", "--devices", "dsp").stdout == (
        "chain: 3 operations, 2 steps, placement order\n"
        "\n"
        "Predicted latency: 7.000 ms\n"
        "On the CPU alone:  5.000 ms\n"
        "\n"
        "step  device  operations  types           in (kB)  out (kB)  transfer (ms)  total (ms)\n"
        f"{'─' * 86}\n"
        "   0  dsp     0-1         1 RELU, 1 TANH      0.0       0.0          0.000       2.000\n"
        "   1  cpu     2           1 LOGISTIC          0.0       0.0          0.000       5.000\n"
        "\n"
        "declined by  operations  types       reason\n" + "─" * 64 + "\n"
        "dsp          2           1 LOGISTIC  LOGISTIC is not implemented\n"
        "\n"
        "If dsp took LOGISTIC (1 operation), the model would be 5.000 ms quicker.\n"
    )


def test_a_plans_page_says_which_flags_led_to_it(cli):
    cli("plan", "chain.json", "--platform", "two.yaml", "--devices", "dsp", "--html", "plan.html")

    text = text_of(Path("plan.html").read_text("utf-8"))
    assert "Run with --platform two.yaml , --devices dsp Predicted latency 7.000 ms" in text


def test_a_plan_by_androids_rule_that_loses_to_the_cpu_names_other_placements(cli):
    by_android, by_time = (
        cli("plan", "chain.json", "--platform", "two.yaml", "--placement", name, "--json").json
        for name in ("nnapi", "fastest")
    )

    assert by_android["latency_ms"] > by_android["cpu_only_ms"]
    assert "`--placement fastest`, or `--devices dsp`" in by_android["hints"][0]
    assert not by_time["hints"]


def test_the_environment_pins_operations(cli, monkeypatch):
    monkeypatch.setenv("OP_BACKEND_MAP", "0=cpu")
    for command in ("run", "plan"):
        outcome = cli(command, "chain.json", "--platform", "two.yaml", "--devices", "dsp", "--json")
        assert steps(outcome) == [("cpu", [0]), ("dsp", [1]), ("cpu", [2])]
    assert outcome.json["pins"] == [{"operation": 0, "setting": "OP_BACKEND_MAP 0=cpu"}]


def test_repeat_reports_the_last_steps_and_every_fallback(cli, folder):
    fault = "faults: [{device: dsp, kind: offline, at: 6 ms, duration: 20 ms}]"
    (folder / "two.yaml").write_text(TWO_DEVICES + fault)

    outcome = cli(
        *("run", "chain.json", "--platform", "two.yaml", "--devices", "dsp", "--repeat", 4),
        *("--input", "x.npy", "--output", "y.npz", "--trace", "t.json", "--profile", "--json"),
    )

    # Executions start at 0, 7, 17 and 27 ms.
    assert steps(outcome) == [("dsp", [0, 1]), ("cpu", [2])]
    assert [(f["source"], f["code"]) for f in outcome.json["fallbacks"]] == [
        ("dsp", "UNAVAILABLE_DEVICE")
    ] * 2
    assert [event["phase"] for event in outcome.json["profile"]].count("execute") == 3
    np.testing.assert_allclose(np.load("y.npz")["arr_0"], CHAIN_ANSWER, rtol=1e-6)
    events = json.loads((folder / "t.json").read_text())["traceEvents"]
    assert max(e["ts"] + e["dur"] for e in events if e["ph"] == "X") == 34_000


def test_an_interval_lets_a_restart_pass_between_executions(cli, folder):
    fault = "faults: [{device: dsp, kind: offline, at: 1 s, duration: 2 s}]"
    (folder / "two.yaml").write_text(TWO_DEVICES + fault)

    outcome = cli(*ON_THE_DSP, "--repeat", 5, "--interval", "1 s", "--json")

    assert (steps(outcome)[0][0], outcome.json["fell_back"]) == ("dsp", 2)


def test_repeats_report_their_mean_and_worst_latency(cli, folder):
    fault = "faults: [{device: cpu, kind: slowdown, factor: 5, nth: 2}]"
    (folder / "two.yaml").write_text(TWO_DEVICES + fault)

    run = ("run", "chain.json", "--platform", "two.yaml", "--devices", "cpu", "--json")
    document = cli(*run, "--repeat", 4).json

    usual_ms = document["latency_ms"]
    assert usual_ms > 0
    assert (document["mean_latency_ms"], document["max_latency_ms"]) == (2 * usual_ms, 5 * usual_ms)


def test_the_seed_also_decides_random_faults(cli, folder):
    fault = "faults: [{device: dsp, kind: error, probability: 50%}]"
    (folder / "two.yaml").write_text(TWO_DEVICES + fault)

    runs = [cli(*ON_THE_DSP, "--repeat", 20, "--seed", seed, "--json") for seed in range(3)]

    assert len({outcome.json["fell_back"] for outcome in runs}) > 1


def test_a_failure_names_its_execution_and_still_writes_the_trace(cli, folder):
    (folder / "two.yaml").write_text(TWO_DEVICES + "faults: [{device: dsp, kind: error, nth: 2}]")

    outcome = cli(
        *("run", "chain.json", "--platform", "two.yaml", "--devices", "dsp,cpu"),
        *("--fallback", "none", "--repeat", 3, "--trace", "t.json", "--output", "y.npz"),
    )

    assert (outcome.status, outcome.stdout, (folder / "y.npz").exists()) == (1, "", False)
    assert outcome.stderr.startswith("error: execution 2 of 3: dsp: execute failed")
    events = json.loads((folder / "t.json").read_text())["traceEvents"]
    assert [(e["name"], e["ts"]) for e in events if "fail" in e["name"] or e["name"] == "step"] == [
        ("step", 0),
        ("step", 2000),
        ("failed step", 7000),
        ("failed", 9000),
    ]


def test_the_json_of_a_failure_has_its_cause_and_what_ran_until_then(cli, folder):
    (folder / "two.yaml").write_text(TWO_DEVICES + "faults: [{device: cpu, kind: error}]")

    outcome = cli(
        *("run", "chain.json", "--platform", "two.yaml", "--devices", "dsp,cpu"),
        *("--fallback", "none", "--json"),
    )

    assert (outcome.status, outcome.json["error"]["code"]) == (1, "OP_FAILED")
    assert [step["device"] for step in outcome.json["steps"]] == ["dsp"]


def test_a_failed_compilation_leaves_its_error_in_the_trace(cli, folder):
    outcome = cli(*ON_THE_DSP, "--fallback", "none", "--trace", "t.json")

    (*_, event) = json.loads((folder / "t.json").read_text())["traceEvents"]
    assert (outcome.status, event["name"]) == (1, "failed")
    assert "LOGISTIC is not implemented" in event["args"]["reason"]


def test_no_dsp_behaves_as_it_states(cli):
    arguments = ["run", shared("acceptance/chain.json"), "--platform"]
    arguments += [shared("acceptance/no-dsp.yaml"), "--json", "--custom"]
    refused = cli(*arguments, "Runtime:DSP")
    assert (refused.status, refused.json["error"]["code"]) == (1, "UNAVAILABLE_DEVICE")
    assert "runtime DSP is not available" in refused.stderr
    assert steps(cli(*arguments, "runtime:aip")) == [("npu", [0, 1, 2])]


def test_mobilenet_gives_literts_answer_when_the_dsp_is_offline(cli, folder):
    file = shared("models/mobilenet_v2_1.0_224_uint8.tflite")
    (folder / "down.yaml").write_text(
        "devices: {dsp: {extends: dsp, availability: {status: OFFLINE}}}"
    )
    (expected,) = run_litert(file.read_bytes(), random_inputs(read_model(file)), "reference")

    working = cli("run", file, "--devices", "dsp,cpu", "--json")
    assert steps(working) == [("dsp", list(range(66)))]
    assert working.json["latency_ms"] > 0

    for flags in (["--devices", "cpu"], ["--platform", "down.yaml", "--devices", "dsp,cpu"]):
        outcome = cli("run", file, *flags, "--output", "y.npz", "--json")
        assert np.array_equal(np.load("y.npz")["arr_0"], expected)
    assert [(f["source"], f["target"]) for f in outcome.json["fallbacks"]] == [("dsp", "cpu")]


def test_an_unknown_operation_can_be_planned_and_simulated_but_not_run(cli, folder):
    x, y, z = (Tensor("float32", (1, 4)) for _ in range(3))
    graph = Subgraph([Op("RELU", [x], [y]), Op("AcmeWarp", [y], [z])])
    (folder / "odd.tflite").write_bytes(tflite_file(graph))
    stream = "{model: odd.tflite, arrival: {periodic: 10 Hz}, devices: [dsp]}"
    (folder / "s.yaml").write_text(f"{TWO_DEVICES}duration: 1 s\nstreams: {{s: {stream}}}")

    planned = cli("plan", "odd.tflite", "--platform", "two.yaml", "--devices", "dsp", "--json")
    simulated = cli("simulate", "s.yaml", "--json")
    refused = cli("run", "odd.tflite")

    assert steps(planned) == [("dsp", [0]), ("cpu", [1])]
    assert simulated.json["streams"]["s"]["latency_ms"]["mean"] == 7
    assert all("AcmeWarp" in o.stderr and "guess" in o.stderr for o in (planned, simulated))
    assert refused.status == 2
    assert "AcmeWarp" in refused.stderr


def test_a_dynamic_batch_takes_the_size_of_the_input(cli):
    write_model(chain((None, 4)), "batch.json")
    np.save("x.npy", np.tile(X, (3, 1)))
    outcome = cli("run", "batch.json", "--input", "x.npy", "--devices", "gpu", "--json")
    assert steps(outcome) == [("gpu", [0, 1, 2])]
    assert outcome.json["outputs"] == [{"dtype": "float32", "shape": [3, 4]}]


@pytest.mark.parametrize("command", ["plan", "run"])
def test_an_unknown_length_is_taken_as_1_with_a_warning_unless_an_input_gives_it(cli, command):
    write_model(chain((1, None)), "length.json")
    arguments = [command, "length.json", "--platform", "two.yaml", "--devices", "cpu", "--json"]

    guessed, told = cli(*arguments), cli(*arguments, "--input", "x.npy")

    assert [outcome.json["steps"][0]["input_bytes"] for outcome in (guessed, told)] == [4, 16]
    assert "[1, ?], which is taken as [1, 1]; to choose another, pass `--input`" in guessed.stderr
    assert not told.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.tflite", "missing.tflite: cannot read the file"),
        ("short.tflite", "short.tflite"),
        ("x.npy", "ends in .tflite, .onnx or .json"),
        ("zoo:mobilnet_v2", "did you mean"),
        ("chain.json --input wide.npy", "wide.npy: input 0: has shape [5], but the model takes"),
        ("chain.json --input x.npy --input x.npy", "takes 1 input, not 2"),
        ("chain.json --input chain.json", "chain.json: not a whole .npy or .npz file"),
        ("chain.json --input objects.npy", "objects.npy: the file holds pickled Python objects"),
        ("chain.json --output nowhere/y.npz", "cannot write the file"),
        ("chain.json --platform typo.yaml", "typo.yaml:2"),
        ("chain.json --devices dps", "did you mean `dsp`?"),
        ("chain.json --custom Runtime:DSP --fallback cpu", "cannot be combined"),
        ("chain.json --watchdog 5", "--watchdog"),
        ("chain.json --loop-timeout -1s", "--loop-timeout"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(cli, folder, arguments, message):
    (folder / "short.tflite").write_bytes(b"\x1c\0\0\0TFL3\0\0")
    (folder / "typo.yaml").write_text("devices:\n  dsp: {latncy: {}}\n")
    np.save("wide.npy", np.zeros(5, np.float32))
    np.save("objects.npy", np.array([{}]))
    outcome = cli("run", *arguments.split())
    assert (outcome.status, outcome.stdout, outcome.stderr.count("error:")) == (2, "", 1)
    assert message in outcome.stderr


def test_a_name_cannot_steer_the_terminal(cli):
    b = ModelBuilder("[red]\x1b[2J")
    write_model(b.build(b.relu(b.input((1,)))), "named.json")
    assert cli("plan", "named.json").stdout.startswith("[red]\\x1b[2J: 1 operation")


@pytest.mark.parametrize(("vouched", "is_told"), [("[]", True), ("[power]", False)])
def test_a_plan_says_when_its_energy_is_assumed(cli, vouched, is_told):
    device = f"{{latency: {{per_invoke: 1 ms}}, power: {{active: 2 W}}, measured: {vouched}}}"
    Path("one.yaml").write_text(f"devices: {{npu: {device}}}")

    outcome = cli("plan", "chain.json", "--platform", "one.yaml", "--devices", "npu")

    assert "Predicted energy:  2 mJ" in outcome.stdout
    assert ("an assumed power of npu" in outcome.stdout) is is_told


def test_a_run_warns_of_an_overflow_in_float16(cli):
    b = ModelBuilder()
    x = b.input([2])
    write_model(b.build(b.mul(x, x)), "square.json")
    np.save("large.npy", np.float32([1, 300]))
    run = ("run", "square.json", "--input", "large.npy", "--devices")

    assert "npu computed in float16, and gave NaN" in cli(*run, "npu", "--relaxed").stderr
    assert "float16" not in cli(*run, "cpu", "--relaxed").stderr
