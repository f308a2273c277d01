"""Links: an operation in one of the roles that networks give it, which can follow almost any other.

Each draws its options at random, and now and then takes a form that does nothing, as exporters
leave those behind and compilers remove them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from drivers.kit.generation.blocks.walk import Walk
from drivers.kit.generation.draw import real, root_mean_square
from drivers.kit.generation.recipes import Arguments
from hal import Operand, OperandType
from hal.operations import OutputRequest

_WITH_ACTIVATION = ("ADD", "SUB", "MUL", "DIV")

Step = Callable[[Walk, Operand], Operand]


class Rank(Enum):
    """What a link needs of its input's rank, and makes of it."""

    KEPT = auto()
    IMAGE = auto()
    """It takes and gives rank 4."""
    TO_IMAGE = auto()
    FLATTENED = auto()
    """It gives a rank under 4."""


class Link(NamedTuple):
    operation: str
    step: Step
    rank: Rank
    is_common: bool


LINKS: list[Link] = []


def link(common: str, rare: str = "", rank: Rank = Rank.KEPT) -> Callable[..., None]:
    """Register `step(name, walk, x)` for each of these operations."""

    def register(step: Callable[[str, Walk, Operand], Operand]) -> None:
        for name in (*common.split(), *rare.split()):
            LINKS.append(Link(name, partial(step, name), rank, name in common.split()))

    return register


