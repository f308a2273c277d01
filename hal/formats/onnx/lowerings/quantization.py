"""QuantizeLinear and DequantizeLinear. `drafting.qdq` makes quantised layers of them later."""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from hal.formats.onnx.drafting import Tensor, elementwise, gather, reduce, require, select
from hal.formats.onnx.drafting.draft import blank
from hal.formats.onnx.drafting.weights import Grid, quantized_constant
from hal.formats.onnx.element_types import dtype_of, element_type_of, operand_type_of, type_name
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.model import Array, Operand, format_shape

MICROSOFT = "com.microsoft"
BYTES = (np.int8, np.uint8)

_MAX_SCALES = 1 << 26
_MIXED = "its zero point must have the type of the quantised tensor"
_FEW_BITS = {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2}


class Scaling(NamedTuple):
    """The scales and zero points of a tensor: one, one for each index of `axis`, or by blocks."""

    scale: Tensor
    zero_point: Tensor | None = None
    axis: int = 1
    block: int = 0

    @classmethod
    def at(cls, node: Node, position: int, axis: int = 1) -> "Scaling":
        """From two inputs in a row."""
        return cls(node.input(position), node.optional(position + 1), axis)

    def grid(self, dtype: np.dtype[Any]) -> Grid | None:
        """None unless a quantised operand can hold it."""
        parts = [part for part in self[:2] if part is not None]
        if not all(part.is_known and part.size == 1 for part in parts):
            return None
        zero_point = self.zero_point.item() if self.zero_point else 0
        return Grid.holding(dtype, self.scale.item(), zero_point) if zero_point % 1 == 0 else None

    def lined_up(self, numbers: Tensor, x: Tensor) -> Tensor:
        """The scales or the zero points with the rank of `x`, and one for each block."""
        if numbers.size == 1 and not self.block:
            return numbers.reshaped([1] * x.rank)
        if numbers.rank == 1 and not self.block:
            axis = x.axis(self.axis)
            numbers = numbers.unsqueezed(*(other for other in range(x.rank) if other != axis))
        misfit = f"scales of shape {format_shape(numbers.shape)} do not fit {format_shape(x.shape)}"
        require(numbers.rank == x.rank, misfit)
        require(numbers.size <= _MAX_SCALES, f"it has over {_MAX_SCALES:,} scales")
        for axis, (count, size) in enumerate(zip(numbers.dims, x.shape, strict=True)):
            step = self.block if self.block and axis == x.axis(self.axis) else 1
            require(size is None or count in (1, -(-size // step)), misfit)
        return numbers

    def for_each_element(self, numbers: Tensor, x: Tensor) -> Tensor:
        if numbers.size == 1:
            return numbers.reshaped(()).cast(np.float32)
        numbers = self.lined_up(numbers, x).cast(np.float32)
        if not self.block or numbers.length(x.axis(self.axis)) == 1:
            return numbers
        owners = np.arange(x.length(x.axis(self.axis))) // self.block
        return gather(numbers, Tensor.constant(x.draft, owners), self.axis)


def bits_of(x: Tensor) -> int:
    """2 or 4 for a tensor that the file has in so few bits, and otherwise 0."""
    return _FEW_BITS.get(type_name(x.narrow_type), 0)


def as_weights(x: Tensor, scaling: Scaling) -> Tensor | None:
    """A constant of bytes as a quantised operand, if its scales and zero points are constants."""
    parts = [part for part in (x, *scaling[:2]) if part is not None]
    if not (x.dtype in BYTES and all(part.operand.is_constant for part in parts)):
        return None
    stored = x.natural
    if not stored.is_constant or not x.size or not x.rank:
        return None
    # Absent scales only serve planning, where any will do.
    if missing := next((p.operand.missing_file for p in parts if p.operand.missing_file), ""):
        stored = Operand(stored.type, stored.shape, missing_file=missing)

    def values(numbers: Tensor, if_absent: int) -> Array:
        lined_up = scaling.lined_up(numbers, x)
        return lined_up.array if lined_up.is_known else np.full(lined_up.dims, if_absent)

    bits = bits_of(x)
    middle = 1 << ((bits or 8) - 1) if x.dtype == np.uint8 else 0
    zero_points = values(scaling.zero_point, middle) if scaling.zero_point else np.zeros(())
    scales, zero_points = np.broadcast_arrays(values(scaling.scale, 1), zero_points)
    if not np.isfinite(scales).all():
        return None
    block = [size if count == 1 else 1 for size, count in zip(x.dims, scales.shape, strict=True)]
    if scaling.block and scales.shape[scaling.axis] > 1:
        block[scaling.axis] = scaling.block
    return Tensor(x.draft, quantized_constant(stored, scales, zero_points, block, bits))


def dequantized(x: Tensor, scaling: Scaling, dtype: Any = np.float32) -> Tensor:
    dtype = np.dtype(dtype)
    zero_point = scaling.zero_point
    require(scaling.scale.dtype.kind == "f", f"its scale cannot be {scaling.scale.dtype}")
    require(not zero_point or zero_point.dtype.kind == "f" or zero_point.dtype == x.dtype, _MIXED)
    stored = as_weights(x, scaling)
    if stored is None and (grid := scaling.grid(x.dtype)):
        stored = _on_grid(x, grid)
    if stored is not None:
        return stored.holding(
            x.draft.add("DEQUANTIZE", stored.operand, type=operand_type_of(dtype))
        )
    real = x.cast(np.float32)
    if zero_point and not (zero_point.is_known and not zero_point.array.any()):
        real -= scaling.for_each_element(zero_point, x)
    return (real * scaling.for_each_element(scaling.scale, x)).cast(dtype)


def _on_grid(x: Tensor, grid: Grid) -> Tensor:
    if x.operand.is_constant:
        return x.holding(grid.on(x.operand))
    return x.holding(x.draft.add_several("CAST", x.operand, outputs=[grid.on(blank(x.operand))])[0])


def as_quantized(x: Tensor) -> Tensor:
    """Plain bytes for an operation that only picks elements, which NNAPI has for quantised ones."""
    grid = Grid.holding(x.dtype, 1, 0)
    return _on_grid(x, grid) if grid else x


def as_plain(x: Tensor) -> Tensor:
    """The stored integers of a quantised tensor, which is how other lowerings must get it."""
    if not x.operand.is_quantized:
        return x
    type = operand_type_of(x.dtype)
    if x.operand.is_constant:
        return x.holding(x.operand.evolved(type=type, scale=0.0, zero_point=0))
    return x.holding(x.draft.add("CAST", x.operand, type=type, twin=True))


def quantized(x: Tensor, scaling: Scaling, element_type: int) -> Tensor:
    """`x` as plain integers of one of ONNX's types. Those of under 8 bits are held in bytes."""
    name = type_name(element_type)
    require("int" in name, f"nnhal has no tensors of type {name}")
    bits = _FEW_BITS.get(name, 0)
    dtype = np.dtype(f"{name[:-1]}8") if bits else dtype_of(element_type)
    grid = None if bits or x.operand.is_constant else scaling.grid(dtype)
    if grid and x.dtype in (np.float32, np.float16):
        made, key = x.draft.graph.arranged, (x.operand, grid)
        if key not in made:
            outputs = [grid.on(blank(x.operand))]
            made[key] = x.draft.add_several("QUANTIZE", x.operand, outputs=outputs)[0]
        return as_plain(x.holding(made[key]))
    steps = x.cast(np.float32) / scaling.for_each_element(scaling.scale, x)
    steps = elementwise("litert.ROUND", steps)
    if scaling.zero_point:
        steps += scaling.for_each_element(scaling.zero_point, x)
    count = 1 << (bits or 8 * dtype.itemsize)
    lowest = -count // 2 if dtype.kind == "i" else 0
    if scaling.scale.is_known and not np.isfinite(scaling.scale.array).all():
        # Calibrating on a mask of -inf gives such a scale. ONNX Runtime takes NaN as the lowest.
        steps = select(steps > lowest, steps, steps.like(lowest))
    result = _between(steps, lowest, lowest + count - 1).cast(dtype)
    return Tensor(x.draft, result.operand, result.order, narrow_type=element_type if bits else 0)


def _between(x: Tensor, low: float, high: float) -> Tensor:
    return elementwise("MINIMUM", elementwise("MAXIMUM", x, x.like(low)), x.like(high))


def quantized_like(x: Tensor, scaling: Scaling, like: Tensor) -> Tensor:
    """In the type of the zero point, or without one in that of `like`."""
    return quantized(x, scaling, element_type_of((scaling.zero_point or like).dtype))


def _scaling(node: Node) -> Scaling:
    block = node.get("block_size", 0)
    require(block >= 0, f"`block_size` cannot be {block}")
    return Scaling.at(node, 1, node.get("axis", 1))._replace(block=block)


@lowering("QuantizeLinear", takes_narrow=True)
@lowering("QuantizeLinear", domain=MICROSOFT, takes_narrow=True)
def quantize_linear(node: Node) -> Tensor:
    # This is about types that nnhal lacks.
    node.ignore("saturate")
    x, scaling = node.x, _scaling(node)
    precision = node.get("precision", 0)
    require(precision in (0, TensorProto.FLOAT), f"nnhal does not divide in {type_name(precision)}")
    wanted, zero_point = node.get("output_dtype", 0) or TensorProto.UINT8, scaling.zero_point
    if zero_point:
        wanted = zero_point.narrow_type or element_type_of(zero_point.dtype)
    return quantized(x, scaling, wanted)


@lowering("DequantizeLinear", takes_narrow=True)
@lowering("DequantizeLinear", domain=MICROSOFT, takes_narrow=True)
def dequantize_linear(node: Node) -> Tensor:
    scaling = _scaling(node)
    scale = scaling.scale
    wanted = node.get("output_dtype", 0) or scale.narrow_type or element_type_of(scale.dtype)
    return dequantized(node.x, scaling, dtype_of(wanted))


@lowering("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node) -> list[Tensor]:
    x = node.x
    low, high = (
        elementwise(pick, reduce(name, x, range(x.rank), keep=False), x.like(0))
        for name, pick in (("REDUCE_MIN", "MINIMUM"), ("REDUCE_MAX", "MAXIMUM"))
    )
    scale = select(low < high, (high - low) / 255, x.like(1))
    zero_point = elementwise("litert.ROUND", _between(-low / scale, 0, 255))
    stored = quantized(x, Scaling(scale, zero_point), TensorProto.UINT8)
    return [stored, scale, zero_point.cast(np.uint8)]
