"""Pooling, resizing, and moving blocks of pixels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hal.enums import Arithmetic, Layout, PaddingCode
from hal.formats.onnx.writing.call import Call, activated, translates
from hal.formats.onnx.writing.translations.movement import padded
from hal.formats.onnx.writing.values import Value, concat, constant, ints, node
from hal.model import UNKNOWN, Array
from hal.operations.parameters import Factors
from hal.operations.windows import Image, Slide, Window

_FIXED_POINT_ONE = 1024
"""LiteRT's coordinates, when it resizes signed integers."""


def placement(slides: Sequence[Slide], padding: object) -> dict[str, Any]:
    """The attributes that place a window."""
    attributes: dict[str, Any] = {
        "kernel_shape": [int(slide.size) for slide in slides],
        "strides": [slide.stride for slide in slides],
    }
    if _pads_itself(slides, padding):
        return attributes | {"auto_pad": "SAME_UPPER"}
    if padding is PaddingCode.SAME and all(slide.extent == 1 for slide in slides):
        return attributes | {"pads": [0] * 2 * len(slides)}
    return attributes | {"pads": [*(s.before for s in slides), *(s.after for s in slides)]}


def overshot_axes(slides: Sequence[Slide], padding: object) -> dict[int, Slide]:
    """Where a stride beyond the window could make ONNX's own padding negative."""
    if not _pads_itself(slides, padding):
        return {}
    return {axis: slide for axis, slide in enumerate(slides, 2) if slide.stride > slide.extent}


def without_unread_ends(x: Value, axes: Mapping[int, Slide]) -> Value:
    for axis, slide in axes.items():
        length = node("Shape", x, start=axis, end=axis + 1)
        stop = (length - 1) / slide.stride * slide.stride + slide.extent
        x = node("Slice", x, ints([0]), stop, ints([axis]))
    return x


def _pads_itself(slides: Sequence[Slide], padding: object) -> bool:
    is_open = any(slide.length is UNKNOWN for slide in slides)
    return padding is PaddingCode.SAME and is_open and any(slide.extent > 1 for slide in slides)


