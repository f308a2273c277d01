"""`ANeuralNetworksCompilation` and `ANeuralNetworksBurst`."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from hal import (
    DeviceStatus,
    FallbackMode,
    HalError,
    Operand,
    Options,
    Recovery,
    Result,
    UnsupportedOperation,
)
from hal.enums import CPU, describe_status
from hal.names import parse_enum
from hal.runtime.device import GuardedDriver
from hal.runtime.execution import Side
from hal.runtime.planning import require_one_device
from nnhal.hosts import current_session, report
from nnhal.hosts.ndk.abi import PriorityCode, item_at
from nnhal.hosts.ndk.devices import WAITING_HINT, distinct_names
from nnhal.hosts.ndk.finishing import Builder
from nnhal.hosts.ndk.model import ModelBuilder

PREFERRED_ALIGNMENT_BYTES = 64

Execute = Callable[..., Result]
"""Called as `Compilation.execute` is."""


class CompilationBuilder(Builder[Execute]):
    noun = "compilation"

    def __init__(self, model: ModelBuilder, listed: Sequence[GuardedDriver] | None = None) -> None:
        names = None if listed is None else distinct_names(listed)
        self._model = model.finished
        self._flaw = model.flaw
        self.declared = model.declared()
        self.options = Options(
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
        require_one_device(self.options, "a timeout")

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
        self.options = replace(self.options, **options)

    def _compile(self) -> Execute:
        if self._flaw:
            if self.options.devices and CPU not in self.options.devices:
                raise UnsupportedOperation(f"no listed device supports the model: {self._flaw}")
            return partial(_fail, self._flaw)
        session = current_session()
        for name in self.options.devices or session.devices:
            if (status := session.devices[name].status) is not DeviceStatus.AVAILABLE:
                state = f"{name} is {describe_status(status)}"
                report(f"warning: {state}, and so supports nothing (hint: {WAITING_HINT})")
        return partial(session.execute, session.compile(self._model, self.options))


def _fail(flaw: str, *inputs: object, **options: object) -> NoReturn:
    raise HalError(flaw)


class Burst:
    def __init__(self, compilation: CompilationBuilder) -> None:
        _ = compilation.finished
        self.compilation = compilation
        self.in_use = threading.Lock()
