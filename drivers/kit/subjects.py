"""Opening the driver that is to be tested."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing

from drivers.loading import IsolatedDriver, is_command_file, load_driver
from hal import BadInput, Driver
from hal.io.yaml_files import shipped


def driver_under_test(
    spec: str,
    *,
    timeout_s: float,
    is_timeout_given: bool = True,
    in_process: bool = False,
    allow_code: bool = False,
) -> AbstractContextManager[Driver]:
    """Any driver but a shipped device runs in a child process, where it can crash and hang.

    A command driver has time limits of its own, which suit a compiler better than the default.
    """
    if spec.startswith("zoo:") or spec.lower().endswith(".tflite"):
        hint = "a model is tested with `nnhal compare MODEL DRIVER`"
        raise BadInput(f"`{spec}` is a model, not a driver", hint=hint)
    limits_itself = not is_timeout_given and is_command_file(spec)
    if in_process or limits_itself or spec.lower() in shipped("device"):
        return closing(load_driver(spec, allow_code=allow_code))
    return closing(IsolatedDriver(spec, timeout_s=timeout_s, allow_code=allow_code))
