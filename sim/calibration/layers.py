"""Layers, which give an operation by its shapes alone, and the operations that they stand for."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hal import (
    BadInput,
    Declaration,
    FusedActivation,
    HalWarning,
    ModelBuilder,
    Operand,
    OperandType,
    PaddingCode,
    declaration_of,
)
from hal.io.records import Record, named
from hal.model import Shape, format_shape, limits
from hal.operations import NO_DEFAULT, UNKNOWN_OPERATION, Role

Size = Annotated[int, Field(ge=1, le=limits.MAX_TENSOR_BYTES)]
Dimensions = Annotated[tuple[Size, ...], Field(min_length=1, max_length=limits.MAX_RANK)]

_SCALE = 1 / 256
_SIGNED_OFFSET = 128


class Layer(Record):
    type: str
    inputs: Annotated[tuple[int, ...], Field(min_length=1)] = (-1,)
    """The layers that produce its inputs; -1 is the network's input."""
    input_shape: Dimensions
    output_shape: Dimensions
    kernel: tuple[Size, Size] = (1, 1)
    stride: tuple[Size, Size] = (1, 1)
    dilation: tuple[Size, Size] = (1, 1)
    padding: Annotated[PaddingCode, named(PaddingCode)] = PaddingCode.SAME
    activation: Annotated[FusedActivation, named(FusedActivation)] = FusedActivation.NONE
    groups: Size = 1


def add_input(builder: ModelBuilder, shape: Shape, dtype: OperandType) -> Operand:
    return builder.input(shape, dtype, scale=_SCALE if "QUANT" in dtype.name else 0)


def add_layer(builder: ModelBuilder, layer: Layer, inputs: Sequence[Operand]) -> Operand:
    """Add the layer's operation, with weights of zero that take no memory."""
    x = inputs[0]
    if x.shape != layer.input_shape:
        raise BadInput(
            f"input_shape is {format_shape(layer.input_shape)}, "
            f"but its first input has shape {format_shape(x.shape)}"
        )
    declaration = declaration_of(layer.type)
    arguments = _arguments(declaration, layer, inputs)
    if arguments is None:
        message = f"a layer list cannot describe {declaration.name}, so its cost is a guess"
        warnings.warn(message, HalWarning, stacklevel=2)
        declaration, arguments = declaration_of(UNKNOWN_OPERATION), {"operands": tuple(inputs)}
    return builder.lower(declaration.type, arguments, [_output(declaration.name, layer, x)])[0]


def _arguments(
    declaration: Declaration, layer: Layer, inputs: Sequence[Operand]
) -> dict[str, Any] | None:
    """The operation's arguments, or None if it needs one that the layer does not determine."""
    parameters = declaration.signature.parameters
    recipe = _RECIPES.get(declaration.name)
    arguments = recipe(layer, inputs[0]) if recipe else {}
    stated = {"padding": layer.padding, "stride": layer.stride, "activation": layer.activation}
    if layer.dilation != (1, 1):
        stated["dilation"] = layer.dilation
    if len(inputs) == 1 and _is_binary(declaration):
        inputs = [inputs[0], _zeros(inputs[0], layer.input_shape[-1:])]

    unused = list(inputs)
    for parameter in (p for p in parameters if p.name not in arguments):
        if parameter.name in stated:
            arguments[parameter.name] = stated[parameter.name]
        elif parameter.codec.variadic:
            arguments[parameter.name], unused = tuple(unused), []
        elif parameter.codec.role is not Role.ATTRIBUTE and unused:
            arguments[parameter.name] = unused.pop(0)
        elif parameter.default is NO_DEFAULT:
            return None
    if unused:
        raise BadInput(f"{declaration.name} cannot take {len(inputs)} inputs")
    return arguments


def _is_binary(declaration: Declaration) -> bool:
    """Whether its second operand is a tensor that a layer may leave out, as it is a constant."""
    return any(
        second.name in ("y", "alpha") and second.codec.role is not Role.ATTRIBUTE
        for second in declaration.signature.parameters[1:2]
    )


def _output(name: str, layer: Layer, x: Operand) -> Operand:
    """NNAPI fixes the quantisation of some results. The others keep that of the input."""
    scale, zero_point = x.scale, x.zero_point
    offset = _SIGNED_OFFSET if x.type is OperandType.TENSOR_QUANT8_ASYMM_SIGNED else 0
    if x.is_quantized and name in ("LOGISTIC", "SOFTMAX"):
        scale, zero_point = 1 / 256, -offset
    elif x.is_quantized and name in ("TANH", "L2_NORMALIZATION"):
        scale, zero_point = 1 / 128, 128 - offset
    return Operand(x.type, layer.output_shape, scale=scale, zero_point=zero_point)


