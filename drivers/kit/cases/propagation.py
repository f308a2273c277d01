"""Tolerances for whole graphs.

Each operation may be off by its tolerance, and the next one carries that error on, perhaps many
times larger. So the oracle is run again with such errors put in, to see how far its outputs move.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from drivers.cpu.registry import reference_kernels
from drivers.kit.cases.case import Case, Expected
from drivers.kit.cases.tolerances import Tolerance, absolute_error, nnapi_tolerance
from hal import Arithmetic, Configurable, HalError, Model, Operand, Operation, interpret
from hal.interpreter import Run
from hal.model import Array

_TRIALS = 4
_MARGIN = 1.5
_FEW_ELEMENTS = 256


def allowing_for_propagation(case: Case, *, rounded_inputs: bool = False) -> Case:
    """`case`, with room for the errors that a correct driver makes between its operations.

    `rounded_inputs` is for real data, which unlike generated data is not chosen to be harmless:
    its floats count as rounded too.
    """
    model = case.model
    has_floats = any(operand.dtype.kind == "f" for operand in model.inputs)
    if len(model.operations) == 1 and not (rounded_inputs and has_floats):
        return case
    noise = _Noise(model)
    used = {op.type for graph in (model.main, *model.main.referenced) for op in graph.operations}
    kernels = {t: noise.kernel(reference_kernels()[t]) for t in used if t in reference_kernels()}
    prepared = interpret(model, kernels)
    trials = []
    for trial in range(_TRIALS):
        noise.trial = trial
        inputs = noise.rounded(case.inputs) if rounded_inputs else case.inputs
        try:
            trials.append(prepared.execute(inputs))
        except HalError:
            # The noise made an operand invalid, such as a box with no width.
            continue
    outputs = [
        expected and _widened(expected, [results[position] for results in trials])
        for position, expected in enumerate(case.outputs)
    ]
    return replace(case, outputs=outputs)


def is_rounded(operand: Operand) -> bool:
    return operand.is_quantized or operand.dtype.kind == "f"


def decides(op: Operation) -> bool:
    """Whether an error in an input's last digit can change an index, a truth value or a ranking.

    No tolerance covers that, so such an operation is only judged on exact inputs.
    """
    if op.type.name.endswith(("SHAPE", "RANK")):
        return False
    is_discrete = "DETECTION" in op.type.name or not all(map(is_rounded, op.outputs))
    return is_discrete and any(is_rounded(o) for o in op.inputs if o.is_variable)


def _widened(expected: Expected, trials: Sequence[Array]) -> Expected:
    if expected.value is None:
        return expected
    errors = [absolute_error(expected.value, t) for t in trials if t.shape == expected.shape]
    spread = max((float(e[np.isfinite(e)].max(initial=0)) for e in errors), default=0)
    atol, rtol = expected.tolerance
    return replace(expected, tolerance=Tolerance(atol + _MARGIN * spread, rtol))


class _Noise:
    """Moves tensors by as much as a correct driver could."""

    def __init__(self, model: Model) -> None:
        self.trial = 0
        self._model = model
        self._generator = np.random.default_rng(0)

    def kernel(self, reference: Configurable) -> Configurable:
        def configure(op: Operation, arithmetic: Arithmetic) -> Run:
            run = reference.configure(op, arithmetic)

            def noisy(*inputs: Any) -> list[Array]:
                result = run(*inputs)
                results = result if isinstance(result, list | tuple) else [result]
                return [self._moved(*pair) for pair in zip(op.outputs, results, strict=True)]

            return noisy

        return Configurable(configure)

    def rounded(self, inputs: Sequence[Array | None]) -> list[Array | None]:
        moved = list(inputs)
        for position, (operand, value) in enumerate(zip(self._model.inputs, inputs, strict=True)):
            if value is not None and value.dtype.kind == "f":
                change = nnapi_tolerance(self._model, operand).rtol * self._signs(value)
                largest = np.finfo(value.dtype).max
                moved[position] = (
                    np.asarray(value * (1 + change)).clip(-largest, largest).astype(value.dtype)
                )
        return moved

    def _moved(self, operand: Operand, result: Any) -> Array:
        value = np.asarray(result)
        if not self._model.main.consumers.get(operand.index):
            return value
        if operand.is_quantized:
            bounds = np.iinfo(operand.dtype)
            stepped = value.astype(np.int32) + self._signs(value)
            return np.asarray(np.clip(stepped, bounds.min, bounds.max), operand.dtype)
        if operand.dtype.kind != "f":
            return value
        allowance = nnapi_tolerance(self._model, operand).allowance(value)
        return np.asarray(value + allowance * self._signs(value), value.dtype)

    def _signs(self, value: Array) -> Array:
        # A few elements may well all round the same way; many will not.
        if self.trial < 2 and value.size <= _FEW_ELEMENTS:
            return np.full(value.shape, 1 - 2 * self.trial, np.int8)
        return np.asarray(self._generator.integers(0, 2, value.shape, np.int8) * 2 - 1)
