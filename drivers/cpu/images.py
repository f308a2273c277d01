"""What kernels on images share: the layout, padding, and views of sliding windows."""

import numpy as np

from hal import Layout
from hal.interpreter import Run
from hal.model import Array
from hal.operations.windows import Slide, Window


def channels_last(image: Array, layout: Layout) -> Array:
    return np.moveaxis(image, 1, -1) if layout == Layout.NCHW else image


def in_layout(layout: Layout, run: Run) -> Run:
    """Make a function of an NHWC image take and give `layout`."""
    if layout == Layout.NHWC:
        return run
    return lambda x: run(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


class Patches:
    """Shows NHWC images as [batch, row, column, window row, window column, channel]."""

    def __init__(self, window: Window, channels: int) -> None:
        rows, columns = window
        self._padded_shape = (rows.padded_length, columns.padded_length, channels)
        self._inside = np.s_[
            :,
            rows.before : rows.before + rows.length,
            columns.before : columns.before + columns.length,
        ]
        self._shape = (rows.positions, columns.positions, rows.size, columns.size, channels)
        row = columns.padded_length * channels
        # A step that is never taken may be too long to count in bytes.
        self._steps = (
            row * rows.padded_length,
            row * min(rows.stride, rows.padded_length),
            channels * min(columns.stride, columns.padded_length),
            row * min(rows.dilation, rows.padded_length),
            channels * min(columns.dilation, columns.padded_length),
            1,
        )

    def pad(self, x: Array, fill: float) -> Array:
        if x.shape[1:] == self._padded_shape:
            return x
        padded = np.empty((len(x), *self._padded_shape), x.dtype)
        padded.fill(fill)
        padded[self._inside] = x
        return padded

    def view(self, padded: Array) -> Array:
        """Nothing is copied, unless the padded image is not contiguous."""
        padded = np.ascontiguousarray(padded)
        strides = [step * padded.itemsize for step in self._steps]
        return np.ndarray((len(padded), *self._shape), padded.dtype, padded, 0, strides)


def taps_of(slide: Slide) -> list[tuple[int, slice, slice]]:
    """For each tap of the window: the positions at which it is inside the axis, and where."""
    taps = []
    for tap in range(slide.size):
        offset = tap * slide.dilation - slide.before
        first = max(0, -(offset // slide.stride))
        last = min(slide.positions - 1, (slide.length - 1 - offset) // slide.stride)
        if first <= last:
            start, end = first * slide.stride + offset, last * slide.stride + offset
            taps.append((tap, slice(first, last + 1), slice(start, end + 1, slide.stride)))
    return taps
