"""What kernels share for computing on each element: rescaling and float precision."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from drivers.cpu.fixed_point import multiply_by_quantized_multiplier, quantize_multiplier
from hal import Arithmetic, Operation, OperationKind
from hal.model import Array

Unary = Callable[[Array], Array]
Binary = Callable[[Array, Array], Array]

_BLOCK_ELEMENTS = 1 << 15


def follows_nnapi(op: Operation, arithmetic: Arithmetic) -> bool:
    """Whether Android's kernel is the model. Forms that NNAPI lacks follow LiteRT in every mode."""
    return arithmetic is Arithmetic.NNAPI and op.kind is OperationKind.NNAPI


def rescaler(factor: float | np.floating | Array) -> Unary:
    """Multiplication by a non-negative `factor`, in fixed point."""
    return fixed_rescaler(*multiplier_and_shift(factor))


def fixed_rescaler(multiplier: int, shift: int) -> Unary:
    """Multiplication by `multiplier * 2**(shift - 31)`."""
    return lambda x: multiply_by_quantized_multiplier(x, multiplier, shift)


def multiplier_and_shift(factor: float | np.floating | Array) -> tuple[int, int]:
    """`quantize_multiplier` of one number. From 2**31 on, all saturate alike."""
    multiplier, shift = quantize_multiplier(min(float(factor), 2.0**31))
    return int(multiplier), int(shift)


def in_float32(function: Unary) -> Unary:
    """`function`, computing in float32 where the tensor is float16."""
    return lambda x: function(x.astype(np.float32) if x.dtype == np.float16 else x)


def in_blocks(function: Unary) -> Unary:
    """A function of each row that keeps type and shape, on as many at once as stay in the cache."""

    def run(x: Array) -> Array:
        if x.size <= _BLOCK_ELEMENTS:
            return function(x)
        rows = x.reshape(-1, x.shape[-1])
        result, step = np.empty_like(rows), max(1, _BLOCK_ELEMENTS // x.shape[-1])
        for start in range(0, len(rows), step):
            result[start : start + step] = function(rows[start : start + step])
        return result.reshape(x.shape)

    return run


def correctly_rounded(function: Unary) -> Unary:
    """A function as exact as C's. NumPy's float32 ones vary in the last bits by processor."""

    def run(x: Array) -> Array:
        exact = np.asarray(function(x.astype(np.float64)))
        return exact if x.dtype == np.float64 else exact.astype(np.float32)

    return run


def truncating_divide(x: Array, y: ArrayLike) -> Array:
    """C's division of integers, except that dividing by zero gives zero."""
    return np.asarray((x - np.fmod(x, y)) // y)
