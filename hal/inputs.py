"""A model's inputs: checking given ones and making up seeded ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hal.errors import BadInput, InvalidModel
from hal.model import Model
from hal.operand import Array, Operand, cast_exactly, format_shape


def random_inputs(model: Model, seed: int = 0) -> list[Array]:
    """Seeded random inputs. An unknown size is taken as 1."""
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
        expected = len(model.inputs)
        raise BadInput(
            f"the model takes {expected} input{'s' * (expected != 1)}, not {len(inputs)}"
        )
    return [
        None if value is None else checked_input(position, operand, value)
        for position, (operand, value) in enumerate(zip(model.inputs, inputs, strict=True))
    ]


def checked_input(position: int, operand: Operand, value: ArrayLike) -> Array:
    where = f"input {position}" + (f" ({operand.name})" if operand.name else "")
    array = np.asarray(value)
    if not operand.accepts_shape(array.shape):
        lacks_batch = operand.accepts_shape((1, *array.shape))
        raise BadInput(
            f"has shape {format_shape(array.shape)}, "
            f"but the model takes {format_shape(operand.shape)}",
            where=where,
            hint="add a batch axis: `x[None]`" if lacks_batch else None,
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