@translates("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool(call: Call) -> Value:
    args = call.args
    call.see_channels_first()
    window = Window.over(Image.of(args.x.dims, args.layout), args.size, args.padding, args.stride)
    attributes, overshot = placement(window, args.padding), overshot_axes(window, args.padding)
    if call.name == "L2_POOL_2D":
        x = without_unread_ends(call.precise(args.x), overshot)
        result = node("Sqrt", node("AveragePool", x * x, **attributes))
    else:
        type = "MaxPool" if call.name == "MAX_POOL_2D" else "AveragePool"
        x = call.moved(args.x)
        x = call.settled(without_unread_ends(x, overshot)) if overshot else x
        result = node(type, x, **attributes)
        if type == "MaxPool" and args.activation:
            result = call.settled(result)
    return activated(result, args.activation)


def _lengths(call: Call) -> list[tuple[int, int]]:
    """The old and the new height, and the old and the new width."""
    old, new = (Image.of(each.dims, call.args.layout) for each in (call.args.x, call.output))
    return [(old.height, new.height), (old.width, new.width)]


def _resize(call: Call, x: Value, **attributes: str) -> Value:
    args = call.args
    mode = "half_pixel" if args.half_pixel_centers else "asymmetric"
    if args.size is UNKNOWN:
        call.require(call.op.inputs[1].is_tensor, "ONNX needs `size` to be a constant or a tensor")
        size = call.ints("size")
    else:
        is_scaled = isinstance(args.size, Factors)
        size = constant(ints([new for _, new in _lengths(call)] if is_scaled else args.size))
    batches, _, _, channels = Image.of(args.x.dims, args.layout)
    if size.data is None or batches is UNKNOWN or channels is UNKNOWN:
        sizes = concat([node("Shape", x, end=2), size], 0)
    else:
        sizes = constant(ints([batches, channels, *size.data]))
    mode = "align_corners" if args.align_corners else mode
    return node("Resize", x, None, None, sizes, coordinate_transformation_mode=mode, **attributes)


@translates("RESIZE_BILINEAR", computed=("size",))
def resize_bilinear(call: Call) -> Value:
    args = call.args
    call.require(
        not (args.align_corners and args.half_pixel_centers),
        "ONNX cannot align both the corners and the pixels' centres",
    )
    arithmetic = call.tensors.arithmetic
    is_xnnpack = arithmetic is Arithmetic.XNNPACK and args.x.dtype.itemsize == 1
    if args.x.dtype.kind == "i" and not (
        is_xnnpack or arithmetic in (Arithmetic.NNAPI, Arithmetic.ONNX)
    ):
        for old, new in _lengths(call):
            inset = int(args.align_corners and new > 1)
            steps = (new - inset) * (2 if args.half_pixel_centers else 1)
            call.require(
                (old - inset) * _FIXED_POINT_ONE % steps == 0,
                "in LiteRT's arithmetic its coordinates have 10 bits, which at these sizes "
                "can be several steps from ONNX's result",
            )
    call.see_channels_first()
    return _resize(call, call.moved(args.x), mode="linear")


def _nearest_pixels(call: Call, old: int, new: int) -> tuple[Array, bool]:
    """The pixels that are read, and whether Resize reads the same ones, however it rounds."""
    args = call.args
    inset = int(args.align_corners and new > 1)
    span, steps = np.float32(old - inset), np.float32(new - inset)
    centers = np.arange(new, dtype=np.float32) + 0.5 * args.half_pixel_centers
    exact = centers.astype(np.float64) * span / steps
    ours, *others = (
        np.minimum(np.floor(place + np.float64(0.5 * args.align_corners)), old - 1)
        for place in (centers * (span / steps), centers / (steps / span) if span else exact, exact)
    )
    is_expressible = not (args.align_corners and args.half_pixel_centers)
    return ours.astype(np.int64), is_expressible and all(np.array_equal(ours, o) for o in others)


@translates("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest_neighbor(call: Call) -> Value:
    args = call.args
    call.see_channels_first()
    x = call.moved(args.x)
    axes = [_nearest_pixels(call, int(old), int(new)) for old, new in _lengths(call)]
    if x.dtype.kind == "f" and x.dtype != np.float64 and all(agrees for _, agrees in axes):
        rounds = args.align_corners or args.half_pixel_centers
        return _resize(call, x, nearest_mode="round_prefer_ceil" if rounds else "floor")
    for axis, (pixels, _) in enumerate(axes, start=2):
        x = node("Gather", x, pixels, axis=axis)
    return x


@translates("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(call: Call) -> Value:
    call.see_channels_first()
    x, block = call.moved(call.args.x), call.args.block_size
    if x.dtype.kind == "f":
        return node(call.name.title().replace("_", ""), x, blocksize=block)
    _, channels, height, width = call.by_axis(call.args.x.dims)
    if call.name == "DEPTH_TO_SPACE":
        blocks = x.reshape([-1, block, block, channels // block**2, height, width])
        blocks = blocks.transpose((0, 3, 4, 1, 5, 2))
    else:
        blocks = x.reshape([-1, channels, height // block, block, width // block, block])
        blocks = blocks.transpose((0, 3, 5, 1, 2, 4))
    return blocks.reshape([-1, *call.by_axis(call.output.dims)[1:]])


def _spatial_axes(call: Call) -> range:
    first = 2 if getattr(call.args, "layout", Layout.NHWC) == Layout.NCHW else 1
    return range(first, first + len(call.args.block_shape))


@translates("SPACE_TO_BATCH_ND")
def space_to_batch_nd(call: Call) -> Value:
    args = call.args
    axes, result = _spatial_axes(call), call.output.dims
    paddings = [(0, 0)] * len(result)
    paddings[axes.start : axes.stop] = args.paddings
    blocks = dict(zip(axes, args.block_shape, strict=True))
    # Each axis becomes two, of which the second is the position within a block.
    split = [n for axis in range(1, len(result)) for n in (result[axis], blocks.get(axis, 1))]
    order = [*range(2, len(split) + 1, 2), 0, *range(1, len(split), 2)]
    x = padded(call.moved(args.x), paddings)
    return x.reshape([-1, *split]).transpose(order).reshape([-1, *result[1:]])


@translates("BATCH_TO_SPACE_ND", "litert.BATCH_TO_SPACE_ND")
def batch_to_space_nd(call: Call) -> Value:
    args = call.args
    axes, sizes = _spatial_axes(call), args.x.dims[1:]
    by_axis = dict(zip(axes, args.block_shape, strict=True))
    blocks = [by_axis.get(axis, 1) for axis in range(1, len(sizes) + 1)]
    count = len(sizes)
    order = [count, *(n for axis in range(count) for n in (count + 1 + axis, axis))]
    whole = [size * block for size, block in zip(sizes, blocks, strict=True)]
    x = call.moved(args.x).reshape([*blocks, -1, *sizes]).transpose(order).reshape([-1, *whole])
    for axis, (before, after) in zip(axes, getattr(args, "crops", ()), strict=False):
        if before or after:
            x = x.slice(axis, before, whole[axis - 1] - after)
    return x
