"""The quantised operation that gives a float step's result on a grid."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hal.enums import OperandType, PaddingCode
from hal.formats.onnx.drafting.draft import Step, blank
from hal.formats.onnx.drafting.qdq.moving import MOVERS, Follower
from hal.formats.onnx.drafting.weights import Grid, as_floats, in_bytes
from hal.model import Operand
from hal.operations.declared.activations import zero_to_one

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D")
_CLAMPS = ("RELU", "RELU1", "RELU6")
_RESCALING = (
    *_CLAMPS,
    *("LOGISTIC", "TANH", "ELU", "HARD_SWISH", "ABS", "EXP", "litert.GELU", "litert.LEAKY_RELU"),
    *("RSQRT", "LOG_SOFTMAX", "MEAN", "REDUCE_SUM"),
)
_KEEPING_THEIR_GRID = ("AVERAGE_POOL_2D", "RESIZE_BILINEAR")
_BINARY = {"ADD": "y", "SUB": "y", "MUL": "y", "PRELU": "alpha"}
_LARGEST_STEP = 127
_INT8 = np.dtype(np.int8)


def quantized(follower: Follower, real: Operand, grid: Grid) -> Operand | None:
    """What QUANTIZE would make of `real`, computed by quantised operations alone."""
    if real.value is not None:
        return Operand(grid.type, value=grid.nearest(real.value), **_quantization(grid))
    step = follower.producer(real)
    if step is None:
        return None
    source = follower.draft.source
    if (stored := follower.stored(real)) is not None:
        follower.draft.source = source
        return _requantized(follower, stored, grid)
    # The float result is needed anyway.
    if follower.draft.graph.uses[real] > 1 or len(step.outputs) > 1:
        return None
    with follower.deeper():
        results = _on_stored_inputs(follower, step, grid) or _after_quantizing(follower, step, grid)
    return results[0] if results else None


def _quantization(grid: Grid) -> dict[str, Any]:
    return {"scale": grid.scale, "zero_point": grid.zero_point}


def _requantized(follower: Follower, stored: Operand, grid: Grid) -> Operand | None:
    if Grid.of(stored) == grid:
        return stored
    if stored.is_constant:
        return quantized(follower, as_floats(stored, OperandType.TENSOR_FLOAT32), grid)
    return follower.draft.add_several("QUANTIZE", stored, outputs=[grid.on(blank(stored))])[0]


def _input(follower: Follower, real: Operand, grid: Grid) -> Operand | None:
    """An input in the type of `grid`. One number, such as a slope, has an exact quantisation."""
    if real.value is not None and real.size == 1 and math.isfinite(number := real.value.item()):
        middle = _LARGEST_STEP + 1 if grid.dtype == np.uint8 else 0
        own = Grid.holding(grid.dtype, abs(number) / _LARGEST_STEP or 1, middle)
        return own and quantized(follower, real, own)
    stored = follower.stored(real)
    if stored and stored.is_constant and grid.dtype.itemsize == 1:
        stored = in_bytes(stored, grid.dtype)
    return stored if stored and stored.type is grid.type else None


def _on_stored_inputs(follower: Follower, step: Step, grid: Grid) -> tuple[Operand, ...] | None:
    name = step.name
    if name == "CONCATENATION":
        parts = [_input(follower, part, grid) for part in step["tensors"]]
        return follower.remade(step, grid, tensors=parts) if all(parts) else None
    x = _input(follower, step["x"], grid) if "x" in step.arguments else None
    if x is None:
        return None
    if name in _WEIGHTED or name == "FULLY_CONNECTED":
        return _weighted_layer(follower, step, x, grid)
    if name == "BATCH_MATMUL":
        return _batch_matmul(follower, step, x, grid)
    if name in _BINARY:
        other = _input(follower, step[_BINARY[name]], grid)
        return follower.remade(step, grid, x=x, **{_BINARY[name]: other}) if other else None
    if name == "AVERAGE_POOL_2D" and Grid.of(x) != grid:
        return _rescaling_pool(follower, step, x, grid)
    # These would ignore any other scale.
    fits = (name in _KEEPING_THEIR_GRID and Grid.of(x) == grid) or (
        name == "SOFTMAX" and grid[1:] == zero_to_one(x)
    )
    return follower.remade(step, grid, x=x) if fits or name in _RESCALING else None


def _after_quantizing(follower: Follower, step: Step, grid: Grid) -> tuple[Operand, ...] | None:
    """Quantising keeps the order of numbers, so it can come before a step that only picks some."""
    if step.name in ("MAXIMUM", "MINIMUM"):
        x, y = (quantized(follower, step[parameter], grid) for parameter in "xy")
        if x is None or y is None:
            return None
        limits = np.iinfo(grid.dtype)
        idle = limits.min if step.name == "MAXIMUM" else limits.max
        if y.value is not None and np.all(y.value == idle) and x.shape == step.output.shape:
            return (x,)
        return follower.remade(step, grid, x=x, y=y)
    if step.name not in (*MOVERS, *_CLAMPS, "PAD") or step["x"].is_constant:
        return None
    x = quantized(follower, step["x"], grid)
    return follower.remade(step, grid, x=x) if x else None


def _weighted_layer(
    follower: Follower, step: Step, x: Operand, grid: Grid
) -> tuple[Operand, ...] | None:
    parameter = "weights" if step.name == "FULLY_CONNECTED" else "filter"
    weights = follower.stored(step[parameter])
    if weights is None or weights.blocks:
        return None
    if weights.is_constant:
        # NNAPI's weights of one scale have the input's type.
        weights = in_bytes(weights, x.dtype if x.dtype.itemsize == 1 else _INT8)
    bias = _integer_bias(follower, step["bias"], x, weights, grid)
    if bias is None:
        return None
    is_beyond_nnapi = parameter == "weights" and weights.channel_scales and x.dtype.itemsize == 1
    if is_beyond_nnapi and (results := _as_pointwise(follower, step, x, weights, bias, grid)):
        return results
    return follower.remade(step, grid, x=x, bias=bias, **{parameter: weights})


def _integer_bias(
    follower: Follower, real: Operand, x: Operand, weights: Operand, grid: Grid
) -> Operand | None:
    """The bias in units of the layer's products, whatever scale the file gives it, or none."""
    if (stored := follower.stored(real)) is not None and stored.is_constant:
        real = as_floats(stored, OperandType.TENSOR_FLOAT32)
    type = OperandType.TENSOR_INT64 if x.dtype.itemsize > 1 else OperandType.TENSOR_INT32
    scale = x.scale * weights.scale
    if real.missing_file or (real.is_constant and weights.missing_file):
        missing = real.missing_file or weights.missing_file
        return Operand(type, real.shape, scale=scale, missing_file=missing)
    if real.value is None or len(weights.channel_scales) not in (0, real.size):
        return None
    units = x.scale * np.array(weights.channel_scales or weights.scale, np.float64)
    counts = np.rint(real.value / units)
    fits = np.abs(counts).max() < 2.0 ** (31 if type is OperandType.TENSOR_INT32 else 47)
    if not (fits and np.abs(counts * units - real.value).max() <= grid.scale / 8):
        return None
    return Operand(type, value=counts, scale=scale)


