"""Requirements on operands and numbers that many declarations share."""

import math
from collections.abc import Sequence, Sized

from hal.enums import OperandLifeTime
from hal.model import limits
from hal.model.operand import Operand, Shape, format_shape
from hal.operations.rules import Rules
from hal.operations.type_sets import Types

_EXPONENT_TOLERANCE = 1e-3


def nnapi_max_rank(rules: Rules, operand: Operand, highest: int = 4) -> None:
    """NNAPI's older operations have a highest rank."""
    if operand.rank is not None:
        message = f"must have rank {highest} or less, not {operand.rank}"
        rules.nnapi(operand.rank <= highest, message, operand)


def nnapi_rank(rules: Rules, operand: Operand, highest: int = limits.MAX_RANK) -> None:
    """As `nnapi_max_rank`, for an operation that also refuses rank 0."""
    rules.nnapi(operand.rank != 0, "must have rank 1 or more", operand)
    nnapi_max_rank(rules, operand, highest)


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


def require_at_least(rules: Rules, name: str, values: Sequence[float], lowest: int) -> None:
    for value in values:
        rules.require(value >= lowest, f"`{name}` must be {lowest} or more, not {value}")


def divided(rules: Rules, size: int, parts: int, what: str) -> int:
    """`size` over `parts`, which must go into it evenly."""
    rules.require(size % parts == 0, f"{what}, {size}, is not divisible by {parts}")
    return size // parts


def require_pairs(rules: Rules, name: str, pairs: Sequence[Sequence[int]], axes: int) -> None:
    """Check that there is an amount before and one after each axis."""
    require_entries(rules, name, pairs, axes)
    for pair in pairs:
        rules.require(len(pair) == 2, f"`{name}` must have 2 columns, not {len(pair)}")
        require_at_least(rules, name, pair, 0)


def may_be_omitted(operand: Operand | None) -> bool:
    """Whether the request decides if an optional operand is there, whatever shape it declares.

    Rules on such weights can be passed over, as they run again when the request supplies them.
    """
    return operand is not None and operand.lifetime is OperandLifeTime.SUBGRAPH_INPUT


def check_tensor(
    rules: Rules,
    operand: Operand | None,
    types: Types,
    shape: Shape,
    *,
    optional: bool = False,
) -> None:
    """Check the type and shape of an operand, if it is there."""
    if operand is None:
        return
    rules.type(operand, types)
    if not (optional and may_be_omitted(operand)):
        rules.shape(operand, shape)


def require_not_empty(rules: Rules, operand: Operand) -> None:
    for size in operand.dims:
        rules.require(size > 0, "cannot be empty", operand)


def require_not_negative(rules: Rules, **numbers: float) -> None:
    for name, number in numbers.items():
        require_at_least(rules, name, [number], 0)


def whole_exponent(scale: float) -> int | None:
    """The `n` for which `scale` is `2**n`, as nearly as LiteRT and Android ask; else None."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < _EXPONENT_TOLERANCE else None
