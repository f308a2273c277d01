"""The two calls that real work comes down to: preparing a step on its driver, and executing it."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hal.driver import ExecuteOptions, PreparedModel, PrepareOptions
from hal.enums import CPU, Layout, ResultCode
from hal.errors import HalError, MissedDeadline
from hal.model import Array, Fragment, Model, Operation
from hal.runtime.device import GuardedDriver
from hal.runtime.execution.cache import CacheEntry
from hal.runtime.planning import Options, Step
from hal.runtime.results import ProfileEvent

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


class PreparedSteps:
    """The prepared models of one compilation."""

    def __init__(
        self, model: Model, devices: Mapping[str, GuardedDriver], options: Options
    ) -> None:
        self.constructed: dict[_StepKey, list[ProfileEvent]] = {}
        self._model = model
        self._devices = devices
        self._options = options
        self._fragments: dict[tuple[int, ...], Fragment] = {}
        self._prepared: dict[_StepKey, PreparedModel] = {}

    def prepare(self, step: Step, options: PrepareOptions) -> None:
        _check_time_left(options.timeout_ns)
        device, model = self._devices[step.device], self._fragment(step).model
        wall_ns: dict[int, int] = {}
        options = replace(
            options,
            preference=self._options.preference,
            priority=self._options.priority,
            observer=lambda op, took_ns, _: wall_ns.update({op.origin: took_ns}),
        )
        if self._options.cache_dir is None or step.device == CPU:
            prepared = device.prepare(model, options)
        else:
            entry = CacheEntry(self._options, device.driver, step)
            prepared = _prepare_through_cache(device, model, options, entry)

        key = (step.device, step.operations)
        self._prepared[key] = prepared
        self.constructed[key] = [
            ProfileEvent("construct", step.device, op, None, wall_ns.get(op.origin))
            for op in step.work.operations
        ]

    def execute(
        self,
        step: Step,
        tensors: Tensors,
        options: ExecuteOptions,
        wall_ns: dict[int | Operation, int],
    ) -> dict[int, Array]:
        """The step's outputs by operand index. `wall_ns` is given each operation's real time."""
        _check_time_left(options.timeout_ns)
        device, fragment = self._devices[step.device], self._fragment(step)
        for op in step.permutes:
            started_ns = time.perf_counter_ns()
            index = op.inputs[0].index
            tensors.permuted[index, step.device] = _stored_as(op, tensors.values[index])
            wall_ns[op] = time.perf_counter_ns() - started_ns

        def observe(op: Operation, took_ns: int, outputs: Sequence[Array]) -> None:
            wall_ns[op.origin] = took_ns

        is_sized = all(operand.is_sized for operand in fragment.inputs)
        planned = step.estimate if step.permutes and is_sized else None
        outputs = device.execute(
            self._prepared[step.device, step.operations],
            fragment.model,
            [tensors.read_by(step.device, operand.index) for operand in fragment.inputs],
            replace(options, permute_ns=_permute_ns(step), planned=planned, observer=observe),
        )
        return {o.index: value for o, value in zip(fragment.outputs, outputs, strict=True)}

    def _fragment(self, step: Step) -> Fragment:
        if step.operations not in self._fragments:
            self._fragments[step.operations] = self._model.extract(step.operations)
        return self._fragments[step.operations]


def _prepare_through_cache(
    device: GuardedDriver, model: Model, options: PrepareOptions, entry: CacheEntry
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