def _as_pointwise(
    follower: Follower, step: Step, x: Operand, weights: Operand, bias: Operand, grid: Grid
) -> tuple[Operand, ...] | None:
    """NNAPI has a scale for each channel only in convolutions."""
    draft, shape, (units, depth) = follower.draft, step.output.shape, weights.dims
    if shape is None or shape.count(None) > 1 or weights.channel_dim != 0:
        return None
    draft.source = step.source
    (pixels,) = draft.add_several(
        "CONV_2D",
        draft.add("RESHAPE", x, (1, -1, 1, depth)),
        draft.add("RESHAPE", weights, (units, 1, 1, depth)),
        bias,
        PaddingCode.VALID,
        activation=step.arguments.get("activation", 0),
        outputs=[Operand(grid.type, **_quantization(grid))],
    )
    return (draft.add("RESHAPE", pixels, tuple(-1 if size is None else size for size in shape)),)


def _batch_matmul(
    follower: Follower, step: Step, x: Operand, grid: Grid
) -> tuple[Operand, ...] | None:
    y = _input(follower, step["y"], grid)
    if y is None or grid.dtype != np.uint8:
        return follower.remade(step, grid, x=x, y=y) if y else None
    # It takes only signed bytes.
    follower.draft.source = step.source
    signed_x, signed_y = (_requantized(follower, o, Grid.of(o).in_other_bytes()) for o in (x, y))
    if signed_x is None or signed_y is None:
        return None
    results = follower.remade(step, grid.in_other_bytes(), x=signed_x, y=signed_y)
    product = _requantized(follower, results[0], grid) if results else None
    return (product,) if product else None


def _rescaling_pool(
    follower: Follower, step: Step, x: Operand, grid: Grid
) -> tuple[Operand, ...] | None:
    """AVERAGE_POOL_2D keeps its input's scale, but a depthwise convolution by ones need not."""
    channels = x.shape[3] if x.shape else None
    if step["padding"] is not PaddingCode.VALID or channels is None:
        return None
    height, width = step["size"]
    type = x.type if x.dtype.itemsize == 1 else OperandType.TENSOR_QUANT8_ASYMM_SIGNED
    ones = Operand(type, value=np.ones((1, height, width, channels)), scale=1 / (height * width))
    bias = Operand(OperandType.TENSOR_INT32, value=np.zeros(channels), scale=x.scale * ones.scale)
    settings = {key: value for key, value in step.arguments.items() if key != "size"}
    layer = replace(step, name="DEPTHWISE_CONV_2D", arguments=settings)
    return follower.remade(layer, grid, x=x, filter=ones, bias=bias)
