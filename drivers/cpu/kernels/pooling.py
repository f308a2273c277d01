"""Pooling. A window is reduced down its rows first, and then along its columns."""

import numpy as np

from drivers.cpu.fixed_point import activation_range, round_half_away
from drivers.cpu.images import in_layout, padded, patches
from drivers.cpu.registry import kernel
from hal.enums import Arithmetic, OperationType
from hal.graph import Operation
from hal.interpreter import Run
from hal.operand import Array
from hal.operations.windows import Image, Slide, Window


@kernel(OperationType.MAX_POOL_2D)
def max_pool_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    window, dtype = _window(op), op.output.dtype
    lowest = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
    return _pool(op, lambda x: _reduce(np.maximum, x, window, lowest))


@kernel(OperationType.AVERAGE_POOL_2D)
def average_pool_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    window = _window(op)
    counts = _counts(window)
    if not op.output.is_quantized:
        return _pool(op, lambda x: _reduce(np.add, x.astype(np.float32), window) / counts)

    return _pool(
        op, lambda x: round_half_away(_reduce(np.add, x.astype(np.float64), window) / counts)
    )


@kernel(OperationType.L2_POOL_2D)
def l2_pool_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    window = _window(op)
    counts = _counts(window)
    return _pool(
        op, lambda x: np.sqrt(_reduce(np.add, np.square(x, dtype=np.float32), window) / counts)
    )


def _window(op: Operation) -> Window:
    args = op.args
    return Window.over(Image.of(args.x.dims, args.layout), args.size, args.padding, args.stride)


def _pool(op: Operation, reduce: Run) -> Run:
    output = op.output
    if not output.size:
        return lambda x: np.empty(output.dims, output.dtype)
    low, high = activation_range(op.args.activation, output)
    return in_layout(
        op.args.layout, lambda x: reduce(x).clip(low, high).astype(output.dtype, copy=False)
    )


def _reduce(combine: np.ufunc, x: Array, window: Window, identity: float = 0) -> Array:
    rows, columns = window
    down = Window(rows, Slide(columns.length, size=1, stride=1))
    along = Window(Slide(rows.positions, size=1, stride=1), columns)
    for part in (down, along):
        x = combine.reduce(patches(padded(x, part, identity), part), axis=(3, 4))
    return x


def _counts(window: Window) -> Array:
    """How many elements that are not padding each window holds, as [row, column, 1]."""
    inside = []
    for slide in window:
        starts = np.arange(slide.positions) * slide.stride - slide.before
        inside.append(np.minimum(starts + slide.size, slide.length) - np.maximum(starts, 0))
    return np.outer(*inside).astype(np.float32)[..., np.newaxis]
