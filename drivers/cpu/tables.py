"""Lookup tables in place of formulas on quantised tensors."""

from functools import partial

import numpy as np

from drivers.cpu.elementwise import Binary, Unary, in_float32
from drivers.cpu.fixed_point import round_half_away
from drivers.cpu.quantization import (
    as_stored,
    centered,
    dequantize,
    needs_rescaling,
    quantize,
    saturate,
    scale_of,
)
from drivers.cpu.reuse import FasterOnceReused
from hal import Operand, Operation, OperationKind
from hal.model import Array

# For smaller outputs, the 65,536 entries take longer to fill than many executions would save.
_LEAST_SIZE_FOR_PAIR_TABLE = 1024
_PAIRS = 256 * 256
_INTERPOLATION_STEPS = 512


def tabulated(function: Unary, x: Operand) -> Unary:
    """`function`, looked up in a table of all its results if `x` has 8 bits."""
    if x.dtype.itemsize > 1:
        return function
    table = function(_every_byte(x))
    return lambda stored: table.take(stored.view(np.uint8))


def tabulated_pairs(function: Binary, op: Operation) -> Binary:
    """`function`, looked up in a table of all its results if the operands are large and 8-bit."""
    x, y = op.inputs[:2]
    if x.dtype.itemsize > 1 or op.output.size < _LEAST_SIZE_FOR_PAIR_TABLE:
        return function
    make = partial(_pair_table, function, x, y)
    return make() if op.output.size >= _PAIRS else FasterOnceReused(function, make)


def _pair_table(function: Binary, x: Operand, y: Operand) -> Binary:
    table = function(_every_byte(x)[:, np.newaxis], _every_byte(y)).ravel()

    def look_up(first: Array, second: Array) -> Array:
        row_start = np.multiply(first.view(np.uint8), 256, dtype=np.uint16)
        return table.take(row_start + second.view(np.uint8))

    return look_up


def through_float(function: Unary, x: Operand, output: Operand) -> Unary:
    """A function of real numbers as Android applies it to a quantised tensor."""
    return tabulated(lambda stored: quantize(function(dequantize(stored, x)), output), x)


def sampled(function: Unary, x: Operand, output: Operand) -> Unary:
    """A function of real numbers as LiteRT applies it to a tensor: by table, if it is quantised."""
    if not x.is_quantized:
        return in_float32(function)
    if x.dtype.itemsize > 1:
        interpolate = interpolated(function, scale_of(x), 0, scale_of(output))
        return lambda stored: interpolate(stored).astype(output.dtype)

    def sample(stored: Array) -> Array:
        steps = round_half_away(function(dequantize(stored, x)) * (1 / scale_of(output)))
        return as_stored(np.nan_to_num(steps), output)

    return tabulated(sample, x)


def interpolated(
    function: Unary, scale: np.floating | Array, zero_point: int, output_scale: np.floating | Array
) -> Unary:
    """LiteRT's piecewise linear form of a function from int16 to int16.

    The samples are taken in the precision of the scales.
    """
    low, high = scale * (-32768 - zero_point), scale * (32767 - zero_point)
    step = (high - low) / _INTERPOLATION_STEPS
    steps_per_unit = 65536 / (output_scale * 32767 - output_scale * -32768)
    knots = low + np.arange(_INTERPOLATION_STEPS + 1, dtype=scale.dtype) * step

    exact = function(knots) * steps_per_unit
    starts = round_half_away(exact[:-1])
    # Each sample takes on half of the error at the middle of its segment.
    chord_middles = round_half_away((exact[1:] + starts) / 2)
    true_middles = round_half_away(function(knots[:-1] + step / 2) * steps_per_unit)
    bias = np.nan_to_num(round_half_away((chord_middles - true_middles) / 2))
    last = round_half_away(function(np.array([high])) * steps_per_unit)
    samples = np.nan_to_num(np.concatenate([starts - bias, last]))
    table = np.clip(samples, -32768, 32767).astype(np.int64)
    slopes = np.diff(table)

    def interpolate(x: Array) -> Array:
        segment = (x >> 7) + _INTERPOLATION_STEPS // 2
        return np.asarray(table[segment] + ((slopes[segment] * (x & 127) + 64) >> 7))

    return interpolate


def to_output_scale(op: Operation, x: Operand) -> Unary:
    """Brings `x` to the output's scale, for operations that pick elements. LiteRT's do not."""
    output = op.output
    if op.kind is not OperationKind.NNAPI or not needs_rescaling(x, output):
        return np.asarray

    def requantize(stored: Array) -> Array:
        steps = centered(stored, x) * x.scale / output.scale
        return saturate(round_half_away(steps + output.zero_point), output)

    return tabulated(requantize, x)


def _every_byte(operand: Operand) -> Array:
    return np.arange(256, dtype=np.uint8).view(operand.dtype)
