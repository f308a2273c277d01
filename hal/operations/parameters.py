"""How a declaration's parameters map to NNAPI's flat list of operands, in both directions.

A parameter's annotation picks its `Codec`. Tensors stay operands; attributes become Python values.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args, get_origin

import numpy as np

from hal.enums import Layout, OperandLifeTime, OperandType, PaddingCode
from hal.errors import InvalidModel
from hal.names import parse_enum
from hal.operand import TENSOR_TYPES, Operand, format_shape
from hal.operations.type_sets import TypeSet

if TYPE_CHECKING:
    from hal.graph import Graph

Form = tuple[TypeSet, ...]
"""The types allowed for each of the consecutive operands that spell one parameter."""

INT_SCALAR: TypeSet = frozenset({OperandType.INT32})
BOOL_SCALAR: TypeSet = frozenset({OperandType.BOOL})
FLOAT_SCALAR: TypeSet = frozenset({OperandType.FLOAT32, OperandType.FLOAT16})
INT_TENSOR: TypeSet = frozenset({OperandType.TENSOR_INT32, OperandType.TENSOR_INT64})

_TYPE_OF_ARRAY = {
    "float16": OperandType.TENSOR_FLOAT16,
    "float32": OperandType.TENSOR_FLOAT32,
    "float64": OperandType.TENSOR_FLOAT32,
    "int32": OperandType.TENSOR_INT32,
    "int64": OperandType.TENSOR_INT32,
    "bool": OperandType.TENSOR_BOOL8,
}


class Role(StrEnum):
    DATA = "data"
    """A tensor that a configured kernel receives at each execution."""
    WEIGHTS = "weights"
    """A tensor that a kernel reads once, when it is configured."""
    ATTRIBUTE = "attribute"
    """A value that rules and kernels see decoded."""


class Codec(ABC):
    """Converts between one parameter and the operands that spell it."""

    role = Role.ATTRIBUTE
    forms: tuple[Form, ...]
    label: str
    """What the reference and error messages call it."""
    omittable = False
    variadic = False

    @abstractmethod
    def decode(self, operands: Sequence[Operand]) -> Any:
        """The parameter's value. Reading `Operand.data` of a non-constant makes it `UNKNOWN`."""

    @abstractmethod
    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        """Operands for a builder's argument; `lead` is the type of the operation's main tensor."""


def scalar(operand_type: OperandType, value: Any) -> Operand:
    return Operand(operand_type, value=np.asarray(value))


def int_scalars(*values: int) -> list[Operand]:
    return [scalar(OperandType.INT32, value) for value in values]


def float_scalar_type(lead: OperandType | None) -> OperandType:
    return OperandType.FLOAT16 if lead is OperandType.TENSOR_FLOAT16 else OperandType.FLOAT32


def as_tensor(value: Any, lead: OperandType | None = None) -> Operand:
    """An operand as it is, and anything else as a constant of the natural type."""
    if isinstance(value, Operand):
        return value
    if value is None:
        return Operand(lead or OperandType.TENSOR_FLOAT32, lifetime=OperandLifeTime.NO_VALUE)
    array = np.asarray(value)
    operand_type = _TYPE_OF_ARRAY.get(array.dtype.name)
    if operand_type is None:
        raise InvalidModel(
            f"cannot tell the operand type of an array of {array.dtype}",
            hint="make it with `constant(values, type, scale=..., zero_point=...)`",
        )
    untyped = not isinstance(value, np.ndarray) or array.dtype == np.float64
    if untyped and lead in (OperandType.TENSOR_FLOAT16, OperandType.TENSOR_FLOAT32):
        floats_wanted = array.dtype.kind == "f"
        operand_type = lead if floats_wanted else operand_type
    return Operand(operand_type, value=np.atleast_1d(array))


class TensorCodec(Codec):
    def __init__(self, role: Role = Role.DATA, *, omittable: bool = False) -> None:
        self.role = role
        self.omittable = omittable
        self.forms = ((TENSOR_TYPES,),)
        self.label = "tensor, may be omitted" if omittable else "tensor"

    def decode(self, operands: Sequence[Operand]) -> Operand | None:
        return None if operands[0].is_omitted else operands[0]

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [as_tensor(value, lead)]


class OperandListCodec(Codec):
    """Any number of operands. A declaration can have one such parameter."""

    role = Role.DATA
    variadic = True

    def __init__(self, types: TypeSet, label: str, *, omittable: bool = False) -> None:
        self.forms = ((types,),)
        self.label = label
        self.omittable = omittable

    def decode(self, operands: Sequence[Operand]) -> tuple[Operand, ...]:
        return tuple(operands)

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [as_tensor(item, lead) for item in value]


class ScalarCodec(Codec):
    def __init__(self, operand_type: OperandType) -> None:
        self._type = operand_type
        self.forms = ((frozenset({operand_type}),),)
        self.label = operand_type.name

    def decode(self, operands: Sequence[Operand]) -> Any:
        return operands[0].data.item()

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [scalar(self._type, value)]


class FloatCodec(ScalarCodec):
    """FLOAT16 beside float16 tensors, and FLOAT32 otherwise."""

    def __init__(self) -> None:
        self.forms = ((FLOAT_SCALAR,),)
        self.label = "FLOAT32 or FLOAT16"

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [scalar(float_scalar_type(lead), value)]


