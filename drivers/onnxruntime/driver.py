"""ONNX Runtime, or an execution provider for it, as a device."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

from drivers.handover import (
    ModelFormat,
    alone,
    as_file,
    has_loop,
    support_by_trying,
)
from drivers.onnxruntime.providers import CPU_PROVIDER, find_provider, onnxruntime
from drivers.onnxruntime.session import OPTIMIZATIONS, Session, Settings, require_start
from hal import (
    BadInput,
    DeviceType,
    Driver,
    HalWarning,
    Model,
    Operation,
    PreparedModel,
    Support,
)
from hal.io.files import StrPath
from hal.names import suggest


class OnnxRuntimeDriver(Driver):
    """Writes each model as an `.onnx` file, and runs that in ONNX Runtime on one thread.

    `provider` is an execution provider's name, and gets `provider_options`. `library` is the path
    of a plug-in, and `device` ("cpu", "gpu" or "npu") chooses among a plug-in's devices. What the
    provider would leave to the CPU is unsupported. `session_options` are configuration entries,
    and `optimization` is "none", "basic", "extended" or "all".
    """

    def __init__(
        self,
        provider: str | None = None,
        *,
        provider_options: Mapping[str, object] | None = None,
        library: StrPath | None = None,
        device: str | None = None,
        session_options: Mapping[str, object] | None = None,
        optimization: str = "all",
    ) -> None:
        if optimization not in OPTIMIZATIONS:
            hint = suggest(str(optimization), OPTIMIZATIONS)
            raise BadInput(f"unknown optimization `{optimization}`", hint=hint)
        found = find_provider(provider, library, device)
        self._settings = Settings(
            found, _as_texts(provider_options), _as_texts(session_options), optimization
        )
        self._tried: dict[Model, Session] = {}
        self.name = "onnxruntime" + ("" if found.name == CPU_PROVIDER else f"-{found.short_name}")
        self.version = str(onnxruntime().__version__)
        self.type = found.type
        require_start(self._settings)
        if found.device is not None and device is None and found.type is DeviceType.CPU:
            message = f"{found.name} runs on the CPU; the option `device` chooses another"
            warnings.warn(message, HalWarning, stacklevel=2)

    def supports(self, op: Operation) -> Support:
        """ONNX Runtime has no way to ask, so the operation is loaded on its own."""
        return self.supported_operations(alone(op))[0]

    def supported_operations(self, model: Model) -> list[Support]:
        return support_by_trying(model, self._try)

    def prepare(self, model: Model) -> PreparedModel:
        return self._tried.pop(model, None) or self._session(model)

    def close(self) -> None:
        self._tried = {}

    def _try(self, model: Model) -> None:
        """A provider may take seconds over a session, so the latest is kept for `prepare`."""
        if model not in self._tried:
            self._tried = {model: self._session(model)}

    def _session(self, model: Model) -> Session:
        loops = any(map(has_loop, model.operations))
        return Session(as_file(model, ModelFormat.ONNX), self._settings, has_loop=loops)


def _as_texts(options: Mapping[str, object] | None) -> dict[str, str]:
    """ONNX Runtime takes every option as text, and a truth value as 1 or 0."""
    return {
        str(key): str(int(value) if isinstance(value, bool) else value)
        for key, value in (options or {}).items()
    }
