import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from drivers.kit.checks import all_checks
from drivers.kit.runs.order import most_telling_first, stages_for

BOARD = "tests.support.boards:Board"
FEW = ("--only", "ADD/float32/?", "--only", "RELU/float32/[0-3]", "--only", "ADD+RELU/float32/[01]")
ROOT = Path(__file__).parents[4]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def checks():
    return all_checks(None, 0, None)


@pytest.fixture
def conform(cli, checks, monkeypatch):
    """Making the list of checks takes a second, and each has a memory of only its last driver."""
    monkeypatch.setattr("drivers.kit.checks.conformance.generated_checks", lambda *_, **__: checks)
    return lambda *flags, driver=BOARD: cli("conform", driver, "--json", *flags)


def calls():
    """Those since the last look, each as its job and its model."""
    lines = Path("calls").read_text().splitlines() if Path("calls").exists() else []
    Path("calls").unlink(missing_ok=True)
    return [tuple(line.split(" ", 1)) for line in lines]


@pytest.mark.slow
def test_jobs_share_the_checks_and_change_no_result_even_of_a_driver_that_crashes(conform):
    chosen = ("--only", "ADD/float32/?", "--only", "TANH/float32/?", "--only", "fork/*/float32")
    alone = conform(*chosen).json
    calls()
    Path("together").touch()

    assert conform(*chosen, "--jobs", 2).json == alone
    assert {job for job, _ in calls()} == {"0", "1"}
    assert alone["passed"] and alone["blamed"]["TANH"] == 2 and alone["blamed"]["ADD"]


@pytest.mark.slow
def test_the_checks_of_a_lost_board_go_to_the_other(conform):
    alone = conform(*FEW, "--in-process").json
    Path("unplug-1").write_text("0")
    Path("together").touch()

    shared = conform(*FEW, "--in-process", "--jobs", 2)

    assert shared.json == alone
    assert "job 1 stopped" in shared.stderr and "it is unplugged" in shared.stderr


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_result_of_a_whole_one(conform):
    whole = conform(*FEW).json
    calls()
    Path("kill").write_text("9")
    command = [sys.executable, "-m", "nnhal", "conform", BOARD, *FEW, "--resume", "run"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        assert subprocess.run(command).returncode == -9
    Path("kill").unlink()
    calls()

    assert conform(*FEW, "--resume", "run", "--jobs", 2).json == whole
    assert ("0", "ADD/float32/0") not in calls()


def test_a_run_goes_on_after_a_lost_board_and_a_line_cut_short(conform):
    whole = conform(*FEW, "--in-process").json
    Path("unplug-0").write_text("9")
    stopped = conform(*FEW, "--in-process", "--resume", "run")
    Path("unplug-0").unlink()
    results = Path("run/results.jsonl")
    results.write_bytes(results.read_bytes()[:-20])
    calls()

    resumed = conform(*FEW, "--in-process", "--resume", "run")

    assert (stopped.status, stopped.json["not_run"]) == (1, 7)
    assert resumed.json == whole and whole["failed"]
    assert "has 8 of the 16 results already" in resumed.stderr
    assert calls()[0] == ("0", "ADD/float32/8")
    assert "has 16 of the 16" in conform(*FEW, "--in-process", "--resume", "run").stderr


def test_known_failures_apply_to_earlier_results(conform):
    failed = conform(*FEW, "--in-process", "--resume", "run").json["failed"]
    Path("known.yaml").write_text("known_failures: {'ADD*': long rows}")
    again = conform(*FEW, "--in-process", "--resume", "run", "--known-failures", "known.yaml")
    assert (again.status, again.json["known_failure"]) == (0, failed)


def test_results_of_other_settings_or_another_driver_are_refused(conform):
    source = "from tests.support.boards import Board\nclass Mine(Board): pass\n"
    Path("mine.py").write_text(source)
    flags = ("--only", "RELU/float32/0", "--in-process", "--resume", "run")
    assert conform(*flags, driver="mine.py:Mine").status == 0

    reseeded = conform(*flags, "--seed", 1, driver="mine.py:Mine")
    Path("mine.py").write_text(source + "FIXED = True\n")
    edited = conform(*flags, driver="mine.py:Mine")
    misplaced = conform(*flags[:-1], ".", driver="mine.py:Mine")

    assert (reseeded.status, edited.status, misplaced.status) == (2, 2, 2)
    assert "--seed has changed" in reseeded.stderr and "the driver has changed" in edited.stderr
    assert "holds something else" in misplaced.stderr


def test_results_of_other_kernels_beside_the_driver_are_refused(conform):
    Path("kernels_of_mine.py").write_text("SLOPE = 1")
    source = "import kernels_of_mine, drivers\nclass Mine(drivers.CpuDriver): pass\n"
    Path("mine.py").write_text(source)
    flags = ("--only", "RELU/float32/0", "--in-process", "--resume", "run")
    assert conform(*flags, driver="mine.py:Mine").status == 0
    Path("notes.py").write_text("")
    assert conform(*flags, driver="mine.py:Mine").status == 0
    Path("kernels_of_mine.py").write_text("SLOPE = 2")
    assert "the driver has changed" in conform(*flags, driver="mine.py:Mine").stderr


@pytest.mark.slow
def test_a_board_that_does_not_come_back_is_no_kernels_failure(conform):
    lost = conform("--only", "TANH/float32/[0-3]", driver="tests.support.boards:needing_its_cable")
    assert (lost.status, lost.json["failed"], lost.json["not_run"]) == (1, 0, 4)
    assert "lost during TANH/float32/0" in lost.json["problems"][0]


def test_a_budget_goes_round_the_operations_and_says_what_is_left(conform, monkeypatch):
    whole = conform(*FEW, "--in-process").json
    calls()

    def seconds():
        return len(Path("calls").read_text().splitlines()) if Path("calls").exists() else 0

    flags = (*FEW, "--in-process", "--resume", "run")
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", seconds)
        hurried = conform(*flags, "--budget", "4s").json
    ran = [name for _, name in calls()]

    assert ran == ["ADD/float32/0", "RELU/float32/0", "ADD/float32/1", "RELU/float32/1"]
    assert hurried["not_run"] == len(hurried["not_run_checks"]) == 12
    assert hurried["not_run_checks"][0] == {
        "name": "ADD/float32/2",
        "message": "the budget ran out",
    }
    assert conform(*flags, "--budget", "1h").json == whole
    nothing = conform(*FEW, "--in-process", "--budget", "1ns", "--strict")
    assert nothing.json["problems"] == ["no case passed", "the budget left 16 of 16 checks"]


def test_each_order_has_every_check_once_and_builds_on_nothing_that_comes_later(checks):
    assert Counter(most_telling_first(checks)) == Counter(checks)
    for jobs in (2, 64):
        first, second = stages_for(checks, jobs)
        assert Counter(check for batch in first + second for check in batch) == Counter(checks)
        assert not any(check.recall for batch in second for check in batch)
