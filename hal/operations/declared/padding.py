"""Adding a border to a tensor."""

from enum import IntEnum

import numpy as np

from hal.enums import OperationType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import MOVING
from hal.operations.movement import MOVABLE, Element, element_type
from hal.operations.parameters import IntRows
from hal.operations.requirements import nnapi_rank, require_one_element, require_pairs
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import COMMON_TYPES, LEVEL_7, V1_1, V1_2, float_and_quant8_since


class MirrorMode(IntEnum):
    REFLECT = 0
    SYMMETRIC = 1


@declare(OperationType.PAD, MOVING, since=float_and_quant8_since(V1_1), wider=MOVABLE)
def pad(rules: Rules, x: Operand, paddings: IntRows) -> Shape:
    """Put `paddings[i]`, a pair (before, after), of real zeros around each axis i."""
    rules.output_like(x)
    # Earlier levels left open what a quantised tensor is padded with.
    rules.since(V1_2, when=x.zero_point != 0)
    nnapi_rank(rules, x, 4)
    return padded_shape(rules, x.dims, paddings)


@declare(OperationType.PAD_V2, MOVING, since=float_and_quant8_since(V1_2), wider=MOVABLE)
def pad_v2(rules: Rules, x: Operand, paddings: IntRows, value: Element) -> Shape:
    """As PAD, with `value` for the border. It has the scale and zero point of `x`."""
    rules.output_like(x)
    rules.type(rules.inputs[2], element_type(x.type))
    nnapi_rank(rules, x, 4)
    if x.dtype.kind in "iu":
        bounds = np.iinfo(x.dtype)
        rules.require(
            (value >= bounds.min) & (value <= bounds.max),
            f"`value` must be from {bounds.min} to {bounds.max}, not {value}",
        )
    return padded_shape(rules, x.dims, paddings)


@declare("litert.PADV2", MOVING, since=MOVABLE)
def litert_padv2(rules: Rules, x: Operand, paddings: IntRows, value: Operand) -> Shape:
    """As PAD_V2, with the border's value in a tensor."""
    rules.output_like(x)
    rules.type(value, x.type)
    require_one_element(rules, value)
    return padded_shape(rules, x.dims, paddings)


@declare(OperationType.MIRROR_PAD, MOVING, since={COMMON_TYPES: LEVEL_7}, wider=MOVABLE)
def mirror_pad(
    rules: Rules, x: Operand, paddings: IntRows, mode: MirrorMode = MirrorMode.REFLECT
) -> Shape:
    """As PAD, with the tensor's mirror image. SYMMETRIC repeats the edge; REFLECT does not."""
    rules.output_like(x)
    nnapi_rank(rules, x)
    shape = padded_shape(rules, x.dims, paddings)
    if mode is not UNKNOWN:
        for axis, (size, pair) in enumerate(zip(x.dims, paddings, strict=True)):
            most = size - 1 if mode == MirrorMode.REFLECT else size
            rules.require(
                max(pair) == 0 or max(pair) <= most,
                f"`paddings` has {max(pair)} for axis {axis}, but {mode.name} can mirror only "
                f"{most} of its {size} elements",
            )
    return shape


def padded_shape(rules: Rules, dims: Shape, paddings: IntRows) -> Shape:
    require_pairs(rules, "paddings", paddings, len(dims))
    return tuple(size + sum(pair) for size, pair in zip(dims, paddings, strict=True))
