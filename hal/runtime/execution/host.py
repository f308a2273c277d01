"""Doing for real what the router asks: preparing and running steps on drivers."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hal.clock import VirtualClock
from hal.driver import ExecuteOptions, PreparedModel, PrepareOptions
from hal.enums import Layout, ResultCode
from hal.errors import HalError, MissedDeadline
from hal.model import Array, Fragment, Model, Operation
from hal.runtime.device import Device
from hal.runtime.execution.cache import CacheEntry
from hal.runtime.options import CPU
from hal.runtime.planning.plan import Step
from hal.runtime.planning.planner import Planner
from hal.runtime.results.profiling import ProfileEvent
from hal.runtime.results.result import Attempt

_StepKey = tuple[str, tuple[int, ...]]


class Tensors:
    """The values of one execution, by operand index."""

    def __init__(self, model: Model, inputs: Sequence[Array | None]) -> None:
        self.values = {o.index: value for o, value in zip(model.main.inputs, inputs, strict=True)}
        self.permuted: dict[tuple[int, str], Array] = {}
        self._model = model

    def outputs(self) -> list[Array]:
        """The model's outputs and next state, once every step has run."""
        return [np.asarray(self.values[operand.index]) for operand in self._model.main.outputs]

    def read_by(self, device: str, index: int) -> Array | None:
        value = self.permuted.get((index, device), self.values[index])
        if value is None:
            return None
        # A driver that writes to its input fails, instead of spoiling a later step or a retry.
        view = value.view()
        view.flags.writeable = False
        return view


