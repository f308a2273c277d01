"""Arguments for any operation, guessed from its declaration. Its own rules refuse bad guesses."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, get_args, get_type_hints

import numpy as np

from drivers.kit.generation.draw import Draw
from hal import FusedActivation, Operand, OperandType, PaddingCode
from hal.model import Shape
from hal.operations import NO_DEFAULT, OutputRequest, Parameter, Role

_FIRST_GUESSES = 4
"""After this many attempts, operands need no longer look like the main tensor."""


def generic_arguments(draw: Draw) -> dict[str, Any]:
    annotations = get_type_hints(draw.declaration.rule)
    x = _main_tensor(draw)
    draw.fragile = draw.attempt < 3 * _FIRST_GUESSES and draw.given is None
    if draw.attempt > _FIRST_GUESSES and draw.chance(0.3):
        draw.outputs = OutputRequest(count=draw.between(1, 3))

    arguments: dict[str, Any] = {}
    for parameter in draw.declaration.signature.parameters:
        if parameter.codec.role is not Role.ATTRIBUTE:
            arguments[parameter.name] = _tensors(draw, parameter, x)
        elif not _keeps_default(draw, parameter):
            arguments[parameter.name] = _attribute(draw, parameter, annotations[parameter.name], x)
    return arguments


def _main_tensor(draw: Draw) -> Operand:
    shape, guess = draw.shape(), draw.attempt % 3
    # A function that gave NaN last time may be one that is only defined above zero, or near it.
    if draw.is_float and draw.given is None and guess > 0:
        return draw.main_holding(draw.arrays.uniform(0.1, 4 if guess == 1 else 0.9, shape))
    return draw.main(shape, draw.pick(2, 8), bits=12)


def _keeps_default(draw: Draw, parameter: Parameter) -> bool:
    """The first case does, and the more guesses have failed, the more often others do."""
    if parameter.default is NO_DEFAULT:
        return False
    return draw.number == 0 or draw.chance(min(draw.attempt / 20, 0.7))


def _tensors(draw: Draw, parameter: Parameter, x: Operand) -> Operand | list[Operand] | None:
    is_main = parameter.name == draw.declaration.typed_by
    if parameter.codec.variadic:
        others = [_beside(draw, parameter, x) for _ in range(draw.between(1, 3))]
        return [x, *others] if is_main else others
    if is_main:
        return x
    if parameter.codec.omittable and draw.chance(0.3):
        return None
    return _beside(draw, parameter, x)


def _beside(draw: Draw, parameter: Parameter, x: Operand) -> Operand:
    """A tensor that may go with `x`."""
    shape = x.dims if draw.attempt < _FIRST_GUESSES else _related_shape(draw, x.dims)
    if draw.attempt >= _FIRST_GUESSES and draw.chance(0.3):
        types = (OperandType.TENSOR_INT32, OperandType.TENSOR_BOOL8, OperandType.TENSOR_FLOAT32)
        tensor = draw.holding(draw.arrays.integers(0, 2, shape), draw.random.choice(types))
    else:
        tensor = draw.tensor(shape, like=x if draw.attempt % 2 else None, bits=12)
    is_data = parameter.codec.role is Role.DATA
    return draw.maybe_feed(tensor) if is_data else draw.rarely_feed(tensor)


def _related_shape(draw: Draw, shape: Shape) -> Shape:
    other = draw.between(2, 5)
    last = shape[-1:]
    related = [shape, last, (1,), shape[:1], (other,), (other, *last), (*last, other), shape[::-1]]
    return draw.random.choice([*related, last, last])


def _attribute(draw: Draw, parameter: Parameter, annotation: Any, x: Operand) -> Any:
    default = parameter.default
    if annotation is FusedActivation:
        return draw.activation()
    if isinstance(annotation, type) and issubclass(annotation, IntEnum):
        return draw.pick(*annotation)
    if annotation is bool:
        return draw.flag()
    if annotation is float:
        usual = default if isinstance(default, float) and default else 1.0
        return usual * draw.pick(0.5, 1.5, 0.25, 2.0)
    if annotation is int:
        return draw.axis(len(x.dims)) if "axis" in parameter.name else _small_integer(draw)
    if PaddingCode in get_args(annotation):
        return draw.pick(*PaddingCode)
    if "axes" in parameter.name and draw.chance(0.7):
        return [draw.axis(len(x.dims))]
    # Any other codec is given operands of the types that one of its forms lists.
    form = draw.random.choice(parameter.codec.forms)
    return [_attribute_operand(draw, types, x) for types in form]


def _small_integer(draw: Draw) -> int:
    return draw.random.choice((1, 2, 2, 3) if draw.attempt < _FIRST_GUESSES else (0, 1, 2, 3, 4, 8))


def _attribute_operand(draw: Draw, types: frozenset[OperandType], x: Operand) -> Operand:
    halves = types & {OperandType.FLOAT16} if x.dtype == np.float16 else set()
    operand = Operand(min(halves or types))
    draw.require(operand.type is not OperandType.SUBGRAPH and not operand.is_quantized)
    if not operand.is_tensor:
        return Operand(operand.type, value=np.asarray(_small_integer(draw)).astype(operand.dtype))
    rank = len(x.dims)
    guesses = [
        [draw.axis(rank)],
        draw.arrays.permutation(rank),
        draw.arrays.integers(1, 3, rank),
        draw.arrays.integers(0, 3, (rank, 2)),
        draw.arrays.integers(1, 3, 2),
        x.dims[::-1],
    ]
    return Operand(operand.type, value=np.asarray(draw.random.choice(guesses), operand.dtype))
