"""Operations that take more than a line of the table to become builtins."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hal.enums import Layout, OperandType, PaddingCode
from hal.errors import InvalidModel
from hal.formats.tflite.bfloat16 import ROUND_TO_BFLOAT16
from hal.formats.tflite.blocks import in_older_blocks
from hal.formats.tflite.contents import FileTensor
from hal.formats.tflite.draft import Call, ints, permuted
from hal.formats.tflite.layers import starts_rows_inside_bytes
from hal.formats.tflite.tensors import blank_like, tensor_of, with_value, zero_bias
from hal.model import Operand
from hal.operations import ExplicitPadding, Factors, HeightWidth
from hal.operations.declared.convolution import OutputPadding, transposed_window
from hal.operations.type_sets import FLOAT, FLOAT32, INT32, QUANT8_SIGNED
from hal.operations.windows import ONE_BY_ONE, Image, Window, filter_size

Translation = Callable[[Call], None]

_TRANSLATIONS: dict[str, Translation] = {}

_TO_NHWC, _TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
_CAN_DROP_EVERY_AXIS = ("MEAN", "REDUCE_", "ARGM", "SQUEEZE", "STRIDED_SLICE", "GATHER")


def translation(*operations: str) -> Callable[[Translation], Translation]:
    """Register a function that adds the builtins for these operations."""

    def register(function: Translation) -> Translation:
        _TRANSLATIONS.update(dict.fromkeys(operations, function))
        return function

    return register


def translate(call: Call) -> None:
    """Add the builtins that compute exactly what the operation does, or raise `InvalidModel`."""
    write, result = _TRANSLATIONS.get(call.operation, Call.as_listed), call.output
    if call.operation == "GROUPED_CONV_2D":
        _suggest_channels(call)
    if call.layout == Layout.NCHW and "x" in call.arguments:
        call.arguments |= {"x": call.draft.transposed(call.x, _TO_NHWC), "layout": Layout.NHWC}
        call.outputs = [blank_like(result, permuted(result, _TO_NHWC))]
        write(call)
        call.draft.add("TRANSPOSE", [call.output, ints(_TO_NCHW)], [result])
    elif result.shape == (1,) and _may_give_rank_0(call):
        call.outputs = [blank_like(result, ())]
        write(call)
        call.draft.copy(call.output, result)
    else:
        write(call)


def _suggest_channels(call: Call) -> None:
    """XNNPACK counts the groups once, from the shape that stands in for an unknown one."""
    if call["filter"].is_sized and call.x.rank == 4 and not call.x.is_sized:
        shape = list(call.x.nominal_shape)
        channels = call.arguments["groups"] * call["filter"].dims[3]
        shape[1 if call.layout == Layout.NCHW else 3] = channels
        call.draft.amend(call.x, shape=tuple(shape))


def _may_give_rank_0(call: Call) -> bool:
    """Where LiteRT gives rank 0, NNAPI gives shape [1]."""
    drops_axes = call.operation.startswith(_CAN_DROP_EVERY_AXIS) and not call.is_twin
    return drops_axes and not call.arguments.get("keep_dims")


@translation("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D")
def _convolution(call: Call) -> None:
    arguments, filter = call.arguments, call.arguments["filter"]
    if arguments["bias"] is None:
        channels = _sized(filter).dims[3 if call.operation == "DEPTHWISE_CONV_2D" else 0]
        arguments["bias"] = zero_bias(call.x, filter, channels)
    _scale_bias(call, filter)
    # LiteRT tells the number of groups from the shapes.
    arguments.pop("groups", None)
    padding = arguments["padding"]
    if isinstance(padding, ExplicitPadding):
        code = _padding_code(call, filter_size(_sized(filter)))
        arguments["padding"] = code or PaddingCode.VALID
        if code is None:
            arguments["x"] = _padded(call, padding)
    weights = call.draft.packed(filter, (4,) if call.x.type in QUANT8_SIGNED else ())
    if call.operation == "DEPTHWISE_CONV_2D" and filter.scale and not call.x.is_quantized:
        # This kernel reads a scale for each channel, however many there are.
        if filter.is_variable:
            raise InvalidModel("beside a float input, LiteRT needs a scale for each channel")
        count = _sized(filter).dims[3]
        weights = replace(
            weights, scales=[filter.scale] * count, zero_points=[0] * count, channel_dim=3
        )
    _add_with_weights(call, weights)


@translation("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def _pool(call: Call) -> None:
    if isinstance(call.arguments["padding"], ExplicitPadding):
        code = _padding_code(call, call.arguments["size"])
        if code is None:
            raise InvalidModel("LiteRT's pools take only SAME and VALID padding")
        call.arguments["padding"] = code
    call.as_listed()


@translation("TRANSPOSE_CONV_2D")
def _transpose_conv_2d(call: Call) -> None:
    padding, filter = call.arguments["padding"], call["filter"]
    _scale_bias(call, filter)
    if isinstance(padding, ExplicitPadding):
        size, stride = filter_size(_sized(filter)), call.arguments["stride"]
        window = transposed_window(Image(*_sized(call.x).dims), size, padding, stride, Layout.NHWC)
        shape, code = ints(call.output.dims), _code_for(window, Image(*call.output.dims))
        if code is None:
            raise InvalidModel("LiteRT's TRANSPOSE_CONV takes only SAME and VALID padding")
    elif isinstance(padding, OutputPadding):
        shape, code = ints(Image.of(padding.output_shape, call.layout)), padding.code
    elif call.layout == Layout.NHWC:
        shape, code = padding[0], PaddingCode(int(padding[1].data))
    else:
        raise InvalidModel("LiteRT needs a computed output shape to be channels-last")
    call.arguments["padding"] = code
    builtin, (x, _, bias), options = call.spelling()
    call.draft.add(builtin, [shape, filter, x, *([bias] if bias else [])], call.outputs, **options)


@translation("FULLY_CONNECTED")
def _fully_connected(call: Call) -> None:
    weights = call["weights"]
    _scale_bias(call, weights)
    blocks, tensor = (
        weights.blocks,
        call.draft.packed(weights, () if weights.zero_point else (2, 4)),
    )
    if blocks is not None and blocks.weight_only:
        if call.x.type not in FLOAT32:
            raise InvalidModel("LiteRT dequantises only to float32")
        call.arguments["asymmetric_quantize_inputs"] = False
        real = tensor_of(Operand(OperandType.TENSOR_FLOAT32, weights.shape))
        call.draft.add("DEQUANTIZE", [tensor], [real])
        tensor = real
    elif call.x.type in FLOAT32 and call.arguments["asymmetric_quantize_inputs"]:
        tensor = in_older_blocks(tensor, weights)
    _add_with_weights(call, tensor)


@translation("EMBEDDING_LOOKUP")
def _embedding_lookup(call: Call) -> None:
    packs = call.output.type in FLOAT and not starts_rows_inside_bytes(call.x)
    table = call.draft.packed(call.x, (2, 4) if packs else ())
    _add_with_weights(call, in_older_blocks(table, call.x))


@translation("DEQUANTIZE")
def _dequantize(call: Call) -> None:
    _add_with_weights(call, call.draft.packed(call.x, (2, 4)), position=0)


@translation(ROUND_TO_BFLOAT16)
def _round_to_bfloat16(call: Call) -> None:
    narrow = replace(tensor_of(blank_like(call.output, call.output.shape)), type="BFLOAT16")
    call.draft.add("CAST", [call.x], [narrow])
    call.draft.add("CAST", [narrow], call.outputs)


@translation("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(call: Call) -> None:
    if isinstance(call.arguments["size"], Factors):
        call.arguments["size"] = _sized(call.output).dims[1:3]
    call.as_listed()


@translation("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "LOCAL_RESPONSE_NORMALIZATION")
def _along_last_axis(call: Call) -> None:
    """LiteRT works along the last axis only, so another is swapped with it."""
    axis, result = call.arguments.pop("axis"), call.output
    if result.type is OperandType.TENSOR_INT16:
        raise InvalidModel("a softmax from 8 to 16 bits cannot be written")
    if axis == -1 or axis + 1 == call.x.rank:
        call.as_listed()
        return
    swap = list(range(len(_sized(call.x).dims)))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    call.arguments["x"] = call.draft.transposed(call.x, tuple(swap))
    call.outputs = [blank_like(result, call.x.shape)]
    call.as_listed()
    call.draft.add("TRANSPOSE", [call.output, ints(swap)], [result])


@translation("MEAN")
def _mean(call: Call) -> None:
    call.as_listed(keep_dims=call.arguments["keep_dims"] > 0)


@translation("DIV")
def _div(call: Call) -> None:
    if call.x.type in INT32 and not call.is_twin:
        call.operation = "litert.FLOOR_DIV"
    call.as_listed()


@translation("litert.DETECTION_POSTPROCESS")
def _detection_postprocess(call: Call) -> None:
    """LiteRT's takes only float32 and uint8, which it dequantises first anyway."""
    names = ("deltas", "scores", "anchors")
    if any(call[name].type in QUANT8_SIGNED for name in names):
        for name in (name for name in names if call[name].is_quantized):
            real = Operand(OperandType.TENSOR_FLOAT32, call[name].shape)
            call.draft.add("DEQUANTIZE", [call[name]], [real])
            call.arguments[name] = real
    call.as_listed()


