"""Operations whose results are pseudo-random: hashing and sampling."""

from enum import IntEnum

from hal.enums import OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE, NORMALIZING
from hal.operations.parameters import Weights
from hal.operations.requirements import (
    check_tensor,
    may_be_omitted,
    require_min_rank,
    require_not_negative,
)
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    ANY_TENSOR,
    FLOAT,
    FLOAT_SINCE_V1_0,
    INT32,
    NO_TYPES,
    QUANT8,
    V1_2,
)


class Projection(IntEnum):
    """How LSH_PROJECTION gives its bits."""

    SPARSE_DEPRECATED = 1
    """Each hash function's bits as one number."""
    DENSE = 2
    """Each bit as a number of its own."""
    SPARSE = 3
    """One number for each hash function, from a range that no other function uses."""


@declare(OperationType.LSH_PROJECTION, ELEMENTWISE, since=FLOAT_SINCE_V1_0, wider=NO_TYPES)
def lsh_projection(
    rules: Rules,
    seeds: Operand,
    x: Operand,
    weights: Weights | None = None,
    projection: Projection = Projection.DENSE,
) -> Shape:
    """Hash `x` to one bit for each of `seeds`, which is [hash functions, bits].

    A bit is set if the weighted sum, over the rows of `x`, of the signed FarmHash Fingerprint64 of
    the seed and the row is positive.
    """
    rules.output(OperandType.TENSOR_INT32)
    rules.type(x, ANY_TENSOR if rules.widened else FLOAT | INT32 | QUANT8)
    if weights is not None and not may_be_omitted(weights):
        rules.type(weights, seeds.type)
    rules.rank(seeds, 2)
    functions, bits = seeds.dims
    rules.require(bits <= 32, f"can have at most 32 bits to a function, not {bits}", seeds)
    require_min_rank(rules, x, 1)
    check_tensor(rules, weights, seeds.type, x.dims[:1], optional=True)
    return (functions * bits,) if projection == Projection.DENSE else (functions,)


@declare(OperationType.RANDOM_MULTINOMIAL, NORMALIZING, since={FLOAT: V1_2})
def random_multinomial(rules: Rules, logits: Operand, samples: int, seeds: Operand) -> Shape:
    """Draw `samples` classes from the softmax of each row of `logits`.

    The same two `seeds` give the same draws. A class whose logit is not finite is never drawn.
    """
    rules.output(OperandType.TENSOR_INT32)
    check_tensor(rules, seeds, OperandType.TENSOR_INT32, (2,))
    require_not_negative(rules, samples=samples)
    rules.rank(logits, 2)
    batches, classes = logits.dims
    rules.require(classes > 0, "needs at least one class", logits)
    return (batches, samples)
