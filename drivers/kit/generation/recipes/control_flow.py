"""Recipes for IF and WHILE."""

from __future__ import annotations

from drivers.kit.generation.draw import Draw
from drivers.kit.generation.recipes import Arguments, recipe
from hal import Model, ModelBuilder, Operand, OperandType, declaration_of
from hal.operations import OutputRequest

_INT32 = OperandType.TENSOR_INT32


def _builder(*operands: Operand) -> tuple[ModelBuilder, list[Operand]]:
    builder = ModelBuilder()
    return builder, [
        builder.input(o.shape, o.type, scale=o.scale, zero_point=o.zero_point) for o in operands
    ]


def _changed(builder: ModelBuilder, name: str, x: Operand, amount: Operand) -> Operand:
    """`x` after ADD or SUB, or if its type has neither, a copy."""
    like_x = [Operand(x.type, scale=x.scale, zero_point=x.zero_point)]
    if x.type in declaration_of(name).levels:
        return builder.lower(name, {"x": x, "y": amount}, like_x)[0]
    return builder.lower("CAST", {"x": x}, like_x)[0]


@recipe("IF")
def branch(draw: Draw) -> Arguments:
    condition = draw.main_holding([draw.flag()])
    type = draw.pick(OperandType.TENSOR_FLOAT32, OperandType.TENSOR_QUANT8_ASYMM_SIGNED, _INT32)
    shape = (2, draw.setting("length", draw.between(3, 9)))
    x, y = (
        draw.feed(draw.holding(draw.arrays.uniform(-9, 9, shape), type, (0.25, 5))) for _ in "xy"
    )

    def graph(name: str) -> Model:
        builder, inputs = _builder(x, y)
        return builder.build(_changed(builder, name, *inputs))

    graphs = {"then_graph": graph("ADD"), "else_graph": graph("SUB")}
    return {"condition": condition, "operands": [x, y]} | graphs


@recipe("WHILE", cases=3)
def loop(draw: Draw) -> Arguments:
    """`x` gains `amount` for as long as a counter is below its limit."""
    shape = (2, draw.setting("length", draw.between(3, 9)))
    x = draw.main_holding(draw.arrays.integers(0, 9, shape), (0.5, 0))
    amount = draw.holding(draw.arrays.integers(0, 4, shape), quantization=(0.5, 0))
    turns = draw.setting("turns", draw.pick(3, 1, 0))
    counter, limit = (draw.feed(draw.holding([n], _INT32)) for n in (0, turns))
    operands = [x, counter, limit, draw.feed(amount)]

    condition, inputs = _builder(*operands)
    condition_graph = condition.build(condition.less(inputs[1], inputs[2]))
    body, inputs = _builder(*operands)
    body_graph = body.build(_changed(body, "ADD", inputs[0], inputs[3]), body.add(inputs[1], [1]))
    draw.outputs = OutputRequest(count=draw.pick(1, 2))
    return {"condition_graph": condition_graph, "body_graph": body_graph, "operands": operands}
