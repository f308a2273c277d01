"""Types and rules shared by the operations that move elements without computing on them."""

from collections.abc import Sequence, Sized
from typing import Annotated, Any

import numpy as np

from hal.enums import FeatureLevel, OperandType
from hal.errors import InvalidModel
from hal.operand import Operand, Shape, format_shape
from hal.operations.parameters import (
    FLOAT_SCALAR,
    INT_SCALAR,
    INT_TENSOR,
    IntTensorCodec,
    ScalarCodec,
    float_scalar_type,
    scalar,
)
from hal.operations.rules import Rules
from hal.operations.type_sets import (
    ANY_TENSOR,
    FLOAT,
    FLOAT16,
    FLOAT32,
    INT32,
    PER_CHANNEL,
    QUANT8,
    QUANT8_SIGNED,
    V1_2,
    V1_3,
    TypeSet,
)

MOVABLE: TypeSet = ANY_TENSOR - PER_CHANNEL - {OperandType.TENSOR_OEM_BYTE}
"""The types whose elements mean the same wherever they stand."""
INDICES: TypeSet = INT_TENSOR | {OperandType.TENSOR_INT16}
COMMON_TYPES: TypeSet = FLOAT | INT32 | QUANT8 | QUANT8_SIGNED
COMMON_SINCE_V1_2 = {FLOAT | INT32 | QUANT8: V1_2, QUANT8_SIGNED: V1_3}


def float_and_quant8_since(first: FeatureLevel) -> dict[TypeSet, FeatureLevel]:
    """The types of an operation that came at level `first`, and those that it gained later."""
    return {FLOAT32 | QUANT8: first, FLOAT16: V1_2, QUANT8_SIGNED: V1_3}


class _OneIntCodec(IntTensorCodec):
    """LiteRT keeps some single numbers, such as an axis, in a tensor."""

    def __init__(self) -> None:
        super().__init__(rank=1)
        self.forms = ((INT_TENSOR,), (INDICES - INT_TENSOR,))
        self.label = "integer tensor of one element"

    def decode(self, operands: Sequence[Operand]) -> Any:
        if operands[0].data.size != 1:
            raise InvalidModel(f"must have one element, not {operands[0].data.size}")
        return operands[0].data.item()


class _ElementCodec(ScalarCodec):
    """One element of a tensor, as a scalar."""

    def __init__(self) -> None:
        self.forms = ((FLOAT_SCALAR | INT_SCALAR,),)
        self.label = "FLOAT32, FLOAT16 or INT32"

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        if lead is not None:
            return [scalar(element_type(lead), value)]
        dtype = np.asarray(value).dtype
        if dtype.kind != "f":
            return [scalar(OperandType.INT32, value)]
        return [scalar(OperandType.FLOAT16 if dtype == np.float16 else OperandType.FLOAT32, value)]


OneInt = Annotated[int, _OneIntCodec()]
Element = Annotated[float, _ElementCodec()]


def element_type(tensor_type: OperandType) -> OperandType:
    """The scalar type in which NNAPI gives one element of such a tensor."""
    return float_scalar_type(tensor_type) if tensor_type in FLOAT else OperandType.INT32


def nnapi_rank(rules: Rules, operand: Operand, highest: int | None = None) -> None:
    """NNAPI has no tensors of rank 0, and its older operations have a highest rank."""
    rules.nnapi(operand.rank != 0, "must have rank 1 or more", operand)
    if highest is not None:
        rules.nnapi_max_rank(operand, highest)


def require_min_rank(rules: Rules, operand: Operand, lowest: int) -> None:
    if operand.rank is not None:
        message = f"must have rank {lowest} or more, not shape {format_shape(operand.shape)}"
        rules.require(operand.rank >= lowest, message, operand)


def require_one_element(rules: Rules, operand: Operand) -> None:
    message = f"must have one element, not shape {format_shape(operand.shape)}"
    rules.require(operand.size == 1, message, operand)


def require_entries(rules: Rules, name: str, entries: Sized, axes: int) -> None:
    message = f"`{name}` must have an entry for each of {axes} axes, but has {len(entries)}"
    rules.require(len(entries) == axes, message)


def require_at_least(rules: Rules, name: str, values: Sequence[int], lowest: int) -> None:
    for value in values:
        rules.require(value >= lowest, f"`{name}` must be {lowest} or more, not {value}")


def divided(rules: Rules, size: int, parts: int, what: str) -> int:
    """`size` over `parts`, which must go into it evenly."""
    rules.require(size % parts == 0, f"{what}, {size}, is not divisible by {parts}")
    return size // parts


def spliced(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of sizes in place of the one at `axis`."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis:])
