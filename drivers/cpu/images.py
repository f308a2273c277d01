"""What kernels on images share: the layout, padding, and views of sliding windows."""

import numpy as np

from hal.enums import Layout
from hal.interpreter import Run
from hal.operand import Array
from hal.operations.windows import Window


def in_layout(layout: Layout, run: Run) -> Run:
    """Make a function of an NHWC image take and give `layout`."""
    if layout == Layout.NHWC:
        return run
    return lambda x: run(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def padded(x: Array, window: Window, fill: float) -> Array:
    """An NHWC image with the window's padding around it."""
    rows, columns = window
    shape = (len(x), rows.padded_length, columns.padded_length, x.shape[3])
    if shape == x.shape:
        return x
    top, left = rows.before, columns.before
    bottom, right = top + rows.length, left + columns.length
    result = np.empty(shape, x.dtype)
    result[:, :top] = result[:, bottom:] = fill
    result[:, :, :left] = result[:, :, right:] = fill
    result[:, top:bottom, left:right] = x
    return result


def patches(image: Array, window: Window) -> Array:
    """A view of a padded NHWC image as [batch, row, column, window row, window column, channel]."""
    rows, columns = window
    image = np.ascontiguousarray(image)
    batch_step, row_step, column_step, channel_step = image.strides
    shape = (len(image), rows.positions, columns.positions, rows.size, columns.size, image.shape[3])
    strides = (
        batch_step,
        row_step * rows.stride if rows.positions > 1 else 0,
        column_step * columns.stride if columns.positions > 1 else 0,
        row_step * rows.dilation if rows.size > 1 else 0,
        column_step * columns.dilation if columns.size > 1 else 0,
        channel_step,
    )
    return np.ndarray(shape, image.dtype, image, strides=strides)
