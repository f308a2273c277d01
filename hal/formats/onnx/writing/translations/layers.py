"""Convolutions and matrix products."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hal.enums import PaddingCode
from hal.formats.onnx.writing.call import TO_NCHW, Call, activated, translates
from hal.formats.onnx.writing.dynamic_range import dynamic_range_product, linear_product
from hal.formats.onnx.writing.qdq import AS_IT_IS, Axes, dequantized, quantized
from hal.formats.onnx.writing.translations.images import (
    overshot_axes,
    placement,
    without_unread_ends,
)
from hal.formats.onnx.writing.translations.movement import reshaped
from hal.formats.onnx.writing.values import Value, constant, node
from hal.model import Operand
from hal.operations.declared.convolution import transposed_window
from hal.operations.declared.volumes import volume_slides
from hal.operations.windows import Image, Slide, Window, filter_size


def _bias(call: Call, weights: Operand) -> Value | None:
    """A quantised layer counts its bias in the input's scale times the weights'."""
    x, bias = call.args.x, call.args.bias
    if bias is None:
        return None
    stored = call.stored(bias, AS_IT_IS)
    if not x.is_quantized:
        return stored
    scales = np.float32(x.scale) * np.array(weights.channel_scales or weights.scale, np.float32)
    if bias.value is not None and np.array_equal(bias.value.astype(np.int32), bias.value):
        stored = stored.cast(np.int32)
    if stored.dtype != np.int32:
        return stored.cast(np.float32) * np.asarray(scales)
    return node(
        "DequantizeLinear",
        stored,
        constant(scales),
        constant(np.zeros(np.shape(scales), np.int32)),
        dtype=np.float32,
        axis=0 if weights.channel_scales else None,
    )


def _convolution(
    call: Call,
    type: str,
    order: Axes,
    attributes: dict[str, Any],
    overshot: Mapping[int, Slide],
    *,
    asymmetric: bool = True,
) -> Value:
    args = call.args
    call.see_channels_first()
    x, filter, bias = call.real(args.x), args.filter, _bias(call, args.filter)
    if args.x.is_quantized or not filter.is_quantized:
        if overshot:
            x = without_unread_ends(x, overshot)
            x = dequantized(quantized(x, args.x), args.x) if args.x.is_quantized else x
        result = node(type, x, call.real(filter, order), bias, **attributes)
        return activated(result, args.activation)
    call.require(not overshot, "with a stride beyond its window, it needs its sizes")
    if call.follows_onnx:
        sums = linear_product(call, x, filter, order, type, **attributes)
    else:
        product = functools.partial(node, type, **attributes)
        sums = dynamic_range_product(
            call, x, filter, order, product, axes=(1, 2, 3), asymmetric=asymmetric
        )
    return activated(sums + bias.reshape([-1, 1, 1]) if bias else sums, args.activation)


@translates("CONV_2D", "GROUPED_CONV_2D", "DEPTHWISE_CONV_2D")
def conv_2d(call: Call) -> Value:
    args = call.args
    image = Image.of(args.x.dims, args.layout)
    window = Window.over(image, filter_size(args.filter), args.padding, args.stride, args.dilation)
    attributes = placement(window, args.padding) | {"dilations": list(args.dilation)}
    groups, axes = getattr(args, "groups", 1), TO_NCHW
    asymmetric = groups > 1 or len(set(args.filter.channel_scales)) > 1
    if call.name == "DEPTHWISE_CONV_2D":
        groups, axes, asymmetric = int(args.filter.dims[3]) // args.multiplier, (3, 0, 1, 2), True
    attributes["group"], overshot = groups, overshot_axes(window, args.padding)
    return _convolution(call, "Conv", axes, attributes, overshot, asymmetric=asymmetric)


def _spreading(slides: Sequence[Slide]) -> dict[str, Any]:
    """ConvTranspose's attributes, from the windows that slide over its output."""
    afters = [int((s.positions - 1) * s.stride + s.extent - s.before - s.length) for s in slides]
    return {
        "kernel_shape": [int(slide.size) for slide in slides],
        "strides": [slide.stride for slide in slides],
        "dilations": [slide.dilation for slide in slides],
        "pads": [*(int(slide.before) for slide in slides), *(max(after, 0) for after in afters)],
        "output_padding": [max(-after, 0) for after in afters],
    }


