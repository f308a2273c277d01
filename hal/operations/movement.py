"""Types, parameters and shapes for the operations that move elements without computing on them."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from hal.enums import OperandType
from hal.errors import InvalidModel
from hal.model.operand import Operand, Shape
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
from hal.operations.type_sets import ANY_TENSOR, FLOAT, PER_CHANNEL, TypeSet

MOVABLE: TypeSet = ANY_TENSOR - PER_CHANNEL - {OperandType.TENSOR_OEM_BYTE}
"""The types whose elements mean the same wherever they stand."""
INDICES: TypeSet = INT_TENSOR | {OperandType.TENSOR_INT16}


class _OneIntCodec(IntTensorCodec):
    """LiteRT keeps some single numbers, such as an axis, in a tensor."""

    def __init__(self) -> None:
        super().__init__(rank=1)
        self.forms = ((INT_TENSOR,), (INDICES - INT_TENSOR,))
        self.label = "one integer"

    def decode(self, operands: Sequence[Operand]) -> Any:
        if operands[0].data.size != 1:
            raise InvalidModel(f"must have one element, not {operands[0].data.size}")
        return operands[0].data.item()


class _AxisCodec(_OneIntCodec):
    """NNAPI's scalar, or for a twin the tensor in which a LiteRT model computes an axis."""

    def __init__(self) -> None:
        super().__init__()
        self.forms = ((INT_SCALAR,), (INT_TENSOR,))

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        return [scalar(OperandType.INT32, value)]


class _ElementCodec(ScalarCodec):
    """One element of a tensor, as a scalar."""

    def __init__(self) -> None:
        self.forms = ((FLOAT_SCALAR | INT_SCALAR,),)

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        if lead is not None:
            return [scalar(element_type(lead), value)]
        dtype = np.asarray(value).dtype
        if dtype.kind != "f":
            return [scalar(OperandType.INT32, value)]
        return [scalar(OperandType.FLOAT16 if dtype == np.float16 else OperandType.FLOAT32, value)]


OneInt = Annotated[int, _OneIntCodec()]
Axis = Annotated[int, _AxisCodec()]
Element = Annotated[float, _ElementCodec()]


def element_type(tensor_type: OperandType) -> OperandType:
    """The scalar type in which NNAPI gives one element of such a tensor."""
    return float_scalar_type(tensor_type) if tensor_type in FLOAT else OperandType.INT32


def nnapi_scalar_axis(rules: Rules) -> None:
    """For an operation whose second input is an `Axis`."""
    axis = rules.inputs[1]
    rules.nnapi(not axis.is_tensor, f"must be INT32, not {axis.type.name}", axis)


def spliced(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of sizes in place of the one at `axis`."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis:])
