"""`ANeuralNetworksCompilation` and `ANeuralNetworksBurst`."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hal import (
    Compilation,
    DeviceStatus,
    DeviceUnavailable,
    FallbackMode,
    Operand,
    Options,
    Recovery,
)
from hal.enums import describe_status
from hal.names import parse_enum
from hal.runtime.device import GuardedDriver
from hal.runtime.execution import Side
from hal.runtime.planning import require_one_device
from nnhal.hosts import current_session
from nnhal.hosts.ndk.abi import PriorityCode, item_at
from nnhal.hosts.ndk.devices import distinct_names
from nnhal.hosts.ndk.finishing import Builder
from nnhal.hosts.ndk.model import ModelBuilder

PREFERRED_ALIGNMENT_BYTES = 64


class CompilationBuilder(Builder[Compilation]):
    noun = "compilation"

    def __init__(self, model: ModelBuilder, listed: Sequence[GuardedDriver] | None = None) -> None:
        names = None if listed is None else distinct_names(listed)
        self._model = model.finished
        self.declared = model.declared()
        self._options = Options(
            devices=names,
            placement="nnapi",
            fallback=FallbackMode.CPU if names is None else FallbackMode.NONE,
            recovery=Recovery.NEVER,
            pins=current_session().settings.pins,
        )

    def set_preference(self, code: int) -> None:
        self._set(preference=code)

    def set_priority(self, code: int) -> None:
        self._require_open()
        self._set(priority=parse_enum(PriorityCode, code).name)

    def set_timeout(self, timeout_ns: int) -> None:
        self._set(compile_timeout_ns=timeout_ns)
        require_one_device(self._options, "a timeout")

    def set_caching(self, folder: bytes, token: Sequence[int]) -> None:
        self._set(cache_dir=os.fsdecode(folder), cache_token=bytes(token))

    def finish(self) -> None:
        self._finish_with(self._compile)

    def operand(self, side: Side, index: int) -> Operand:
        """An input or output of the finished compilation, as the program declared it."""
        _ = self.finished
        return item_at(side, index, self.declared[side])

    def preferred_alignment(self, index: int, *, side: Side) -> int:
        self.operand(side, index)
        return PREFERRED_ALIGNMENT_BYTES

    def _set(self, **options: Any) -> None:
        self._require_open()
        self._options = replace(self._options, **options)

    def _compile(self) -> Compilation:
        session = current_session()
        compilation = session.compile(self._model, self._options)
        # The runtime would prepare when the device is back. Android fails the compilation.
        for step in compilation.plan.steps if self._options.devices else ():
            if (status := session.devices[step.device].status) is not DeviceStatus.AVAILABLE:
                message = f"the device is {describe_status(status)}"
                raise DeviceUnavailable(message, where=step.device)
        return compilation


class Burst:
    def __init__(self, compilation: CompilationBuilder) -> None:
        self.compilation = compilation.finished
        self.in_use = threading.Lock()
