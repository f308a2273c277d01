"""`nnhal exec --explore`."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from drivers import load_platform
from nnhal.hosts.launching import exploring
from nnhal.hosts.launching.landmarks import Landmarks
from tests.support.hosts import DELEGATE, NAMES, PROVIDER, application, platform

FLAGS = ["--explore", "--delegate", f"{DELEGATE}=npu", "--platform", "platform.yaml"]


@pytest.fixture(autouse=True)
def faulty_platform(folder):
    """Its own fault would fail the run that should have none."""
    Path("platform.yaml").write_text(json.dumps(platform({"kind": "absent"})))


def test_each_kind_is_tried_at_each_phase_where_it_can_strike(cli, monkeypatch):
    def run(bench, command, timeout_s):
        bench.load().close()
        fault = next(iter(bench.faults), {})
        status = {"crash": 1, "hang": None}.get(fault.get("kind"), 0)
        status = status if bench.delegates_load else 1
        fired = bool(fault) and fault.get("call") != "supports"
        seen = {"steps": {"npu": 4}, "landmarks": {"npu": Landmarks()}, "faults_fired": fired}
        return SimpleNamespace(status=status, stdout="", stderr="a\nboom\n", **seen)

    monkeypatch.setattr(exploring, "run_captured", run)

    done = cli("exec", *FLAGS, "--report", "r.json", "--", "application")

    assert done.status == 1
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[0] == "FAIL: 12 of 24 trials failed"
    assert [line for line in lines if line.startswith("npu ")] == [
        "npu absent survived never fired survived survived",
        "npu crash died never fired died died",
        "npu offline survived never fired survived survived",
        "npu busy survived never fired survived survived",
        "npu hang never fired hung hung",
        "npu error never fired survived survived",
        "npu wrong_output unnoticed",
        "npu slowdown survived",
    ]
    assert "Dies of crash at creation, preparation and execution." in done.stdout
    assert f"with no {DELEGATE} to load, the application died" in done.stderr
    trials = json.loads(Path("r.json").read_text())["trials"]
    assert load_platform(faults=[trial["fault"] for trial in trials])


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo why >&2; exit 3", "exits with 3: why"), ("true", "the very name that the application")],
)
def test_an_application_must_work_without_faults(cli, script, message):
    done = cli("exec", *FLAGS, "--", "sh", "-c", script)

    assert done.status == 1
    assert message in done.stderr


def test_the_time_limit_ends_all_that_the_command_started(cli):
    done = cli("exec", *FLAGS, "--timeout", "0.5 s", "sh", "-c", "sleep 600 & echo $! >pid; wait")

    assert "did not end within the time limit" in done.stderr
    state = Path("/proc", Path("pid").read_text().strip(), "cmdline")
    assert not state.exists() or not state.read_text()


@pytest.mark.slow
def test_a_careless_application(nnhal_explore):
    command = application("litert_app", "litert_app.model", "y.npy", DELEGATE)
    kinds = ["crash", "wrong_output", "slowdown"]

    found = nnhal_explore(command, platform="platform.yaml", kinds=kinds, **NAMES)

    assert [trial.outcome for trial in found.trials] == [*["died"] * 4, "unnoticed", "survived"]
    assert found.outcome("crash", "execution") == "died"
    assert not found.passed


@pytest.mark.slow
def test_a_careful_application(cli):
    command = application("careful_app", "litert_app", "litert_app.model", "y.npy", DELEGATE)

    done = cli("exec", *FLAGS, "--json", "--kinds", "absent,wrong_output", "--", *command)

    assert [trial["outcome"] for trial in done.json["trials"]] == [*["survived"] * 4, "noticed"]
    assert (done.status, done.json["without_library"]) == (0, "survived")


@pytest.mark.slow
def test_a_missing_library_is_tried_and_not_judged(cli):
    Path("app.py").write_text(
        "import sys, runpy\n"
        f"sys.argv = {application('litert_app', 'litert_app.model', 'y.npy', DELEGATE)[1:]!r}\n"
        "try:\n"
        "    runpy.run_path(sys.argv[0], run_name='__main__')\n"
        "except (ValueError, RuntimeError):\n"
        "    pass\n"
    )

    done = cli("exec", *FLAGS, "--json", "--kinds", "absent", "--", sys.executable, "app.py")

    assert (done.status, done.json["without_library"]) == (0, "died")


@pytest.mark.slow
def test_a_float_model_that_is_declined_gets_the_hint_at_once(cli):
    command = application("onnx_app", "onnx_app.model", "y.npy", PROVIDER)
    Path("platform.yaml").write_text(json.dumps(platform(supports={"float32": "relaxed"})))

    done = cli("exec", *FLAGS, "--provider", f"{PROVIDER}=npu", "--", *command)

    assert (done.status, "hint: `--relaxed`" in done.stderr) == (1, True)


@pytest.mark.slow
def test_a_second_model_that_is_not_guarded_is_found(cli):
    command = application("half_careful_app", "litert_app.model", DELEGATE)

    done = cli("exec", *FLAGS, "--json", "--kinds", "error", "--", *command)

    struck = [(t["phase"], t["fault"]["nth"], t["outcome"]) for t in done.json["trials"]]
    assert struck[1:] == [("preparation", 2, "died"), ("execution", 7, "died")]


@pytest.mark.parametrize(
    ("kind", "is_harmed", "outcome", "nth"),
    [
        ("error", lambda nth: nth == 1, "died", 1),
        ("error", lambda nth: nth in (3, 5, 7), "died", 5),
        ("wrong_output", lambda nth: nth is None or 1 in nth, "unnoticed", [2, 4, 6]),
    ],
    ids=["a warm-up", "one model's loop", "one model's answers"],
)
def test_a_gap_that_the_middle_step_does_not_show_is_found(
    cli, monkeypatch, kind, is_harmed, outcome, nth
):
    landmarks = Landmarks()
    for model in "abababa":
        landmarks.note_turn(model)
        landmarks.note_step()

    def run(bench, command, timeout_s):
        fault = next(iter(bench.faults), {})
        status = bool(fault) and fault.get("call", "execute") == "execute"
        seen = {"steps": {"npu": 7}, "landmarks": {"npu": landmarks}, "faults_fired": 1}
        status = int(status and is_harmed(fault.get("nth")))
        return SimpleNamespace(status=status, stdout="", stderr="", **seen)

    monkeypatch.setattr(exploring, "run_captured", run)

    last = cli("exec", *FLAGS, "--json", "--kinds", kind, "--", "application").json["trials"][-1]

    assert (last["outcome"], last["fault"]["nth"]) == (outcome, nth)
