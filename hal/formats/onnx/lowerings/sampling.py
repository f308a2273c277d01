"""Reading an image at places that the model computes, and choosing among boxes."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from hal.formats.onnx.drafting import (
    Tensor,
    broadcast_to,
    elementwise,
    gather,
    matmul,
    require,
    select,
)
from hal.formats.onnx.lowerings.activations import clamped
from hal.formats.onnx.lowerings.indexing import scattered
from hal.formats.onnx.lowerings.loops import stacked
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.normalization import per_channel
from hal.formats.onnx.lowerings.reductions import widened
from hal.formats.onnx.lowerings.shapes import positions, require_room
from hal.formats.onnx.lowerings.windows import Window, stated_pads
from hal.operations.declared.onnx import Reduction

Taps = list[tuple[Tensor, Tensor]]
"""Along one axis, the whole positions that are read for each place, and their weights."""

_CUBIC_A = -0.75
_MAX_CORNERS = 256


@lowering("GridSample")
def grid_sample(node: Node) -> Tensor:
    x, grid = map(widened, node.inputs())
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic").removeprefix(
        "bi"
    )
    border, aligns = (
        node.choice("padding_mode", "zeros", "border", "reflection"),
        node["align_corners"],
    )
    require(x.dtype.kind == "f", f"it cannot sample {x.dtype}")
    require(grid.length(-1) == x.rank - 2 == grid.rank - 2, "its grid does not fit its input")
    taps = []
    for axis, length in enumerate(x.dims[2:]):
        normal = gather(grid, node.constant(-1 - axis), -1).cast(x.dtype)
        places = (normal + 1) / 2 * (length - 1) if aligns else ((normal + 1) * length - 1) / 2
        inside = functools.partial(_brought_inside, length=length, border=border, aligns=aligns)
        if mode == "cubic":
            taps.append([(inside(whole), weight) for whole, weight in _cubic_taps(places)])
        elif mode == "linear":
            taps.append(_linear_taps(inside(places)))
        else:
            taps.append([(elementwise("litert.ROUND", inside(places)), x.like(1))])
    return _sampled(x, taps).moved(-1, 1).cast(node.x.dtype)


def _brought_inside(places: Tensor, length: int, border: str, aligns: bool) -> Tensor:
    if border == "zeros":
        return places
    low, span = (0, length - 1) if aligns else (-0.5, length)
    if border == "reflection" and span:
        phase = elementwise("litert.FLOOR_MOD", places - low, places.like(2 * span))
        places = (low + span) - elementwise("ABS", phase - span)
    return clamped(places, places.like(0), places.like(length - 1))


def _linear_taps(places: Tensor) -> Taps:
    whole = elementwise("FLOOR", places)
    return [(whole, 1 - (places - whole)), (whole + 1, places - whole)]


def _cubic_taps(places: Tensor) -> Taps:
    whole, a = elementwise("FLOOR", places), _CUBIC_A
    t = places - whole
    near = [(d * (a + 2) - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [((d * a - 5 * a) * d + 8 * a) * d - 4 * a for d in (t + 1, 2 - t)]
    return [(whole + i, weight) for i, weight in enumerate((far[0], *near, far[1]), start=-1)]


def _sampled(x: Tensor, taps: Sequence[Taps]) -> Tensor:
    """[batch, *places, channels] for an image that is zero outside."""
    require(math.prod(map(len, taps)) <= _MAX_CORNERS, "it has too many axes")
    batch, channels, *lengths = x.dims
    pixels = x.moved(1, -1).reshaped((-1, channels)).natural
    rank = taps[0][0][0].rank
    items = Tensor.constant(x.draft, positions(batch).reshape(-1, *[1] * (rank - 1)), np.int32)
    terms = []
    for corner in itertools.product(*taps):
        index, weight = items, x.like(1)
        for (whole, share), length in zip(corner, lengths, strict=True):
            is_inside = elementwise("LOGICAL_AND", whole > -1, whole < length)
            index = index * length + select(is_inside, whole, x.like(0)).cast(np.int32)
            weight = weight * select(is_inside, share, x.like(0))
        read = Tensor(x.draft, x.draft.add("litert.GATHER", pixels, index.natural))
        terms.append(read * weight.unsqueezed(-1))
    return functools.reduce(Tensor.__add__, terms)


def _window_places(
    window: Window, befores: Sequence[int], counts: Sequence[int]
) -> list[np.ndarray]:
    """For each axis, where each element of each window lies, as [element, window]."""
    elements, windows = (
        np.unravel_index(positions(math.prod(sizes)), sizes) for sizes in (window.sizes, counts)
    )
    require_room(elements[0].size * windows[0].size)
    settings = zip(elements, windows, window.dilations, window.strides, befores, strict=True)
    return [(e * gap)[:, None] + w * stride - before for e, w, gap, stride, before in settings]


@lowering("DeformConv")
def deformable_convolution(node: Node) -> Tensor:
    x, weights, offsets = node.x, node.input(1), node.input(2)
    bias, mask, groups, offset_groups = (
        node.optional(3),
        node.optional(4),
        node["group"],
        node["offset_group"],
    )
    window, (batch, channels, *lengths) = Window.of(node, x, weights.dims[2:]), x.dims
    counts, elements = offsets.dims[2:], math.prod(window.sizes)
    befores = [before for before, _ in stated_pads(node, len(lengths))]
    shifts = offsets.reshaped((batch * offset_groups, elements, len(lengths), -1))
    taps = [
        _linear_taps(gather(shifts, node.constant(axis), 2) + places)
        for axis, places in enumerate(_window_places(window, befores, counts))
    ]
    read = _sampled(x.reshaped((batch * offset_groups, -1, *lengths)), taps)
    if mask is not None:
        read = read * mask.reshaped((*read.dims[:-1], 1))
    columns = read.moved(-1, 1).reshaped((batch, groups, channels // groups * elements, -1))
    filters = weights.reshaped((groups, -1, columns.length(2)))
    result = matmul(filters, columns).reshaped((batch, -1, *counts))
    return result if bias is None else result + per_channel(bias, result)


@lowering("Col2Im")
def columns_to_image(node: Node) -> Tensor:
    x, lengths, sizes = node.x, node.input(1).ints(), node.input(2).ints()
    batch, rows, _ = x.dims
    image = broadcast_to(x.like(0), (batch, rows // math.prod(sizes), *lengths))
    window, pads = Window.of(node, image, sizes), stated_pads(node, len(lengths))
    geometry = zip(lengths, pads, window.extents, window.strides, strict=True)
    counts = [(length + sum(pair) - extent) // step + 1 for length, pair, extent, step in geometry]
    places = np.stack(_window_places(window, [before for before, _ in pads], counts), -1)
    kept = np.flatnonzero(((places >= 0) & (places < lengths)).all(-1))
    by_element = x.reshaped((*image.dims[:2], math.prod(places.shape[:2]))).moved(-1, 0)
    coordinates = node.constant(places.reshape(-1, len(lengths))[kept], np.int32)
    target = image.transposed([*range(2, image.rank), 0, 1])
    added = scattered(
        target, coordinates, gather(by_element, node.constant(kept), 0), Reduction.ADD
    )
    return added.transposed([image.rank - 2, image.rank - 1, *range(image.rank - 2)])


@lowering("RoiAlign")
def roi_align(node: Node) -> Tensor:
    x, boxes, items = node.inputs()
    # Opset 10 has no choice, and does not shift.
    mapping = node.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel")
    result = node.draft.add(
        "onnx.ROI_ALIGN",
        *(x.moved(1, -1).natural, boxes.natural, items.natural),
        size=(node["output_height"], node["output_width"]),
        scale=node["spatial_scale"],
        samples=node["sampling_ratio"],
        half_pixel=mapping == "half_pixel",
        largest=node.choice("mode", "avg", "max") == "max",
    )
    return Tensor(node.draft, result).moved(-1, 1)


@lowering("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    boxes, scores = node.x, node.input(1)
    if node["center_point_box"]:
        centres, sizes = node.ops("Split", 2, boxes, axis=-1, num_outputs=2)
        boxes = stacked([centres - sizes / 2, centres + sizes / 2], 2).reshaped(boxes.dims)
    limit = node.optional(2) or node.constant(0, np.int64)
    overlap, least = node.optional(3) or scores.like(0), node.optional(4) or scores.like(-np.inf)
    operands = (tensor.natural for tensor in (boxes, scores, limit, overlap, least))
    return Tensor(node.draft, node.draft.add("onnx.NON_MAX_SUPPRESSION", *operands))
