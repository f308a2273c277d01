"""One sample of each format 1 file. Never edit a sample to make a test pass."""

import json
from pathlib import Path

import pytest

from drivers import load_driver, load_model, load_platform
from drivers.kit.known_failures import read_known_failures

SAMPLES = Path(__file__).parent / "format1"


def test_a_device():
    driver = load_driver(SAMPLES / "device.yaml")
    assert (driver.runtime, driver.version, driver.feature_level) == ("NPU", "2.1", 30)


def test_a_platform_and_a_model():
    runtime = load_platform(SAMPLES / "platform.yaml")
    result = runtime.run(load_model(SAMPLES / "model.json"), [[-1.0, 2.0]], devices="npu")
    assert result.outputs[0].tolist() == [[0.5, 2]]
    assert result.latency_ms == 1 + 0.5 + 3


def test_cases(cli):
    assert cli("conform", "cpu", "--cases", SAMPLES / "cases.jsonl", "--json").json["passed"] == 1


def test_known_failures():
    assert read_known_failures(SAMPLES / "known-failures.yaml") == {
        "ADD/float32": "RELU6 has no upper limit"
    }


def test_a_scenario(cli):
    camera = cli("simulate", SAMPLES / "scenario.yaml", "--json").json["streams"]["camera"]
    assert (camera["arrived"], camera["completed"], camera["fell_back"]) == (100, 100, 20)
    # 80 requests take 1.5 + 3 ms, and 20 take two steps of 3 ms on the CPU.
    assert camera["latency_ms"]["mean"] == pytest.approx(4.8)


def fields(document, path=()):
    """The path of every field. The resolved scenario is covered by its own sample."""
    if isinstance(document, dict) and path != ("scenario",):
        return {path}.union(*(fields(value, (*path, key)) for key, value in document.items()))
    if isinstance(document, list):
        return {path}.union(*(fields(item, (*path, "[]")) for item in document))
    return {path}


@pytest.mark.parametrize(
    "command",
    [
        "devices --platform platform.yaml",
        "plan model.json --platform platform.yaml --devices npu",
        "run model.json --platform platform.yaml --devices npu --repeat 120 --profile",
        "simulate scenario.yaml",
        "conform cpu --cases cases.jsonl",
    ],
)
def test_results_keep_their_fields(cli, monkeypatch, command):
    monkeypatch.chdir(SAMPLES)
    stored = json.loads(Path("results", f"{command.split()[0]}.json").read_text())
    assert fields(stored) <= fields(cli(*command.split(), "--json").json)
