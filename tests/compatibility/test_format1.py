"""One sample of each format 1 file. Never edit a sample to make a test pass."""

import functools
import json
import operator
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

from drivers import load_driver, load_model, load_platform
from drivers.kit.known_failures import read_known_failures
from nnhal.hosts.launching import InProcess, bench_for
from scripts.fields import sections
from sim import simulate
from sim.calibration import predict, predict_generation, read_measurements, read_profile
from tests.support import hosts
from tests.support.fields import command_of, described_paths, rows
from tests.support.litert import invoke

SAMPLES = Path(__file__).parent / "format1"

ON_THE_NPU = "model.json --platform platform.yaml --devices npu"
WRONG = "wrong_driver.py:WrongRelu --in-process"
# The commands whose output is in `results`.
COMMANDS = {
    "devices": "devices --platform platform.yaml",
    "plan": f"plan {ON_THE_NPU}",
    "run": f"run {ON_THE_NPU} --repeat 120 --profile",
    "run-failed": f"run {ON_THE_NPU} --fallback none",
    "simulate": "simulate scenario.yaml",
    "simulate-generation": "simulate generation.yaml",
    "plan-parallel": f"plan {ON_THE_NPU} --executor parallel",
    "sweep": "sweep scenario.yaml --vary streams.camera.fallback=cpu,next --seeds 2 --workers 1",
    "explore": "explore scenario.yaml --kinds hang --pairs 0",
    "calibrate": "calibrate --models networks.jsonl --measured times.csv --output fitted.yaml",
    "predict": "predict --models networks.jsonl --device calibrated.yaml",
    "predict-decoder": "predict --models decoder --device calibrated.yaml "
    "--precision w8a8 --prompt 8 --tokens 4",
    "conform": "conform cpu --cases cases.jsonl",
    "conform-failed": f"conform {WRONG} --only RELU/float32/1",
    "cases-export": "cases export new --format json --cases cases.jsonl",
    "cases-judge": "cases judge exported",
    "compare": f"compare model.json {WRONG}",
    "fuzz": f"fuzz {WRONG} --only RELU",
    "devices-chips": "devices",
    "plan-chips": "plan model.json --relaxed --devices npu",
    "plan-assumed": "plan model.json --relaxed --devices npu",
    "run-signature": "run model-with-blocks.json --devices cpu",
    "simulate-parallel": "simulate parallel.yaml",
    "sweep-chips": "sweep parallel.yaml --vary streams.both.fallback=none,cpu --workers 1",
    "calibrate-decoders": "calibrate --models decoders --measured decoders-times.csv "
    "--output fitted.yaml",
    "predict-intervals": "predict --models model.json --device gpu",
    "conform-groups": f"conform {WRONG} --cases resumed.jsonl",
    "conform-list": "conform cpu --cases cases.jsonl --list",
    "cases-export-layers": "cases export new --format onnx --model branches.json "
    "--device device.yaml",
    "compare-runs": "compare branches.json cpu",
    "fuzz-further": "fuzz cpu --only RELU --graphs 1",
    "ndk-build": "ndk build ndk",
}


@pytest.fixture
def copy(monkeypatch, tmp_path):
    """Work in a copy of the samples."""
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "copy"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def stored(name):
    return json.loads((SAMPLES / "results" / f"{name}.json").read_text())


def test_a_device():
    driver = load_driver(SAMPLES / "device.yaml")
    assert (driver.runtime, driver.version, driver.feature_level) == ("NPU", "2.1", 30)


def test_a_device_from_a_data_sheet():
    latency = load_driver(SAMPLES / "datasheet.yaml").device.latency
    assert (latency.memory_bandwidth, latency.rates["int8"]["SOFTMAX"]) == (25.6e9, 10e9)


def test_a_model_with_a_signature_and_weights_in_blocks():
    model = load_model(SAMPLES / "model-with-blocks.json")
    result = load_platform(SAMPLES / "platform.yaml").run(model, [[0.25, 0, 0, 255]])
    assert (model.signature, model.inputs[0].alias) == ("serving_default", "x")
    assert result.outputs[0].tolist() == [[1019]]


