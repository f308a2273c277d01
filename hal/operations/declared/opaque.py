"""Operations that the HAL carries without computing: OEM, unknown and the runtime's own."""

from typing import Annotated

from hal.enums import Layout, OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import TRANSPOSING, UNSTATED
from hal.operations.parameters import OperandListCodec
from hal.operations.rules import Rules
from hal.operations.table import ExtensionType, declare
from hal.operations.type_sets import ANY_TENSOR, V1_0

UNKNOWN_OPERATION = ExtensionType("nnhal.UNKNOWN")
PERMUTE = ExtensionType("PERMUTE")

AnyOperands = Annotated[
    tuple[Operand, ...], OperandListCodec(frozenset(OperandType), omittable=True)
]


@declare(OperationType.OEM_OPERATION, UNSTATED, since={ANY_TENSOR: V1_0})
def oem_operation(rules: Rules, operands: AnyOperands) -> list[Shape | None]:
    """Whatever a vendor's driver makes of it. The reference driver declines it."""
    return _as_declared(rules)


@declare(UNKNOWN_OPERATION.name, UNSTATED)
def unknown(rules: Rules, operands: AnyOperands) -> list[Shape | None]:
    """Stands for an operation in a file that nnhal cannot compute, so that it can be planned."""
    return _as_declared(rules)


@declare(PERMUTE.name, TRANSPOSING, since={ANY_TENSOR: V1_0}, internal=True)
def permute(rules: Rules, x: Operand, layout: Layout) -> Shape:
    """Store an image in `layout`. Its values and its shape in the model stay as they are."""
    rules.output_like(x)
    rules.rank(x, 4)
    return x.dims


def _as_declared(rules: Rules) -> list[Shape | None]:
    count = rules.output_count or 1
    for _ in range(count):
        rules.output(frozenset(OperandType) - {OperandType.SUBGRAPH})
    return [None] * count
