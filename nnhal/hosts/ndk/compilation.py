"""`ANeuralNetworksCompilation` and `ANeuralNetworksBurst`."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hal import (
    Compilation,
    DeviceStatus,
    DeviceUnavailable,
    ExecutionPreference,
    Fallback,
    FallbackMode,
    HalError,
    Model,
    Operand,
    Options,
    Priority,
    Recovery,
    Result,
)
from hal.enums import describe_status
from hal.names import canonical, parse_enum
from hal.runtime.planning import Planner, require_one_device
from hal.runtime.runtime import devices_of
from nnhal.hosts.ndk.abi import PriorityCode, item_at
from nnhal.hosts.ndk.buffers import snapshot
from nnhal.hosts.ndk.devices import ListedDevice, distinct_devices
from nnhal.hosts.ndk.finishing import Builder
from nnhal.hosts.ndk.memory import Side
from nnhal.hosts.ndk.messages import report
from nnhal.hosts.ndk.model import ModelBuilder
from nnhal.hosts.ndk.session import Session, current_session

PREFERRED_ALIGNMENT_BYTES = 64


class ObservedCompilation:
    """A compilation whose executions are traced and paced, and whose fallbacks are reported."""

    def __init__(self, session: Session, model: Model, options: Options) -> None:
        runtime = session.runtime
        with session.working():
            planner = Planner(model, devices_of(runtime), options, predicts=False)
            self._compilation = Compilation(planner, runtime.clock)
        if options.fallback is FallbackMode.NONE:
            _require_available(planner)
        self.model = model
        self.options = options
        self._session = session
        self._reported: set[tuple[object, ...]] = set()
        self._report(self._compilation.fallbacks)

    def execute(self, *inputs: ArrayLike | None, **options: Any) -> Result:
        session, clock = self._session, self._session.runtime.clock
        start_ns, wall_start_ns = clock.now_ns, time.perf_counter_ns()
        with session.working():
            # An output's buffer may be an input's too, and outputs can be views of inputs.
            copies = [None if x is None else snapshot(np.asarray(x)) for x in inputs]
            try:
                result = self._compilation.execute(*copies, **options)
            except HalError as error:
                session.trace(error)
                session.pace(clock.now_ns - start_ns, wall_start_ns)
                raise
            session.trace(result)
            self._report(result.fallbacks)
            session.pace(result.latency_ns or 0, wall_start_ns)
        return result

    def _report(self, fallbacks: Sequence[Fallback]) -> None:
        """Tell of each kind once, since a dead device makes every execution fall back."""
        for event in fallbacks:
            kind = (event.source, event.target, event.cause.code)
            if kind not in self._reported:
                self._reported.add(kind)
                cause = f"{event.cause.code.name}: {event.cause.message}"
                report(f"fell back from {event.source} to {event.target}: {cause}")


class CompilationBuilder(Builder[ObservedCompilation]):
    noun = "compilation"

    def __init__(self, model: ModelBuilder, listed: Sequence[ListedDevice] | None = None) -> None:
        names = None if listed is None else [device.name for device in distinct_devices(listed)]
        self._model = model.finished
        self.declared = {"input": model.declared("input"), "output": model.declared("output")}
        self._session = current_session()
        self._options = Options(
            devices=names,
            placement="nnapi",
            fallback=FallbackMode.CPU if names is None else FallbackMode.NONE,
            recovery=Recovery.NEVER,
            pins=_renumbered(self._session.settings.pins, self._model),
        )

    def set_preference(self, code: int) -> None:
        self._require_open()
        self._options = replace(self._options, preference=parse_enum(ExecutionPreference, code))

    def set_priority(self, code: int) -> None:
        self._require_open()
        priority = Priority[parse_enum(PriorityCode, code).name]
        self._options = replace(self._options, priority=priority)

    def set_timeout(self, timeout_ns: int) -> None:
        self._require_open()
        require_one_device(self._options, "a timeout")
        self._options = replace(self._options, compile_timeout_ns=timeout_ns)

    def set_caching(self, folder: bytes, token: Sequence[int]) -> None:
        self._require_open()
        self._options = replace(
            self._options, cache_dir=os.fsdecode(folder), cache_token=bytes(token)
        )

    def finish(self) -> None:
        self._finish_with(lambda: ObservedCompilation(self._session, self._model, self._options))

    def operand(self, side: Side, index: int) -> Operand:
        """An input or output of the finished compilation, as the program declared it."""
        _ = self.finished
        return item_at(side, index, self.declared[side])

    def preferred_alignment(self, index: int, *, side: Side) -> int:
        self.operand(side, index)
        return PREFERRED_ALIGNMENT_BYTES


class Burst:
    def __init__(self, compilation: CompilationBuilder) -> None:
        self.compilation = compilation.finished
        self.in_use = threading.Lock()


def _require_available(planner: Planner) -> None:
    """The runtime would prepare when the device is back. Android fails the compilation."""
    for step in planner.plan.steps:
        if (status := planner.platform[step.device].status) is not DeviceStatus.AVAILABLE:
            raise DeviceUnavailable(f"the device is {describe_status(status)}", where=step.device)


def _renumbered(pins: Mapping[str, str], model: Model) -> dict[str, str]:
    """`OP_BACKEND_MAP` counts operations as they were added, and the runtime as they run."""
    positions = {op.origin: op.index for op in model.operations}

    def in_run_order(match: re.Match[str]) -> str:
        return str(positions.get(int(match[0]), match[0]))

    return {
        name: re.sub(r"\d+(?=\s*=)", in_run_order, value)
        if canonical(name) == "OP_BACKEND_MAP"
        else value
        for name, value in pins.items()
    }
