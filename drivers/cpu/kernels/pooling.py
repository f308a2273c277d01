"""Pooling."""

import numpy as np

from drivers.cpu.fixed_point import round_half_away
from drivers.cpu.images import Patches, in_layout
from drivers.cpu.quantization import activation_range
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.windows import Image, Slide, Window

_FEW_TAPS = 7


@kernel(OperationType.MAX_POOL_2D)
def max_pool_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    dtype = op.output.dtype
    lowest = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
    return _pool(op, _reduction(op, np.maximum, lowest))


@kernel(OperationType.AVERAGE_POOL_2D)
def average_pool_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    total, counts = _reduction(op, np.add, 0), _counts(op)
    if op.output.is_quantized:
        return _pool(op, lambda x: round_half_away(total(x.astype(np.float64)) / counts))
    return _pool(op, lambda x: total(x.astype(np.float32, copy=False)) / counts)


@kernel(OperationType.L2_POOL_2D)
def l2_pool_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    total, counts = _reduction(op, np.add, 0), _counts(op)
    return _pool(op, lambda x: np.sqrt(total(np.square(x, dtype=np.float32)) / counts))


def _pool(op: Operation, reduce: Run) -> Run:
    dtype = op.output.dtype
    low, high = activation_range(op.args.activation, op.output)
    return in_layout(op.args.layout, lambda x: reduce(x).clip(low, high).astype(dtype, copy=False))


def _reduction(op: Operation, combine: np.ufunc, identity: float) -> Run:
    """Reduces each window down its rows and then along its columns, so that they share work."""
    rows, columns = _window(op)
    channels = Image.of(op.output.dims, op.args.layout).channels
    down = Patches(Window(rows, Slide(columns.length, size=1, stride=1)), channels)
    along = Patches(Window(Slide(rows.positions, size=1, stride=1), columns), channels)

    def reduce(x: Array) -> Array:
        for patches in (down, along):
            x = _combined(combine, patches.view(patches.pad(x, identity)))
        return x

    return reduce


def _combined(combine: np.ufunc, windows: Array) -> Array:
    """Windows of one row or one column. NumPy reduces a short axis slowly, so that is unrolled."""
    taps = windows[:, :, :, 0] if windows.shape[3] == 1 else windows[:, :, :, :, 0]
    if not 1 < taps.shape[3] <= _FEW_TAPS:
        return np.asarray(combine.reduce(taps, axis=3))
    result: Array = combine(taps[:, :, :, 0], taps[:, :, :, 1])
    for tap in range(2, taps.shape[3]):
        combine(result, taps[:, :, :, tap], out=result)
    return result


def _counts(op: Operation) -> Array:
    """How many elements that are not padding each window holds, as [row, column, 1]."""
    inside = []
    for slide in _window(op):
        starts = np.arange(slide.positions) * slide.stride - slide.before
        inside.append(np.minimum(starts + slide.size, slide.length) - np.maximum(starts, 0))
    return np.outer(*inside).astype(np.float32)[..., np.newaxis]


def _window(op: Operation) -> Window:
    args = op.args
    return Window.over(Image.of(args.x.dims, args.layout), args.size, args.padding, args.stride)