class DriverHost:
    """The prepared models of one compilation."""

    def __init__(self, planner: Planner, clock: VirtualClock) -> None:
        self._model = planner.model
        self._devices = planner.platform
        self._options = planner.options
        self._listed = planner.selection.listed
        self._clock = clock
        self._fragments: dict[tuple[int, ...], Fragment] = {}
        self._prepared: dict[_StepKey, PreparedModel] = {}
        self.constructed: dict[_StepKey, list[ProfileEvent]] = {}
        self.compile_ns = 0
        self.time_left_ns: int | None = self._options.compile_timeout_ns or None
        """What remains of the compilation's deadline."""

    def device_state(self, device: str) -> Device:
        return self._devices[device]

    def prepare(self, step: Step) -> Callable[[], bool]:
        # A deadline is for the listed device, not for the CPU that stands in for it.
        timeout_ns = self.time_left_ns if step.device in self._listed else None
        spent_ns: list[int] = []
        try:
            self._prepare(step, spent_ns, timeout_ns, awaited=False)
        finally:
            self.compile_ns += sum(spent_ns)
            if self.time_left_ns is not None:
                self.time_left_ns -= sum(spent_ns)
        ready_ns = self._clock.now_ns + sum(spent_ns)
        return lambda: self._clock.now_ns >= ready_ns

    def attempt(
        self,
        step: Step,
        tensors: Tensors,
        options: ExecuteOptions,
        *,
        backoff_ns: int,
        on_prepared: Callable[[], None] | None,
    ) -> Attempt:
        """Run a step, preparing it first if `on_prepared` is given, and advance the clock."""
        self._clock.advance(backoff_ns)
        start_ns, wall_start_ns = self._clock.now_ns, time.perf_counter_ns()
        preparing_ns: list[int] = []
        executing_ns: list[int] = []
        operations_wall_ns: dict[int | Operation, int] = {}
        error = None
        try:
            if on_prepared:
                self._prepare(step, preparing_ns, timeout_ns=None, awaited=True)
                self._clock.advance_to(start_ns + sum(preparing_ns))
                on_prepared()
            self._execute(step, tensors, options, executing_ns, operations_wall_ns)
        except HalError as raised:
            error = raised
        # A driver that reports no time is taken at its estimate, unless it failed.
        estimated_ns = None if error else step.latency_ns
        execute_ns = sum(executing_ns) if executing_ns else estimated_ns
        self._clock.advance_to(start_ns + sum(preparing_ns) + (execute_ns or 0))
        return Attempt(
            step=step,
            backoff_ns=backoff_ns,
            start_ns=start_ns,
            prepare_ns=sum(preparing_ns),
            execute_ns=execute_ns,
            wall_ns=time.perf_counter_ns() - wall_start_ns,
            error=error,
            operations_wall_ns=operations_wall_ns,
        )

    def _fragment(self, step: Step) -> Fragment:
        if step.operations not in self._fragments:
            self._fragments[step.operations] = self._model.extract(step.operations)
        return self._fragments[step.operations]

    def _prepare(
        self, step: Step, spent_ns: list[int], timeout_ns: int | None, *, awaited: bool
    ) -> None:
        _check_time_left(timeout_ns)
        device, model = self._devices[step.device], self._fragment(step).model
        wall_ns: dict[int, int] = {}
        options = PrepareOptions(
            preference=self._options.preference,
            priority=self._options.priority,
            timeout_ns=timeout_ns,
            awaited=awaited,
            observer=lambda op, took_ns, _: wall_ns.update({op.origin: took_ns}),
            report_time=spent_ns.append,
        )
        if self._options.cache_dir is None or step.device == CPU:
            prepared = device.prepare(model, options)
        else:
            entry = CacheEntry(self._options, device.driver, step)
            prepared = _prepare_through_cache(device, model, options, entry)
        if not spent_ns and step.estimate:
            spent_ns.append(round(step.estimate.compile_ns))

        key = (step.device, step.operations)
        self._prepared[key] = prepared
        self.constructed[key] = [
            ProfileEvent("construct", step.device, op, None, wall_ns.get(op.origin))
            for op in step.work.operations
        ]

    def _execute(
        self,
        step: Step,
        tensors: Tensors,
        options: ExecuteOptions,
        spent_ns: list[int],
        wall_ns: dict[int | Operation, int],
    ) -> None:
        _check_time_left(options.timeout_ns)
        device, fragment = self._devices[step.device], self._fragment(step)
        for op in step.permutes:
            started_ns = time.perf_counter_ns()
            index = op.inputs[0].index
            tensors.permuted[index, step.device] = _stored_as(op, tensors.values[index])
            wall_ns[op] = time.perf_counter_ns() - started_ns

        def observe(op: Operation, took_ns: int, outputs: Sequence[Array]) -> None:
            wall_ns[op.origin] = took_ns

        outputs = device.execute(
            self._prepared[step.device, step.operations],
            fragment.model,
            [tensors.read_by(step.device, operand.index) for operand in fragment.inputs],
            replace(
                options, permute_ns=_permute_ns(step), observer=observe, report_time=spent_ns.append
            ),
        )
        tensors.values |= {o.index: v for o, v in zip(fragment.outputs, outputs, strict=True)}


def _prepare_through_cache(
    device: Device, model: Model, options: PrepareOptions, entry: CacheEntry
) -> PreparedModel:
    if (cached := entry.load()) is not None:
        # As on Android, a failed load is followed by an ordinary compilation.
        with suppress(HalError):
            return device.prepare(model, replace(options, cached=cached))
    prepared = device.prepare(model, options)
    if (payload := device.to_cache(prepared)) is not None:
        entry.store(payload)
    return prepared


def _permute_ns(step: Step) -> int:
    """The part of a step's predicted time that its permutes take."""
    return round(sum(step.estimate.operations_ns[: len(step.permutes)])) if step.estimate else 0


def _check_time_left(timeout_ns: int | None) -> None:
    if timeout_ns is not None and timeout_ns <= 0:
        raise MissedDeadline(
            "the deadline had passed before the work began",
            code=ResultCode.MISSED_DEADLINE_PERSISTENT,
        )


def _stored_as(permute: Operation, image: Array | None) -> Array:
    """The PERMUTE kernel: the same tensor, with its memory in the destination's order."""
    assert image is not None
    if permute.args.layout is Layout.NHWC:
        return np.ascontiguousarray(image)
    return np.ascontiguousarray(image.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
