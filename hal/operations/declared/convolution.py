"""Convolutions."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from hal.enums import FusedActivation, Layout, OperandType, OperationType, PaddingCode
from hal.errors import InvalidModel
from hal.model import limits
from hal.model.operand import Operand, Shape
from hal.names import parse_enum
from hal.operations.costs import Count, OperationClass, Sizes, last_sizes
from hal.operations.parameters import (
    INT_SCALAR,
    INT_TENSOR,
    ExplicitPadding,
    HeightWidth,
    IntTensorCodec,
    Padding,
    PaddingCodec,
    Pair,
    Weights,
    int_scalars,
)
from hal.operations.requirements import require_at_least, require_not_empty
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import QUANT16_SYMM, V1_0, V1_2, float_and_quant8_since
from hal.operations.weighted import check_bias_length, check_input_channels, check_weights_and_bias
from hal.operations.windows import (
    ONE_BY_ONE,
    Image,
    Window,
    checked_image,
    filter_size,
    windowed_shape,
)

NO_PADDING = ExplicitPadding(0, 0, 0, 0)

_SINCE_V1_0, _SINCE_V1_2 = float_and_quant8_since(V1_0), float_and_quant8_since(V1_2)


def _convolution_cost(op: Sizes) -> Count:
    outputs, height, width, inputs = last_sizes(op.inputs[1], 4)
    groups = max(op.channels(op.inputs[0]) // max(inputs, 1), 1)
    if groups > 1:
        kind = OperationClass.GROUPED
    else:
        kind = OperationClass.POINTWISE if height * width == 1 else OperationClass.CONV
    # Each group is a matrix product whose depth is the whole window.
    pairs = op.padded(height * width * inputs) * op.padded(outputs // groups)
    return kind, 2 * op.pixels(op.outputs[0]) * groups * pairs


def _depthwise_cost(op: Sizes) -> Count:
    height, width, channels = last_sizes(op.inputs[1], 3)
    taps = height * width * op.padded(channels)
    return OperationClass.DEPTHWISE, 2 * op.pixels(op.outputs[0]) * taps


def _transposed_cost(op: Sizes) -> Count:
    outputs, height, width, inputs = last_sizes(op.inputs[1], 4)
    pairs = op.padded(inputs) * op.padded(outputs)
    return OperationClass.CONV, 2 * op.pixels(op.inputs[0]) * height * width * pairs


@declare(OperationType.CONV_2D, _convolution_cost, since=_SINCE_V1_0, wider=QUANT16_SYMM)
def conv_2d(
    rules: Rules,
    x: Operand,
    filter: Weights,
    bias: Weights | None,
    padding: Padding = PaddingCode.SAME,
    stride: Pair = ONE_BY_ONE,
    activation: FusedActivation = FusedActivation.NONE,
    *,
    layout: Layout = Layout.NHWC,
    dilation: Pair = ONE_BY_ONE,
) -> Shape:
    """Convolve an image with a filter of shape [output channels, height, width, input channels]."""
    image = _check_operands(rules, x, filter, bias, layout)
    _check_image_channels(rules, image, filter.dims[3], layout)
    return _output_shape(rules, image, filter.dims[0], filter, padding, stride, dilation, layout)


@declare(OperationType.DEPTHWISE_CONV_2D, _depthwise_cost, since=_SINCE_V1_0, wider=QUANT16_SYMM)
def depthwise_conv_2d(
    rules: Rules,
    x: Operand,
    filter: Weights,
    bias: Weights | None,
    padding: Padding = PaddingCode.SAME,
    stride: Pair = ONE_BY_ONE,
    multiplier: int = 1,
    activation: FusedActivation = FusedActivation.NONE,
    *,
    layout: Layout = Layout.NHWC,
    dilation: Pair = ONE_BY_ONE,
) -> Shape:
    """Convolve each channel on its own, into `multiplier` adjacent output channels.

    The filter has shape [1, height, width, output channels].
    """
    image = _check_operands(rules, x, filter, bias, layout, channel_axis=3)
    depth, _, _, channels = filter.dims
    rules.require(depth == 1, f"must have a first axis of size 1, not {depth}", filter)
    rules.require(
        channels == image.channels * multiplier,
        f"has {channels} channels, but the input has {image.channels} "
        f"and `multiplier` is {multiplier}",
        filter,
    )
    return _output_shape(rules, image, channels, filter, padding, stride, dilation, layout)


@declare(OperationType.GROUPED_CONV_2D, _convolution_cost, since=_SINCE_V1_2, wider=QUANT16_SYMM)
def grouped_conv_2d(
    rules: Rules,
    x: Operand,
    filter: Weights,
    bias: Weights | None,
    padding: Padding = PaddingCode.SAME,
    stride: Pair = ONE_BY_ONE,
    groups: int = 1,
    activation: FusedActivation = FusedActivation.NONE,
    layout: Layout = Layout.NHWC,
    *,
    dilation: Pair = ONE_BY_ONE,
) -> Shape:
    """Split the input and the output channels into `groups`, and convolve each group on its own.

    The filter has shape [output channels, height, width, input channels of a group]. Only the
    `litert.` twin takes `dilation`.
    """
    rules.nnapi(len(rules.inputs) in (9, 12), "takes 9 or 12 inputs: NNAPI has no `dilation` here")
    image = _check_operands(rules, x, filter, bias, layout)
    channels, _, _, group_depth = filter.dims
    rules.positive(groups=groups)
    message = f"has {channels} output channels, which do not divide into {groups} groups"
    rules.require(channels % groups == 0, message, filter)
    _check_image_channels(rules, image, group_depth * groups, layout)
    return _output_shape(rules, image, channels, filter, padding, stride, dilation, layout)


class OutputPadding(NamedTuple):
    """The implicit padding of the convolution that would turn `output_shape` into the input."""

    output_shape: Shape
    code: PaddingCode


class TransposePaddingCodec(PaddingCodec):
    """The output's shape and a `PaddingCode`, or four amounts as in `PaddingCodec`."""

    forms = ((INT_TENSOR, INT_SCALAR), (INT_SCALAR,) * 4)
    label = "(output shape, SAME or VALID), one number for all sides, or (top, bottom, left, right)"

    _shape_codec = IntTensorCodec(rank=1)

    def decode(self, operands: Sequence[Operand]) -> Any:
        if len(operands) == 4:
            padding = ExplicitPadding.of(operands)
            # Negative padding at the far sides adds to the output what the stride left out.
            if min(padding.left, padding.top) < 0:
                raise InvalidModel("cannot be negative at the top or the left")
            return padding
        shape = self._shape_codec.decode(operands[:1]) or ()
        if len(shape) != 4:
            raise InvalidModel(f"the output shape must have 4 sizes, not {len(shape)}")
        return OutputPadding(shape, parse_enum(PaddingCode, int(operands[1].data)))

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        if isinstance(value, PaddingCode | str):
            raise InvalidModel(
                "implicit padding needs the output's shape", hint="pass `padding=(shape, code)`"
            )
        if not isinstance(value, Sequence) or len(value) != 2:
            return super().encode(value, lead)
        shape, code = value
        spelt = [shape] if isinstance(shape, Operand) else self._shape_codec.encode(shape, lead)
        return spelt + int_scalars(parse_enum(PaddingCode, code))