def _zeros(x: Operand, shape: Shape, *, bias: bool = False) -> Operand:
    if not x.is_quantized:
        empty = Operand(x.type, shape)
    elif bias:
        empty = Operand(OperandType.TENSOR_INT32, shape, scale=x.scale * _SCALE)
    else:
        empty = Operand(x.type, shape, scale=_SCALE)
    zeros = np.broadcast_to(np.zeros((), empty.dtype), shape)
    return Operand(empty.type, shape, scale=empty.scale, value=zeros)


def _weights(layer: Layer, x: Operand, shape: Shape, name: str = "filter") -> dict[str, Any]:
    return {name: _zeros(x, shape), "bias": _zeros(x, layer.output_shape[-1:], bias=True)}


def _conv(layer: Layer, x: Operand) -> dict[str, Any]:
    depth = layer.input_shape[-1] // layer.groups
    return _weights(layer, x, (layer.output_shape[-1], *layer.kernel, depth))


def _depthwise(layer: Layer, x: Operand) -> dict[str, Any]:
    channels = layer.output_shape[-1]
    multiplier = channels // layer.input_shape[-1]
    return _weights(layer, x, (1, *layer.kernel, channels)) | {"multiplier": multiplier}


def _fully_connected(layer: Layer, x: Operand) -> dict[str, Any]:
    *rows, units = layer.output_shape
    weights = _weights(layer, x, (units, x.size // math.prod(rows)), "weights")
    return weights | ({"keep_num_dims": True} if len(rows) > 1 else {})


def _size_pairs(layer: Layer) -> list[tuple[int, int]]:
    return list(zip(layer.input_shape, layer.output_shape, strict=False))


def _reduction(layer: Layer, x: Operand) -> dict[str, Any]:
    if len(layer.output_shape) != len(layer.input_shape):
        return {"axes": tuple(range(1, 1 + len(layer.input_shape) - len(layer.output_shape)))}
    axes = tuple(axis for axis, (before, after) in enumerate(_size_pairs(layer)) if before != after)
    return {"axes": axes or (0,), "keep_dims": True}


def _pad(layer: Layer, x: Operand) -> dict[str, Any]:
    growth = [after - before for before, after in _size_pairs(layer)]
    return {"paddings": [(extra // 2, extra - extra // 2) for extra in growth]}


def _transpose(layer: Layer, x: Operand) -> dict[str, Any]:
    """Any permutation that gives the shape: the nth smallest side goes to the nth smallest."""
    ranks = np.argsort(np.argsort(layer.output_shape, kind="stable"), kind="stable")
    return {"permutation": np.argsort(layer.input_shape, kind="stable")[ranks].tolist()}


def _block_size(layer: Layer, x: Operand) -> dict[str, Any]:
    channels = layer.input_shape[-1], layer.output_shape[-1]
    return {"block_size": math.isqrt(max(channels) // min(channels))}


def _concatenation(layer: Layer, x: Operand) -> dict[str, Any]:
    grown = [axis for axis, (before, after) in enumerate(_size_pairs(layer)) if before != after]
    return {"axis": grown[0] if grown else 0}


def _slice(layer: Layer, x: Operand) -> dict[str, Any]:
    return {"begin": [0] * len(layer.output_shape), "size": layer.output_shape}


# The arguments that have to be worked out from the shapes.
_RECIPES: dict[str, Callable[[Layer, Operand], dict[str, Any]]] = {
    "CONV_2D": _conv,
    "GROUPED_CONV_2D": lambda layer, x: _conv(layer, x) | {"groups": layer.groups},
    "TRANSPOSE_CONV_2D": lambda layer, x: (
        _conv(layer, x) | {"padding": (layer.output_shape, layer.padding)}
    ),
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _fully_connected,
    **dict.fromkeys(
        ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), lambda layer, _: {"size": layer.kernel}
    ),
    **dict.fromkeys(
        ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
        lambda layer, _: {"size": layer.output_shape[1:3]},
    ),
    **dict.fromkeys(("MEAN", "REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN"), _reduction),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"), _block_size),
    **dict.fromkeys(("PAD", "MIRROR_PAD"), _pad),
    "TRANSPOSE": _transpose,
    "CONCATENATION": _concatenation,
    "SLICE": _slice,
    "RESHAPE": lambda layer, _: {"shape": layer.output_shape},
    "CHANNEL_SHUFFLE": lambda layer, _: {"groups": layer.groups},
}
