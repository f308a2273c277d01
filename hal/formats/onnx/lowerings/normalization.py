"""Normalisations, spelt as a converter to `.tflite` spells them."""

from collections.abc import Sequence

import numpy as np

from hal.formats.onnx.drafting import Tensor, along, elementwise, pad, reduce, require, select
from hal.formats.onnx.drafting.algebra import take_slices
from hal.formats.onnx.element_types import dtype_of
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.reductions import norm, widened

_MAX_CHANNELS_SUMMED = 1024


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """A vector that broadcasts along the second axis of `x`."""
    return values.unsqueezed(*range(1, x.rank - 1)) if values.rank == 1 else values


@lowering("BatchNormalization")
def batch_normalization(node: Node) -> Tensor:
    node.ignore("momentum", "spatial")
    is_training = node.get("training_mode", 0) or any(map(node.wants, range(1, 5)))
    require(not is_training, "nnhal does not train")
    x, *statistics = node.inputs()
    scale, bias, mean, variance = map(widened, statistics)
    factor = scale * elementwise("RSQRT", variance + node["epsilon"]).cast(scale.dtype)
    shift = bias - mean.cast(scale.dtype) * factor
    return x * per_channel(factor.cast(x.dtype), x) + per_channel(shift.cast(x.dtype), x)


def standardized(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with a mean of 0 and a variance of 1, its mean, and its inverse standard deviation."""
    mean = reduce("MEAN", x, axes)
    centred = x - mean
    inverse = _inverse_root_mean_square(centred, axes, epsilon)
    return centred * inverse, mean, inverse


def _inverse_root_mean_square(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    return elementwise("RSQRT", reduce("MEAN", x * x, axes) + epsilon)


def _stashed(node: Node) -> Tensor:
    """The input in the precision of the statistics. More precision than asked for is kept."""
    return node.x.cast(np.promote_types(node.x.dtype, dtype_of(node.get("stash_type", 1))))


def _in_rows(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Drivers are offered a normalisation whole only if it is along the last axis as stored."""
    is_elsewhere = len(axes) == 1 and x.stored_axis(-1) != len(x.axes) - 1
    return Tensor(x.draft, x.natural) if is_elsewhere else x


@lowering("LayerNormalization")
def layer_normalization(node: Node) -> list[Tensor]:
    x, bias = node.x, node.optional(2)
    axes = range(x.axis(node["axis"]), x.rank)
    normal, *statistics = standardized(_in_rows(_stashed(node), axes), axes, node["epsilon"])
    scaled = normal.cast(x.dtype) * node.input(1)
    stashed = (each.cast(dtype_of(node["stash_type"])) for each in statistics)
    return [scaled if bias is None else scaled + bias, *stashed]


@lowering("RMSNormalization")
def rms_normalization(node: Node) -> Tensor:
    axes = range(node.x.axis(node["axis"]), node.x.rank)
    x, scale = _in_rows(_stashed(node), axes), node.input(1)
    normal = x * _inverse_root_mean_square(x, axes, node["epsilon"])
    return normal.cast(node.x.dtype).cast(scale.dtype) * scale


@lowering("InstanceNormalization")
def instance_normalization(node: Node) -> Tensor:
    x, scale, bias = node.inputs()
    normal, _, _ = standardized(widened(x), range(2, x.rank), node["epsilon"])
    return normal.cast(x.dtype) * per_channel(scale, x) + per_channel(bias, x)


@lowering("GroupNormalization")
def group_normalization(node: Node) -> Tensor:
    (x, scale, bias), groups = node.inputs(), node["num_groups"]
    batch, channels, *space = x.dims
    require(groups > 0 and channels % groups == 0, f"{channels} channels make no {groups} groups")
    grouped = _stashed(node).reshaped((batch, groups, channels // groups, *space))
    normal = standardized(grouped, range(2, grouped.rank), node["epsilon"])[0].cast(x.dtype)
    # Until opset 21, the scale and the bias were a group's, and not a channel's.
    if node.version >= 21:
        normal = normal.reshaped(x.dims)
    return (normal * per_channel(scale, normal) + per_channel(bias, normal)).reshaped(x.dims)


@lowering("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    x, axis = node.x, node["axis"]
    length = norm(x, node["p"], lambda powers: reduce("REDUCE_SUM", powers, [axis]))
    return x / select(node.op("Equal", length, x.like(0)), x.like(1), length)


@lowering("LRN")
def local_response_normalization(node: Node) -> Tensor:
    x, size, bias, beta = node.x, node["size"], node["bias"], node["beta"]
    require(size > 0, f"`size` cannot be {size}")
    alpha = node["alpha"] / size
    if size % 2 and x.dtype == np.float32 and len(x.axes) <= 4:
        settings = {"radius": size // 2, "bias": bias, "alpha": alpha, "beta": beta}
        return along("LOCAL_RESPONSE_NORMALIZATION", x, 1, **settings)
    real, channels = widened(x), x.length(1)
    before, after = min((size - 1) // 2, channels), min(size // 2, channels)
    require(before + after < _MAX_CHANNELS_SUMMED, "its window is too large for this form")
    squares = pad(real * real, {1: (before, after)})
    shifted = [take_slices(squares, {1: slice(i, i + channels)}) for i in range(before + after + 1)]
    total = node.op("Sum", *shifted)
    return (real / elementwise("POW", total * alpha + bias, real.like(beta))).cast(x.dtype)
