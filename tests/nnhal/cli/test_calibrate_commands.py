import pytest

from drivers import load_model
from hal.formats.model_files import write_model
from sim.calibration.layer_lists import read_layer_list
from tests.support.networks import chain, measure, varied_networks, write_layer_list


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Model files and a table of their times, in the working folder."""
    monkeypatch.chdir(tmp_path)
    layer_list = write_layer_list(tmp_path / "nets.jsonl", varied_networks(32))
    (tmp_path / "models").mkdir()
    for name, network in read_layer_list(layer_list).items():
        write_model(network.model(), f"models/{name}.tflite")
    times_ms = {m.name: m.latency_ns / 1e6 for m in measure(layer_list)}
    rows = "".join(f"{name},{time_ms}\n" for name, time_ms in times_ms.items())
    (tmp_path / "times.csv").write_text("network,latency_ms\n" + rows)
    return times_ms


def test_predict_and_plan_agree_with_what_was_calibrated(cli, files, tmp_path):
    inputs = ("--models", "models", "--measured", "times.csv")
    outcome = cli("calibrate", *inputs, "--output", "chip.yaml", "--plot", "fit.svg")
    assert outcome.status == 0
    assert all(text in outcome.stdout for text in ("FLOPs only", "not identified", "5 folds"))
    assert "<svg" in (tmp_path / "fit.svg").read_text()

    predicted = cli("predict", "--models", "nets.jsonl", "--device", "chip.yaml", "--json")
    assert predicted.stderr == ""
    assert predicted.json["latency_ms"] == pytest.approx(files, rel=0.03)

    (tmp_path / "board.yaml").write_text("devices: {chip: {extends: chip.yaml}}")
    plan = cli("plan", "models/net3.tflite", "--platform=board.yaml", "--devices=chip", "--json")
    assert plan.json["latency_ms"] == pytest.approx(predicted.json["latency_ms"]["net3"])


def test_calibrate_reports_in_json(cli, files):
    arguments = ("--models", "nets.jsonl", "--measured", "times.csv", "--output", "chip.yaml")
    document = cli("calibrate", *arguments, "--json").json
    assert {row["name"]: row["measured_ms"] for row in document["held_out"]} == pytest.approx(files)
    assert document["latency"]["calibration"]["source"] == "times.csv"


def test_predict_warns_of_a_model_that_the_device_was_not_made_for(cli, tmp_path):
    network = chain("tiny", 4, 4, ["CONV_2D"], "TENSOR_FLOAT32")
    models = write_layer_list(tmp_path / "nets.jsonl", [network])
    outcome = cli("predict", "--models", models, "--device", "dsp")
    assert outcome.status == 0
    assert "tiny: dsp would decline it (TENSOR_FLOAT32 is not supported)" in outcome.stderr
    assert "tiny: outside the range" in outcome.stderr


def test_predict_needs_a_driver_that_estimates(cli):
    outcome = cli("predict", "--models", "zoo:kws", "--device", "drivers.cpu.driver:CpuDriver")
    assert (outcome.status, "does not estimate" in outcome.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output x.yaml", "give either --measured"),
        ("--output x.yaml --measured t.csv", "--models is missing"),
        ("--output t.csv --measured t.csv --models m", "name ends in .yaml"),
        ("--output x.yaml --measured t.csv --models m --plot x.gif", "a plot's name ends in"),
        ("--output no/x.yaml --measured t.csv --models m", "cannot write the file"),
        ("--output x.yaml --time x.yaml", "the device that is being timed"),
        ("--output x.yaml --time cpu --extends npuu", "did you mean `npu`?"),
        ("--output x.yaml --measured t.csv --models m", "m: no such folder or file"),
    ],
)
def test_bad_options_write_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("network,latency_ms\na,1\n")
    outcome = cli("calibrate", *arguments.split())
    assert (outcome.status, message in outcome.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.fixture
def two_sets(tmp_path, monkeypatch):
    """Two layer lists whose networks have the same names, and a table for each."""
    monkeypatch.chdir(tmp_path)
    for name, networks in (("a", varied_networks(3)), ("b", varied_networks(6))):
        times = measure(write_layer_list(tmp_path / f"{name}.jsonl", networks))
        rows = "".join(f"{m.name},{m.latency_ns / 1e3},9\n" for m in times)
        (tmp_path / f"{name}.csv").write_text("model,NPU (µs),GPU (ms)\n" + rows)
    return ["calibrate", "--output=chip.yaml", "--models=a.jsonl", "--models=b.jsonl"]


def test_repeated_tables_go_with_their_own_models_and_say_what_was_read(cli, two_sets):
    tables = ("--measured=a.csv", "--measured=b.csv")
    assert "`--column NAME`" in cli(*two_sets, *tables).stderr
    assert "`net0` is in both" in cli(*two_sets, tables[1], "--column=npu").stderr

    shown = cli(*two_sets, *tables, "--column=npu").stdout
    assert "b.csv: read the column `NPU (µs)` as us" in shown
    document = cli(*two_sets, *tables, "--column=npu", "--json").json
    assert len(document["held_out"]) == 9
    assert document["columns"][0] == {"file": "a.csv", "column": "NPU (µs)", "unit": "us"}


def test_predict_takes_several_sources(cli):
    outcome = cli("predict", "--models=zoo:kws", "--models=zoo:kws_int8", "--device=cpu", "--json")
    assert list(outcome.json["latency_ms"]) == ["zoo:kws", "zoo:kws_int8"]


@pytest.mark.parametrize(
    "text",
    [
        "streams: {}\n",
        "latency: {per_invoke: 1 ms}\n",
        "latency: {calibration: {source: old}}\nsupports: {max_rank: 4}\n",
        "not: [yaml\n",
    ],
)
def test_only_a_calibration_is_replaced(cli, two_sets, tmp_path, text):
    (tmp_path / "chip.yaml").write_text(text)
    outcome = cli(*two_sets[:2], "--models=b.jsonl", "--measured=b.csv", "--column=npu")
    assert (outcome.status, "would be lost" in outcome.stderr) == (2, True)
    assert (tmp_path / "chip.yaml").read_text() == text


def test_of_a_tflite_and_an_onnx_file_with_one_name_the_tflite_is_taken(cli, tmp_path):
    write_model(load_model("zoo:kws"), tmp_path / "kws.tflite")
    (tmp_path / "kws.onnx").write_text("never read")
    outcome = cli("predict", "--models", tmp_path, "--device=cpu")
    assert (outcome.status, "the .tflite is taken" in outcome.stderr) == (0, True)
