"""Operations that no model holds: a driver that fuses one is given it in place of its parts."""

from hal.model.operand import Operand, Shape
from hal.operations.costs import NONLINEAR, NORMALIZING, Count, OperationClass, Sizes, last_sizes
from hal.operations.parameters import Float32, Ints
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import FLOAT, FLOAT64, QUANTIZED

_REAL = FLOAT | FLOAT64 | QUANTIZED


@declare("nnhal.LAYER_NORM", NORMALIZING, since=_REAL, internal=True)
def layer_norm(
    rules: Rules, x: Operand, scale: Operand | None, bias: Operand | None, epsilon: Float32
) -> Shape:
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, along the last axis."""
    rules.output(x.type)
    return x.dims


@declare("nnhal.RMS_NORM", NORMALIZING, since=_REAL, internal=True)
def rms_norm(rules: Rules, x: Operand, scale: Operand | None, epsilon: Float32) -> Shape:
    """`x / sqrt(mean(x * x) + epsilon) * scale`, along the last axis."""
    rules.output(x.type)
    return x.dims


@declare("nnhal.SILU", NONLINEAR, since=_REAL, internal=True)
def silu(rules: Rules, x: Operand) -> Shape:
    """`x / (1 + exp(-x))`."""
    rules.output(x.type)
    return x.dims


def _attention_cost(op: Sizes) -> Count:
    query, key, result = op.args.query, op.args.key, op.outputs[0]
    keys = last_sizes(key, 2)[op.args.key_transposed]
    depth, features = last_sizes(query, 1)[0], last_sizes(result, 1)[0]
    scores = result.size // max(features, 1) * keys
    return OperationClass.DENSE, 2 * scores * (op.padded(depth) + op.padded(features))


@declare("nnhal.ATTENTION", _attention_cost, since=_REAL, internal=True)
def attention(
    rules: Rules,
    query: Operand,
    key: Operand,
    value: Operand,
    masks: tuple[Operand, ...],
    condition: Operand | None,
    muted: Operand | None,
    scale: Float32,
    key_transposed: bool,
    value_transposed: bool,
    scores_shape: Ints | None,
    fill: Float32,
    fill_where: bool,
    nan_to_zero: bool,
) -> Shape | None:
    """`softmax(scale * query @ key.T + masks) @ value`, on the last two axes.

    [Fused operations](fused-operations.md#attention) has the other parameters.
    """
    rules.output(query.type)
    # The product that it ends with has been checked, and has given the output its shape.
    return None
