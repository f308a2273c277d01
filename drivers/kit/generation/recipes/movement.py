"""Recipes for operations that rearrange, join, cut and pad tensors."""

from __future__ import annotations

import math

import numpy as np

from drivers.kit.generation.draw import Draw, in_layout
from drivers.kit.generation.recipes import Arguments, recipe
from hal import Layout, Operand
from hal.model import Shape
from hal.operations import OutputRequest


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


def _from_end_if_wide(draw: Draw, axis: int, rank: int) -> int:
    """For an axis that LiteRT lets count from the end, and NNAPI does not."""
    return axis - rank if draw.wide and not (draw.plain or draw.attempt) else axis


def _divisible(draw: Draw) -> tuple[Operand, int, int]:
    """The main tensor, one of its axes, and a number of equal parts that this axis has."""
    shape = draw.shape()
    axis = draw.axis(len(shape))
    if draw.given:
        return draw.given, axis, draw.divisor(shape[axis])
    parts = draw.setting("parts", draw.pick(2, 3, 4))
    size = max(shape[axis] // parts, parts + 1) * parts
    return draw.main(_with_size(shape, axis, size)), axis, parts


@recipe("RESHAPE")
def reshape(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    sizes = [x.size]
    for _ in range(draw.pick(1, 3, 2, 0)):
        part = draw.divisor(sizes[-1])
        sizes[-1:] = [part, sizes[-1] // part]
    if draw.flag():
        sizes[draw.between(0, len(sizes) - 1)] = -1
    return {"x": x, "shape": sizes}


@recipe("SQUEEZE")
def squeeze(draw: Draw) -> Arguments:
    shape = draw.shape(2, 4)
    if not draw.given:
        for axis in draw.random.sample(range(len(shape)), min(2, len(shape) - 1)):
            shape = _with_size(shape, axis, 1)
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    draw.require(ones)
    one = draw.maybe_from_end(draw.random.choice(ones), len(shape))
    return {"x": draw.main(shape), "axes": draw.pick(ones, [one], None)}


@recipe("EXPAND_DIMS")
def expand_dims(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(1, 3))
    return {"x": x, "axis": draw.axis(len(x.dims) + 1)}


@recipe("TRANSPOSE", cases=12)
def transpose(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(2))
    order = draw.arrays.permutation(len(x.dims)).tolist()
    draw.require(order != sorted(order))
    return {"x": x, "permutation": draw.unless_plain(order, order, order, order, None)}


@recipe("CHANNEL_SHUFFLE")
def channel_shuffle(draw: Draw) -> Arguments:
    x, axis, groups = _divisible(draw)
    return {"x": x, "groups": groups, "axis": axis}


@recipe("REVERSE")
def reverse(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    return {"x": x, "axes": [_from_end_if_wide(draw, draw.pick(*range(len(x.dims))), len(x.dims))]}


@recipe("litert.REVERSE_SEQUENCE")
def reverse_sequence(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(2))
    steps, batch = draw.random.sample(range(len(x.dims)), 2)
    lengths = draw.indices(draw.arrays.integers(0, x.dims[steps] + 1, x.dims[batch]))
    return {"x": x, "lengths": lengths, "axis": steps, "batch_axis": batch}


@recipe("CONCATENATION", cases=12)
def concatenation(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    axis = len(x.dims) - 1 if draw.plain else draw.pick(*range(len(x.dims)))
    axis = draw.setting("axis", axis) % len(x.dims)
    same_scale = draw.quantized and (draw.plain or draw.wide or draw.flag())
    tensors = [x]
    for _ in range(draw.setting("others", draw.pick(1, 2, 1, 4))):
        length = draw.setting("length", draw.between(1, min(x.dims[axis] + 2, 9)))
        shape = _with_size(x.dims, axis, length or x.dims[axis])
        if same_scale:
            tensors.append(draw.maybe_feed(draw.tensor(shape, like=x)))
        else:
            tensors.append(draw.partner(x.dims if draw.given else shape, draw.pick(1, 2, 4)))
    if same_scale:
        draw.outputs = OutputRequest(scale=x.scale, zero_point=x.zero_point)
    draw.random.shuffle(tensors)
    return {"tensors": tensors, "axis": _from_end_if_wide(draw, axis, len(x.dims))}


@recipe("PACK")
def pack(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(1, 3))
    count = draw.setting("others", draw.pick(1, 2, 3, 0))
    others = [draw.maybe_feed(draw.tensor(x.dims, like=x)) for _ in range(count)]
    axis = _from_end_if_wide(draw, draw.pick(*range(len(x.dims) + 1)), len(x.dims) + 1)
    return {"axis": axis, "tensors": [x, *others]}


@recipe("SPLIT")
def split(draw: Draw) -> Arguments:
    x, axis, parts = _divisible(draw)
    return {"x": x, "axis": axis, "num_splits": parts}


@recipe("litert.SPLIT_V")
def split_unequally(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    axis = draw.axis(len(x.dims))
    first = draw.between(1, x.dims[axis] - 1)
    return {"x": x, "sizes": [first, draw.pick(-1, x.dims[axis] - first)], "axis": axis}


@recipe("litert.UNPACK")
def unpack(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(2))
    axis = draw.axis(len(x.dims))
    draw.require(x.dims[axis] < 9)
    return {"x": x, "num_splits": x.dims[axis], "axis": axis}


@recipe("TILE")
def tile(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    multiples = [1 if draw.large else draw.between(1, 2) for _ in x.dims]
    multiples[draw.pick(*range(len(multiples)))] = draw.setting("times", draw.pick(2, 3))
    return {"x": x, "multiples": multiples}


@recipe("litert.BROADCAST_TO")
def broadcast_to(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    return {"x": x, "shape": [2, *(3 if size == 1 else size for size in x.dims)]}


def _widest(draw: Draw) -> int:
    return draw.setting("border", 3)


def _paddings(draw: Draw, most: Shape) -> list[list[int]]:
    amounts = [[draw.between(0, min(limit, _widest(draw))) for _ in range(2)] for limit in most]
    axes: tuple[int, ...] = draw.setting("axes", ())
    if axes:
        return [
            (pair if any(pair) else [0, min(limit, 1)]) if axis in axes else [0, 0]
            for axis, (pair, limit) in enumerate(zip(amounts, most, strict=True))
        ]
    if len(most) == 4 and (draw.plain or draw.large):
        amounts[0] = amounts[3] = [0, 0]
    return amounts


@recipe("PAD", "PAD_V2", "litert.PADV2", cases=9)
def pad(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    arguments: Arguments = {"x": x, "paddings": _paddings(draw, (_widest(draw),) * len(x.dims))}
    if draw.declaration.name.endswith("V2"):
        border = draw.tensor((1,), like=x)
        is_tensor = draw.declaration.name == "litert.PADV2"
        arguments["value"] = border if is_tensor else border.data.item()
    return arguments


@recipe("MIRROR_PAD", cases=9)
def mirror_pad(draw: Draw) -> Arguments:
    x, symmetric = draw.main(draw.shape()), draw.flag()
    most = x.dims if symmetric else tuple(size - 1 for size in x.dims)
    return {"x": x, "paddings": _paddings(draw, most), "mode": int(symmetric)}


def _spans(draw: Draw, shape: Shape) -> tuple[list[int], list[int]]:
    """The starts and the ends of a block that is not empty."""
    starts = [draw.between(0, size // 2) for size in shape]
    return starts, [draw.between(start + 1, n) for start, n in zip(starts, shape, strict=True)]


@recipe("SLICE", cases=9)
def slice_(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    starts, ends = _spans(draw, x.dims)
    for axis in set(range(len(starts))) - set(draw.setting("axes", range(len(starts)))):
        starts[axis], ends[axis] = 0, x.dims[axis]
    sizes = [end - start for start, end in zip(starts, ends, strict=True)]
    if not draw.plain:
        sizes = [-1 if draw.chance(0.3) else size for size in sizes]
    return {"x": x, "begin": starts, "size": sizes}


@recipe("STRIDED_SLICE", "litert.STRIDED_SLICE", cases=18)
def strided_slice(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    begin, end, strides = [], [], []
    masks = dict.fromkeys(("begin_mask", "end_mask", "shrink_axis_mask"), 0)
    for axis, (size, start, stop) in enumerate(zip(x.dims, *_spans(draw, x.dims), strict=True)):
        stride = draw.random.choice((1, 1, 2) if draw.plain else (1, 2, 3, -1, -2))
        stride *= draw.setting("step", 1)
        mask = None if draw.plain else draw.random.choice([*masks, None, None])
        if mask == "shrink_axis_mask":
            stop, stride = start + 1, 1
        elif stride < 0:
            start, stop = stop - 1, start - 1 - size
        elif not draw.plain:
            # Bounds can count from the end, and lie beyond it.
            if draw.chance(0.3):
                start -= size
            stop += draw.random.choice((0, 5) if stop == size else (0, -size))
        if mask:
            masks[mask] |= 1 << axis
        begin.append(start)
        end.append(stop)
        strides.append(stride)
    return {"x": x, "begin": begin, "end": end, "strides": strides} | masks


@recipe("litert.DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    starts, ends = _spans(draw, x.dims)
    update = draw.tensor(tuple(np.subtract(ends, starts)), like=x)
    return {"x": x, "update": draw.feed(update), "begin": draw.indices(starts)}


def _image(draw: Draw, multiples: Shape) -> Arguments:
    """An image whose sizes are multiples of these."""
    layout = draw.layout()
    sizes = [
        n * max(size // n, draw.between(1, 3) if n > 1 else 1)
        for size, n in zip(draw.image(2), multiples, strict=True)
    ]
    x = draw.given or draw.main(in_layout(sizes, layout))
    return {"x": x} | ({"layout": layout} if layout is Layout.NCHW else {})


@recipe("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", cases=9)
def depth_blocks(draw: Draw) -> Arguments:
    block = draw.setting("block", draw.pick(2, 3, 2, 4))
    to_space = draw.declaration.name.endswith("SPACE")
    multiples = (1, 1, 1, block * block) if to_space else (1, block, block, 1)
    return _image(draw, multiples) | {"block_size": block}


_BLOCKS = ((2, 2), (3, 2), (1, 3), (2, 4))


@recipe("SPACE_TO_BATCH_ND", cases=9)
def space_to_batch(draw: Draw) -> Arguments:
    block, arguments = draw.setting("block", draw.pick(*_BLOCKS)), _image(draw, (1, 1, 1, 1))
    sides = arguments["x"].dims[2:] if "layout" in arguments else arguments["x"].dims[1:3]
    before = [draw.between(0, 2) for _ in block]
    paddings = [[b, -(side + b) % n] for b, side, n in zip(before, sides, block, strict=True)]
    return arguments | {"block_shape": block, "paddings": paddings}


@recipe("BATCH_TO_SPACE_ND", cases=9)
def batch_to_space(draw: Draw) -> Arguments:
    block = draw.setting("block", draw.pick(*_BLOCKS))
    return _image(draw, (math.prod(block), 1, 1, 1)) | {"block_shape": block}


@recipe("litert.BATCH_TO_SPACE_ND")
def batch_to_space_with_crops(draw: Draw) -> Arguments:
    block = draw.pick(*_BLOCKS)
    x = draw.main((math.prod(block), *draw.setting("image", draw.sizes(3))))
    return {"x": x, "block_shape": block, "crops": _paddings(draw, (1, 1))}
