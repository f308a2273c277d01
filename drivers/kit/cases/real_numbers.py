"""Between real numbers and the tensors that stand for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivers.kit.cases.case import ORACLE
from hal import Graph, HalError, Model, Operand, OperandType
from hal.model import DTYPES, Array, Node
from hal.operations import AnyOperationType, Quantization

_FLOAT = Operand(OperandType.TENSOR_FLOAT32)


def along(values: ArrayLike, axis: int | None, rank: int) -> Array:
    """A value for each channel, shaped to broadcast along `axis`."""
    return np.reshape(values, [-1 if other == axis else 1 for other in range(rank)])


def real_values(operand: Operand, stored: Array) -> Array:
    if operand.blocks is not None:
        return operand.blocks.dequantize(stored).astype(np.float64)
    if operand.channel_scales:
        return np.asarray(stored * along(operand.channel_scales, operand.channel_dim, stored.ndim))
    values = np.array(stored, np.float64)
    if operand.scale or operand.zero_point:
        values -= operand.zero_point
        values *= operand.scale or 1
    return values


def stored_values(real: Array, operand_type: OperandType, quantization: Quantization) -> Array:
    scale, zero_point = quantization
    bounds = np.iinfo(DTYPES[operand_type])
    steps = np.rint(np.asarray(real, np.float64) / scale) + zero_point
    return np.asarray(steps.clip(float(bounds.min), float(bounds.max)), DTYPES[operand_type])


def quantization_for(operand_type: OperandType, low: float, high: float) -> Quantization:
    """The finest quantisation that spans `low`, `high` and zero."""
    low, high = min(low, 0.0), max(high, 0.0)
    bounds = np.iinfo(DTYPES[operand_type])
    if "ASYMM" not in operand_type.name:
        return float(np.float32((max(-low, high) or 1) / bounds.max)), 0
    scale = float(np.float32(((high - low) or 1) / (bounds.max - bounds.min)))
    return scale, min(bounds.min + round(-low / scale), bounds.max)


def real_results(model: Model, inputs: Sequence[Array | None]) -> list[Array] | None:
    """What a quantised model computes with no rounding, or None if it has no float form."""
    operands = list(model.operands)
    for op in model.operations:
        for operand in _with_bias_scales(op.inputs):
            operands[operand.index] = operand if operand.channel_scales else operands[operand.index]
    pairs = zip((operands[operand.index] for operand in model.inputs), inputs, strict=True)
    given = [_reals(o, x) if x is not None and _is_scaled(o) else x for o, x in pairs]
    try:
        floating = replace(model, main=model.main.with_operands(list(map(_as_float, operands))))
        return ORACLE.prepare(floating).execute(given)
    except HalError:
        return None


def real_results_of(
    type: AnyOperationType, inputs: Sequence[Operand], outputs: Sequence[Operand]
) -> list[Array] | None:
    """The same for one operation whose inputs all hold their values."""
    operands = [_as_float(operand) for operand in (*_with_bias_scales(inputs), *outputs)]
    read, written = range(len(inputs)), range(len(inputs), len(operands))
    try:
        graph = Graph(operands, [Node(type, read, written)], [], written)
        return ORACLE.prepare(Model(graph)).execute([])
    except HalError:
        return None


def true_results(model: Model, inputs: Sequence[Array | None]) -> list[Array]:
    """What a quantised model gives if its tensors are clamped, but only its outputs rounded."""
    steps = dict(zip(model.inputs, inputs, strict=True))
    for op in model.operations:
        part = model.extract([op.index])
        reals = real_results(part.model, [steps[operand] for operand in part.inputs])
        if reals is None:
            rounded = [_rounded(operand, steps[operand]) for operand in part.inputs]
            results = ORACLE.prepare(part.model).execute(rounded)
        else:
            results = list(map(in_steps, part.outputs, reals))
        steps.update(zip(part.outputs, results, strict=True))
    return [_rounded(operand, steps[operand]) for operand in model.outputs]


def in_steps(operand: Operand, real: Array) -> Array:
    """What a quantised tensor would store if it could hold fractions. Others pass through."""
    if not operand.is_quantized or not operand.scale:
        return real
    bounds = np.iinfo(operand.dtype)
    steps = np.nan_to_num(real).astype(np.float64) / operand.scale + operand.zero_point
    return np.asarray(steps.clip(bounds.min, bounds.max))


def _rounded(operand: Operand, steps: Any) -> Any:
    is_fractional = operand.is_quantized and steps is not None
    return np.asarray(np.rint(steps), operand.dtype) if is_fractional else steps


def _with_bias_scales(inputs: Sequence[Operand]) -> Sequence[Operand]:
    """An operation's inputs, with the scales that a bias beside per-channel weights implies."""
    if len(inputs) < 3 or not inputs[1].channel_scales:
        return inputs
    x, weights, bias, *rest = inputs
    scales = tuple(x.scale * scale for scale in weights.channel_scales)
    return [x, weights, bias.evolved(channel_scales=scales), *rest]


def _is_scaled(operand: Operand) -> bool:
    return bool(operand.is_quantized or operand.scale or operand.channel_scales)


def _reals(operand: Operand, stored: Array) -> Array:
    if operand.is_quantized and operand.scale:
        # The product of a small integer and a float32 is rounded once either way.
        steps = np.subtract(stored, operand.zero_point, dtype=np.float32)
        return np.asarray(steps * np.float32(operand.scale))
    return real_values(operand, stored).astype(np.float32)


def _as_float(operand: Operand) -> Operand:
    if not _is_scaled(operand):
        return operand
    value = None if operand.value is None else _reals(operand, operand.value)
    return _FLOAT.evolved(shape=operand.shape, value=value, lifetime=operand.lifetime)