TransposePadding = Annotated[OutputPadding | ExplicitPadding, TransposePaddingCodec()]


@declare(OperationType.TRANSPOSE_CONV_2D, _transposed_cost, since=_SINCE_V1_2, wider=QUANT16_SYMM)
def transpose_conv_2d(
    rules: Rules,
    x: Operand,
    filter: Weights,
    bias: Weights | None,
    padding: TransposePadding = NO_PADDING,
    stride: Pair = ONE_BY_ONE,
    activation: FusedActivation = FusedActivation.NONE,
    layout: Layout = Layout.NHWC,
) -> Shape:
    """Spread each pixel over a window of the output: the gradient of a convolution.

    The filter has shape [output channels, height, width, input channels]. Padding is cut off the
    output.
    """
    image = _check_operands(rules, x, filter, bias, layout)
    _check_image_channels(rules, image, filter.dims[3], layout)
    require_at_least(rules, "stride", stride, 1)
    window = transposed_window(image, filter_size(filter), padding, stride, layout)
    for axis, length, slide in zip(("height", "width"), image[1:3], window, strict=True):
        rules.require(slide.length > 0, f"`padding` leaves the output no {axis}")
        rules.require(
            slide.positions == length,
            f"an output {axis} of {slide.length} needs an input {axis} of {slide.positions}, "
            f"not {length}",
        )
        if isinstance(padding, OutputPadding) and padding.code == PaddingCode.VALID:
            unreached = (slide.length - slide.size) % slide.stride
            rules.nnapi(
                unreached == 0, f"the windows do not fill an output {axis} of {slide.length}"
            )
    rows, columns = window
    return Image(image.batches, rows.length, columns.length, filter.dims[0]).shape(layout)


def transposed_window(
    image: Image,
    size: HeightWidth,
    padding: OutputPadding | ExplicitPadding,
    stride: HeightWidth,
    layout: Layout,
) -> Window:
    """The window that slides over a transposed convolution's output, a position for each input."""
    if isinstance(padding, OutputPadding):
        return Window.over(Image.of(padding.output_shape, layout), size, padding.code, stride)
    output = image._replace(
        height=(image.height - 1) * stride.height + size.height - padding.top - padding.bottom,
        width=(image.width - 1) * stride.width + size.width - padding.left - padding.right,
    )
    return Window.over(output, size, padding, stride)


def _check_operands(
    rules: Rules,
    x: Operand,
    filter: Operand,
    bias: Operand | None,
    layout: Layout,
    channel_axis: int = 0,
) -> Image:
    rules.output(x.type)
    check_weights_and_bias(rules, x, filter, bias, channel_axis)
    rules.rank(filter, 4)
    image = checked_image(rules, x, layout)
    require_not_empty(rules, filter)
    check_bias_length(rules, bias, filter.dims[channel_axis])
    return image


def _check_image_channels(rules: Rules, image: Image, expected: int, layout: Layout) -> None:
    hint = None
    if layout == Layout.NHWC:
        hint = "if the input is channels-first, pass `layout=Layout.NCHW`"
    check_input_channels(rules, image.channels, expected, hint=hint)


def _output_shape(
    rules: Rules,
    image: Image,
    channels: int,
    filter: Operand,
    padding: PaddingCode | ExplicitPadding,
    stride: HeightWidth,
    dilation: HeightWidth,
    layout: Layout,
) -> Shape:
    require_at_least(rules, "stride", stride, 1)
    require_at_least(rules, "dilation", dilation, 1)
    window = Window.over(image, filter_size(filter), padding, stride, dilation)
    shape = windowed_shape(rules, image, window, layout, channels)
    rows, columns = window
    rules.require(
        columns.positions * rows.size * columns.size * image.channels <= limits.MAX_TENSOR_BYTES,
        f"one row of windows is over the limit of {limits.MAX_TENSOR_BYTES:,} elements",
    )
    return shape
