"""Requirements on ranks, lengths and lists of numbers that many declarations share."""

from collections.abc import Sequence, Sized

from hal import limits
from hal.operand import Operand, format_shape
from hal.operations.rules import Rules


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


def require_at_least(rules: Rules, name: str, values: Sequence[int], lowest: int) -> None:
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
