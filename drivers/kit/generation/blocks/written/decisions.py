"""Blocks of truth values, indices and integers, where algebra that holds for real numbers fails.

Their values are such that nothing is rounded, so no decision hangs on a last digit.
"""

from __future__ import annotations

from drivers.kit.generation.blocks.net import Net
from drivers.kit.generation.blocks.table import block
from hal import Operand, OperandType
from hal.operations import OutputRequest

_INT32 = OperandType.TENSOR_INT32
_COMPARISONS = ("GREATER", "LESS_EQUAL", "GREATER_EQUAL", "LESS", "EQUAL", "NOT_EQUAL")


def _quarters(net: Net, *shape: int) -> Operand:
    net.is_exact = True
    return net.input_holding(net.arrays.integers(-8, 9, shape) / 4)


@block("", cases=12, only_floats=True)
def ranking(net: Net) -> Operand:
    """What precedes a search for the extreme may be dropped only if it keeps the order."""
    net.is_exact = True
    x = net.input_holding((net.arrays.permutation(250).reshape(2, 5, 5, 5) - 150.25) / 2)
    match net.pick("transpose", "negate", "scale", "magnitude", "shift", "reverse"):
        case "transpose":
            x = net.transpose(x, *net.pick((0, 3, 1, 2), (0, 2, 3, 1)))
        case "negate":
            x = net.apply("NEG", x=x)
        case "scale":
            x = net.mul(x, net.number_of(-2))
        case "magnitude":
            x = net.apply("ABS", x=x)
        case "shift":
            x = net.add(x, net.holding(net.arrays.permutation(5) * 24.0625 - 48))
        case _:
            x = net.apply("REVERSE", x=x, axes=[3])
    axis = net.pick(3, 1, -1)
    if (name := net.pick("ARGMAX", "ARGMIN", "ARGMAX", "REDUCE_MAX")) == "REDUCE_MAX":
        return net.apply(name, x=x, axes=[axis], keep_dims=net.flag())
    return net.apply(name, x=x, axis=axis)


@block("", cases=12, only_floats=True)
def masks(net: Net) -> Operand:
    """A comparison and its use, which look like a clamp or a maximum. Many elements are equal."""
    x, y = _quarters(net, 2, 3, 5, 8), _quarters(net, 2, 3, 5, 8)
    bound = net.pick(y, net.number_of(0), net.number_of(0.5))
    mask = net.apply(net.pick(*_COMPARISONS), x=x, y=bound)
    match net.pick("plain", "negated", "plain", "joined"):
        case "negated":
            mask = net.apply("LOGICAL_NOT", x=mask)
        case "joined":
            other = net.apply("LESS", x=y, y=net.number_of(1))
            mask = net.apply(net.pick("LOGICAL_AND", "LOGICAL_OR"), x=mask, y=other)
    otherwise = net.mul(x, net.number_of(0.25)) if net.flag() else y
    first, second = net.random.sample([x, otherwise], 2)
    return net.apply("SELECT", condition=mask, x=first, y=second)


@block("", cases=8, only_floats=True)
def whole_numbers(net: Net) -> Operand:
    """Integer division drops a remainder, and a float32 the low digits of a large integer."""
    net.is_exact = True

    def number(value: int) -> Operand:
        return net.holding([value], _INT32)

    x = net.feed(net.holding(net.arrays.integers(1, 500, (3, 17)), _INT32))
    match net.pick("quotient first", "product first", "reciprocal", "large"):
        case "quotient first":
            return net.mul(net.apply("DIV", x=x, y=number(7)), number(net.pick(7, 14)))
        case "product first":
            return net.apply("DIV", x=net.mul(x, number(3)), y=number(net.pick(7, 6)))
        case "reciprocal":
            return net.mul(net.apply("DIV", x=number(net.pick(100, 1000)), y=x), x)
    return net.sub(net.add(net.mul(x, number(2**20 + 1)), number(2**24 + 1)), x)


@block("CAST", cases=4, only_floats=True)
def cast_between(net: Net) -> Operand:
    """A cast to integers cannot be moved past arithmetic."""
    x = net.mul(_quarters(net, 3, 17), net.number_of(3))
    whole = net.apply("CAST", OutputRequest(_INT32), x=x)
    whole = net.apply(net.pick("ADD", "MUL"), x=whole, y=net.holding([3], _INT32))
    return net.sub(x, net.apply("CAST", OutputRequest(net.type), x=whole))


@block("", cases=6)
def twice_over(net: Net) -> list[Operand]:
    """Equal operations may be merged, but both outputs are due, and the operands' order counts."""
    x, y = net.input(1, 4, 4, 4), net.input(1, 4, 4, 4)
    match net.pick("same", "SUB", "join", "BATCH_MATMUL", "same", "PRELU"):
        case "same":
            first = net.add(x, y)
            return [first, net.apply("ADD", first, x=x, y=y)]
        case "join":
            return [net.join([x, y]), net.join([y, x])]
        case "PRELU":
            return [net.apply("PRELU", x=a, alpha=b) for a, b in ((x, y), (y, x))]
        case name:
            return [net.apply(name, x=x, y=y), net.apply(name, x=y, y=x)]
