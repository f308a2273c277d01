"""What there is to know of an operation in order to say how it may round."""

from __future__ import annotations

from hal import Operand, Operation
from hal.operations.costs import RECURRENT, OperationClass, Sizes

_BEYOND_FIXED_POINT = 2**48
_WEIGHTED = {
    OperationClass.CONV,
    OperationClass.POINTWISE,
    OperationClass.GROUPED,
    OperationClass.DEPTHWISE,
    OperationClass.DENSE,
}


def is_rounded(operand: Operand) -> bool:
    return operand.is_quantized or operand.dtype.kind == "f"


def decides(op: Operation) -> bool:
    """Whether an error in an input's last digit can change an index, a truth value or a ranking.

    No tolerance covers that, so such an operation is only judged on exact inputs.
    """
    if op.type.name.endswith(("SHAPE", "RANK")):
        return False
    is_discrete = "DETECTION" in op.type.name or not all(map(is_rounded, op.outputs))
    return is_discrete and any(is_rounded(o) for o in op.inputs if o.is_variable)


def only_moves(op: Operation) -> bool:
    """Whether its results are copies of its inputs' elements."""
    scales = {o.scale for o in (*op.inputs, *op.outputs) if o.is_quantized}
    return _work(op)[0] is OperationClass.MOVEMENT and len(scales) <= 1


def is_dead(op: Operation, output: Operand) -> bool:
    """Whether a converter saw only zeros there, and chose a scale at which every step means zero.

    No fixed-point multiplier reaches that scale, so kernels store anything.
    """
    finest = min((o.scale for o in op.inputs if o.is_quantized and o.scale), default=0)
    return output.is_quantized and 0 < output.scale * _BEYOND_FIXED_POINT < finest


def is_recurrent(op: Operation) -> bool:
    return op.declaration.cost is RECURRENT


def is_approximated(op: Operation) -> bool:
    """Whether drivers compute it from tables or polynomials, whose errors are not relative."""
    return _work(op)[0] is OperationClass.NONLINEAR or is_recurrent(op)


def is_hybrid(op: Operation) -> bool:
    """Whether it multiplies floats by quantised weights, and may quantise the floats to do so."""
    if op.output.dtype.kind != "f" or _work(op)[0] not in _WEIGHTED:
        return False
    return any(o.is_quantized and not (o.blocks and o.blocks.weight_only) for o in op.inputs)


def terms_of(op: Operation) -> int:
    """About how many terms are added up for each result."""
    kind, operations = _work(op)
    each = operations // max(op.output.size, 1)
    if kind in _WEIGHTED:
        return each // 2
    if kind is OperationClass.REDUCE and each == 1:
        # A running sum has as many results as terms.
        return max(op.output.nominal_shape, default=1)
    return each if kind in (OperationClass.REDUCE, OperationClass.POOL) else 1


def _work(op: Operation) -> tuple[OperationClass, int]:
    kind, count = op.declaration.cost(Sizes(op.inputs, op.outputs, op.args, channel_multiple=1))
    return kind.broad, count
