"""Operations that change the type of a tensor."""

from typing import Any

import numpy as np

from hal.formats.onnx.writing.call import Call, translates
from hal.formats.onnx.writing.values import Value, constant, node, round_half_away, where
from hal.operations import OperationKind


@translates("QUANTIZE", "DEQUANTIZE")
def rescale(call: Call) -> Value:
    call.keep_layout(call.args.x)
    return call.real(call.args.x)


def _saturated(x: Value, dtype: np.dtype[Any], for_nan: int = 0) -> Value:
    """A Cast to integers, whose result ONNX leaves undefined where it does not fit."""
    limits = np.iinfo(dtype)
    if x.dtype.kind != "f":
        fits = np.can_cast(x.dtype, dtype)
        return (x if fits else x.clip(limits.min, limits.max)).cast(dtype)
    x = x.cast(np.float64)
    is_nan = node("IsNaN", x)
    # No float holds the largest int64, so the upper limit is put in after the conversion.
    fits_below = x < float(limits.max)
    whole = where(fits_below, x, 0).clip(limits.min, None).cast(dtype)
    beyond = where(is_nan, constant(for_nan, dtype), limits.max)
    return where(fits_below, whole, beyond)


@translates("CAST")
def cast(call: Call) -> Value:
    x, dtype = call.stored(call.args.x), call.output.dtype
    saturates = x.dtype.kind == "f" or call.op.kind is OperationKind.NNAPI
    if dtype.kind not in "iu" or not saturates:
        return x.cast(dtype)
    return _saturated(x, dtype, 0 if call.follows_nnapi else np.iinfo(dtype).max)


@translates("CAST_EX")
def cast_ex(call: Call) -> Value:
    x, output = call.real(call.args.x), call.output
    if output.is_quantized:
        return x.cast(np.float32)
    return x if output.dtype.kind in "fb" else _saturated(x, output.dtype)


@translates("litert.BITCAST")
def bitcast(call: Call) -> Value:
    old, new = call.args.x.dtype, call.output.dtype
    call.require(
        old == new or (old.itemsize == new.itemsize and "f" not in (old.kind, new.kind)),
        "ONNX can reinterpret only integers of one width",
    )
    return call.stored(call.args.x)


@translates("litert.FAKE_QUANT")
def fake_quant(call: Call) -> Value:
    args = call.args
    last_level = 2**args.num_bits - 1
    step = (np.float32(args.max) - np.float32(args.min)) / last_level
    zero_level = int(float(min(-np.float32(args.min) / step, last_level)) + 0.5)
    low, high = -zero_level * step, (last_level - zero_level) * step
    levels = round_half_away((call.real(args.x).clip(low, high) - low) * (1 / step))
    return levels * float(step) + float(low)
