"""Opening the driver that is to be tested."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing

from drivers.loading import IsolatedDriver, load_driver
from hal import BadInput, Driver
from hal.io.yaml_files import shipped


def driver_under_test(
    spec: str, *, timeout_s: float, in_process: bool = False, allow_code: bool = False
) -> AbstractContextManager[Driver]:
    """Any driver but a shipped device runs in a child process, where it can crash and hang."""
    if spec.startswith("zoo:") or spec.lower().endswith(".tflite"):
        hint = "a model is tested with `nnhal compare MODEL DRIVER`"
        raise BadInput(f"`{spec}` is a model, not a driver", hint=hint)
    if in_process or spec.lower() in shipped("device"):
        return closing(load_driver(spec, allow_code=allow_code))
    return closing(IsolatedDriver(spec, timeout_s=timeout_s, allow_code=allow_code))
