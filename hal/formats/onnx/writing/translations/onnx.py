"""The extension operations that came from ONNX in the first place."""

import numpy as np

from hal.formats.onnx.writing.call import TO_NCHW, Call, translates
from hal.formats.onnx.writing.qdq import AS_IT_IS
from hal.formats.onnx.writing.values import Value, constant, ints, node, where
from hal.operations.declared.onnx import FUNCTIONS

_BINARY = {"onnx.BITWISE_AND": "BitwiseAnd", "onnx.BITWISE_OR": "BitwiseOr", "onnx.FMOD": "Mod"}
_NEAR_ZERO = 1e-5
"""Below this, two terms of a series are more exact than a difference with 1, even in float64."""


@translates(*(f"onnx.{name}" for name in FUNCTIONS.keys() - {"EXPM1", "LOG1P"}))
def function(call: Call) -> Value:
    call.keep_layout(call.args.x)
    return node(call.name.removeprefix("onnx.").title(), call.real(call.args.x))


@translates("onnx.EXPM1", "onnx.LOG1P")
def exact_near_zero(call: Call) -> Value:
    call.keep_layout(call.args.x)
    x = call.real(call.args.x).cast(np.float64)
    if call.name == "onnx.EXPM1":
        near, far = x + x * x / 2, node("Exp", x) - 1
    else:
        near, far = x - x * x / 2, node("Log", x + 1)
    return where(node("Abs", x) < _NEAR_ZERO, near, far)


@translates(*_BINARY)
def binary(call: Call) -> Value:
    call.keep_layout(*call.op.inputs)
    x, y = map(call.real, call.op.inputs)
    if call.name != "onnx.FMOD":
        return node(_BINARY[call.name], x, y)
    if x.dtype.kind == "f":
        return node("Mod", x, y, fmod=1)
    # Over 1 the remainder is 0, as it is to be over 0 and over -1.
    y = where(y.equals(0), 1, node("Abs", y) if y.dtype.kind == "i" else y)
    return x - x / y * y


@translates("onnx.BIT_SHIFT")
def bit_shift(call: Call) -> Value:
    """ONNX leaves open a shift past the width, and shifts only unsigned integers."""
    x, y = map(call.real, call.op.inputs[:2])
    is_signed = x.dtype.kind == "i" and not call.args.left
    sign = (-(x < 0).cast(np.int64)).cast(np.uint64) if is_signed else constant(0, np.uint64)
    bits = y.cast(np.uint64)
    fits = bits < 8 * x.dtype.itemsize
    plain = node("BitwiseXor", x.cast(np.uint64), sign)
    kept = fits.cast(np.uint64)
    shifted = node("BitShift", plain, bits * kept, direction="LEFT" if call.args.left else "RIGHT")
    return node("BitwiseXor", shifted * kept, sign)


@translates("onnx.DETERMINANT")
def determinant(call: Call) -> Value:
    return node("Det", call.precise(call.args.x))


@translates("onnx.SCATTER_ND")
def scatter_nd(call: Call) -> Value:
    args, reduction = call.args, call.args.reduction.name.lower()
    x, updates = call.precise(args.x), call.precise(args.updates)
    if x.dtype == np.bool_:
        x, updates = x.cast(np.int32), updates.cast(np.int32)
    indices = call.stored(args.indices).cast(np.int64)
    return node("ScatterND", x, indices, updates, reduction=reduction)


@translates("onnx.ROI_ALIGN")
def roi_align(call: Call) -> Value:
    args = call.args
    call.axes = TO_NCHW
    return node(
        "RoiAlign",
        call.precise(args.x),
        call.real(args.boxes, AS_IT_IS).cast(np.float32),
        call.stored(args.items, AS_IT_IS).cast(np.int64),
        output_height=args.size.height,
        output_width=args.size.width,
        spatial_scale=args.scale,
        sampling_ratio=args.samples,
        mode="max" if args.largest else "avg",
        coordinate_transformation_mode="half_pixel" if args.half_pixel else "output_half_pixel",
    )


@translates("onnx.NON_MAX_SUPPRESSION")
def non_max_suppression(call: Call) -> Value:
    boxes, scores, *numbers = map(call.stored, call.op.inputs)
    limit, *thresholds = (number.reshape([1]) for number in numbers)
    return node("NonMaxSuppression", boxes, scores, limit.cast(np.int64), *thresholds)


@translates("onnx.DFT")
def dft(call: Call) -> Value:
    args = call.args
    call.require(
        not (args.inverse and args.one_sided), "opset 21 has no inverse of a half spectrum"
    )
    x, (length,) = call.real(args.x).cast(np.float64), ints([args.length])
    axis = constant(len(args.x.dims) - 2, np.int64)
    return node(
        "DFT", x, constant(length), axis, inverse=int(args.inverse), onesided=int(args.one_sided)
    )
