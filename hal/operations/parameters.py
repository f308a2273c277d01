"""How a declaration's parameters map to NNAPI's flat list of operands, in both directions.

A parameter's annotation picks its `Codec`. Tensors stay operands; attributes become Python values.
"""

from __future__ import annotations

import copy
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import IntEnum, StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import numpy as np

from hal.enums import Layout, OperandLifeTime, OperandType, PaddingCode
from hal.errors import InvalidModel
from hal.model.operand import TENSOR_TYPES, Operand, format_shape
from hal.names import parse_enum
from hal.operations.type_sets import FLOAT, INT32, INT64, TypeSet

Form = tuple[TypeSet, ...]
"""The types allowed for each of the consecutive operands that spell one parameter."""

INT_SCALAR: TypeSet = frozenset({OperandType.INT32})
FLOAT_SCALAR: TypeSet = frozenset({OperandType.FLOAT32, OperandType.FLOAT16})
INT_TENSOR: TypeSet = INT32 | INT64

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
    """What a builder's user may pass for it, in the words of an error message."""
    omittable = False
    variadic = False
    matches_precision = False
    """Whether its float scalars are FLOAT16 beside a float16 main tensor, and else FLOAT32."""

    @abstractmethod
    def decode(self, operands: Sequence[Operand]) -> Any:
        """The parameter's value. Reading `Operand.data` of a non-constant makes it `UNKNOWN`."""

    @abstractmethod
    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        """Operands for a builder's argument; `lead` is the type of the operation's main tensor."""


def scalar(operand_type: OperandType, value: Any) -> Operand:
    """An operand as it is, and a number as a constant."""
    if type(value) is int:
        return _whole_number(operand_type, value).evolved()
    return value if isinstance(value, Operand) else Operand(operand_type, value=np.asarray(value))


@functools.lru_cache(maxsize=256)
def _whole_number(operand_type: OperandType, value: int) -> Operand:
    """Most of a model's operands are the same few strides and codes."""
    return Operand(operand_type, value=np.asarray(value))


def int_scalars(*values: int) -> list[Operand]:
    return [scalar(OperandType.INT32, value) for value in values]


def repeated(value: Any, count: int) -> list[Any]:
    """`count` values from a sequence of that many, or from one that serves for all."""
    values = list(value) if type(value) is tuple or np.ndim(value) else [value] * count
    if len(values) != count:
        raise ValueError(f"{len(values)} values, not {count}")
    return values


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
    # Python's floats, and NumPy's default ones, take the precision of the main tensor.
    has_own_precision = isinstance(value, np.ndarray) and array.dtype != np.float64
    if array.dtype.kind == "f" and not has_own_precision and lead is not None and lead in FLOAT:
        operand_type = lead
    return Operand(operand_type, value=np.atleast_1d(array))


class TensorCodec(Codec):
    forms = ((TENSOR_TYPES,),)
    label = "an operand or an array"

    def __init__(self, role: Role = Role.DATA) -> None:
        self.role = role

    def decode(self, operands: Sequence[Operand]) -> Operand | None:
        return None if operands[0].is_omitted else operands[0]

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [as_tensor(value, lead)]


class OperandListCodec(Codec):
    """Any number of operands. A declaration can have one such parameter."""

    role = Role.DATA
    label = "a list of operands"
    variadic = True

    def __init__(self, types: TypeSet, *, omittable: bool = False) -> None:
        self.forms = ((types,),)
        self.omittable = omittable

    def decode(self, operands: Sequence[Operand]) -> tuple[Operand, ...]:
        return tuple(operands)

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [as_tensor(item, lead) for item in value]


class ScalarCodec(Codec):
    label = "one number"

    def __init__(self, operand_type: OperandType) -> None:
        self._type = operand_type
        self.forms = ((frozenset({operand_type}),),)

    def decode(self, operands: Sequence[Operand]) -> Any:
        return operands[0].data.item()

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [scalar(self._type, value)]


class FloatCodec(ScalarCodec):
    matches_precision = True

    def __init__(self) -> None:
        self.forms = ((FLOAT_SCALAR,),)

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [scalar(float_scalar_type(lead), value)]


class EnumCodec(ScalarCodec):
    def __init__(self, enum: type[IntEnum]) -> None:
        super().__init__(OperandType.BOOL if enum is Layout else OperandType.INT32)
        self.enum = enum

    def decode(self, operands: Sequence[Operand]) -> IntEnum:
        return parse_enum(self.enum, int(operands[0].data))

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [scalar(self._type, int(parse_enum(self.enum, value)))]