@translation("PACK")
def _pack(call: Call) -> None:
    call.as_listed(values_count=len(call.arguments["tensors"]))


@translation("litert.SPLIT_V")
def _split_v(call: Call) -> None:
    call.as_listed(num_splits=len(call.outputs))


@translation("SQUEEZE")
def _squeeze(call: Call) -> None:
    if isinstance(call.arguments["axes"], Operand):
        raise InvalidModel("LiteRT needs `axes` to be a constant")
    call.as_listed(squeeze_dims=call.arguments["axes"] or ())


@translation("TRANSPOSE")
def _transpose(call: Call) -> None:
    if not call.arguments["permutation"]:
        call.arguments["permutation"] = tuple(reversed(range(len(_sized(call.x).dims))))
    call.as_listed()


@translation("BATCH_TO_SPACE_ND")
def _batch_to_space(call: Call) -> None:
    call.operation = "litert.BATCH_TO_SPACE_ND"
    call.arguments["crops"] = ((0, 0), (0, 0))
    call.as_listed()


@translation("PAD_V2", "FILL")
def _with_element(call: Call) -> None:
    value = np.asarray(call.arguments["value"])
    call.arguments["value"] = with_value(blank_like(call.output), value)
    call.as_listed()


@translation("TOPK_V2_EX")
def _topk(call: Call) -> None:
    call.operation = "litert.TOPK_V2"
    call.as_listed()


