"""Finding the largest elements. The three forms of top-k differ in how they order ties."""

import numpy as np

from hal.enums import OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import REDUCING, SORTING
from hal.operations.movement import MOVABLE, OneInt, spliced
from hal.operations.requirements import require_at_least, require_min_rank
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import BOOL8, COMMON_SINCE_V1_2, COMMON_TYPES, INT32


@declare(OperationType.TOPK_V2, SORTING, since=COMMON_SINCE_V1_2)
def topk_v2(rules: Rules, x: Operand, k: int) -> list[Shape]:
    """Give the `k` largest elements along the last axis, largest first, and their indices.

    Of equal elements, the one with the higher index comes first.
    """
    rules.output_like(x)
    rules.output(INT32)
    return _top_shapes(rules, x, k, fewest=1)


@declare(OperationType.TOPK_V2_EX, SORTING, since=COMMON_TYPES)
def topk_v2_ex(rules: Rules, x: Operand, k: int) -> list[Shape]:
    """As TOPK_V2, but of equal elements the one with the lower index comes first."""
    return topk_v2(rules, x, k)


@declare("litert.TOPK_V2", SORTING, since=MOVABLE - BOOL8)
def litert_topk_v2(rules: Rules, x: Operand, k: OneInt) -> list[Shape]:
    """As TOPK_V2_EX, with `k` in a tensor."""
    rules.output_like(x)
    indices = rules.output(INT32 | {OperandType.TENSOR_INT16})
    shapes = _top_shapes(rules, x, k, fewest=0)
    last = x.dims[-1] - 1
    rules.require(last <= np.iinfo(indices.dtype).max, f"cannot hold the index {last}", indices)
    return shapes


@declare(OperationType.TENSORFLOW_MAX_EX, REDUCING, since=COMMON_TYPES)
def tensorflow_max_ex(rules: Rules, x: Operand, axis: int) -> Shape:
    """Reduce an axis to its largest element, and remove it. A vector gives shape [1]."""
    rules.output_like(x)
    axis = rules.axis(axis, len(x.dims))
    rules.require(x.dims[axis] > 0, f"has no elements along axis {axis}", x)
    return spliced(x.dims, axis) or (1,)


def _top_shapes(rules: Rules, x: Operand, k: int, fewest: int) -> list[Shape]:
    require_min_rank(rules, x, 1)
    require_at_least(rules, "k", [k], fewest)
    *rows, size = x.dims
    rules.require(k <= size, f"has only {size} elements along its last axis, but `k` is {k}", x)
    return [(*rows, k)] * 2