def test_a_platform_and_a_model():
    runtime = load_platform(SAMPLES / "platform.yaml")
    result = runtime.run(load_model(SAMPLES / "model.json"), [[-1.0, 2.0]], devices="npu")
    assert result.outputs[0].tolist() == [[0.5, 2]]
    assert result.latency_ms == 1 + 0.5 + 3


def test_cases(cli):
    assert cli("conform", "cpu", "--cases", SAMPLES / "cases.jsonl", "--json").json["passed"] == 1


def test_an_exported_folder(cli):
    judged = cli("cases", "judge", SAMPLES / "exported", "--json").json
    assert (judged["passed"], judged["failed"], judged["unsupported"]) == (1, 1, 1)


def test_an_exported_folder_with_digests(cli):
    judged = cli("cases", "judge", SAMPLES / "exported-digests", "--json").json
    assert (judged["ok"], judged["passed"]) == (True, 1)


def test_an_exported_folder_of_layers(cli):
    judged = cli("cases", "judge", SAMPLES / "exported-layers", "--json").json
    assert (judged["passed"], judged["ok"]) == (3, True)


def test_a_resumed_folder(cli, copy):
    command = f"conform {WRONG} --cases resumed.jsonl --resume resumed --json".split()
    # Only the versions that began a run may go on with it.
    settings = json.loads(Path("resumed/run.json").read_text())
    settings |= {"nnhal": version("nnhal"), "NumPy": version("numpy")}
    Path("resumed/run.json").write_text(json.dumps(settings))

    done = cli(*command)

    assert "has 2 of the 3 results already" in done.stderr
    assert (done.json["passed"], done.json["failed"]) == (1, 2)


def test_a_command_driver():
    driver = load_driver(SAMPLES / "command.yaml", allow_code=True)
    model = load_model(SAMPLES / "model.json")
    assert (driver.name, driver.version) == ("copier", "3")
    assert not any(driver.supported_operations(model))


def test_known_failures():
    assert read_known_failures(SAMPLES / "known-failures.yaml") == {
        "ADD/float32": "RELU6 has no upper limit"
    }


def test_a_scenario(cli):
    camera = cli("simulate", SAMPLES / "scenario.yaml", "--json").json["streams"]["camera"]
    assert (camera["arrived"], camera["completed"], camera["fell_back"]) == (100, 100, 20)
    # 80 requests take 1.5 + 3 ms, and 20 take two steps of 3 ms on the CPU.
    assert camera["latency_ms"]["mean"] == pytest.approx(4.8)


def test_a_scenario_that_generates_beside_known_times():
    streams = simulate(SAMPLES / "generation.yaml").streams
    # Each pass takes 2 ms, and a prompt of 8 tokens is two chunks.
    assert (streams["chat"]["first_token_ms"]["max"], streams["chat"]["tokens_per_s"]) == (4, 500)
    assert (streams["chat"]["tokens"], streams["camera"]["latency_ms"]["max"]) == (3 + 5, 12)


def test_a_parallel_scenario_that_replays_a_column():
    both = simulate(SAMPLES / "parallel.yaml", overrides={"faults": []}).requests["both"]
    # The NPU's 2 ms pass during the CPU's 3 ms, and the second request waits 2 ms for the first.
    assert both.latency_ns.tolist() == [3e6, 5e6, 3e6]


def test_a_replay():
    taps = simulate(SAMPLES / "replay.yaml", overrides={"faults": []}).requests["taps"]
    # Each takes 3 ms, and the second waits 2 ms for the first.
    assert taps.latency_ns.tolist() == [3e6, 5e6, 3e6]


def test_a_layer_list_and_its_times():
    first, *others = read_measurements(SAMPLES / "times.csv", SAMPLES / "networks.jsonl")
    assert (first.name, round(first.latency_ns), len(others)) == ("conv-8-8", 1_073_728, 5)
    assert first.work.outputs[0].shape == (1, 8, 8, 8)


def test_a_calibrated_device():
    # Its times were 1 ms, and 1 ns for each of this layer's 2 * 32 * 32 * 16 * 72 operations.
    predicted_ms = predict(SAMPLES / "networks.jsonl", SAMPLES / "calibrated.yaml")
    assert predicted_ms["conv-32-16"] == pytest.approx(3.359, rel=0.01)


