"""Resizing images. Coordinates are float32, as their rounding decides which pixels are read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drivers.cpu.fixed_point import round_half_away, rounding_shift_right, saturate
from drivers.cpu.images import in_layout
from drivers.cpu.registry import kernel
from hal.enums import Arithmetic, OperationType
from hal.graph import Operation
from hal.interpreter import Run
from hal.operand import Array
from hal.operations.windows import Image

_FRACTION_BITS = 10
_ONE = 1 << _FRACTION_BITS


class _Axis(NamedTuple):
    """One axis of the image: `span` input pixels are as long as `steps` output pixels."""

    length: int
    new_length: int
    span: int
    steps: int
    half_pixel_centers: bool

    def centers(self) -> Array:
        """Where each output pixel lies in the input."""
        pixels = np.arange(self.new_length, dtype=np.float32) + 0.5 * self.half_pixel_centers
        return pixels * (np.float32(self.span) / np.float32(self.steps))


_Neighbors = tuple[tuple[Array, Array], tuple[Array, Array]]
"""The input pixels before and after each output pixel, as (indices, weights)."""


@kernel(OperationType.RESIZE_NEAREST_NEIGHBOR)
def resize_nearest_neighbor(op: Operation, arithmetic: Arithmetic) -> Run:
    to_pixel: Callable[[Array], Array] = round_half_away if op.args.align_corners else np.floor
    rows, columns = (
        np.minimum(to_pixel(axis.centers()).astype(np.intp), axis.length - 1) for axis in _axes(op)
    )
    return in_layout(op.args.layout, lambda x: x[:, rows[:, np.newaxis], columns])


@kernel(OperationType.RESIZE_BILINEAR)
def resize_bilinear(op: Operation, arithmetic: Arithmetic) -> Run:
    output = op.output
    is_signed = output.dtype.kind == "i"
    in_fixed_point = is_signed and arithmetic is not Arithmetic.NNAPI
    rows, columns = map(_fixed_neighbors if in_fixed_point else _float_neighbors, _axes(op))
    channels = Image.of(output.dims, op.args.layout).channels
    column_weights = [weights.repeat(channels).reshape(-1, channels) for _, weights in columns]
    # Dropping unread columns first keeps every temporary near the input's or the output's size.
    read = np.union1d(*(column for column, _ in columns))
    column_indices = [np.searchsorted(read, column) for column, _ in columns]

    def run(x: Array) -> Array:
        x = x.take(read, axis=2)
        weighted = [x.take(row, axis=1) * weights.reshape(-1, 1, 1) for row, weights in rows]
        blend = np.zeros((*weighted[0].shape[:2], *column_weights[0].shape), weighted[0].dtype)
        # The four terms are added in the order of LiteRT's, as that shows in the last bit.
        for column, weights in zip(column_indices, column_weights, strict=True):
            for image in weighted:
                term = image.take(column, axis=2)
                term *= weights
                blend += term
        if in_fixed_point:
            return saturate(rounding_shift_right(blend, 2 * _FRACTION_BITS), output)
        if output.is_quantized:
            blend += 0.5
            return saturate(np.floor(blend, out=blend), output)
        return blend

    return in_layout(op.args.layout, run)


def _axes(op: Operation) -> list[_Axis]:
    args = op.args
    old, new = Image.of(args.x.dims, args.layout), Image.of(op.output.dims, args.layout)
    axes = []
    for length, new_length in ((old.height, new.height), (old.width, new.width)):
        inset = int(args.align_corners and new_length > 1)
        span, steps = length - inset, new_length - inset
        axes.append(_Axis(length, new_length, span, steps, args.half_pixel_centers))
    return axes


def _float_neighbors(axis: _Axis) -> _Neighbors:
    position = axis.centers() - 0.5 * axis.half_pixel_centers
    before = np.clip(np.floor(position), 0, axis.length - 1)
    after = np.clip(np.ceil(position), 0, axis.length - 1)
    fraction = position - before
    return (before.astype(np.intp), 1 - fraction), (after.astype(np.intp), fraction)


def _fixed_neighbors(axis: _Axis) -> _Neighbors:
    step = (_ONE * axis.span + axis.steps // 2) // axis.steps
    position = np.arange(axis.new_length) * step
    if axis.half_pixel_centers:
        position += step // 2 - _ONE // 2
    before = np.clip(position // _ONE, 0, axis.length - 1)
    after = np.clip(-(-position // _ONE), 0, axis.length - 1)
    fraction = position - before * _ONE
    return (before, _ONE - fraction), (after, fraction)
