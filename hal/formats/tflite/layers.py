"""The builtins that multiply by weights, or look them up, as HAL operations."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from hal.enums import OperandType
from hal.errors import HalWarning, InvalidModel
from hal.formats.tflite.mismatches import warn_of_difference
from hal.formats.tflite.step import Results, Rewrite, Step, is_plain
from hal.formats.tflite.stored import PACKED_BITS
from hal.formats.tflite.tensors import blank_like, in_floats, zero_bias
from hal.model import Blocks, Operand, PartialShape
from hal.operations.type_sets import (
    FLOAT,
    FLOAT32,
    INT32,
    INT64,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
)

_QUANT8 = QUANT8 | QUANT8_SIGNED


def _conv_2d(step: Step) -> Results:
    step.correct_old_hybrid_weights()
    if step.x.type in FLOAT:
        _ignore_zero_point(step)
        if step.input(1).bits == 2:
            warn_of_difference("LiteRT misreads the 2-bit filter of a float CONV_2D")
    arguments = _with_bias(step, step.arguments(), step.x, channel_axis=0)
    channels, per_group = _size(step.x, 3), _size(step.input(1), 3)
    if channels and per_group and channels > per_group:
        return step.finish("GROUPED_CONV_2D", arguments | {"groups": channels // per_group})
    return step.finish("CONV_2D", arguments)


def _depthwise_conv_2d(step: Step) -> Results:
    _ignore_zero_point(step)
    filter = step.input(1)
    if filter.bits and step.x.type in QUANT16_SYMM:
        warn_of_difference("LiteRT misreads the 4-bit filter of a 16-bit DEPTHWISE_CONV_2D")
    if filter.scale and step.x.type in FLOAT and _size(filter, 3) != 1:
        warn_of_difference("LiteRT needs a scale for each channel in a float DEPTHWISE_CONV_2D")
    arguments = _with_bias(step, step.arguments(), step.x, channel_axis=3)
    # LiteRT goes by the shapes, so converters do not always fill this option in.
    channels, filters = _size(step.x, 3), _size(step.input(1), 3)
    if channels and filters:
        arguments["multiplier"] = filters // channels
    return step.finish("DEPTHWISE_CONV_2D", arguments)


def _transpose_conv(step: Step) -> Results:
    _ignore_zero_point(step)
    shape = step.input(0)
    step.inputs = [step.input(2), step.input(1), *step.inputs[3:]]
    arguments = _with_bias(step, step.arguments(), step.x, channel_axis=0)
    return step.finish("TRANSPOSE_CONV_2D", arguments | {"padding": (shape, arguments["padding"])})


def _fully_connected(step: Step) -> Results:
    step.correct_old_hybrid_weights()
    x, weights, tensor = step.x, step.input(1), step.operator.inputs[1]
    if weights.blocks is not None and x.is_quantized:
        return _dense_in_blocks(step, weights.blocks)
    # The kernel for the older form of blocks does not look at this option.
    if tensor and tensor.blocks and not tensor.blocks.shape:
        step.options["asymmetric_quantize_inputs"] = True
    arguments = _with_bias(step, step.arguments(), x, channel_axis=0)
    _drop_hybrid_option(arguments, x, weights)
    if x.rank == 2 and _size(x, 1) == _size(weights, 1):
        arguments.pop("keep_num_dims", None)
    if arguments["activation"] == "TANH" and x.type in FLOAT:
        (linear,) = step.add("FULLY_CONNECTED", arguments | {"activation": "NONE"}, blank_like(x))
        return step.finish("TANH", {"x": linear})
    shape = _reshape_target([*(x.shape or ())[:-1], _size(weights, 0)])
    if "keep_num_dims" in arguments and shape and is_plain(x) and weights.type is x.type:
        del arguments["keep_num_dims"]
        (rows,) = step.add("FULLY_CONNECTED", arguments, blank_like(step.output()))
        return step.finish("RESHAPE", {"x": rows, "shape": shape})
    return step.finish("FULLY_CONNECTED", arguments)


def _batch_matmul(step: Step) -> Results:
    arguments = step.arguments()
    _drop_hybrid_option(arguments, step.x, step.input(1))
    if step.input(1).channel_scales and step.x.is_quantized:
        raise InvalidModel("LiteRT misreads a scale for each column beside an integer input")
    if step.input(1).blocks is not None and step.x.is_quantized:
        real = in_floats(step.input(1), step.input(1).name)
        return _through_floats(step, "BATCH_MATMUL", arguments | {"y": real})
    # NNAPI does not broadcast. Two unknown first axes are taken to be the same batch.
    leading, others = ((step.input(i).shape or ())[:-2] for i in (0, 1))
    return step.finish("BATCH_MATMUL", arguments, twin=leading != others or None in leading[1:])


def _embedding_lookup(step: Step) -> Results:
    table, tensor = step.input(1), step.operator.inputs[1]
    if table.zero_point and step.output().type in FLOAT32:
        raise InvalidModel("a table whose rows become float32 must have a zero point of 0")
    if tensor and tensor.type in PACKED_BITS and step.output().type not in FLOAT:
        raise InvalidModel(f"the rows of an {tensor.type} table can only become floats")
    block_size = tensor.blocks.size if tensor and tensor.blocks and not tensor.blocks.shape else 0
    if starts_rows_inside_bytes(table) or block_size * table.bits % 8:
        warn_of_difference(
            f"LiteRT misreads `{table.name}`, whose rows or blocks do not fill whole bytes"
        )
    return step.as_listed()


def starts_rows_inside_bytes(table: Operand) -> bool:
    """Values are packed with no gaps, but EMBEDDING_LOOKUP takes each row to start a byte."""
    if table.blocks is not None:
        return False
    return bool(math.prod(table.nominal_shape[1:]) * table.bits % 8)


LAYERS: dict[str, Rewrite] = {
    "CONV_2D": _conv_2d,
    "DEPTHWISE_CONV_2D": _depthwise_conv_2d,
    "TRANSPOSE_CONV": _transpose_conv,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "EMBEDDING_LOOKUP": _embedding_lookup,
}


def _through_floats(step: Step, operation: str, arguments: dict[str, Any]) -> Results:
    """Sums over blocks have no one scale, so LiteRT computes an 8-bit layer in real numbers."""
    real = Operand(OperandType.TENSOR_FLOAT32)
    (x,) = step.add("DEQUANTIZE", {"x": step.x}, real)
    (result,) = step.add(operation, arguments | {"x": x}, real)
    return step.finish("QUANTIZE", {"x": result})


def _dense_in_blocks(step: Step, blocks: Blocks) -> Results:
    arguments = step.arguments()
    unquantized = Blocks(blocks.shape, blocks.scales, blocks.zero_points, weight_only=True)
    arguments["weights"] = replace(step.input(1), blocks=unquantized)
    if (bias := arguments["bias"]) is not None:
        tensor = step.operator.inputs[2]
        if not (tensor and bias.is_constant and len(tensor.scales) in (1, bias.size)):
            raise InvalidModel("beside weights in blocks, a bias must be a constant with a scale")
        arguments["bias"] = (
            in_floats(bias, bias.name)
            if bias.value is None
            else np.ravel(bias.value) * np.array(tensor.scales)
        )
    return _through_floats(step, "FULLY_CONNECTED", arguments)


def _ignore_zero_point(step: Step) -> None:
    """These kernels take signed filters to be symmetric, whatever the file says."""
    filter = step.input(1)
    if filter.type not in QUANT8_SIGNED or not filter.zero_point:
        return
    if not filter.is_constant:
        raise InvalidModel("a signed filter must have a zero point of 0")
    message = f"the zero point of {step.operator.name}'s filter is ignored, as it is in LiteRT"
    warnings.warn(message, HalWarning, stacklevel=2)
    step.inputs = [step.inputs[0], replace(filter, zero_point=0), *step.inputs[2:]]


def _with_bias(
    step: Step, arguments: dict[str, Any], x: Operand, *, channel_axis: int
) -> dict[str, Any]:
    """NNAPI needs a bias, and a quantised one must have the scale of the products."""
    weights, bias = step.input(1), arguments["bias"]
    channels = _size(weights, channel_axis)
    if bias is None and channels and weights.is_constant and x.type in FLOAT | _QUANT8:
        bias = zero_bias(x, weights, channels)
    elif bias is None and channels and step.options.get("quantized_bias_type") == "INT32":
        # The type of a 16-bit layer's bias is also that of its sums, and so decides how they round.
        if x.type in QUANT16_SYMM:
            bias = replace(zero_bias(x, weights, channels), type=OperandType.TENSOR_INT32)
    elif bias is not None and bias.is_constant and bias.type in INT32 | INT64:
        bias = replace(bias, scale=x.scale * weights.scale)
    return arguments | {"bias": bias}


def _drop_hybrid_option(arguments: dict[str, Any], x: Operand, weights: Operand) -> None:
    if x.is_quantized or not weights.is_quantized:
        arguments.pop("asymmetric_quantize_inputs", None)


def _size(operand: Operand, axis: int) -> int | None:
    return operand.shape[axis] if operand.shape and axis < len(operand.shape) else None


def _reshape_target(shape: list[int | None]) -> PartialShape:
    """The shape as RESHAPE spells it, if at most one size is unknown."""
    if shape.count(None) > 1 or 0 in shape:
        return None
    return tuple(size or -1 for size in shape)