class EnumCodec(ScalarCodec):
    def __init__(self, enum: type[IntEnum]) -> None:
        super().__init__(OperandType.BOOL if enum is Layout else OperandType.INT32)
        self._enum = enum
        self.label = f"{self._type.name}: {', '.join(member.name for member in enum)}"

    def decode(self, operands: Sequence[Operand]) -> IntEnum:
        return parse_enum(self._enum, int(operands[0].data))

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [scalar(self._type, int(parse_enum(self._enum, value)))]


class IntTensorCodec(Codec):
    """A small integer tensor, such as a shape or a list of axes, as nested tuples."""

    def __init__(self, rank: int, *, omittable: bool = False) -> None:
        self._rank = rank
        self.omittable = omittable
        self.forms = ((INT_TENSOR,),)
        self.label = f"{rank}-D TENSOR_INT32" + (", may be omitted" if omittable else "")

    def decode(self, operands: Sequence[Operand]) -> tuple[Any, ...] | None:
        operand = operands[0]
        if operand.is_omitted:
            return None
        # Converters write a single axis as a rank-0 tensor.
        if operand.rank is not None and max(operand.rank, 1) != self._rank:
            raise InvalidModel(
                f"must have rank {self._rank}, not shape {format_shape(operand.shape)}"
            )
        rows = np.atleast_1d(operand.data).tolist()
        return tuple(rows) if self._rank == 1 else tuple(tuple(row) for row in rows)

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        if value is None:
            return [as_tensor(None, OperandType.TENSOR_INT32)]
        return [Operand(OperandType.TENSOR_INT32, value=np.atleast_1d(value))]


class HeightWidth(NamedTuple):
    height: int
    width: int


class PairCodec(Codec):
    """Python gives (height, width), or one number for both; NNAPI puts the width first."""

    forms = ((INT_SCALAR, INT_SCALAR),)
    label = "two INT32: width, height"

    def decode(self, operands: Sequence[Operand]) -> HeightWidth:
        width, height = (int(operand.data) for operand in operands)
        return HeightWidth(height, width)

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        height, width = (value, value) if np.ndim(value) == 0 else value
        return int_scalars(width, height)


class ExplicitPadding(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


class PaddingCodec(Codec):
    """Python gives a `PaddingCode`, one number for all sides, or (top, bottom, left, right)."""

    forms: tuple[Form, ...] = ((INT_SCALAR,), (INT_SCALAR,) * 4)
    label = "INT32: SAME, VALID; or four INT32: left, right, top, bottom"

    def decode(self, operands: Sequence[Operand]) -> PaddingCode | ExplicitPadding:
        if len(operands) == 1:
            return parse_enum(PaddingCode, int(operands[0].data))
        left, right, top, bottom = (int(operand.data) for operand in operands)
        if min(left, right, top, bottom) < 0:
            raise InvalidModel("cannot be negative")
        return ExplicitPadding(top, bottom, left, right)

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        if isinstance(value, PaddingCode | str):
            return int_scalars(parse_enum(PaddingCode, value))
        top, bottom, left, right = (value,) * 4 if np.ndim(value) == 0 else value
        return int_scalars(left, right, top, bottom)


class SubgraphCodec(Codec):
    forms = ((frozenset({OperandType.SUBGRAPH}),),)
    label = "SUBGRAPH"

    def decode(self, operands: Sequence[Operand]) -> Graph | None:
        return operands[0].subgraph

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        # A builder's user has a whole model at hand, of which the graph is meant.
        return [Operand(OperandType.SUBGRAPH, subgraph=getattr(value, "main", value))]


OptionalTensor = Annotated[Operand | None, TensorCodec(omittable=True)]
Weights = Annotated[Operand, TensorCodec(Role.WEIGHTS)]
OptionalWeights = Annotated[Operand | None, TensorCodec(Role.WEIGHTS, omittable=True)]
Tensors = Annotated[tuple[Operand, ...], OperandListCodec(TENSOR_TYPES, "tensors")]
AnyOperands = Annotated[
    tuple[Operand, ...], OperandListCodec(frozenset(OperandType), "any operands", omittable=True)
]
Float32 = Annotated[float, ScalarCodec(OperandType.FLOAT32)]
Ints = Annotated[tuple[int, ...], IntTensorCodec(rank=1)]
OptionalInts = Annotated[tuple[int, ...] | None, IntTensorCodec(rank=1, omittable=True)]
IntRows = Annotated[tuple[tuple[int, ...], ...], IntTensorCodec(rank=2)]
Pair = Annotated[HeightWidth, PairCodec()]
Padding = Annotated[PaddingCode | ExplicitPadding, PaddingCodec()]

_PLAIN_CODECS: dict[object, Codec] = {
    Operand: TensorCodec(),
    int: ScalarCodec(OperandType.INT32),
    bool: ScalarCodec(OperandType.BOOL),
    float: FloatCodec(),
}


def codec_for(annotation: object) -> Codec:
    if get_origin(annotation) is Annotated and isinstance(get_args(annotation)[-1], Codec):
        codec: Codec = get_args(annotation)[-1]
        return codec
    if isinstance(annotation, type) and issubclass(annotation, IntEnum):
        return EnumCodec(annotation)
    if annotation not in _PLAIN_CODECS:
        raise TypeError(f"an operation's parameter cannot be annotated with {annotation}")
    return _PLAIN_CODECS[annotation]
