"""Operands: the tensors and scalars that operations read and write."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hal.enums import OperandLifeTime, OperandType
from hal.errors import InvalidModel
from hal.model import limits
from hal.model.blocks import Blocks, check_bits, check_tiling
from hal.model.unknown import UNKNOWN, NotYetKnown
from hal.names import parse_enum, suggest

if TYPE_CHECKING:
    from hal.model.graph import Graph

Array = NDArray[Any]
Shape = tuple[int, ...]
PartialShape = tuple[int | None, ...] | None

DTYPES: dict[OperandType, np.dtype[Any]] = {
    operand_type: np.dtype(name)
    for operand_type, name in {
        OperandType.FLOAT32: "float32",
        OperandType.INT32: "int32",
        OperandType.UINT32: "uint32",
        OperandType.BOOL: "bool",
        OperandType.FLOAT16: "float16",
        OperandType.TENSOR_FLOAT32: "float32",
        OperandType.TENSOR_FLOAT16: "float16",
        OperandType.TENSOR_INT32: "int32",
        OperandType.TENSOR_BOOL8: "bool",
        OperandType.TENSOR_QUANT8_ASYMM: "uint8",
        OperandType.TENSOR_QUANT8_ASYMM_SIGNED: "int8",
        OperandType.TENSOR_QUANT8_SYMM: "int8",
        OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL: "int8",
        OperandType.TENSOR_QUANT16_SYMM: "int16",
        OperandType.TENSOR_QUANT16_ASYMM: "uint16",
        OperandType.SUBGRAPH: "uint32",
        OperandType.OEM: "uint8",
        OperandType.TENSOR_OEM_BYTE: "uint8",
        OperandType.TENSOR_INT64: "int64",
        OperandType.TENSOR_INT16: "int16",
        OperandType.TENSOR_INT8: "int8",
        OperandType.TENSOR_UINT8: "uint8",
        OperandType.TENSOR_UINT32: "uint32",
        OperandType.TENSOR_FLOAT64: "float64",
        OperandType.TENSOR_UINT16: "uint16",
        OperandType.TENSOR_UINT64: "uint64",
        OperandType.TENSOR_QUANT_BLOCKS: "int8",
    }.items()
}

TENSOR_TYPES = frozenset(t for t in OperandType if t.name.startswith("TENSOR_"))
QUANTIZED_TYPES = frozenset(t for t in OperandType if "QUANT" in t.name)
_ASYMMETRIC_TYPES = frozenset(t for t in OperandType if "ASYMM" in t.name)
# Biases carry the product of their input's and their filter's scales.
_OPTIONALLY_SCALED_TYPES = frozenset(
    {OperandType.TENSOR_INT32, OperandType.TENSOR_INT64, OperandType.TENSOR_OEM_BYTE}
)
# An OEM scalar is a blob of any length, so it is shaped like a tensor.
SHAPED_TYPES = TENSOR_TYPES | {OperandType.OEM}
# Validation asks these of every operand, and looking up an enum's member is slow.
_OMITTED, _LAST_VARIABLE = OperandLifeTime.NO_VALUE, OperandLifeTime.SUBGRAPH_OUTPUT


@dataclass(frozen=True, eq=False, repr=False)
class Operand:
    """A tensor or scalar in a model.

    In `shape`, None is an unknown size; `shape=None` is an unknown rank. A quantised element `q`
    stands for `scale * (q - zero_point)`. Giving `value` makes the operand a constant, and a
    read-only array, such as a mapped file, is not copied.
    """

    type: OperandType
    shape: PartialShape = None
    _: KW_ONLY
    scale: float = 0.0
    zero_point: int = 0
    channel_scales: tuple[float, ...] = ()
    channel_dim: int = 0
    blocks: Blocks | None = None
    """The scales and zero points of a `TENSOR_QUANT_BLOCKS`."""
    bits: int = 0
    """2 or 4 if quantised int8 elements fit so few bits. Arrays still give each a byte."""
    value: Array | None = None
    subgraph: Graph | None = None
    lifetime: OperandLifeTime = OperandLifeTime.TEMPORARY_VARIABLE
    name: str = ""
    alias: str = ""
    """What applications call an input or an output, if a signature gives it another name."""
    index: int = -1
    """The position in its graph's operands, set by the graph."""
    size_names: tuple[str | None, ...] = ()
    """What its file calls the size of each axis, such as `batch`; empty if it names none."""
    missing_file: str = ""
    """For a constant whose data is absent, the file that should hold it. Its `value` is None."""

    def __post_init__(self) -> None:
        vars(self)["type"] = parse_enum(OperandType, self.type)
        vars(self).update(self._normalized())
        if not self.is_omitted:
            self.check_size()
            self._check_quantization()
            if self.bits:
                check_bits(self.bits, self.is_quantized and self.dtype == np.int8, self.value)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of its elements."""
        return DTYPES[self.type]

    @property
    def rank(self) -> int | None:
        """The number of axes, if that is known."""
        return None if self.shape is None else len(self.shape)

    @property
    def is_tensor(self) -> bool:
        return self.type in TENSOR_TYPES

    @property
    def is_quantized(self) -> bool:
        return self.type in QUANTIZED_TYPES

    @property
    def is_omitted(self) -> bool:
        """Whether it stands for an optional operand that was left out."""
        return self.lifetime is _OMITTED

    @property
    def is_variable(self) -> bool:
        """Whether each execution gives it a value: it is no constant, subgraph or omission."""
        return self.lifetime <= _LAST_VARIABLE

    @property
    def is_constant(self) -> bool:
        """Whether the model fixes its value, even if the data is absent."""
        return self.value is not None or bool(self.missing_file)

    @property
    def is_sized(self) -> bool:
        """Whether the rank and every size are known."""
        return self.shape is not None and None not in self.shape

    @property
    def dims(self) -> Shape:
        """The shape for rules and kernels: sizes that are not yet known are `UNKNOWN`."""
        shape: tuple[Any, ...] | None = self.shape
        if shape is None:
            raise NotYetKnown
        return (
            tuple(UNKNOWN if size is None else size for size in shape) if None in shape else shape
        )

    @property
    def nominal_shape(self) -> Shape:
        """The shape with 1 for each unknown size, which is what costs and default inputs assume."""
        shape: tuple[Any, ...] = self.shape or ()
        return tuple(1 if size is None else size for size in shape) if None in shape else shape

    @property
    def size(self) -> int:
        """The number of elements of the nominal shape."""
        return math.prod(self.nominal_shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def packed_nbytes(self) -> int:
        """Internal: its size on a device, which packs narrow elements and has float16 scales."""
        width = self.bits or 8 * self.dtype.itemsize
        total = self.size * width
        if self.blocks is not None:
            total += self.blocks.scales.size * (16 + width * (self.blocks.zero_points is not None))
        return -(-total // 8)

    @property
    def data(self) -> Array:
        """The value of an operand that has to be a constant."""
        if self.value is None:
            raise NotYetKnown
        return self.value

    def accepts_shape(self, shape: Sequence[int | None]) -> bool:
        """Whether `shape` agrees with all that is known of this operand's."""
        if self.shape is None or self.shape == shape:
            return True
        return len(shape) == len(self.shape) and all(
            ours is None or theirs is None or ours == theirs
            for ours, theirs in zip(self.shape, shape, strict=True)
        )

    def check_size(self) -> None:
        """Internal: refuse a shape that is negative or past the limits."""
        if not self.shape:
            return
        shape = self.nominal_shape
        if len(shape) > limits.MAX_RANK:
            raise InvalidModel(f"rank {self.rank} is over the limit of {limits.MAX_RANK}")
        if min(shape) < 0:
            raise InvalidModel(
                f"shape {format_shape(self.shape)} has a negative size",
                hint="a size that varies is None, or null in JSON" if -1 in shape else None,
            )
        # An empty axis must not hide a huge one, which NumPy would refuse.
        elements = math.prod(filter(None, shape))
        limit = limits.MAX_CONSTANT_BYTES if self.is_constant else limits.MAX_TENSOR_BYTES
        if elements * self.dtype.itemsize > limit:
            raise InvalidModel(
                f"shape {format_shape(self.shape)} is over the limit of {limit:,} bytes a tensor"
            )

    def evolved(self, **changes: Any) -> Operand:
        """Internal: a copy with changes that the caller has already checked."""
        copy = object.__new__(Operand)
        object.__setattr__(copy, "__dict__", self.__dict__ | changes)
        return copy

    def __repr__(self) -> str:
        text = self.type.name
        if self.is_tensor:
            text += f" {format_shape(self.shape)}"
        if self.bits:
            text += f" of {self.bits} bits"
        if self.scale:
            text += f" (scale {self.scale:.6g}, zero point {self.zero_point})"
        return text

    def _normalized(self) -> dict[str, Any]:
        """The fields in their canonical form; scales are float32, as in the HAL."""
        fields: dict[str, Any] = {"zero_point": _whole("a zero point", self.zero_point)}
        if self.scale is not Operand.scale or self.channel_scales is not Operand.channel_scales:
            with np.errstate(over="ignore"):
                scales = np.asarray(self.channel_scales, np.float32)
                fields["scale"] = float(np.float32(self.scale))
                fields["channel_scales"] = tuple(scales.tolist())
        if self.type not in SHAPED_TYPES:
            if self.shape:
                raise InvalidModel(
                    f"{self.type.name} is a scalar type and cannot have a shape",
                    hint=suggest(f"TENSOR_{self.type.name}", (t.name for t in TENSOR_TYPES)),
                )
            fields["shape"] = ()
        elif self.shape is not None:
            fields["shape"] = tuple(None if n is None else _whole("a size", n) for n in self.shape)

        if (self.type is OperandType.SUBGRAPH) != (self.subgraph is not None):
            raise InvalidModel("exactly the operands of type SUBGRAPH must name a subgraph")
        if self.subgraph is not None:
            fields["lifetime"] = OperandLifeTime.SUBGRAPH
        elif self.missing_file:
            fields["lifetime"] = OperandLifeTime.CONSTANT_REFERENCE
            if self.value is not None or not self.is_sized:
                raise InvalidModel("a constant whose data is absent has a known shape and no value")
        elif self.value is not None:
            fields |= self._constant_fields(self.value, fields.get("shape"))
        elif not (self.is_variable or self.is_omitted):
            raise InvalidModel(f"an operand with lifetime {self.lifetime.name} needs a value")
        return fields

    def _constant_fields(self, given: Array, shape: PartialShape) -> dict[str, Any]:
        lifetime = self.lifetime
        if lifetime is OperandLifeTime.TEMPORARY_VARIABLE:
            lifetime = OperandLifeTime.CONSTANT_COPY
        if lifetime not in (OperandLifeTime.CONSTANT_COPY, OperandLifeTime.CONSTANT_REFERENCE):
            raise InvalidModel(f"an operand with lifetime {lifetime.name} cannot have a value")
        value = cast_exactly(given, self.dtype)
        if shape is not None:
            if None in shape:
                raise InvalidModel(f"a constant needs a known shape, not {format_shape(shape)}")
            sizes = [size or 0 for size in shape]
            if value.size != math.prod(sizes):
                raise InvalidModel(
                    f"shape {format_shape(shape)} needs {math.prod(sizes)} values, "
                    f"but there are {value.size}",
                    hint="list every element, or correct the shape",
                )
            self.evolved(shape=shape).check_size()
            value = value.reshape(sizes)
        if value.flags.writeable:
            value = value.copy()
            value.flags.writeable = False
        return {"value": value, "shape": value.shape, "lifetime": lifetime}

    def _check_quantization(self) -> None:
        name = self.type.name
        if (self.type is OperandType.TENSOR_QUANT_BLOCKS) != (self.blocks is not None):
            raise InvalidModel("exactly the operands of type TENSOR_QUANT_BLOCKS have `blocks`")
        if self.type is OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
            self._check_channel_scales()
        elif self.channel_scales:
            raise InvalidModel(f"{name} cannot have channel scales")
        elif self.blocks is not None:
            if self.scale or not self.is_sized:
                raise InvalidModel("an operand in blocks has a known shape, and no `scale`")
            check_tiling(self.blocks, self.dims)
        elif self.is_quantized:
            if not 0 < self.scale < math.inf:
                raise InvalidModel(
                    f"{name} needs a positive scale, not {self.scale}",
                    hint=None if self.scale else "give it a `scale`",
                )
        elif self.scale and not (self.type in _OPTIONALLY_SCALED_TYPES and self.scale > 0):
            raise InvalidModel(f"{name} cannot have a scale of {self.scale}")

        if self.type in _ASYMMETRIC_TYPES:
            bounds = np.iinfo(self.dtype)
            if not bounds.min <= self.zero_point <= bounds.max:
                raise InvalidModel(
                    f"the zero point of {name} must be from {bounds.min} to {bounds.max}, "
                    f"not {self.zero_point}"
                )
        elif self.zero_point and self.type not in _OPTIONALLY_SCALED_TYPES:
            raise InvalidModel(f"the zero point of {name} must be 0, not {self.zero_point}")

    def _check_channel_scales(self) -> None:
        if self.scale:
            raise InvalidModel("a per-channel operand has channel scales and no scale")
        if self.shape is None or not 0 <= self.channel_dim < len(self.shape):
            raise InvalidModel(
                f"channel_dim {self.channel_dim} is no axis of shape {format_shape(self.shape)}"
            )
        if len(self.channel_scales) != self.shape[self.channel_dim]:
            raise InvalidModel(
                f"there are {len(self.channel_scales)} channel scales for axis "
                f"{self.channel_dim} of shape {format_shape(self.shape)}"
            )
        scales = np.array(self.channel_scales)
        if not ((scales > 0) & (scales < math.inf)).all():
            raise InvalidModel("every channel scale must be positive")


def _whole(what: str, number: Any) -> int:
    if isinstance(number, (float, np.floating)) and not number.is_integer():
        raise InvalidModel(f"{what} is a whole number, not {number}")
    return int(number)


def cast_exactly(values: Any, dtype: np.dtype[Any]) -> Array:
    """`values` as `dtype`. Floats may round; integers must fit."""
    if type(values) is np.ndarray and values.dtype == dtype:
        return values
    try:
        with np.errstate(all="ignore"):
            source = np.asarray(values)
            if source.dtype.kind == "f" and dtype.kind in "iu" and isinstance(values, list | tuple):
                # NumPy makes floats of [1, 2**63 + 1], and so loses the last digits.
                source = np.array(values, object)
            cast = source.astype(dtype, copy=False)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidModel(f"the values are not all {dtype} numbers") from error
    if cast is not source and dtype.kind != "f" and not np.array_equal(cast, source):
        misfit = source[cast != source].flat[0]
        raise InvalidModel(f"the value {misfit} does not fit {dtype}")
    return cast


def format_shape(shape: Sequence[int | None] | None) -> str:
    if shape is None:
        return "[unknown rank]"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"