@translation("litert.RFFT2D")
def _rfft2d(call: Call) -> None:
    builtin, inputs, _ = call.spelling()
    spectrum = replace(tensor_of(blank_like(call.output, call.output.shape)), type="COMPLEX64")
    call.draft.add(builtin, inputs, [spectrum])
    for part, output in zip(("REAL", "IMAG"), call.outputs, strict=True):
        call.draft.add(part, [spectrum], [output])


@translation("GATHER_EX")
def _gather(call: Call) -> None:
    call.operation = "GATHER"
    call.as_listed()


@translation("LSH_PROJECTION")
def _lsh_projection(call: Call) -> None:
    builtin, inputs, options = call.spelling()
    call.draft.add(builtin, [x for x in inputs if x], call.outputs, **options)


def _add_with_weights(call: Call, weights: FileTensor, position: int = 1) -> None:
    """Add the builtin that the table gives, with `weights` in place of one of its inputs."""
    builtin, inputs, options = call.spelling()
    spelt = [*inputs[:position], weights, *inputs[position + 1 :]]
    call.draft.add(builtin, spelt, call.outputs, **options)


def _scale_bias(call: Call, weights: Operand) -> None:
    """In a file, the bias of per-channel weights has a scale for each channel too."""
    bias = call.arguments["bias"]
    if bias is not None and weights.channel_scales and call.x.is_quantized:
        scales = [call.x.scale * scale for scale in weights.channel_scales]
        call.draft.amend(bias, scales=scales, zero_points=[0] * len(scales))


def _padding_code(call: Call, size: HeightWidth) -> PaddingCode | None:
    """The implicit padding that does the same as the call's explicit one, if there is one."""
    arguments = call.arguments
    if not any(arguments["padding"]):
        return PaddingCode.VALID
    if call.x.shape is None or None in call.x.shape[1:3]:
        return None
    image, dilation = Image(*call.x.nominal_shape), arguments.get("dilation", ONE_BY_ONE)
    window = Window.over(image, size, arguments["padding"], arguments["stride"], dilation)
    return _code_for(window, image)


def _code_for(window: Window, image: Image) -> PaddingCode | None:
    rows, columns = window
    size = HeightWidth(rows.size, columns.size)
    stride = HeightWidth(rows.stride, columns.stride)
    dilation = HeightWidth(rows.dilation, columns.dilation)
    for code in (PaddingCode.VALID, PaddingCode.SAME):
        implicit = Window.over(image, size, code, stride, dilation)
        pairs = zip(window, implicit, strict=True)
        if all((a.before, a.positions) == (b.before, b.positions) for a, b in pairs):
            return code
    return None


def _padded(call: Call, padding: ExplicitPadding) -> Operand:
    amounts = [(0, 0), (padding.top, padding.bottom), (padding.left, padding.right), (0, 0)]
    sizes = call.x.shape or (None,) * len(amounts)
    shape = tuple(size and size + sum(pair) for size, pair in zip(sizes, amounts, strict=True))
    result = blank_like(call.x, shape)
    call.draft.add("PAD", [call.x, ints(amounts)], [result])
    return result


def _sized(operand: Operand) -> Operand:
    if not operand.is_sized:
        raise InvalidModel("this form of it can only be written when its shapes are known")
    return operand
