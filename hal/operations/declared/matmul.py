"""Matrix products."""

import math

from hal.enums import FusedActivation, OperationType
from hal.errors import InvalidModel
from hal.model.operand import Operand, Shape, format_shape
from hal.operations.costs import Count, OperationClass, Sizes, last_sizes
from hal.operations.parameters import Weights
from hal.operations.requirements import nnapi_max_rank, require_min_rank, require_not_empty
from hal.operations.rules import Rules, broadcast_shapes
from hal.operations.table import declare
from hal.operations.type_sets import (
    BLOCKS,
    FLOAT,
    FLOAT32,
    FLOAT64,
    INT8_WEIGHTS,
    INT32,
    INT64,
    LEVEL_6,
    NO_TYPES,
    PER_CHANNEL,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    V1_0,
    float_and_quant8_since,
)
from hal.operations.weighted import check_bias_length, check_weights_and_bias

_NNAPI_INPUTS = 4
_TOO_MANY_INPUTS = f"takes {_NNAPI_INPUTS} inputs; only the `litert.` twin takes more"


def _dense_cost(op: Sizes) -> Count:
    outputs, inputs = last_sizes(op.inputs[1], 2)
    rows = max(op.inputs[0].size // max(inputs, 1), 1)
    return OperationClass.DENSE, 2 * rows * op.padded(inputs) * op.padded(outputs)


def _product_cost(op: Sizes) -> Count:
    rows, _ = last_sizes(op.outputs[0], 2)
    depth = math.prod(last_sizes(op.inputs[0], 2)) // max(rows, 1)
    y = op.inputs[1]
    is_layer = y.is_constant and y.size == math.prod(last_sizes(y, 2))
    kind = OperationClass.DENSE if is_layer else OperationClass.PRODUCT
    return kind, 2 * op.outputs[0].size * op.padded(depth)


@declare(
    OperationType.FULLY_CONNECTED,
    _dense_cost,
    since=float_and_quant8_since(V1_0),
    wider=QUANT16_SYMM,
)
def fully_connected(
    rules: Rules,
    x: Operand,
    weights: Weights,
    bias: Weights | None,
    activation: FusedActivation = FusedActivation.NONE,
    *,
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Shape:
    """Flatten `x` to rows and multiply them by `weights` of shape [units, row length].

    Only the `litert.` twin takes the last two: `keep_num_dims` keeps the leading axes of `x`, and
    `asymmetric_quantize_inputs` says how float rows are quantised to meet 8-bit weights.
    """
    may_widen = rules.widened and x.type in QUANT8
    rules.output(QUANT8 | QUANT16_SYMM if may_widen else x.type)
    rules.nnapi(len(rules.inputs) == _NNAPI_INPUTS, _TOO_MANY_INPUTS)
    rules.nnapi(weights.type not in PER_CHANNEL, "cannot be quantised per channel", weights)
    takes_blocks = rules.widened and x.type in FLOAT
    check_weights_and_bias(rules, x, weights, bias, also=BLOCKS if takes_blocks else NO_TYPES)
    rules.rank(weights, 2)
    if not rules.widened:
        rules.rank(x, 2, 3, 4)

    units, depth = weights.dims
    require_not_empty(rules, weights)
    check_bias_length(rules, bias, units)
    misfit = f"has shape {format_shape(x.shape)}, which does not make rows of length {depth}"
    if keep_num_dims:
        rules.require(len(x.dims) > 0 and x.dims[-1] == depth, misfit, x)
        return (*x.dims[:-1], units)
    elements = math.prod(x.dims)
    rules.require(elements % depth == 0, misfit, x)
    return (elements // depth, units)


@declare(
    OperationType.BATCH_MATMUL,
    _product_cost,
    since={FLOAT | INT32 | QUANT8_SIGNED: LEVEL_6},
    wider=QUANT16_SYMM | INT64 | FLOAT64,
)
def batch_matmul(
    rules: Rules,
    x: Operand,
    y: Operand,
    adj_x: bool = False,
    adj_y: bool = False,
    *,
    asymmetric_quantize_inputs: bool = False,
) -> Shape:
    """Multiply the matrices in the last two axes, each first transposed if its `adj_` is set.

    Only the `litert.` twin broadcasts the leading axes, and takes `asymmetric_quantize_inputs`,
    which says how a float `x` is quantised to meet an 8-bit `y`.
    """
    own = frozenset({x.type})
    rules.output(own | INT32 if rules.widened and x.type in QUANT8_SIGNED else own)
    rules.nnapi(len(rules.inputs) == _NNAPI_INPUTS, _TOO_MANY_INPUTS)
    may_mix = rules.widened and x.type in FLOAT32 | QUANT8_SIGNED | QUANT16_SYMM
    scaled = PER_CHANNEL if x.type in FLOAT32 else NO_TYPES
    rules.type(y, own | INT8_WEIGHTS | scaled if may_mix else own)
    for operand in (x, y):
        nnapi_max_rank(rules, operand)
        require_min_rank(rules, operand, 2)

    rows, depth = reversed(x.dims[-2:]) if adj_x else x.dims[-2:]
    y_depth, columns = reversed(y.dims[-2:]) if adj_y else y.dims[-2:]
    if y.channel_scales:
        axis = len(y.dims) - (2 if adj_y else 1)
        rules.require(y.channel_dim == axis, f"must be quantised along axis {axis}", y)
    rules.require(depth == y_depth, f"`x` has {depth} columns but `y` has {y_depth} rows")
    if not rules.widened:
        rules.shape(y, (*x.dims[:-2], *y.dims[-2:]))
    return (*_broadcast_batches(x, y), rows, columns)


def _broadcast_batches(x: Operand, y: Operand) -> Shape:
    batches = broadcast_shapes(x.dims[:-2], y.dims[:-2])
    if batches is None:
        raise InvalidModel(
            f"the leading axes of {format_shape(x.shape)} and {format_shape(y.shape)} "
            "do not broadcast"
        )
    return batches
