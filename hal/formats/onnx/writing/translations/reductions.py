"""Operations that combine the elements along some axes, or scale them by their neighbours."""

import math
from collections.abc import Sequence

import numpy as np

from hal.enums import Layout
from hal.formats.onnx.writing.call import Call, translates
from hal.formats.onnx.writing.qdq import quantized
from hal.formats.onnx.writing.values import Value, constant, ints, node, reduced
from hal.model import UNKNOWN, Operand
from hal.operations.declared.activations import zero_to_one
from hal.operations.windows import Image

_REDUCTIONS = {
    "MEAN": "ReduceMean",
    "REDUCE_SUM": "ReduceSum",
    "REDUCE_PROD": "ReduceProd",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_ALL": "ReduceMin",
    "TENSORFLOW_MAX_EX": "ReduceMax",
}
_LEAST_NORM = 1e-6
_MOST_16_BIT_TERMS = 512
"""Each addition rounds by up to 2⁻²⁴ of a sum that spans 2¹⁵ steps."""


def _at_least_a_vector(call: Call, result: Value, rank: int) -> Value:
    """Where no axis remains, NNAPI gives shape [1]."""
    return result.reshape([1]) if rank == 0 and call.output.rank == 1 else result


def _outgrows_float32(x: Operand, axes: Sequence[int]) -> bool:
    """Whether a float32 sum of so many terms could be off by a step of a 16-bit result."""
    sizes = [x.dims[axis] for axis in axes]
    is_long = any(size is UNKNOWN for size in sizes) or math.prod(sizes) > _MOST_16_BIT_TERMS
    return x.is_quantized and x.dtype.itemsize == 2 and is_long


@translates(*_REDUCTIONS)
def reduce(call: Call) -> Value:
    args, type = call.args, _REDUCTIONS[call.name]
    operand, rank = args.x, len(args.x.dims)
    given = args.axes if hasattr(args, "axes") else [args.axis]
    axes = sorted({axis % rank for axis in given}) if rank else []
    keep = getattr(args, "keep_dims", 0) > 0
    call.require(
        not (operand.is_quantized and type == "ReduceProd"),
        "it rounds after each factor, and ONNX only after the last",
    )
    call.require(
        operand.size > 0 or type in ("ReduceSum", "ReduceProd"),
        "ONNX gives another result for an empty tensor",
    )
    if keep or {1, 2} <= set(axes) or 3 in axes:
        call.keep_layout(operand)
    x = call.moved(operand) if type in ("ReduceMax", "ReduceMin") else call.real(operand)
    if type in ("ReduceSum", "ReduceMean") and _outgrows_float32(operand, axes):
        x = x.cast(np.float64)
    seen = sorted(call.axis(axis) for axis in axes)
    if type == "ReduceMean" and x.dtype.kind != "f":
        count = math.prod(int(operand.dims[axis]) for axis in axes)
        result = reduced("ReduceSum", x.cast(np.int64), seen, keep=keep) / count
    else:
        result = reduced(type, x, seen, keep=keep)
    return _at_least_a_vector(call, result, rank if keep else rank - len(axes))


@translates("ARGMAX", "ARGMIN")
def position(call: Call) -> Value:
    x, type = call.args.x, "ArgMax" if call.name == "ARGMAX" else "ArgMin"
    if x.rank == 4 and call.args.axis in (-1, 3):
        call.keep_layout(x)
    result = node(type, call.real(x), axis=call.axis(call.args.axis), keepdims=0)
    return _at_least_a_vector(call, result, len(x.dims) - 1)


@translates("litert.CUMSUM")
def cumsum(call: Call) -> Value:
    args = call.args
    x, axis = call.precise(args.x), constant(args.axis, np.int64)
    return node("CumSum", x, axis, exclusive=int(args.exclusive), reverse=int(args.reverse))


@translates("SOFTMAX", "LOG_SOFTMAX")
def softmax(call: Call) -> Value:
    args = call.args
    call.require(
        call.output.dtype != np.int16 or (call.follows_onnx and call.output.is_quantized),
        "in 16 bits it interpolates a table, which is several steps from ONNX's function",
    )
    call.keep_layout(args.x)
    x = call.real(args.x) if args.beta == 1 else call.precise(args.x) * args.beta
    if call.name == "LOG_SOFTMAX":
        return node("LogSoftmax", x, axis=call.axis(args.axis))
    shares = node("Softmax", x, axis=call.axis(args.axis))
    if not args.x.is_quantized:
        return shares
    # The stored values span [0, 1), whatever scale the output claims.
    scale, zero_point = zero_to_one(args.x)
    return quantized(shares, call.output.evolved(scale=scale, zero_point=zero_point))


@translates("L2_NORMALIZATION")
def l2_normalization(call: Call) -> Value:
    call.keep_layout(call.args.x)
    x = call.precise(call.args.x)
    return x / reduced("ReduceL2", x, [call.axis(call.args.axis)]).clip(_LEAST_NORM, None)


@translates("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(call: Call) -> Value:
    args, dims = call.args, call.args.x.dims
    axis, size = args.axis % len(dims), 2 * args.radius + 1
    attributes = {"size": size, "alpha": args.alpha * size, "beta": args.beta, "bias": args.bias}
    if len(dims) == 4 and axis in (1, 3):
        if axis == 3:
            call.see_channels_first()
        return node("LRN", call.precise(args.x), **attributes)
    x = call.precise(args.x)
    image = x.reshape([-1, dims[axis], math.prod(dims[axis + 1 :]), 1])
    return node("Reshape", node("LRN", image, **attributes), node("Shape", x))


@translates("INSTANCE_NORMALIZATION")
def instance_normalization(call: Call) -> Value:
    args = call.args
    call.see_channels_first()
    x, channels = call.precise(args.x), int(Image.of(args.x.dims, Layout(args.layout)).channels)
    gamma, beta = (np.full(channels, number, x.dtype) for number in (args.gamma, args.beta))
    return node("InstanceNormalization", x, gamma, beta, epsilon=float(args.epsilon))


@translates("litert.RFFT2D")
def rfft2d(call: Call) -> list[Value]:
    """ONNX keeps the two parts of a complex number on a last axis."""
    rank = len(call.args.x.dims)
    height, width = (constant(length) for length in ints(call.args.lengths))
    x = call.real(call.args.x).cast(np.float64).unsqueeze(-1)
    rows = node("DFT", x, width, constant(rank - 1, np.int64), onesided=1)
    spectrum = node("DFT", rows, height, constant(rank - 2, np.int64))
    return [node("Gather", spectrum, constant(part, np.int64), axis=-1) for part in (0, 1)]