class IntTensorCodec(Codec):
    """A small integer tensor, such as a shape or a list of axes, as nested tuples."""

    forms: tuple[Form, ...] = ((INT_TENSOR,),)

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self.label = "a list of integers" if rank == 1 else "a list of rows of integers"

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


class Factors(NamedTuple):
    """What to multiply a height and a width by."""

    height: float
    width: float


class PerAxisCodec(Codec):
    """A scalar for each field of a named tuple. Python may give one number for all."""

    def __init__(self, each: Codec, axes: Callable[..., tuple[Any, ...]]) -> None:
        names = list(inspect.signature(axes).parameters)
        self._each = each
        self._axes = axes
        self.forms = (each.forms[0] * len(names),)
        self.label = f"one number for all axes, or ({', '.join(names)})"
        self.matches_precision = each.matches_precision

    def decode(self, operands: Sequence[Operand]) -> Any:
        return self._axes(*(self._each.decode([operand]) for operand in operands))

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        numbers = repeated(value, len(self.forms[0]))
        return [operand for number in numbers for operand in self._each.encode(number, lead)]


class PairCodec(PerAxisCodec):
    """A height and a width, whose operands NNAPI usually puts the other way round."""

    def decode(self, operands: Sequence[Operand]) -> Any:
        return super().decode(operands[::-1])

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return super().encode(value, lead)[::-1]


class ExplicitPadding(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def of(cls, operands: Sequence[Operand]) -> ExplicitPadding:
        left, right, top, bottom = (int(operand.data) for operand in operands)
        return cls(top, bottom, left, right)


class PaddingCodec(Codec):
    """A `PaddingCode`, or four amounts, whose operands are left, right, top and bottom."""

    forms: tuple[Form, ...] = ((INT_SCALAR,), (INT_SCALAR,) * 4)
    label = "SAME, VALID, one number for all sides, or (top, bottom, left, right)"

    def decode(self, operands: Sequence[Operand]) -> PaddingCode | ExplicitPadding:
        if len(operands) == 1:
            return parse_enum(PaddingCode, int(operands[0].data))
        padding = ExplicitPadding.of(operands)
        if min(padding) < 0:
            raise InvalidModel("cannot be negative")
        return padding

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        if isinstance(value, PaddingCode | str):
            return int_scalars(parse_enum(PaddingCode, value))
        top, bottom, left, right = repeated(value, 4)
        return int_scalars(left, right, top, bottom)


class SubgraphCodec(Codec):
    forms = ((frozenset({OperandType.SUBGRAPH}),),)
    label = "a model"

    def decode(self, operands: Sequence[Operand]) -> object:
        return operands[0].subgraph

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        # A builder's user has a whole model at hand, of which the graph is meant.
        return [Operand(OperandType.SUBGRAPH, subgraph=getattr(value, "main", value))]


INT_CODEC = ScalarCodec(OperandType.INT32)
FLOAT_CODEC = FloatCodec()

Weights = Annotated[Operand, TensorCodec(Role.WEIGHTS)]
"""Annotates a tensor parameter that a kernel reads once, as `op.args.NAME.data`."""
Tensors = tuple[Operand, ...]
Ints = tuple[int, ...]
IntRows = tuple[tuple[int, ...], ...]
Float32 = Annotated[float, ScalarCodec(OperandType.FLOAT32)]
Pair = Annotated[HeightWidth, PairCodec(INT_CODEC, HeightWidth)]
Padding = Annotated[PaddingCode | ExplicitPadding, PaddingCodec()]

_PLAIN_CODECS: dict[object, Codec] = {
    Operand: TensorCodec(),
    Tensors: OperandListCodec(TENSOR_TYPES),
    int: INT_CODEC,
    bool: ScalarCodec(OperandType.BOOL),
    float: FLOAT_CODEC,
    Ints: IntTensorCodec(rank=1),
    IntRows: IntTensorCodec(rank=2),
}


def codec_for(annotation: object) -> Codec | None:
    """The codec of a parameter with this annotation, if operands can spell it."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated and isinstance(members[-1], Codec):
        return members[-1]
    if origin in (Union, UnionType) and members[1:] == (NoneType,):
        return _made_omittable(codec_for(members[0]))
    if isinstance(annotation, type) and issubclass(annotation, IntEnum):
        return EnumCodec(annotation)
    return _PLAIN_CODECS.get(annotation)


def _made_omittable(codec: Codec | None) -> Codec | None:
    if not isinstance(codec, TensorCodec | IntTensorCodec):
        return None
    omittable = copy.copy(codec)
    omittable.omittable = True
    return omittable
