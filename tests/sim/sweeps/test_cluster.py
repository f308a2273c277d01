"""Sweeps on a real Dask scheduler and workers, all of them on 127.0.0.1."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support import manual
from tests.support.sweeps import is_gone, project, wait_until

pytestmark = pytest.mark.slow

LOCAL = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
# Every process loads this first. It keeps them on the loopback, and workers off the user's disk.
FENCE = """
import os, sys

def fence(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        refused = arguments[1][0] not in ("127.0.0.1", "::1") and arguments[1]
    else:
        hidden = os.environ.get("HIDDEN")
        refused = event == "open" and hidden and str(arguments[0]).startswith(hidden) and arguments
    if refused:
        with open(os.environ["REFUSED"], "a") as log:
            print(event, refused, file=log)
        raise PermissionError(event)

sys.addaudithook(fence)
"""


@dataclass
class Cluster:
    root: Path
    environment: dict
    address: str = ""
    scheduler: subprocess.Popen = None
    workers: psutil.Process = None

    def sweep(self, *arguments):
        command = [sys.executable, "-m", "nnhal", "sweep", self.root / "user/study.yaml", "--json"]
        return subprocess.Popen(
            [*command, "--no-cache", "--allow-code", *arguments],
            cwd=self.root / "user",
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def point_processes(self):
        alive = (p for p in self.workers.children(recursive=True) if not is_gone(p))
        return [p for p in alive if "sim.sweeps.workers" in " ".join(p.cmdline())]


def stop(process):
    family = [] if process.poll() is not None else psutil.Process(process.pid).children(True)
    process.kill()
    process.wait()
    for member in family:
        if not is_gone(member):
            member.kill()


@pytest.fixture
def cluster(tmp_path):
    project(tmp_path / "user", scheduler="mine.py:Chosen")
    remote = tmp_path / "remote"
    remote.mkdir()
    (remote / "sitecustomize.py").write_text(FENCE)
    paths = {"PYTHONPATH": remote, "REFUSED": tmp_path / "refused", "STALLED": tmp_path / "stalled"}
    made = Cluster(tmp_path, os.environ | {key: str(path) for key, path in paths.items()})
    environment = made.environment | {"HIDDEN": str(tmp_path / "user"), "TMPDIR": str(remote)}

    with ExitStack() as started:

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *LOCAL]
            process = subprocess.Popen(command, cwd=remote, env=environment)
            started.callback(stop, process)
            return process

        contact = remote / "scheduler.json"
        made.scheduler = dask("scheduler", "--port", "0", "--scheduler-file", contact)
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        made.address = json.loads(contact.read_text())["address"]
        made.workers = psutil.Process(
            dask("worker", made.address, "--nworkers=2", "--nthreads=1").pid
        )
        yield made
    assert not paths["REFUSED"].exists(), paths["REFUSED"].read_text()


def test_a_cluster_without_the_users_files_gives_the_local_result(cluster):
    arguments = ["--seeds=2", "--vary=streams.s.scheduler=plan,null,mine.py:Kills,mine:Chosen"]

    remote, errors = cluster.sweep(*arguments, "--scheduler", cluster.address).communicate()
    local, _ = cluster.sweep(*arguments, "--workers=1").communicate()

    assert remote == local, errors
    p99s = [each["values"]["s.p99"] for each in json.loads(remote)["alternatives"]]
    assert p99s == [[2, 2], [4, 4], [None, None], [4, 4]]
    assert "alternative 3, seeds 0-1: its process was killed by signal 9" in errors
    assert not cluster.point_processes()
    assert not list(cluster.root.glob("remote/nnhal-*"))


def test_the_manuals_example_gives_the_local_result(tmp_path, monkeypatch):
    """The scheduler takes any free port, so that the others reach no one else's."""
    manual.save_files("studies.md", tmp_path)
    (tmp_path / "sitecustomize.py").write_text(FENCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("REFUSED", str(tmp_path / "refused"))
    scheduler, worker, sweep = manual.shell_lines("studies.md")
    contact, usual = tmp_path / "scheduler.json", "tcp://127.0.0.1:8786"

    with ExitStack() as started:

        def start(line, *more):
            command = [sys.executable, "-m", *line.removesuffix("&").split(), *more]
            started.callback(stop, subprocess.Popen(command, cwd=tmp_path))

        start(scheduler.replace(":8787", ":0"), "--port", "0", "--scheduler-file", contact)
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        assert usual in worker and usual in sweep
        start(worker.replace(usual, address))
        manual.run(f"{sweep.replace(usual, address)} --no-cache --csv remote.csv", tmp_path)
    manual.run(f"{sweep.partition('--scheduler')[0]} --no-cache --csv local.csv", tmp_path)

    assert (tmp_path / "remote.csv").read_text() == (tmp_path / "local.csv").read_text()
    assert not (tmp_path / "refused").exists()


def test_ctrl_c_ends_the_work_on_the_cluster(cluster):
    client = cluster.sweep("--set=scheduler=mine.py:Stalls", "--scheduler", cluster.address)
    wait_until((cluster.root / "stalled").exists)

    client.send_signal(signal.SIGINT)
    _, errors = client.communicate(timeout=60)

    assert (client.returncode, "Traceback" in errors) == (130, False), errors
    wait_until(lambda: not cluster.point_processes(), 10)


def test_losing_the_scheduler_is_an_error_and_no_hang(cluster):
    client = cluster.sweep("--set=scheduler=mine.py:Stalls", "--scheduler", cluster.address)
    wait_until((cluster.root / "stalled").exists)

    cluster.scheduler.kill()
    _, errors = client.communicate(timeout=90)

    assert client.returncode == 1
    assert "the scheduler went away" in errors


def test_an_address_where_nothing_listens_is_bad_input(cli, monkeypatch):
    monkeypatch.setattr("sim.sweeps.cluster._CONNECT_TIMEOUT_S", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"

        outcome = cli("sweep", "camera", "--no-cache", "--scheduler", address)

    assert outcome.status == 2
    assert "no Dask scheduler answers" in outcome.stderr
