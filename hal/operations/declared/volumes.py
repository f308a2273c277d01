"""Convolutions over three axes: tensors are [batch, depth, height, width, channels]."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from hal.enums import FusedActivation, PaddingCode
from hal.model.operand import Operand, Shape
from hal.operations.costs import Count, OperationClass, Sizes
from hal.operations.parameters import INT_CODEC, Ints, PerAxisCodec, Weights
from hal.operations.requirements import require_at_least, require_entries, require_not_empty
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import FLOAT32
from hal.operations.weighted import check_bias_length, check_input_channels
from hal.operations.windows import Slide


class DepthHeightWidth(NamedTuple):
    depth: int
    height: int
    width: int


Triple = Annotated[DepthHeightWidth, PerAxisCodec(INT_CODEC, DepthHeightWidth)]

_ONES = DepthHeightWidth(1, 1, 1)


def _forward_cost(op: Sizes) -> Count:
    return _filtering(op.outputs[0], op.args.filter)


def _transposed_cost(op: Sizes) -> Count:
    return _filtering(op.args.x, op.args.filter)


def _filtering(volume: Operand, filter: Operand) -> Count:
    """Each voxel of `volume` meets the whole filter."""
    return OperationClass.CONV, 2 * math.prod(volume.nominal_shape[:-1]) * filter.size


@declare("litert.CONV_3D", _forward_cost, since=FLOAT32)
def conv_3d(
    rules: Rules,
    x: Operand,
    filter: Weights,
    bias: Weights | None = None,
    padding: PaddingCode = PaddingCode.SAME,
    stride: Triple = _ONES,
    activation: FusedActivation = FusedActivation.NONE,
    dilation: Triple = _ONES,
) -> Shape:
    """Convolve a volume with a filter of shape [depth, height, width, inputs, outputs]."""
    _check_operands(rules, x, filter, bias, stride, dilation)
    *_, inputs, outputs = filter.dims
    check_input_channels(rules, x.dims[4], inputs)
    check_bias_length(rules, bias, outputs)
    slides = volume_slides(x.dims, filter, padding, stride, dilation)
    for slide in slides:
        rules.require(slide.positions > 0, "reaches further than the padded input", filter)
    return (x.dims[0], *(slide.positions for slide in slides), outputs)


@declare("litert.CONV_3D_TRANSPOSE", _transposed_cost, since=FLOAT32, typed_by="x")
def conv_3d_transpose(
    rules: Rules,
    shape: Ints,
    filter: Weights,
    x: Operand,
    bias: Weights | None = None,
    padding: PaddingCode = PaddingCode.SAME,
    stride: Triple = _ONES,
    activation: FusedActivation = FusedActivation.NONE,
    dilation: Triple = _ONES,
) -> Shape:
    """The gradient of the `litert.CONV_3D` that would turn a volume of `shape` into `x`."""
    _check_operands(rules, x, filter, bias, stride, dilation)
    *_, outputs, inputs = filter.dims
    check_input_channels(rules, x.dims[4], inputs)
    check_bias_length(rules, bias, outputs)
    require_entries(rules, "shape", shape, 5)
    require_at_least(rules, "shape", shape, 0)
    rules.require(shape[4] == outputs, f"`shape` must end in the filter's {outputs} outputs")
    slides = volume_slides(shape, filter, padding, stride, dilation)
    rules.shape(x, (shape[0], *(slide.positions for slide in slides), inputs))
    return shape


def volume_slides(
    shape: Shape,
    filter: Operand,
    padding: PaddingCode,
    stride: Sequence[int],
    dilation: Sequence[int],
) -> list[Slide]:
    """How the filter moves along the depth, height and width of a volume of this shape."""
    slides = map(Slide, shape[1:4], filter.dims, stride, dilation)
    return [slide.padded_same() if padding == PaddingCode.SAME else slide for slide in slides]


def _check_operands(
    rules: Rules,
    x: Operand,
    filter: Operand,
    bias: Operand | None,
    stride: Sequence[int],
    dilation: Sequence[int],
) -> None:
    rules.output(x.type)
    rules.type(filter, x.type)
    if bias is not None:
        rules.type(bias, x.type)
    rules.rank(x, 5)
    rules.rank(filter, 5)
    require_at_least(rules, "stride", stride, 1)
    require_at_least(rules, "dilation", dilation, 1)
    require_not_empty(rules, filter)