def test_a_decoder_and_its_times():
    prefill, decoding = read_measurements(SAMPLES / "decoder-times.csv", SAMPLES / "decoder")
    assert (prefill.name, prefill.latency_ns, decoding.latency_ns) == ("decoder", 250e6, 80e6)
    assert decoding.work.outputs[0].shape == (1, 1000)


def test_a_device_that_was_calibrated_on_decoders():
    # Its times were 10 ms a layer to the first token, and 2.5 ms a layer for each other.
    device, counts = SAMPLES / "calibrated-decoders.yaml", {"prompt": 128, "tokens": 64}
    times = predict_generation(SAMPLES / "decoders", device, precision="w8a8", **counts)["middle"]
    assert (times.first_token_ms, times.tokens_per_s) == pytest.approx((40, 100), rel=0.1)


def test_a_profile_from_ai_hub():
    measurements = read_profile(SAMPLES / "hub-profile.json", SAMPLES / "model.json")
    assert [each.latency_ns for each in measurements] == [10_000, 40_000]


def test_a_profile():
    measurements = read_profile(SAMPLES / "profile.txt", SAMPLES / "model.json")
    assert [each.latency_ns for each in measurements] == [250_000, 750_000]


def test_the_columns_of_written_tables(cli, copy):
    for name in ("simulate", "simulate-generation", "sweep"):
        cli(*COMMANDS[name].split(), "--csv", "now.csv")
        assert set(header(f"results/{name}.csv")) <= set(header("now.csv"))


def header(path):
    return Path(path).read_text("utf-8-sig").splitlines()[0].split(",")


def fields(document, path=()):
    """The path of every field. The resolved scenario is covered by its own sample."""
    if isinstance(document, dict) and path != ("scenario",):
        return {path}.union(*(fields(value, (*path, key)) for key, value in document.items()))
    if isinstance(document, list):
        return {path}.union(*(fields(item, (*path, "[]")) for item in document))
    return {path}


@pytest.mark.parametrize("name", COMMANDS)
def test_results_keep_their_fields(cli, copy, name):
    assert fields(stored(name)) <= fields(cli(*COMMANDS[name].split(), "--json").json)


def report_of_exec():
    faulty = hosts.platform({"kind": "error", "nth": 3}, supports={"except": ["SQRT"]})
    with InProcess(bench_for(faulty, **hosts.NAMES)) as npu:
        interpreter = hosts.interpreter_of(hosts.small_tflite())
        invoke(interpreter, [hosts.X])
        with pytest.raises(RuntimeError):
            interpreter.invoke()
        return npu.summary().to_json()


def test_the_report_of_exec_keeps_its_fields(copy):
    report = report_of_exec()
    assert fields(stored("exec")) <= fields(report)
    assert described_paths("exec", report)


def exploration_of_exec(cli):
    Path("small.tflite").write_bytes(hosts.small_tflite())
    application = hosts.application("litert_app", "small.tflite", "out.npy", hosts.DELEGATE)
    flags = f"--explore --kinds slowdown --delegate {hosts.DELEGATE}=gpu --json".split()
    return cli("exec", *flags, "--", *application).json


@pytest.mark.slow
def test_the_exploration_of_exec_keeps_its_fields(cli, copy):
    assert fields(stored("exec-explore")) <= fields(exploration_of_exec(cli))


def test_every_field_in_the_manual_has_a_sample():
    commands = {name: command_of(line.split()) for name, line in COMMANDS.items()}
    commands |= {"exec": "exec", "exec-explore": "exec --explore"}
    sampled = {
        (owner, path)
        for name, command in commands.items()
        for path in described_paths(command, stored(name))
        for owner in (command, "*")
    }
    missing = [
        f"{section['title']}: {'.'.join(path)}"
        for section in sections()
        for path, _ in rows(section)
        if not any((command, path) in sampled for command in section["of"])
    ]
    assert not missing


@pytest.mark.parametrize("path", [[], ["streams", "camera"], ["streams", "camera", "plan", 0]])
def test_a_field_that_the_manual_lacks_is_noticed(path):
    result = stored("simulate")
    functools.reduce(operator.getitem, path, result)["novel"] = 1
    with pytest.raises(AssertionError, match=r"prints `[\w.]*novel`"):
        described_paths("simulate", result)
