"""What kernels share for computing on each element: steps, rescaling and float precision."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from drivers.cpu.fixed_point import multiply_by_quantized_multiplier, quantize_multiplier, saturate
from drivers.cpu.fixed_point_functions import saturating_shift_left
from hal.enums import Arithmetic
from hal.graph import Operation
from hal.operand import Array, Operand
from hal.operations.table import OperationKind

Unary = Callable[[Array], Array]
Binary = Callable[[Array, Array], Array]


def follows_nnapi(op: Operation, arithmetic: Arithmetic) -> bool:
    """Whether Android's kernel is the model. Forms that NNAPI lacks follow LiteRT in every mode."""
    return arithmetic is Arithmetic.NNAPI and op.kind is OperationKind.NNAPI


def centered(stored: Array, operand: Operand) -> Array:
    """How many steps each element is from zero."""
    return np.subtract(stored, operand.zero_point, dtype=np.int64)


def as_stored(steps: ArrayLike, operand: Operand) -> Array:
    """The reverse of `centered`, clamped to the operand's type."""
    return saturate(np.add(steps, operand.zero_point), operand)


def rescaler(factor: float | np.floating) -> Unary:
    """Multiplication by a non-negative `factor`, in fixed point."""
    multiplier, shift = quantize_multiplier(min(float(factor), 2.0**31))
    return fixed_rescaler(int(multiplier), int(shift))


def fixed_rescaler(multiplier: int, shift: int) -> Unary:
    """Multiplication by `multiplier * 2**(shift - 31)`, which saturates where C would overflow."""
    if shift <= 0:
        return lambda x: multiply_by_quantized_multiplier(x, multiplier, shift)
    return lambda x: multiply_by_quantized_multiplier(
        saturating_shift_left(x, shift), multiplier, 0
    )


def scale_of(operand: Operand) -> np.float32:
    """The scale, such that arithmetic on it rounds to float32 where a C kernel does."""
    return np.float32(operand.scale)


def in_float32(function: Unary) -> Unary:
    """`function`, computing in float32 where the tensor is float16."""
    return lambda x: function(x.astype(np.float32) if x.dtype == np.float16 else x)


def correctly_rounded(function: Unary) -> Unary:
    """A function as exact as C's. NumPy's float32 ones vary in the last bits by processor."""
    return lambda x: np.asarray(function(x.astype(np.float64))).astype(np.float32)


def truncating_divide(x: Array, y: ArrayLike) -> Array:
    """C's division of integers, except that dividing by zero gives zero."""
    return np.asarray((x - np.fmod(x, y)) // y)
