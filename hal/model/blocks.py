"""Quantisation with a scale and a zero point for each block of a tensor, and to few bits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hal.errors import InvalidModel

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False, init=False)
class Blocks:
    """How a `TENSOR_QUANT_BLOCKS` operand is quantised: `q` stands for `scale * (q - zero_point)`.

    `shape` is a block's size along each axis, such as (1, 32); the last block may be cut short.
    `scales` has one number for each block, in an array of the operand's rank, and so has
    `zero_points`, unless they are all 0. A scale may be zero or negative.
    """

    shape: tuple[int, ...]
    scales: Floats
    zero_points: Floats | None
    weight_only: bool
    """Whether a layer takes its float input as it is, and does not first quantise it to 8 bits."""

    def __init__(
        self,
        shape: tuple[int, ...],
        scales: ArrayLike,
        zero_points: ArrayLike | None = None,
        *,
        weight_only: bool = False,
    ) -> None:
        if not all(isinstance(size, int | np.integer) and size > 0 for size in shape):
            raise InvalidModel(f"a block's sizes must be positive whole numbers, not {shape}")
        offsets = None if zero_points is None else _finite("zero point", zero_points)
        vars(self).update(
            shape=tuple(map(int, shape)),
            scales=_finite("scale", scales),
            zero_points=offsets if offsets is not None and offsets.any() else None,
            weight_only=bool(weight_only),
        )
        if offsets is not None and offsets.shape != self.scales.shape:
            raise InvalidModel(
                f"the blocks' zero points have shape {list(offsets.shape)}, "
                f"but their scales {list(self.scales.shape)}"
            )

    def dequantize(self, stored: NDArray[Any]) -> Floats:
        """The float32 numbers that the operand's elements stand for."""
        real = stored.astype(np.float32)
        if self.zero_points is not None:
            real -= self._for_each_element(self.zero_points, stored.shape)
        with np.errstate(over="ignore"):
            real *= self._for_each_element(self.scales, stored.shape)
        return real

    def of_rows(self, rows: NDArray[Any]) -> "Blocks":
        """Internal: the quantisation of the tensor that these rows make."""
        chosen = rows // self.shape[0]
        zero_points = None if self.zero_points is None else self.zero_points[chosen]
        return Blocks((1, *self.shape[1:]), self.scales[chosen], zero_points)

    def _for_each_element(self, numbers: Floats, shape: tuple[int, ...]) -> Floats:
        for axis, (block, size) in enumerate(zip(self.shape, shape, strict=True)):
            if 1 < block < size:
                numbers = numbers.take(np.arange(size) // block, axis)
        return numbers


def block_counts(block: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """How many blocks lie along each axis of a tensor."""
    if len(block) != len(shape) or min(block, default=1) < 1:
        raise InvalidModel(f"blocks of shape {list(block)} cannot tile shape {list(shape)}")
    return tuple(-(-size // step) for size, step in zip(shape, block, strict=True))


def check_tiling(blocks: Blocks, shape: tuple[int, ...]) -> None:
    counts = block_counts(blocks.shape, shape)
    if blocks.scales.shape != counts:
        raise InvalidModel(
            f"shape {list(shape)} in blocks of {list(blocks.shape)} needs "
            f"scales of shape {list(counts)}, not {list(blocks.scales.shape)}"
        )


def check_bits(bits: int, is_quantized_int8: bool, value: NDArray[Any] | None) -> None:
    if bits not in (2, 4) or not is_quantized_int8:
        raise InvalidModel("`bits` is 2 or 4, and only for quantised types that hold int8")
    top = 1 << (bits - 1)
    if value is not None and not -top <= value.min(initial=0) <= value.max(initial=0) < top:
        raise InvalidModel(f"values of {bits} bits must be from {-top} to {top - 1}")


def _finite(what: str, numbers: ArrayLike) -> Floats:
    with np.errstate(over="ignore"):
        array = np.asarray(numbers, np.float32)
    # Absent weights have one scale, broadcast to a shape that may be of any size.
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    if not np.isfinite(distinct).all():
        raise InvalidModel(f"every block's {what} must be finite")
    if array.flags.writeable:
        array = array.copy()
        array.flags.writeable = False
    return array
