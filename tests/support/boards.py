"""Drivers that stand for boards: slow ones, wrong ones, and ones that are unplugged."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from drivers import CpuDriver
from hal import DeviceUnavailable, Driver, Unsupported, VirtualClock
from tests.support.kit_drivers import Function


class Slow(CpuDriver):
    def prepare_with(self, model, options):
        time.sleep(0.05)
        return super().prepare_with(model, options)


class Board(Driver):
    """Its ADD is wrong in long rows, and its TANH crashes. It logs each preparation in `calls`.

    Files in the working folder script it. `unplug-JOB` holds the number of preparations after
    which that job's device is gone, and `kill` that after which the run is killed. With
    `together`, neither of two jobs can finish all the work before the other has started.
    """

    name = "board"

    def __init__(self):
        self._job = os.environ.get("NNHAL_JOB", "0")
        self._prepared = 0
        # The kit then waits for a lost device in virtual time.
        self.clock = VirtualClock()

    def supports(self, op):
        if op.type.name in ("ADD", "RELU", "TANH") and op.output.dtype == np.float32:
            return CpuDriver().supports(op)
        return Unsupported("it is not implemented")

    def prepare(self, model):
        if Path("together").exists():
            self._meet_the_other_job()
        if self._is_past(f"unplug-{self._job}"):
            raise DeviceUnavailable("it is unplugged")
        if self._is_past("kill"):
            os.kill(os.getppid(), signal.SIGKILL)
        self._prepared += 1
        with Path("calls").open("a") as calls:
            print(self._job, model.name, file=calls)
        names = {op.type.name for op in model.operations}
        if "TANH" in names:
            os._exit(3)
        right = CpuDriver().prepare(model)
        is_wrong = "ADD" in names and model.outputs[0].nominal_shape[-1] > 64
        return Function(lambda inputs: [x + is_wrong for x in right.execute(inputs)])

    def _meet_the_other_job(self):
        Path(f"started-{self._job}").touch()
        deadline = time.monotonic() + 40
        while len(list(Path().glob("started-*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)

    def _is_past(self, name):
        return Path(name).exists() and self._prepared >= int(Path(name).read_text())


def needing_its_cable():
    """A board that cannot even be opened once it has crashed."""
    if Path("calls").exists():
        raise OSError("no such device")
    return Board()
