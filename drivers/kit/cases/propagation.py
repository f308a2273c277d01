"""The outputs that other correct drivers could give for a model.

Each operation rounds in its own way, and the next one carries that error on, perhaps many times
larger. So the oracle is run again with such errors put in, to see how far its outputs move.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from drivers.cpu.driver import CpuDriver
from drivers.cpu.registry import reference_kernels
from drivers.kit.cases.real_numbers import true_results
from drivers.kit.cases.tolerances import is_half, tolerance_for_values
from drivers.kit.cases.traits import (
    is_approximated,
    is_hybrid,
    is_recurrent,
    is_rounded,
    only_moves,
    terms_of,
)
from hal import (
    Arithmetic,
    Configurable,
    HalError,
    Model,
    Operand,
    Operation,
    OperationType,
    interpret,
)
from hal.interpreter import Run
from hal.model import Array

Inputs = Sequence[Array | None]

_SHARE_MOVED = 1 / 3
"""Of a quantised tensor. Two unrelated roundings of one value differ as if a sixth had moved."""
_FEW_ELEMENTS = 256
_EXACT_UP_TO = 256
"""Whole numbers up to this are masks, counts and positions, which no float type rounds."""


def has_leeway(model: Model) -> bool:
    """Whether a correct driver may be further from the oracle than its last rounding explains."""
    has_floats = any(operand.dtype.kind == "f" for operand in model.operands)
    return has_floats or len(model.operations) > 1 or is_recurrent(model.operations[0])


def noisy_runs(
    model: Model, inputs: Inputs, count: int, *, rounded_inputs: bool = False
) -> Iterator[list[Array]]:
    """The oracle's outputs with rounding errors put in. A count's runs begin any larger count's.

    `rounded_inputs` is for a driver that may know its quantised inputs to a fraction of a step.
    """
    noise = _Noise(model)
    used = {op.type for graph in (model.main, *model.main.referenced) for op in graph.operations}
    kernels = {t: noise.kernel(reference_kernels()[t]) for t in used if t in reference_kernels()}
    prepared = interpret(model, kernels)
    moves_inputs = rounded_inputs or is_recurrent(model.operations[0])
    for noise.trial in range(count):
        pairs = zip(model.inputs, inputs, strict=True)
        moved = [noise.stepped(o, x) if moves_inputs and x is not None else x for o, x in pairs]
        # The noise can make an operand invalid, such as a box with no width.
        with suppress(HalError):
            yield prepared.execute(moved)


def other_runs(model: Model, inputs: Inputs) -> Iterator[list[Array]]:
    """The outputs under the other rules of arithmetic, whose errors need not be like noise."""
    drivers = [CpuDriver(float16=True)] if model.relaxed else []
    if any(operand.is_quantized for operand in model.operands):
        drivers += [CpuDriver(arithmetic=mode) for mode in Arithmetic if mode != model.arithmetic]
        with suppress(HalError):
            yield true_results(model, inputs)
    for driver in drivers:
        with suppress(HalError):
            yield driver.prepare(model).execute(inputs)


class _Noise:
    """Moves tensors by somewhat more than a correct driver would."""

    def __init__(self, model: Model) -> None:
        self.trial = 0
        self._model = model
        self._is_half = is_half(model)
        self._generator = np.random.default_rng(0)
        self._last = {o.index for o in model.outputs if not model.main.consumers[o.index]}

    def kernel(self, reference: Configurable) -> Configurable:
        def configure(op: Operation, arithmetic: Arithmetic) -> Run:
            run = reference.configure(op, arithmetic)
            if only_moves(op) or not any(map(is_rounded, op.outputs)):
                return run

            def noisy(*inputs: Any) -> list[Array]:
                result = run(*self._before(op, inputs))
                results = result if isinstance(result, list | tuple) else [result]
                pairs = zip(op.outputs, results, strict=True)
                return [self._after(op, operand, np.asarray(value)) for operand, value in pairs]

            return noisy

        return Configurable(configure)

    def stepped(self, operand: Operand, value: Array) -> Array:
        """A quantised tensor with some elements moved by a step."""
        if not operand.is_quantized or not value.size:
            return value
        if self.trial < 2 and value.size <= _FEW_ELEMENTS:
            # A few elements may well all round the same way; many will not.
            steps = np.full(value.shape, 1 - 2 * self.trial, np.int8)
        else:
            draws = self._generator.random(value.shape, np.float32)
            steps = np.subtract(draws < _SHARE_MOVED / 2, draws > 1 - _SHARE_MOVED / 2, dtype="i1")
        if value.size > _FEW_ELEMENTS:
            # Those at the ends are mostly clamped, and every driver agrees on them.
            steps = steps * ((value > value.min()) & (value < value.max()))
        bounds = np.iinfo(value.dtype)
        return np.asarray(
            (value.astype(np.int32) + steps).clip(bounds.min, bounds.max), value.dtype
        )

    def _before(self, op: Operation, tensors: Any) -> Any:
        """A kernel's floats, moved as if they had been rounded and then summed in another order."""
        if isinstance(tensors, list | tuple):
            return [self._before(op, item) for item in tensors]
        if tensors is None or tensors.dtype.kind != "f":
            return tensors
        terms = terms_of(op)
        directions = self._signs(tensors.shape)
        if terms > 1:
            # The errors of a running sum grow with the sum, as if all its terms had moved one way.
            directions += self._signs(()) / 2
        else:
            directions *= (abs(tensors) > _EXACT_UP_TO) | (tensors != np.rint(tensors))
        change = tensors * (self._relative_error(terms) * directions)
        if is_hybrid(op):
            change += self._quantization_error(op, tensors)
        return _moved(tensors, change)

    def _after(self, op: Operation, operand: Operand, value: Array) -> Array:
        if operand.is_quantized:
            return value if operand.index in self._last else self.stepped(operand, value)
        if op.base_type is OperationType.DEQUANTIZE:
            # As scale * stored - scale * zero_point, it has the last digit of the second term.
            last_digit = 2**-23 * abs(op.inputs[0].scale * op.inputs[0].zero_point)
            return _moved(value, last_digit * (value != 0) * self._signs(value.shape))
        if value.dtype.kind != "f" or not is_approximated(op):
            return value
        atol = tolerance_for_values(self._model, operand, value).atol / (4 if self._is_half else 1)
        relative = self._relative_error(max(value.shape, default=1))
        # Whatever its error, a function that is never negative stays so.
        absolute = np.minimum(atol, abs(value) / 2)
        return _moved(value, (absolute + relative * abs(value)) * self._signs(value.shape))

    def _relative_error(self, terms: int) -> float:
        """The rounding errors of a sum add up as a random walk does."""
        if self._is_half:
            return min(max(2**-10, 0.3 * 2**-11 * math.sqrt(terms)), 2**-7)
        return 2**-23 * max(3, math.sqrt(terms))

    def _quantization_error(self, op: Operation, x: Array) -> Array:
        """That of rounding each image, or each row of a matrix, to 8 bits."""
        axes = tuple(range(1, x.ndim)) if "CONV" in op.type.name else (-1,)
        step = abs(x).max(axes, keepdims=True, initial=0) / 127
        return np.asarray(step * self._generator.uniform(-0.5, 0.5, x.shape) * (x != 0))

    def _signs(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(self._generator.integers(0, 2, shape, np.int8) * 2 - 1, np.float32)


def _moved(value: Array, change: Array) -> Array:
    largest = np.finfo(value.dtype).max
    moved = np.asarray(value + change).clip(-largest, largest)
    return np.where(np.isfinite(value), moved, value).astype(value.dtype)
