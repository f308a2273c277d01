"""Commands that cannot write: on a full disk, into a closed pipe, or in a read-only folder."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.disks import room_for

SAMPLES = Path(__file__).parents[2] / "compatibility" / "format1"
SCENARIO, CASES = SAMPLES / "scenario.yaml", SAMPLES / "cases.jsonl"
SWEEP = f"sweep {SCENARIO} --vary streams.camera.fallback=cpu,next"


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "work"),
    [
        (f"simulate {SCENARIO} --csv old.csv", "sim.simulate"),
        (f"{SWEEP} --cache .", "sim.sweeps.sweeping.run_locally"),
        (f"conform cpu --cases {CASES} --junit old.csv", "drivers.kit.checks.all_checks"),
        ("exec --report old.csv -- true", "nnhal.hosts.launching.run_attached"),
    ],
    ids=["simulate", "sweep", "conform", "exec"],
)
def test_a_full_disk_is_found_before_the_work(cli, monkeypatch, tmp_path, command, work):
    Path("old.csv").write_text("old")
    monkeypatch.setattr(work, lambda *_, **__: pytest.fail("the work was started"))
    with room_for(0):
        outcome = cli(*command.split())
    assert (outcome.status, "cannot write the file" in outcome.stderr) == (2, True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"old.csv": "old"}


def test_a_disk_that_fills_up_leaves_the_old_file(cli, tmp_path):
    Path("old.csv").write_text("old")
    with room_for(100):
        outcome = cli("simulate", SCENARIO, "--csv", "old.csv")
    assert (outcome.status, "old.csv: cannot write" in outcome.stderr) == (2, True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"old.csv": "old"}


def test_an_export_that_ran_out_of_room_can_be_repeated(cli):
    command = ("cases", "export", "new", "--format", "json", "--cases", CASES)
    with room_for(100):
        assert cli(*command).status == 2
    assert cli(*command).status == 0


def test_a_default_file_that_cannot_be_written_is_explained(cli):
    with room_for(0):
        outcome = cli("fuzz", "cpu")
    assert (outcome.status, "`--save FILE`" in outcome.stderr) == (2, True)


def test_a_command_driver_is_not_blamed_for_a_full_disk(cli):
    driver = SAMPLES / "command.yaml"
    tempfile.gettempdir()
    with room_for(0):
        outcome = cli("conform", driver, "--allow-code", "--cases", CASES)
    assert (outcome.status, "cannot keep compiled models" in outcome.stderr) == (2, True)


def version_into(stdout):
    command = [sys.executable, "-m", "nnhal", "--version"]
    ended = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    return ended.returncode, ended.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_standard_output_on_a_full_disk_is_an_error():
    with Path("/dev/full").open("w") as full:
        assert version_into(full) == (2, "error: standard output: No space left on device\n")


def test_a_closed_pipe_ends_a_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert version_into(pipe) == (1, "")
