"""An `.onnx` file loaded into ONNX Runtime, on one provider and no other."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from drivers.handover import ModelDeclined, ModelFormat, as_file
from drivers.onnxruntime.providers import CPU_PROVIDER, Provider, one_line, onnxruntime
from hal import (
    BadInput,
    DeviceError,
    ErrorStatus,
    ExecuteOptions,
    LoopTimeout,
    ModelBuilder,
    PreparedModel,
)
from hal.model import Array

OPTIMIZATIONS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}

_FATAL_ONLY = 4
_LEFT_TO_THE_CPU = "fallback to CPU EP has been explicitly disabled"


class Settings(NamedTuple):
    provider: Provider
    provider_options: Mapping[str, str]
    session_options: Mapping[str, str]
    optimization: str


class Session(PreparedModel):
    def __init__(self, contents: bytes, settings: Settings, *, has_loop: bool = False) -> None:
        self._has_loop = has_loop
        name = settings.provider.name
        try:
            self._session = _opened(contents, settings)
        except Exception as error:
            # ONNX Runtime's errors have no common class.
            if type(error).__name__ == "NotImplemented":
                raise ModelDeclined(one_line(error).partition(" node with name")[0]) from error
            if _LEFT_TO_THE_CPU in str(error):
                raise ModelDeclined(f"{name} did not take it") from error
            raise DeviceError(f"ONNX Runtime: {one_line(error)}") from error
        if name != CPU_PROVIDER:
            self._require_work_for(name)
        self._inputs = [each.name for each in self._session.get_inputs()]

    def execute(self, inputs: Sequence[Array | None]) -> list[Array]:
        return self.execute_with(inputs, ExecuteOptions())

    def execute_with(self, inputs: Sequence[Array | None], options: ExecuteOptions) -> list[Array]:
        arrays = [
            np.require(value, requirements=("C", "A")) for value in inputs if value is not None
        ]
        if len(arrays) != len(self._inputs):
            raise ModelDeclined(f"ONNX Runtime needs all of the {len(self._inputs)} inputs")
        run = onnxruntime().RunOptions()
        run.log_severity_level = _FATAL_ONLY
        timer = threading.Timer(options.loop_timeout_ns / 1e9, setattr, (run, "terminate", True))
        if self._has_loop:
            timer.start()
        try:
            return list(self._session.run(None, dict(zip(self._inputs, arrays, strict=True)), run))
        except Exception as error:
            if run.terminate:
                raise LoopTimeout("a WHILE loop did not end in time") from error
            is_invalid = type(error).__name__ == "InvalidArgument"
            code = ErrorStatus.INVALID_ARGUMENT if is_invalid else None
            raise DeviceError(f"ONNX Runtime: {one_line(error)}", code=code) from error
        finally:
            timer.cancel()

    def _require_work_for(self, name: str) -> None:
        if name not in self._session.get_providers():
            raise DeviceError(f"ONNX Runtime could not start {name}")
        # Releases before 1.24 do not tell where the nodes went.
        with suppress(AttributeError):
            if not self._session.get_provider_graph_assignment_info():
                raise ModelDeclined(f"ONNX Runtime's optimiser left nothing for {name} to do")


def require_start(settings: Settings) -> None:
    """Report a provider that does not start now, and not as a refusal of every operation."""
    builder, name = ModelBuilder(), settings.provider.name
    contents = as_file(builder.build(builder.relu(builder.input([1]))), ModelFormat.ONNX)
    try:
        started = _opened(contents, settings, may_use_cpu=True).get_providers()
    except Exception as error:
        raise BadInput(f"ONNX Runtime cannot start {name}: {one_line(error)}") from error
    if name not in started:
        hint = "check that the libraries and the hardware that it needs are there"
        raise BadInput(f"ONNX Runtime cannot start {name}, and would use the CPU", hint=hint)


def _opened(contents: bytes, settings: Settings, *, may_use_cpu: bool = False) -> Any:
    runtime = onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    level = OPTIMIZATIONS[settings.optimization]
    options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
    entries = dict(settings.session_options)
    if settings.provider.name != CPU_PROVIDER and not may_use_cpu:
        entries["session.disable_cpu_ep_fallback"] = "1"
        entries["session.record_ep_graph_assignment_info"] = "1"
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    providers = settings.provider.chosen_in(options, settings.provider_options)
    session = runtime.InferenceSession(contents, options, providers, enable_fallback=False)
    # After an error, Python's wrapper would otherwise run the model again on the CPU.
    session.disable_fallback()
    return session
