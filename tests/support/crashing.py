"""A driver that dies or hangs in C on request. A child process can import it from here."""

import ctypes
import gc
import os
import signal
import subprocess
import time

import numpy as np

from hal import (
    DeviceError,
    Driver,
    ErrorStatus,
    ModelBuilder,
    OperationType,
    Supported,
    Unsupported,
    interpret,
)

SEGFAULT, HANG, EXIT, RAISE, REFUSE, PRINT = ([np.float32([order])] for order in range(901, 907))
FINE = [np.float32([3])]


class VendorError(DeviceError):
    def __init__(self, register):
        super().__init__(f"register {register} overflowed", code=ErrorStatus.INVALID_ARGUMENT)


def hang():
    """PyDLL keeps the GIL, so no thread or signal handler of Python's runs again."""
    while True:
        ctypes.PyDLL(None).sleep(60)


def relu(x):
    if x == SEGFAULT[0]:
        ctypes.string_at(0)
    if x == HANG[0]:
        hang()
    if x == EXIT[0]:
        os._exit(3)
    if x == RAISE[0]:
        raise KeyError("tile")
    if x == REFUSE[0]:
        raise VendorError(7)
    if x == PRINT[0]:
        print("from Python")
        os.write(1, b"from C\n")
    return np.maximum(x, 0)


class Fragile(Driver):
    name = "fragile"

    def __init__(self, version="1"):
        self.version = version

    def supports(self, op):
        return Supported() if op.type is OperationType.RELU else Unsupported("only RELU")

    def prepare(self, model):
        return interpret(model, {OperationType.RELU: relu})


def driver_behind(device_file):
    return Fragile(device_file.read_text())


def relu_model():
    b = ModelBuilder("relu")
    return b.build(b.relu(b.input([1])))


def process_id(driver):
    return os.getpid()


def start_a_helper(driver):
    return subprocess.Popen(["sleep", "60"]).pid


def announce_and_hang(driver):
    print(os.getpid(), start_a_helper(driver))
    hang()


def prepared_models(driver):
    gc.collect()
    return sum(type(thing).__name__ == "_Interpreter" for thing in gc.get_objects())


def ends(pid):
    """Whether the process is gone, or only waits to be reaped, within a few seconds."""
    for _ in range(200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
        time.sleep(0.05)
    os.kill(pid, signal.SIGKILL)
    return False
