"""Between real numbers and the tensors that stand for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivers.kit.cases.case import ORACLE
from hal import HalError, Model, Operand, OperandType
from hal.model import DTYPES, Array
from hal.operations import Quantization


def along(values: ArrayLike, axis: int | None, rank: int) -> Array:
    """A value for each channel, shaped to broadcast along `axis`."""
    return np.expand_dims(values, [other for other in range(rank) if other != axis])


def real_values(operand: Operand, stored: Array) -> Array:
    if operand.blocks is not None:
        return operand.blocks.dequantize(stored).astype(np.float64)
    if operand.channel_scales:
        return np.asarray(stored * along(operand.channel_scales, operand.channel_dim, stored.ndim))
    return np.asarray((stored.astype(np.float64) - operand.zero_point) * (operand.scale or 1))


def stored_values(real: Array, operand_type: OperandType, quantization: Quantization) -> Array:
    scale, zero_point = quantization
    bounds = np.iinfo(DTYPES[operand_type])
    steps = np.rint(np.asarray(real, np.float64) / scale) + zero_point
    return np.asarray(np.clip(steps, bounds.min, bounds.max), DTYPES[operand_type])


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
    pairs = zip(model.inputs, inputs, strict=True)
    given = {operand.index: value for operand, value in pairs}
    operands = list(model.operands)
    try:
        for operand in _with_bias_scales(model):
            if operand.is_quantized or operand.scale or operand.channel_scales:
                operands[operand.index] = _as_float(operand)
                if (value := given.get(operand.index)) is not None:
                    given[operand.index] = real_values(operand, value).astype(np.float32)
        floating = replace(model, main=model.main.with_operands(operands))
        return ORACLE.prepare(floating).execute(list(given.values()))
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


def _with_bias_scales(model: Model) -> list[Operand]:
    """The operands, with the scales that biases beside per-channel weights leave implicit."""
    operands = list(model.operands)
    for op in model.operations:
        if len(op.inputs) > 2 and op.inputs[1].channel_scales:
            x, weights, bias = op.inputs[:3]
            scales = tuple(x.scale * scale for scale in weights.channel_scales)
            operands[bias.index] = bias.evolved(channel_scales=scales)
    return operands


def _as_float(operand: Operand) -> Operand:
    value = None if operand.value is None else real_values(operand, operand.value)
    return Operand(
        OperandType.TENSOR_FLOAT32, operand.shape, value=value, lifetime=operand.lifetime
    )