@translates("TRANSPOSE_CONV_2D")
def transpose_conv_2d(call: Call) -> Value:
    args = call.args
    image, size = Image.of(args.x.dims, args.layout), filter_size(args.filter)
    attributes = _spreading(transposed_window(image, size, args.padding, args.stride, args.layout))
    return _convolution(call, "ConvTranspose", (3, 0, 1, 2), attributes, {})


@translates("litert.CONV_3D", "litert.CONV_3D_TRANSPOSE")
def conv_3d(call: Call) -> Value:
    args = call.args
    is_plain = call.name == "litert.CONV_3D"
    volume = args.x.dims if is_plain else args.shape
    slides = volume_slides(volume, args.filter, args.padding, args.stride, args.dilation)
    padding = PaddingCode(args.padding)
    attributes = placement(slides, padding) if is_plain else _spreading(slides)
    overshot = overshot_axes(slides, padding) if is_plain else {}
    result = node(
        "Conv" if is_plain else "ConvTranspose",
        without_unread_ends(call.real(args.x, (0, 4, 1, 2, 3)), overshot),
        call.real(args.filter, (4, 3, 0, 1, 2)),
        _bias(call, args.filter),
        **attributes | {"dilations": list(args.dilation)},
    )
    return activated(result, args.activation).transpose((0, 2, 3, 4, 1))


@translates("FULLY_CONNECTED")
def fully_connected(call: Call) -> Value:
    args = call.args
    weights, depth = args.weights, args.weights.dims[1]
    is_matrix = args.x.rank == 2 and args.x.shape[1] == depth
    x = call.real(args.x) if is_matrix or args.keep_num_dims else reshaped(call, [-1, depth])
    bias = _bias(call, weights)
    if weights.blocks:
        x, bias = x.cast(np.float32), bias and bias.cast(np.float32)
    is_weight_only = weights.blocks and weights.blocks.weight_only
    is_dynamic = weights.is_quantized and not (args.x.is_quantized or is_weight_only)
    if is_dynamic and call.follows_onnx:
        sums = linear_product(call, x, weights, (1, 0), "MatMul")
    elif is_dynamic:
        sums = dynamic_range_product(
            call, x, weights, (1, 0), asymmetric=args.asymmetric_quantize_inputs
        )
    elif args.keep_num_dims and not is_matrix:
        sums = node("MatMul", x, call.real(weights, (1, 0)))
    else:
        return activated(node("Gemm", x, call.real(weights), bias, transB=1), args.activation)
    return activated(sums + bias if bias else sums, args.activation)


@translates("BATCH_MATMUL")
def batch_matmul(call: Call) -> Value:
    args = call.args

    def axes_of(operand: Operand, is_adjoint: bool) -> Axes:
        last = len(operand.dims) - 1
        return (*range(last - 1), last, last - 1) if is_adjoint else AS_IT_IS

    x_axes, y_axes = axes_of(args.x, args.adj_x), axes_of(args.y, args.adj_y)
    if call.output.dtype == np.int32:
        stored = call.stored(args.x, x_axes), call.stored(args.y, y_axes)
        return node("MatMul", *(value.cast(np.int32) for value in stored))
    x = call.real(args.x, x_axes)
    if args.x.is_quantized or not args.y.is_quantized:
        return node("MatMul", x, call.real(args.y, y_axes))
    return dynamic_range_product(
        call, x, args.y, y_axes, asymmetric=args.asymmetric_quantize_inputs
    )
