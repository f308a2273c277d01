"""Pools. NNAPI's take images without dilation; the others are combined from slices."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from hal.formats.onnx.drafting import (
    Tensor,
    broadcast_to,
    channels_last,
    elementwise,
    pad,
    require,
    select,
    take_slices,
)
from hal.formats.onnx.lowerings.indexing import scattered
from hal.formats.onnx.lowerings.node import Node, Results, lowering
from hal.formats.onnx.lowerings.quantization import BYTES, as_plain, as_quantized
from hal.formats.onnx.lowerings.reductions import norm, widened
from hal.formats.onnx.lowerings.shapes import positions
from hal.formats.onnx.lowerings.windows import Pads, Window, by_axis, planar, stated_pads
from hal.operations.declared.onnx import Reduction

_MAX_SLICES = 1024


@lowering("MaxPool")
def max_pool(node: Node) -> Results:
    x, window, _, pads = _geometry(node)
    is_column_major = node.get("storage_order", 0)
    if _is_nnapi(x, window, pads) and not node.wants(1):
        return _pooled("MAX_POOL_2D", x, window, pads)
    if x.dtype in BYTES and _is_nnapi(x.cast(np.float32), window, pads) and not node.wants(1):
        return as_plain(_pooled("MAX_POOL_2D", as_quantized(x), window, pads))
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    padded = pad(x, by_axis(pads), lowest)
    largest = _combined("MAXIMUM", padded, window)
    if not node.wants(1):
        return largest
    order = (0, 1, *range(x.rank - 1, 1, -1)) if is_column_major else tuple(range(x.rank))
    counted = node.constant(positions(x.size).reshape([x.length(axis) for axis in order]))
    places = pad(counted.transposed(order), by_axis(pads), -1)
    return [largest, _places_of(largest, padded, places, window)]


def _places_of(largest: Tensor, x: Tensor, places: Tensor, window: Window) -> Tensor:
    """The place of the first element of each window that equals the largest, padding aside."""
    require(math.prod(window.sizes) <= _MAX_SLICES, "its window is too large to give indices")
    found = places.like(-1)
    for offsets in reversed(list(itertools.product(*map(range, window.sizes)))):
        cuts = {axis + 2: _tap(x, window, axis, offset) for axis, offset in enumerate(offsets)}
        own, is_smaller = take_slices(places, cuts), take_slices(x, cuts) < largest
        found = select(elementwise("LOGICAL_OR", is_smaller, own < 0), found, own)
    return found


@lowering("AveragePool")
def average_pool(node: Node) -> Tensor:
    x, window, stated, pads = _geometry(node)
    if node.get("count_include_pad", 0):
        x = pad(x, by_axis(stated))
        pads = [(0, after - own) for (_, after), (_, own) in zip(pads, stated, strict=True)]
        is_clear = max(window.dilations) == 1 or not any(map(any, pads))
        require(is_clear, "ONNX's tests and its runtime disagree on what such windows count")
    if _is_nnapi(x, window, pads):
        return _pooled("AVERAGE_POOL_2D", x, window, pads)
    real = widened(x)
    ones = broadcast_to(real.like(1), (1, 1, *x.dims[2:]))
    total, count = (_combined("ADD", pad(each, by_axis(pads)), window) for each in (real, ones))
    return (total / count).cast(x.dtype)


@lowering("LpPool")
def lp_pool(node: Node) -> Tensor:
    x, window, _, pads = _geometry(node)
    return norm(x, node["p"], lambda powers: _combined("ADD", pad(powers, by_axis(pads)), window))


def _geometry(node: Node) -> tuple[Tensor, Window, Pads, Pads]:
    """The input, the window, the stated padding, and that with what `ceil_mode` adds to it."""
    x = node.x
    window = Window.of(node, x, node["kernel_shape"])
    stated = window.pads(node, x)
    if not node.get("ceil_mode", 0):
        return x, window, stated, stated
    pads = []
    for axis, (before, after) in enumerate(stated):
        length, stride = before + x.length(axis + 2), window.strides[axis]
        slack = length + after - window.extents[axis]
        last_start = -(-slack // stride) * stride
        # A window that would start in the far padding is left out.
        pads.append((before, after + last_start - slack if last_start < length else after))
    return x, window, stated, pads


def _is_nnapi(x: Tensor, window: Window, pads: Pads) -> bool:
    is_image = x.rank <= 4 and x.dtype in (np.float32, np.float16)
    return is_image and max(window.dilations) == 1 and window.reaches(pads)


def _pooled(name: str, x: Tensor, window: Window, pads: Pads) -> Tensor:
    axes = channels_last(x.rank)
    settings = (window.padding(x, pads), planar(window.strides), planar(window.sizes))
    return x.holding(x.draft.add(name, x.arranged(axes), *settings), axes)


def _combined(name: str, x: Tensor, window: Window) -> Tensor:
    """Each window's elements, combined by ADD or MAXIMUM along one axis after another."""
    require(sum(window.sizes) <= _MAX_SLICES, "its window is too large for this form")
    for axis, size in enumerate(window.sizes):
        taps = [take_slices(x, {axis + 2: _tap(x, window, axis, offset)}) for offset in range(size)]
        x = functools.reduce(functools.partial(elementwise, name), taps)
    return x


def _tap(x: Tensor, window: Window, axis: int, offset: int) -> slice:
    """The elements that lie at one offset in each window along a spatial axis."""
    starts = x.length(axis + 2) - window.extents[axis] + 1
    require(starts > 0, "its window is larger than its padded input")
    first = offset * window.dilations[axis]
    return slice(first, first + starts, window.strides[axis])


@lowering("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x, indices, wanted = node.x, node.input(1), node.optional(2)
    window = Window.of(node, x, node["kernel_shape"])
    geometry = zip(
        x.dims[2:], window.strides, window.sizes, stated_pads(node, x.rank - 2), strict=True
    )
    inferred = [*x.dims[:2], *((n - 1) * step + size - sum(p) for n, step, size, p in geometry)]
    shape: Sequence[int] = inferred if wanted is None else wanted.ints()
    zeros = broadcast_to(x.like(0), [math.prod(shape)])
    places, values = indices.reshaped((-1, 1)), x.reshaped([-1])
    return scattered(zeros, places, values, Reduction.NONE).reshaped(shape)
