import os
import signal
import subprocess
import sys

import psutil
import pytest

from hal.errors import BadInput, HalWarning
from hal.formats.model_files import write_model
from sim import sweep
from sim.sweeps import sweeping
from sim.sweeps.points import run_point
from tests.support.scenarios import dense_model
from tests.support.sweeps import is_gone, project, wait_until


@pytest.fixture
def in_process(monkeypatch):
    """For tests of what is run, rather than where."""
    monkeypatch.setattr(
        sweeping, "run_locally", lambda points, _: ((p, run_point(p)) for p in points)
    )


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_interrupted_sweep_runs_only_what_is_left(tmp_path, in_process):
    study, vary = project(tmp_path), {"streams.s.devices": ["npu", "dsp"]}
    reports = []

    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(study, vary, cache=tmp_path / "cache", progress=interrupt)
    resumed = sweep(study, vary, cache=tmp_path / "cache", progress=lambda *r: reports.append(r))

    assert reports == [(done, 10) for done in range(3, 11)]
    assert resumed.to_json() == sweep(study, vary).to_json()


CHANGES = {
    "scenario": lambda folder, _: edit(folder / "study.yaml", "4 ms", "5 ms"),
    "model": lambda folder, _: write_model(dense_model("dense", 1), folder / "model.json"),
    "replay": lambda folder, _: edit(folder / "times.csv", "200", "201"),
    "scheduler": lambda folder, _: edit(folder / "mine.py", "deciding", "choosing"),
    "its import": lambda folder, _: edit(folder / "choice.py", "dsp", "npu"),
    "version": lambda _, patch: patch.setattr(
        "sim.results.result.metadata.version", lambda name: "99"
    ),
    "damage": lambda folder, _: [p.write_text('{"fig') for p in folder.glob("cache/*.json")],
}


@pytest.mark.parametrize("change", CHANGES)
def test_results_are_not_reused_after_a_change(tmp_path, monkeypatch, in_process, change):
    study = project(tmp_path, scheduler="mine.py:Chosen")

    def reused():
        return sweep(study, {}, seeds=1, cache=tmp_path / "cache", allow_code=True).reused

    assert [reused(), reused()] == [0, 1]
    CHANGES[change](tmp_path, monkeypatch)
    assert reused() == 0


def test_a_file_that_changes_during_the_sweep_fails_its_points(tmp_path, in_process):
    study = project(tmp_path)

    def meddle(done, total):
        if done == 1:
            edit(tmp_path / "times.csv", "200", "201")

    with pytest.warns(HalWarning, match="seed 1: a model, replay or module is not what it was"):
        sweep(study, {}, seeds=2, cache=tmp_path / "cache", progress=meddle)

    assert len(list(tmp_path.glob("cache/*.json"))) == 1


def test_code_in_a_file_needs_permission_even_if_its_results_are_kept(tmp_path, in_process):
    study = project(tmp_path, scheduler="mine.py:Chosen")
    sweep(study, {}, seeds=1, cache=tmp_path / "cache", allow_code=True)

    with pytest.raises(BadInput, match="is code, which a file cannot run unasked"):
        sweep(study, {}, seeds=1, cache=tmp_path / "cache")


def test_a_point_that_kills_its_worker_costs_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schedulers = ["plan", "mine.py:Kills", "mine.py:Raises", "mine.py:Chosen"]

    with pytest.warns(HalWarning):
        result = sweep(project(tmp_path), {"scheduler": schedulers}, seeds=1, workers=1, cache="c")

    assert [each.values("s", "p99") for each in result.alternatives] == [{0: 2}, {}, {}, {0: 4}]
    assert "killed by signal 9" in result.alternatives[1].errors[0]
    assert "ZeroDivisionError" in result.alternatives[2].errors[0]
    assert len(list(tmp_path.glob("c/*.json"))) == 2


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_stopping_a_sweep_leaves_no_process_and_only_whole_files(tmp_path, stop):
    folder, stalled = project(tmp_path / "user").parent, tmp_path / "stalled"
    command = [sys.executable, "-m", "nnhal", "sweep", "study.yaml", "--seeds=1", "--workers=1"]
    command += ["--vary=scheduler=plan,mine.py:Stalls", "--csv=out.csv", "--cache=cache"]
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | {"STALLED": str(stalled)},
        stderr=subprocess.PIPE,
        # A test runner that was started in the background ignores Ctrl-C, as would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        try:
            wait_until(lambda: stalled.exists() and any(folder.glob("cache/[!.]*.json")))
            started = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.send_signal(stop)
        _, errors = parent.communicate(timeout=60)

    assert started
    wait_until(lambda: all(map(is_gone, started)), 10)
    assert parent.returncode == (130 if stop == signal.SIGINT else -stop)
    assert b"Traceback" not in errors
    assert not list(folder.glob("*out*"))
    assert sorted(path.suffix for path in (folder / "cache").iterdir()) == ["", ".json"]
