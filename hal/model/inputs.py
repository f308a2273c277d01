"""A model's inputs: checking given ones and making up seeded ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hal.errors import BadInput, InvalidModel
from hal.model.model import Model
from hal.model.operand import Array, Operand, Shape, cast_exactly, format_shape

_UNPACK = "pass each input as an argument of its own, in model order: `*inputs`"


def random_inputs(model: Model, seed: int = 0) -> list[Array]:
    """Seeded random inputs, in model order. An unknown size is taken as 1."""
    if seed < 0:
        raise BadInput(f"a seed cannot be negative, as {seed} is")
    generator = np.random.default_rng(seed)
    return [_random_tensor(operand, generator) for operand in model.inputs]


def _random_tensor(operand: Operand, generator: np.random.Generator) -> Array:
    shape, dtype = operand.nominal_shape, operand.dtype
    if dtype.kind == "f":
        return np.asarray(generator.uniform(-1, 1, shape), dtype)
    if dtype.itemsize <= 2 and dtype.kind != "b":
        bounds = np.iinfo(dtype)
        return np.asarray(generator.integers(bounds.min, bounds.max, shape, endpoint=True), dtype)
    # Wide integers are usually indices, and 0 and 1 are valid for nearly any table.
    return np.asarray(generator.integers(0, 2, shape), dtype)


def checked_inputs(model: Model, inputs: Sequence[ArrayLike | None]) -> list[Array | None]:
    """The inputs as read-only arrays of the model's types, or a `BadInput` saying what is wrong."""
    if len(inputs) != len(model.inputs):
        expected = "1 input" if len(model.inputs) == 1 else f"{len(model.inputs)} inputs"
        is_packed = len(inputs) == 1 and _is_list_of_inputs(inputs[0])
        raise BadInput(
            f"the model takes {expected}, not {len(inputs)}", hint=_UNPACK if is_packed else None
        )
    return [
        None if value is None else checked_input(position, operand, value)
        for position, (operand, value) in enumerate(zip(model.inputs, inputs, strict=True))
    ]


def checked_input(position: int, operand: Operand, value: ArrayLike) -> Array:
    name = operand.alias or operand.name
    where = f"input {position}" + (f" ({name})" if name else "")
    try:
        array = np.asarray(value)
    except ValueError:
        raise BadInput("has rows of different lengths", where=where) from None
    if not operand.accepts_shape(array.shape):
        raise BadInput(
            f"has shape {format_shape(array.shape)}, "
            f"but the model takes {format_shape(operand.shape)}",
            where=where,
            hint=_UNPACK if _is_list_of_inputs(value) else _shape_hint(operand, array.shape),
        )
    # Turning floats into quantised values, or pixels into floats, takes a decision on scaling.
    if array.dtype.kind not in "fiub" or (
        isinstance(value, np.ndarray) and (array.dtype.kind == "f") != (operand.dtype.kind == "f")
    ):
        raise BadInput(
            f"holds {array.dtype}, but the model takes {operand.dtype}: {operand}",
            where=where,
            hint="quantise it: `round(x / scale) + zero_point`" if operand.is_quantized else None,
        )
    try:
        checked = cast_exactly(array, operand.dtype).view()
    except InvalidModel as error:
        raise BadInput(error.message, where=where) from None
    checked.flags.writeable = False
    return checked


def _is_list_of_inputs(value: object) -> bool:
    if isinstance(value, dict):
        return True
    return isinstance(value, list | tuple) and any(isinstance(x, np.ndarray) for x in value)


def _shape_hint(operand: Operand, shape: Shape) -> str | None:
    if operand.accepts_shape((1, *shape)):
        return "add a batch axis: `x[None]`"
    if len(shape) == 4 and operand.accepts_shape((shape[0], *shape[2:], shape[1])):
        return "put the channels last: `x.transpose(0, 2, 3, 1)`"
    return None
