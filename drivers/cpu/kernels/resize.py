"""Resizing images. Coordinates are float32, as their rounding decides which pixels are read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drivers.cpu import xnnpack
from drivers.cpu.elementwise import Unary
from drivers.cpu.fixed_point import round_half_away, rounding_shift_right, shift_right_ties_up
from drivers.cpu.images import in_layout
from drivers.cpu.quantization import saturate
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.windows import Image

_FRACTION_BITS = 10
_ONE = 1 << _FRACTION_BITS
_XNNPACK_FRACTION_BITS = 11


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
    neighbors, round_blend = _number_format(op, arithmetic)
    rows, columns = map(neighbors, _axes(op))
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
        return saturate(round_blend(blend), output) if output.is_quantized else blend

    return in_layout(op.args.layout, run)


def _number_format(
    op: Operation, arithmetic: Arithmetic
) -> tuple[Callable[[_Axis], _Neighbors], Unary]:
    """How the weights are found, and how a quantised tensor's weighted sums are rounded."""
    if xnnpack.applies(op, arithmetic):
        return _xnnpack_neighbors, lambda sums: shift_right_ties_up(
            sums, 2 * _XNNPACK_FRACTION_BITS
        )
    if op.output.dtype.kind == "i" and arithmetic is not Arithmetic.NNAPI:
        return _fixed_neighbors, lambda sums: rounding_shift_right(sums, 2 * _FRACTION_BITS)
    return _float_neighbors, lambda sums: np.floor(sums + 0.5)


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


def _xnnpack_neighbors(axis: _Axis) -> _Neighbors:
    step = np.float32(axis.span) / np.float32(axis.steps)
    offset = (step - 1) / 2 if axis.half_pixel_centers else 0
    position = np.arange(axis.new_length, dtype=np.float32) * step + offset
    fraction, whole = np.modf(position.clip(0, axis.length - 1))
    before = whole.astype(np.intp)
    one = 1 << _XNNPACK_FRACTION_BITS
    weight = np.rint(fraction * one).astype(np.int64)
    return (before, one - weight), (np.minimum(before + 1, axis.length - 1), weight)


def _fixed_neighbors(axis: _Axis) -> _Neighbors:
    step = (_ONE * axis.span + axis.steps // 2) // axis.steps
    position = np.arange(axis.new_length) * step
    if axis.half_pixel_centers:
        position += step // 2 - _ONE // 2
    before = np.clip(position // _ONE, 0, axis.length - 1)
    after = np.clip(-(-position // _ONE), 0, axis.length - 1)
    fraction = position - before * _ONE
    return (before, _ONE - fraction), (after, fraction)
