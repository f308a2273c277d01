"""Convolutions."""

from typing import Any

import numpy as np

from hal.enums import PaddingCode
from hal.formats.onnx.drafting import (
    Tensor,
    channels_last,
    concatenate,
    pad,
    require,
    split,
    take_slices,
)
from hal.formats.onnx.lowerings.movement import flipped, padded_or_cut
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.windows import (
    Pads,
    Window,
    auto_pad,
    by_axis,
    halves,
    planar,
    stated_pads,
)
from hal.operations import ExplicitPadding


@lowering("Conv")
def conv(node: Node) -> Tensor:
    x, weights = node.x, node.input(1)
    window = Window.of(node, x, weights.dims[2:])
    return convolved(x, weights, node.optional(2), window, window.pads(node, x), node["group"])


def convolved(
    x: Tensor, weights: Tensor, bias: Tensor | None, window: Window, pads: Pads, groups: int
) -> Tensor:
    """`weights` are [output channels, input channels of a group, *window]."""
    outputs, depth = weights.dims[:2]
    require(groups > 0 and outputs % groups == 0, f"{outputs} filters make no {groups} groups")
    misfit = f"its input has {x.shape[1]} channels, but its weights take {depth * groups}"
    require(x.shape[1] in (depth * groups, None), misfit)
    # LiteRT's convolution would give an empty image.
    for size, pair, extent in zip(x.shape[2:], pads, window.extents, strict=True):
        if size is not None:
            padded = size + sum(pair)
            require(extent <= padded, f"a window of {extent} exceeds the padded input's {padded}")
    bias = _or_zeros(bias, x, outputs)
    if x.rank > 4:
        return _convolved_volume(pad(x, by_axis(pads)), weights, bias, window, groups)
    if not window.reaches(pads):
        x, pads = pad(x, by_axis(pads)), [(0, 0)] * len(pads)
    axes = channels_last(x.rank)
    name, filter_axes = "CONV_2D", axes
    settings: dict[str, Any] = {
        "padding": window.padding(x, pads),
        "stride": planar(window.strides),
    }
    if max(window.dilations) > 1:
        settings["dilation"] = planar(window.dilations)
    if groups > 1 and depth == 1:
        name, filter_axes = "DEPTHWISE_CONV_2D", (1, *axes[1:3], 0)
        settings["multiplier"] = outputs // groups
    elif groups > 1:
        name = "GROUPED_CONV_2D"
        settings["groups"] = groups
    operands = (x.arranged(axes), weights.arranged(filter_axes), bias.natural)
    return x.holding(x.draft.add(name, *operands, **settings), axes)


def _or_zeros(bias: Tensor | None, x: Tensor, channels: int) -> Tensor:
    """NNAPI's layers all have a bias."""
    return bias or x.like(np.broadcast_to(x.dtype.type(0), channels))


def _convolved_volume(
    x: Tensor, weights: Tensor, bias: Tensor, window: Window, groups: int
) -> Tensor:
    require(x.rank == 5, "nnhal convolves over at most three axes")
    axes, results = channels_last(5), []
    parts = (
        split(t, axis, [t.length(axis) // groups] * groups)
        for t, axis in _by_group(x, weights, bias)
    )
    for volume, filters, own_bias in zip(*parts, strict=True):
        operands = (volume.arranged(axes), filters.arranged((2, 3, 4, 1, 0)), own_bias.natural)
        settings: dict[str, Any] = {"stride": window.strides, "dilation": window.dilations}
        result = x.draft.add("litert.CONV_3D", *operands, PaddingCode.VALID, **settings)
        results.append(x.holding(result, axes))
    return concatenate(results, 1)


def _by_group(x: Tensor, weights: Tensor, bias: Tensor) -> list[tuple[Tensor, int]]:
    """Each tensor with the axis that the groups share out."""
    return [(x, 1), (weights, 0), (bias, 0)]


@lowering("ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    x, weights, bias, groups = node.x, node.input(1), node.optional(2), node["group"]
    window = Window.of(node, x, weights.dims[2:])
    cuts = _cuts(node, x, window)
    is_plain = x.rank <= 4 and groups == 1 and max(window.dilations) == 1
    leaves_gaps = any(-after >= n for (_, after), n in zip(cuts, window.strides, strict=True))
    if is_plain and min(before for before, _ in cuts) >= 0 and not leaves_gaps:
        axes = channels_last(x.rank)
        rows, columns = planar(cuts, (0, 0))
        result = node.draft.add(
            "TRANSPOSE_CONV_2D",
            x.arranged(axes),
            weights.arranged((1, *axes[1:3], 0)),
            _or_zeros(bias, x, weights.length(1)).natural,
            ExplicitPadding(*rows, *columns),
            planar(window.strides),
        )
        return x.holding(result, axes)
    return _as_convolution(x, weights, bias, window, cuts, groups)


def _cuts(node: Node, x: Tensor, window: Window) -> Pads:
    """What is cut off each end of all that the windows reach. A negative amount adds zeros."""
    count, mode = len(window.sizes), auto_pad(node)
    added = node.get("output_padding") or [0] * count
    require(len(added) == count and min(added) >= 0, f"`output_padding` cannot be {added}")
    wanted, pads = (node.get("output_shape") or [])[-count:], stated_pads(node, count)
    if wanted or mode.startswith("SAME"):
        totals = [
            n + extent - s
            for n, extent, s in zip(added, window.extents, window.strides, strict=True)
        ]
        for axis, size in enumerate(wanted):
            totals[axis] += x.length(axis + 2) * window.strides[axis] - size
        require(wanted or min(totals) >= 0, "ONNX leaves SAME open for a stride over the window")
        pads = [halves(total, mode) if total >= 0 else (0, total) for total in totals]
    return [(before, after - n) for (before, after), n in zip(pads, added, strict=True)]


def _as_convolution(
    x: Tensor, weights: Tensor, bias: Tensor | None, window: Window, cuts: Pads, groups: int
) -> Tensor:
    """It is a convolution, by the mirrored weights, of the input with zeros between its pixels."""
    inputs, outputs, *sizes = weights.dims
    require(groups > 0 and inputs % groups == 0, f"{inputs} channels make no {groups} groups")
    by_group = weights.reshaped((groups, inputs // groups, outputs, *sizes)).moved(2, 1)
    filters = flipped(by_group.reshaped((groups * outputs, -1, *sizes)), *range(2, x.rank))
    for axis, stride in enumerate(window.strides, start=2):
        x = _spread(x, axis, stride)
    borders = [
        (extent - 1 - before, extent - 1 - after)
        for extent, (before, after) in zip(window.extents, cuts, strict=True)
    ]
    dense = Window(window.sizes, [1] * len(sizes), window.dilations)
    x = padded_or_cut(x, by_axis(borders))
    return convolved(x, filters, bias, dense, [(0, 0)] * len(sizes), groups)


def _spread(x: Tensor, axis: int, stride: int) -> Tensor:
    if stride == 1:
        return x
    sizes = list(x.dims)
    spaced = pad(x.unsqueezed(axis + 1), {axis + 1: (0, stride - 1)})
    sizes[axis] *= stride
    return take_slices(spaced.reshaped(sizes), {axis: slice(1 - stride)})
