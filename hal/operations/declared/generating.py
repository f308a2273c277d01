"""Making tensors from a description, and describing tensors."""

import math

import numpy as np

from hal.enums import OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import ELEMENTWISE, MOVING, VIEW
from hal.operations.movement import MOVABLE, Element, element_type
from hal.operations.parameters import INT_TENSOR, Ints, Weights
from hal.operations.requirements import require_at_least, require_one_element
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    EXTENSION_TYPES,
    FLOAT,
    FLOAT32,
    INT32,
    INT64,
    PER_CHANNEL,
    V1_3,
)

_TENSOR_OF_SCALAR = {element_type(tensor_type): tensor_type for tensor_type in FLOAT | INT32}


@declare(OperationType.FILL, MOVING, since={FLOAT | INT32: V1_3})
def fill(rules: Rules, shape: Ints, value: Element) -> Shape:
    """Make a tensor whose elements are all `value`, and of its type."""
    rules.output(_TENSOR_OF_SCALAR[rules.inputs[1].type])
    rules.require(len(shape) > 0, "`shape` cannot be empty")
    require_at_least(rules, "shape", shape, 0)
    return shape


@declare("litert.FILL", MOVING, since=MOVABLE)
def litert_fill(rules: Rules, shape: Ints, value: Operand) -> Shape:
    """As FILL, with the value in a tensor."""
    rules.output_like(value)
    require_one_element(rules, value)
    require_at_least(rules, "shape", shape, 0)
    return shape


@declare("litert.ZEROS_LIKE", ELEMENTWISE, since=MOVABLE)
def zeros_like(rules: Rules, x: Operand) -> Shape:
    """Make a tensor of real zeros with the type and shape of `x`."""
    rules.output_like(x)
    return x.dims


@declare("litert.RANGE", ELEMENTWISE, since=FLOAT32 | INT_TENSOR)
def range_(rules: Rules, start: Weights, limit: Weights, delta: Weights) -> Shape:
    """Count from `start` in steps of `delta`, and stop before `limit`."""
    rules.output(start.type)
    for operand in (start, limit, delta):
        rules.type(operand, start.type)
        require_one_element(rules, operand)
        rules.require(operand.data.size == 1, "cannot be empty", operand)
    first, last, step = (operand.data.item() for operand in (start, limit, delta))
    message = f"cannot count from {first} to {last} in steps of {step}"
    rules.require(step != 0 and (last - first) * step >= 0, message)
    if start.type in INT_TENSOR:
        steps_back = (first - last) // step  # Rounding this down rounds its negation up.
        return (-steps_back,)
    # The rounding of float32 decides whether a last step fits.
    with np.errstate(all="ignore"):
        steps = ((limit.data - start.data) / delta.data).item()
    rules.require(math.isfinite(steps), message)
    return (math.ceil(steps),)


@declare(OperationType.RANK, VIEW, since={MOVABLE - EXTENSION_TYPES | PER_CHANNEL: V1_3})
def rank(rules: Rules, x: Operand) -> Shape:
    """Give the number of axes, as a scalar."""
    rules.output(OperandType.INT32)
    return ()


@declare("litert.RANK", VIEW)
def litert_rank(rules: Rules, x: Operand) -> Shape:
    """Give the number of axes, as a tensor of rank 0."""
    rules.output(INT32)
    return ()


@declare("litert.SHAPE", VIEW)
def shape_of(rules: Rules, x: Operand) -> Shape:
    """Give the size of each axis."""
    rules.output(INT_TENSOR)
    return (len(x.dims),)


@declare("litert.BROADCAST_ARGS", ELEMENTWISE, since=INT_TENSOR)
def broadcast_args(rules: Rules, shape: Operand, other_shape: Operand) -> Shape:
    """Give the shape that two shapes broadcast to."""
    rules.output(shape.type)
    rules.type(other_shape, shape.type)
    rules.rank(shape, 1)
    rules.rank(other_shape, 1)
    return (max(shape.dims[0], other_shape.dims[0]),)


@declare("litert.WHERE", ELEMENTWISE, since=MOVABLE)
def where(rules: Rules, x: Operand) -> Shape:
    """Give the coordinates of the elements that are not zero, one in each row."""
    rules.output(INT64)
    return (UNKNOWN, len(x.dims))


@declare("litert.UNIQUE", ELEMENTWISE, since=MOVABLE)
def unique(rules: Rules, x: Operand) -> list[Shape]:
    """Give a vector's distinct elements as they first appear, and each element's index in them."""
    rules.output_like(x)
    rules.output(INT_TENSOR)
    rules.rank(x, 1)
    return [(UNKNOWN,), x.dims]
