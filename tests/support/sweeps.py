"""A user's folder to sweep, with a model, a replay and schedulers of their own."""

import shutil
import time

import psutil

from hal.io.yaml_files import write_yaml
from tests.support.scenarios import saved, scenario, stream

SCHEDULERS = """
import os, pathlib, signal, time
from choice import DEVICE
from sim import Dispatch

class Chosen:
    def decide(self, step, now_ns, devices):
        print("deciding")
        return Dispatch(DEVICE)

class Kills:
    def decide(self, step, now_ns, devices):
        os.kill(os.getpid(), signal.SIGKILL)

class Raises:
    def decide(self, step, now_ns, devices):
        return 1 / 0

class Stalls:
    def decide(self, step, now_ns, devices):
        pathlib.Path(os.environ["STALLED"]).touch()
        time.sleep(600)
"""


def project(folder, **keys):
    """Three requests, which take 2 ms by plan and 4 ms under `mine.py:Chosen`."""
    folder.mkdir(exist_ok=True)
    shutil.copy(saved(), folder / "model.json")
    (folder / "times.csv").write_text("time_ms\n0\n100\n200\n")
    (folder / "mine.py").write_text(SCHEDULERS)
    (folder / "choice.py").write_text("DEVICE = 'dsp'\n")
    replayed = stream({"replay": "times.csv"}, model="model.json", devices=["npu", "dsp"])
    write_yaml(folder / "study.yaml", scenario(replayed, **keys))
    return folder / "study.yaml"


def wait_until(condition, limit_s=90):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
