"""Cutting a failing case's tensors down for as long as it fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from drivers.kit.cases import ORACLE, Case, Expected
from hal import HalError, Operand
from hal.model import Array
from hal.operations import Role

Axes = frozenset[tuple[int, int]]
"""Axes of one size that are cut together, each as an operand's index and one of its axes."""

_MAX_TRIES = 80


def with_smallest_tensors(case: Case, fails: Callable[[Case], bool]) -> Case:
    """Each axis is bisected, so a fault that starts at some size is left at just that size."""
    if case.expect_failure or case.distribution_tolerance:
        return case
    tries, settled = 0, set[Axes]()
    while tries < _MAX_TRIES and (choice := next(_choices(case, settled), None)):
        axes, failing = choice
        settled.add(axes)
        passing, size = 0, 1
        while passing < size < failing and tries < _MAX_TRIES:
            smaller = _cut(case, axes, size)
            tries += smaller is not None
            if smaller and fails(smaller):
                case, failing = smaller, size
            else:
                passing = size
            size = (passing + failing) // 2
    return case


def _tensors(case: Case) -> dict[int, Array]:
    """The inputs and the weights, by their operands' indices."""
    pairs = zip(case.model.inputs, case.inputs, strict=True)
    tensors = {operand.index: value for operand, value in pairs if value is not None}
    for op in case.model.operations:
        for parameter in op.declaration.signature.parameters:
            if parameter.codec.role is not Role.ATTRIBUTE and parameter.name in op.spans:
                operands = op.inputs[op.spans[parameter.name]]
                tensors |= {
                    o.index: o.value for o in operands if o.value is not None and not o.blocks
                }
    return tensors


def _choices(case: Case, settled: set[Axes]) -> Iterator[tuple[Axes, int]]:
    """Axes and their size, the longest first.

    Which axes must stay equal is guessed from their places, and left to validation to confirm.
    """
    shapes = {index: value.shape for index, value in _tensors(case).items()}
    every = [(size, i, axis) for i, shape in shapes.items() for axis, size in enumerate(shape)]
    for size, index, axis in sorted(every, key=lambda entry: -entry[0]):
        alike = [(i, a) for other, i, a in every if other == size]
        from_end = axis - len(shapes[index])
        for axes in map(
            frozenset,
            (
                [(index, axis)],
                [(i, a) for i, a in alike if a - len(shapes[i]) == from_end],
                [(i, a) for i, a in alike if a == axis],
                alike,
            ),
        ):
            if size > 1 and axes not in settled:
                yield axes, size


def _cut(case: Case, axes: Axes, size: int) -> Case | None:
    """The case with these axes cut to `size`, if that is valid, and with the same tolerances."""
    tensors = _tensors(case)
    for index, axis in axes:
        tensors[index] = tensors[index].take(range(size), axis)
    model = case.model
    inputs = [tensors.get(operand.index) for operand in model.inputs]
    try:
        operands = [_resized(operand, tensors) for operand in model.operands]
        model = replace(model, main=model.main.with_operands(operands))
        results = ORACLE.prepare(model).execute(inputs)
    except (HalError, IndexError):
        return None
    if any(not result.size or np.isnan(result).any() for result in results):
        return None
    pairs = zip(case.outputs, results, strict=True)
    outputs = [
        e and Expected(x.shape, None if e.value is None else x, e.tolerance) for e, x in pairs
    ]
    return replace(case, model=model, inputs=inputs, outputs=outputs)


def _resized(operand: Operand, tensors: Mapping[int, Array]) -> Operand:
    value = tensors.get(operand.index)
    if value is None:
        return operand.evolved(shape=None) if operand.is_variable and operand.is_tensor else operand
    scales = operand.channel_scales and operand.channel_scales[: value.shape[operand.channel_dim]]
    constant = None if operand.is_variable else value
    return operand.evolved(shape=value.shape, channel_scales=scales, value=constant)
