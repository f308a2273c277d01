"""Trials of a driver's life with one operation: its buffers, its caches and its threads."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from drivers.kit.cases import Case
from drivers.kit.checks.contract import claimed_with_unknown_shapes, run_at_once, run_often, run_on
from drivers.kit.checks.lookalikes import is_delicate
from drivers.kit.checks.variants import with_larger_inputs, with_other_inputs
from drivers.kit.judging import (
    Caution,
    Declined,
    NotApplicable,
    Raised,
    calling,
    execute,
    judge,
    prepare,
)
from hal import Driver, ExecuteOptions, PreparedModel
from hal.model import Array

Inputs = Sequence[Array | None]
Lookalikes = Sequence[tuple[Case, Sequence[tuple[str, Case]]]]

_LINE = 64
"""Bytes, to which the widest vector loads like their addresses aligned."""
_OFFSETS = (4, 1, 16)
_REPEATS = 8
_EXECUTIONS_ON_A_THREAD = 3
_OVERLAPPING_EXECUTIONS = 20


def _execute_in_place(prepared: PreparedModel, buffers: Inputs) -> list[Array]:
    with calling("`execute`"):
        return [np.array(x) for x in prepared.execute_with(list(buffers), ExecuteOptions())]


def try_refill(cases: Sequence[Case], driver: Driver) -> None:
    """An application passes the same arrays each time, with all or a part of them changed."""
    for case in cases:
        prepared = prepare(case.model, driver)
        buffers = [None if x is None else np.array(x) for x in case.inputs]
        for what, earlier in _earlier_contents(case):
            _fill(buffers, earlier)
            # A mixture of two sets of inputs need not be valid.
            with suppress(Raised), np.errstate(all="ignore"):
                _execute_in_place(prepared, buffers)
            _fill(buffers, case.inputs)
            outputs = _execute_in_place(prepared, buffers)
            judge(case, outputs, f"{case.name}, after {what} was refilled in place: ")


def _fill(buffers: Inputs, contents: Inputs) -> None:
    for buffer, values in zip(buffers, contents, strict=True):
        if buffer is not None and values is not None:
            buffer[...] = values


def _earlier_contents(case: Case) -> Iterator[tuple[str, Inputs]]:
    others = (with_other_inputs(case) or case).inputs
    yield "every input", others
    if not is_delicate(case) and any(x is not None and x.dtype.kind == "f" for x in others):
        # What is left of them in a scratch buffer survives a multiplication by zero.
        spoilt = [
            x if x is None or x.dtype.kind != "f" else np.full_like(x, np.nan) for x in others
        ]
        yield "an input of NaNs", spoilt
    if len(others) > 1:
        yield "the last input", [*case.inputs[:-1], others[-1]]
    if others and others[0] is not None and case.inputs[0] is not None:
        mixed, part = np.array(case.inputs[0]), slice(others[0].size // 2, others[0].size * 3 // 4)
        mixed.flat[part] = others[0].flat[part]
        yield "the middle of an input", [mixed, *case.inputs[1:]]


def try_unaligned(cases: Sequence[Case], driver: Driver) -> None:
    """Inputs and constants may be parts of larger arrays, at any address."""
    for case in cases:
        operands = [
            o.evolved(value=_embedded(o.value, o.dtype.itemsize))
            if o.value is not None and o.size > 1
            else o
            for o in case.model.operands
        ]
        model = replace(case.model, main=case.model.main.with_operands(operands))
        prepared = prepare(model, driver)
        for offset in _OFFSETS:
            inputs = [None if x is None else _embedded(x, offset) for x in case.inputs]
            where = f"{case.name}, with inputs that start {offset} bytes into a cache line: "
            judge(case, _execute_in_place(prepared, inputs), where)
        backwards = [
            x if x is None or not x.ndim else np.flip(np.flip(x).copy()) for x in case.inputs
        ]
        where = f"{case.name}, on views with negative strides: "
        judge(case, _execute_in_place(prepared, backwards), where)


def _embedded(values: Array, offset: int) -> Array:
    """A read-only copy, between bytes that spoil any result if they are read."""
    memory = np.full(
        values.nbytes + 4 * _LINE, 0xFF if values.dtype.kind == "f" else 0x5B, np.uint8
    )
    start = _LINE + -memory.ctypes.data % _LINE + offset
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    copy.flags.writeable = False
    return np.asarray(copy)


def try_large_buffers(cases: Sequence[Case], driver: Driver) -> None:
    """Large tensors are often not copied, as small ones are, but used where they lie."""
    for trial in (try_refill, try_unaligned, try_two_threads):
        trial(cases, driver)


def try_same_bits(cases: Sequence[Case], driver: Driver) -> None:
    """Results that vary within their tolerance are right, but make other faults hard to find."""
    varying = None
    for case in cases:
        prepared, seen = prepare(case.model, driver), set()
        for turn in range(_REPEATS):
            outputs = execute(prepared, case.inputs)
            judge(case, outputs, f"{case.name}, at execution {turn + 1}: ")
            judged = (
                x for x, e in zip(outputs, case.outputs, strict=True) if e and e.value is not None
            )
            seen.add(tuple(output.tobytes() for output in judged))
        varying = case.name if len(seen) > 1 else varying
    if varying:
        raise Caution(f"{varying}: the last bits of the results change from run to run")


def try_lookalikes(families: Lookalikes, driver: Driver) -> None:
    """Models that differ only in a scale, an option or a few weights are kept apart."""
    tried = 0
    for case, others in families:
        first = prepare(case.model, driver)
        usual = execute(first, case.inputs)
        for what, other in others:
            try:
                outputs = execute(prepare(other.model, driver), other.inputs)
            except Declined:
                continue
            tried += 1
            if not is_delicate(case) or all(map(np.array_equal, usual, outputs)):
                judge(other, outputs, f"{case.name} with a change to {what}, after it without: ")
            run_on(case, first, f"after a model with a change to {what} was prepared")
    if not tried:
        raise NotApplicable("the driver takes no model that differs only in a scale or an option")


def try_precisions(cases: Sequence[Case], driver: Driver) -> None:
    """What a driver made of a relaxed model is not used for the same model when it is strict."""
    for case in cases:
        execute(prepare(replace(case.model, relaxed=True), driver), case.inputs)
        run_on(case, prepare(case.model, driver), "after the same model, relaxed")


def try_two_threads(cases: Sequence[Case], driver: Driver) -> None:
    """Each of two threads prepares a model of its own, and runs it."""
    for pair in itertools.zip_longest(cases[::2], cases[1::2], fillvalue=cases[0]):
        run_at_once([partial(_prepare_and_run, case, driver) for case in pair])


def try_graphs_at_once(cases: Sequence[Case], driver: Driver) -> None:
    """The tensors between a model's operations are its own, and each execution's own."""
    first, second = ((case, prepare(case.model, driver)) for case in cases)
    again = (with_other_inputs(first[0]) or first[0], first[1])
    for other, when in ((second, "another model"), (again, "the same model")):
        run = partial(run_often, _OVERLAPPING_EXECUTIONS, f"while another thread ran {when}")
        run_at_once([partial(run, *each) for each in (first, other)])


def _prepare_and_run(case: Case, driver: Driver) -> None:
    prepared = prepare(case.model, driver)
    run_often(_EXECUTIONS_ON_A_THREAD, "while another thread ran another model", case, prepared)


def try_growing(cases: Sequence[Case], driver: Driver) -> None:
    """A model of unknown sizes outgrows what its first execution needed, along each axis.

    It then runs at two sizes at once.
    """
    for unsized, *_ in claimed_with_unknown_shapes(cases, driver):
        prepared = prepare(unsized.model, driver)
        larger = with_larger_inputs(unsized, 1 if is_delicate(unsized) else 4)
        for case in [unsized, *larger, unsized]:
            shapes = [list(value.shape) for value in case.inputs if value is not None]
            run_on(case, prepared, f"with sizes unknown until the inputs have {shapes}")
        if larger:
            occasion = "while another thread ran the same model at another size"
            run = partial(run_often, _EXECUTIONS_ON_A_THREAD, occasion)
            run_at_once([partial(run, case, prepared) for case in (unsized, larger[-1])])
