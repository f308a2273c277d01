"""Graphs with several IFs or a WHILE, whose subgraphs have to share memory with the rest.

They only add and move small whole numbers, so nothing is rounded.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from drivers.kit.generation.blocks.net import Net
from drivers.kit.generation.blocks.table import block
from hal import Model, ModelBuilder, Operand, OperandType
from hal.operations import OutputRequest

_SHAPE = (2, 6)
_INT32, _BOOL = OperandType.TENSOR_INT32, OperandType.TENSOR_BOOL8


def _numbers(net: Net) -> Operand:
    net.is_exact = True
    return net.input_holding(net.arrays.integers(-9, 10, _SHAPE))


def _graph(like: Sequence[Operand], write: Callable[..., Sequence[Operand]]) -> Model:
    """`write` gets a builder and the inputs, and gives the outputs."""
    builder = ModelBuilder()
    return builder.build(*write(builder, *(builder.input(o.shape, o.type) for o in like)))


@block("IF ADD", cases=5, only_floats=True)
def branches(net: Net) -> list[Operand]:
    """An earlier IF's result is still needed after a later one, which may have an IF inside."""
    operands = [_numbers(net), _numbers(net), net.feed(net.holding([net.flag()], _BOOL))]
    total = _graph(operands, lambda b, x, y, _: [b.add(x, y)])
    deep = _graph(operands, lambda b, x, y, _: [b.add(b.add(x, x), b.add(y, x))])

    def nested(b: ModelBuilder, x: Operand, y: Operand, flag: Operand) -> list[Operand]:
        graphs = {"then_graph": total, "else_graph": deep}
        kept = b.add(y, y)
        arguments = {"condition": flag, "operands": [x, kept, flag], **graphs}
        [inner] = b.lower("IF", arguments, [Operand(x.type)])
        return [b.add(inner, kept)]

    results: list[Operand] = []
    for _ in range(3):
        taken = _graph(operands, nested) if net.chance(0.3) else deep
        first, second = net.random.sample([total, taken], 2)
        condition = net.feed(net.holding([net.chance(0.5)], _BOOL))
        graphs = {"then_graph": first, "else_graph": second}
        results.append(net.apply("IF", None, condition=condition, operands=operands, **graphs))
        operands = [net.random.choice([results[-1], operands[1]]), _numbers(net), operands[2]]
    return [net.add(results[0], results[2]), results[1]]


@block("WHILE ADD", cases=6, only_floats=True)
def carried_state(net: Net) -> list[Operand]:
    """A loop's variables change places, so each new value is made of old ones."""
    counter, limit = (net.feed(net.holding([n], _INT32)) for n in (0, net.pick(3, 4, 2)))
    operands = [_numbers(net), _numbers(net), _numbers(net), counter, limit]
    way = net.pick("shift", "swap", "rotate")

    def body(b: ModelBuilder, *inputs: Operand) -> list[Operand]:
        x, y, z, count, _ = inputs

        def copy(tensor: Operand) -> Operand:
            return b.lower("RESHAPE", {"x": tensor, "shape": _SHAPE}, [Operand(x.type)])[0]

        if way == "shift":
            return [b.add(x, z), copy(x), copy(y), b.add(count, [1])]
        moved = [copy(y), copy(x), b.add(z, x)] if way == "swap" else [*map(copy, (y, z, x))]
        return [*moved, b.add(count, [1])]

    graphs = {
        "condition_graph": _graph(operands, lambda b, *inputs: [b.less(*inputs[3:])]),
        "body_graph": _graph(operands, body),
    }
    first, *others = net.apply_for_all("WHILE", OutputRequest(count=3), operands=operands, **graphs)
    # The loop must not have worked in its input's place.
    return [net.add(first, operands[0]), *others]