def _window(walk: Walk, x: Operand, side: int) -> Arguments:
    """A stride and a padding that leave something of the image."""
    smallest = min(x.dims[1:3])
    paddings: list[Any] = ["SAME", "SAME", side // 2, *["VALID"] * (smallest > side + 1)]
    return {"padding": walk.any(*paddings), "stride": walk.any(1, 1, 1, 1 + (smallest > 3))}


@link("CONV_2D", rank=Rank.IMAGE)
def pointwise(name: str, walk: Walk, x: Operand) -> Operand:
    return walk.conv(x, walk.units(x), 1, walk.clamp(), **_window(walk, x, 1))


@link("CONV_2D DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", Rank.IMAGE)
def convolution(name: str, walk: Walk, x: Operand) -> Operand:
    side, units = walk.any(3, 3, 3, 5, 2), walk.units(x)
    options = _window(walk, x, side)
    if name == "GROUPED_CONV_2D":
        groups = walk.divisor(x.dims[3])
        filter, bias = walk.weights(x, (2 * groups, side, side, x.dims[3] // groups))
        return walk.apply(name, x=x, filter=filter, bias=bias, groups=groups, **options)
    if name == "DEPTHWISE_CONV_2D":
        options["multiplier"] = walk.any(1, 1, 1, 2)
        units = x.dims[3] * options["multiplier"]
    if options["padding"] == "SAME" and walk.chance(0.25):
        options["dilation"] = 2
    return walk.conv(x, units, side, walk.clamp(), name, **options)


@link("", "TRANSPOSE_CONV_2D", Rank.IMAGE)
def transposed_convolution(name: str, walk: Walk, x: Operand) -> Operand:
    side, stride, padding = walk.any((2, 2, 0), (4, 2, 1), (3, 1, 1), (3, 2, 0))
    return walk.conv(x, walk.units(x), side, walk.clamp(), name, stride=stride, padding=padding)


@link("MAX_POOL_2D AVERAGE_POOL_2D", "L2_POOL_2D", Rank.IMAGE)
def pool(name: str, walk: Walk, x: Operand) -> Operand:
    if walk.chance(0.15):
        return walk.apply(name, x=x, size=x.dims[1:3])
    side = walk.any(2, 2, 3, 3, 1)
    return walk.apply(name, x=x, size=side, activation=walk.clamp(0.15), **_window(walk, x, side))


@link("RESIZE_NEAREST_NEIGHBOR RESIZE_BILINEAR", rank=Rank.IMAGE)
def resize(name: str, walk: Walk, x: Operand) -> Operand:
    option: Arguments = walk.any({}, {"half_pixel_centers": True})
    factor = walk.any(2, 2, 2, 2, 1)
    return walk.apply(name, x=x, size=[factor * side for side in x.dims[1:3]], **option)


@link("", "DEPTH_TO_SPACE SPACE_TO_DEPTH", Rank.IMAGE)
def depth_blocks(name: str, walk: Walk, x: Operand) -> Operand:
    return walk.apply(name, x=x, block_size=2)


@link("", "INSTANCE_NORMALIZATION", Rank.IMAGE)
def instance_normalization(name: str, walk: Walk, x: Operand) -> Operand:
    return walk.apply(name, x=x, gamma=walk.any(1.0, -1.5), beta=walk.any(0.0, 0.5), epsilon=2**-6)


@link("FULLY_CONNECTED", rank=Rank.FLATTENED)
def dense(name: str, walk: Walk, x: Operand) -> Operand:
    depth = walk.any(x.dims[-1], x.dims[-1], x.size // x.dims[0])
    weights, bias = walk.weights(x, (walk.units(x), depth))
    return walk.apply(name, x=x, weights=weights, bias=bias, activation=walk.clamp())


@link("BATCH_MATMUL")
def product(name: str, walk: Walk, x: Operand) -> Operand:
    walk.require(len(x.dims) > 1)
    is_first, adj_x, adj_y = walk.chance(0.6), walk.chance(0.2), walk.chance(0.35)
    depth = x.dims[-1 - adj_x] if is_first else x.dims[-2 + adj_y]
    length = walk.any(depth, 4, 7)
    sides = (depth, length) if (not adj_y if is_first else adj_x) else (length, depth)
    reach = 2.5 / math.sqrt(depth) / root_mean_square(x)
    other = walk.maybe_feed(walk.constant((*x.dims[:-2], *sides), -reach, reach))
    first, second = (x, other) if is_first else (other, x)
    return walk.apply(name, x=first, y=second, adj_x=adj_x, adj_y=adj_y)


def _combined(name: str, walk: Walk, x: Operand, y: Operand) -> Operand:
    if name != "DIV" and walk.chance(0.35):
        x, y = y, x
    clamp: Arguments = {"activation": walk.clamp(0.25)} if name in _WITH_ACTIVATION else {}
    return walk.apply(name, x=x, y=y, **clamp)


@link("ADD MUL SUB DIV", "MAXIMUM MINIMUM")
def with_constant(name: str, walk: Walk, x: Operand) -> Operand:
    if walk.chance(0.12):
        return _combined(name, walk, x, walk.number_of(1 if name in ("MUL", "DIV") else 0))
    shape = walk.any((1,), x.dims[-1:], x.dims[-1:], walk.thinned(x))
    values = walk.arrays.uniform(0.4, 1.6, shape) * walk.arrays.choice([-1, 1], shape)
    return _combined(name, walk, x, walk.holding(values))


@link("ADD MUL", "SUB MAXIMUM MINIMUM litert.SQUARED_DIFFERENCE")
def with_tensor(name: str, walk: Walk, x: Operand) -> Operand:
    return _combined(name, walk, x, walk.companion(x, lambda y: _broadcast(x, y)))


def _broadcast(x: Operand, y: Operand) -> bool:
    pairs = zip(x.dims[::-1], y.dims[::-1], strict=False)
    return len(y.dims) <= len(x.dims) and all(1 in pair or pair[0] == pair[1] for pair in pairs)


@link("", "DIV")
def ratio(name: str, walk: Walk, x: Operand) -> Operand:
    if walk.chance(0.3):
        return _combined(name, walk, walk.any(walk.number_of(1), x), walk.positive(x))
    values = walk.arrays.uniform(0.5, 2, walk.any(x.dims, walk.thinned(x)))
    return _combined(name, walk, x, walk.input_holding(values))


@link(
    "RELU RELU6 LOGISTIC",
    "TANH HARD_SWISH RELU1 ELU ABS NEG L2_NORMALIZATION litert.GELU litert.SQUARE",
)
def function(name: str, walk: Walk, x: Operand) -> Operand:
    return walk.apply(name, x=x)


@link("", "SQRT RSQRT LOG")
def function_of_positive(name: str, walk: Walk, x: Operand) -> Operand:
    return walk.apply(name, x=walk.positive(x))


@link("", "EXP")
def exponential(name: str, walk: Walk, x: Operand) -> Operand:
    top = real(x).max()
    return walk.apply(name, x=x if top < 3.5 else walk.sub(x, walk.number_of(math.ceil(top) - 2)))


@link("", "POW")
def power(name: str, walk: Walk, x: Operand) -> Operand:
    exponent = walk.any(2, 2, 3, 1, 0.5, -1)
    return walk.apply(name, x=x if exponent >= 1 else walk.positive(x), y=walk.number_of(exponent))


@link("", "PRELU litert.LEAKY_RELU")
def leaky(name: str, walk: Walk, x: Operand) -> Operand:
    slopes = walk.constant(walk.any((1,), x.dims[-1:]), -0.5, 1.5)
    return walk.apply(name, x=x, alpha=slopes if name == "PRELU" else walk.any(0.125, 1.5))


@link("SOFTMAX", "LOG_SOFTMAX")
def softmax(name: str, walk: Walk, x: Operand) -> Operand:
    axis: Arguments = walk.any({}, {}, {"axis": walk.some_axis(x)})
    return walk.apply(name, x=x, beta=walk.any(1.0, 1.0, 0.5), **axis)


@link("MEAN", "REDUCE_SUM REDUCE_MAX REDUCE_MIN")
def reduction(name: str, walk: Walk, x: Operand) -> Operand:
    axes = walk.any([walk.some_axis(x)], [-1], [1, 2] if len(x.dims) == 4 else [0])
    return walk.apply(name, x=x, axes=axes, keep_dims=True)


@link("", "MEAN REDUCE_SUM REDUCE_MAX", Rank.FLATTENED)
def reduction_to_fewer_axes(name: str, walk: Walk, x: Operand) -> Operand:
    axes = [1, 2] if len(x.dims) == 4 and walk.chance(0.5) else [walk.some_axis(x)]
    return walk.apply(name, x=x, axes=axes, keep_dims=len(x.dims) < 3)


@link("RESHAPE", rank=Rank.TO_IMAGE)
def to_image(name: str, walk: Walk, x: Operand) -> Operand:
    channels = walk.any(x.dims[-1], walk.divisor(x.size))
    height = walk.divisor(x.size // channels)
    same = (1,) * (4 - len(x.dims)) + x.dims
    return walk.reshape(x, *same if walk.chance(0.25) else (1, height, -1, channels))


@link("RESHAPE", rank=Rank.FLATTENED)
def flatten(name: str, walk: Walk, x: Operand) -> Operand:
    first, last = x.dims[0], x.dims[-1]
    heads = walk.divisor(last)
    by_heads = (-1, heads, last // heads)
    return walk.reshape(x, *walk.any((first, -1), (-1, last), (1, -1, last), by_heads))


@link("", "SQUEEZE", Rank.FLATTENED)
def squeeze(name: str, walk: Walk, x: Operand) -> Operand:
    walk.require(1 in x.dims and len(x.dims) > 2)
    return walk.apply(name, x=x, axes=[x.dims.index(1)])


@link("", "EXPAND_DIMS PACK", Rank.TO_IMAGE)
def new_axis(name: str, walk: Walk, x: Operand) -> Operand:
    x = (
        x
        if len(x.dims) == 3
        else walk.reshape(x, walk.divisor(x.size // x.dims[-1]), -1, x.dims[-1])
    )
    axis = walk.between(0, 3)
    if name == "EXPAND_DIMS":
        return walk.apply(name, x=x, axis=axis)
    other = walk.feed(x.evolved(value=walk.arrays.permuted(x.data)))
    return walk.apply(name, axis=axis, tensors=walk.random.sample([x, other], 2))


@link("TRANSPOSE")
def transpose(name: str, walk: Walk, x: Operand) -> Operand:
    same = list(range(len(x.dims)))
    swapped = [*same[:-2], *same[:-3:-1]]
    usual = [[0, 3, 1, 2], [0, 2, 3, 1], [0, 2, 1, 3]] if len(same) == 4 else []
    shuffled = walk.random.sample(same, len(same))
    return walk.transpose(x, *walk.any(same, swapped, shuffled, *usual))


@link("CONCATENATION")
def join(name: str, walk: Walk, x: Operand) -> Operand:
    axis = walk.any(len(x.dims) - 1, walk.some_axis(x))

    def rest(tensor: Operand) -> tuple[int, ...]:
        return (len(tensor.dims), *tensor.dims[:axis], *tensor.dims[axis + 1 :])

    tensors = [x]
    for _ in range(walk.any(1, 1, 1, 2, 3)):
        tensors.append(walk.companion(x, lambda y: rest(y) == rest(x), broadcasts=False))
    return walk.join(walk.random.sample(tensors, len(tensors)), axis)


@link("SPLIT")
def split(name: str, walk: Walk, x: Operand) -> Operand:
    axis = walk.any(len(x.dims) - 1, walk.some_axis(x))
    parts = walk.apply_for_all(name, x=x, axis=axis, num_splits=walk.divisor(x.dims[axis]))
    return walk.any(*parts)


@link("STRIDED_SLICE", "SLICE")
def cut(name: str, walk: Walk, x: Operand) -> Operand:
    begin, end, strides = [0] * len(x.dims), list(x.dims), [1] * len(x.dims)
    for axis in {walk.some_axis(x) for _ in range(walk.any(1, 1, 1, 2, 2, 0))}:
        begin[axis] = walk.between(0, x.dims[axis] // 3)
        end[axis] -= walk.between(0, x.dims[axis] // 3)
        strides[axis] = walk.any(1, 1, 2)
    if name == "SLICE":
        return walk.apply(name, x=x, begin=begin, size=np.subtract(end, begin))
    return walk.apply(name, x=x, begin=begin, end=end, strides=strides)


@link("PAD", "PAD_V2 MIRROR_PAD")
def pad(name: str, walk: Walk, x: Operand) -> Operand:
    spatial = [1, 2] if len(x.dims) == 4 else [0]
    axes = walk.any(spatial, spatial, spatial, [walk.some_axis(x)], [len(x.dims) - 1], [])
    amounts = [
        walk.any((1, 1), (0, 1), (2, 1)) if axis in axes else (0, 0) for axis in range(len(x.dims))
    ]
    further: dict[str, Arguments] = {
        "PAD_V2": {"value": x.data.max().item()},
        "MIRROR_PAD": {"mode": walk.any(0, 1)},
    }
    return walk.apply(name, x=x, paddings=amounts, **further.get(name, {}))


@link("", "GATHER TILE REVERSE CHANNEL_SHUFFLE")
def along_an_axis(name: str, walk: Walk, x: Operand) -> Operand:
    axis = walk.some_axis(x)
    size = x.dims[axis]
    picked = walk.any(np.arange(size), walk.arrays.permutation(size), np.arange(size)[::2])
    arguments: dict[str, Arguments] = {
        "GATHER": {"axis": axis, "indices": picked},
        "TILE": {"multiples": [1 + (other == axis) for other in range(len(x.dims))]},
        "REVERSE": {"axes": [axis]},
        "CHANNEL_SHUFFLE": {"axis": axis, "groups": walk.divisor(size)},
    }
    return walk.apply(name, x=x, **arguments[name])


@link("", "DEQUANTIZE")
def through_floats(name: str, walk: Walk, x: Operand) -> Operand:
    floats = walk.apply(name, OutputRequest(OperandType.TENSOR_FLOAT32), x=x)
    request = OutputRequest(x.type, x.scale * walk.any(1, 1.5, 0.7), walk.any(x.zero_point, 60))
    return walk.apply("QUANTIZE", request, x=floats)
