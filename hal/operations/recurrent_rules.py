"""Rules that the recurrent operations share."""

from enum import IntEnum

from hal.enums import OperandType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN, NotYetKnown
from hal.operations.requirements import check_tensor, may_be_omitted
from hal.operations.rules import Rules
from hal.operations.type_sets import INT8_WEIGHTS, V1_3, TypeSet, join_or


class RecurrentActivation(IntEnum):
    """The fused activations, and two more that only recurrent operations have."""

    NONE = 0
    RELU = 1
    RELU1 = 2
    RELU6 = 3
    TANH = 4
    SIGMOID = 6


def weight_types(rules: Rules, x: Operand, asymmetric_quantize_inputs: bool) -> TypeSet:
    """The types of the matrices that multiply the float `x`. Only a twin's can be 8-bit."""
    rules.nnapi(asymmetric_quantize_inputs == 0, "NNAPI has no `asymmetric_quantize_inputs`")
    # Said before any rule that may have to wait, as it decides between an operation and its twin.
    for operand in rules.inputs:
        if operand.is_tensor and not operand.is_omitted:
            fits = operand.type is x.type or (may_be_omitted(operand) and not operand.is_quantized)
            rules.nnapi(fits, f"must be {x.type.name}, not {operand.type.name}", operand)
    hybrid = rules.widened and x.type is OperandType.TENSOR_FLOAT32
    return INT8_WEIGHTS | {x.type} if hybrid else frozenset({x.type})


def sequence_outputs(rules: Rules, x: Operand, sequences: int, states: int) -> int:
    """State the output sequences, and the final states if they are wanted. Gives their number."""
    count = rules.output_count or sequences
    # If only the execution says whether two sequences are merged, there may be one or two.
    choices = (1, 2) if sequences is UNKNOWN else (sequences,)
    allowed = [*choices, *(choice + states for choice in choices)]
    message = f"must have {join_or([str(number) for number in allowed])} outputs, not {count}"
    rules.require(count in allowed, message)
    for _ in range(count):
        rules.output(x.type)
    rules.since(V1_3, when=count > states)
    return count


def batch_size(rules: Rules, x: Operand, time_major: int) -> int:
    rules.rank(x, 3)
    return x.dims[1] if time_major else x.dims[0]


def backward_and_aux_sizes(
    rules: Rules,
    x: Operand,
    aux_x: Operand | None,
    aux_weights: tuple[Operand | None, Operand | None],
) -> tuple[int, int]:
    """The depth of what a backward layer reads, and of what auxiliary weights multiply.

    An auxiliary input without weights of its own takes the place of `x` for the backward layer.
    """
    if any(map(may_be_omitted, aux_weights)):
        return UNKNOWN, UNKNOWN
    forward, backward = (weights is not None for weights in aux_weights)
    rules.require(forward == backward, "needs auxiliary weights for both directions or neither")
    if aux_x is None:
        rules.require(not forward, "has auxiliary weights but no `aux_x`")
        return x.dims[2], UNKNOWN
    if may_be_omitted(aux_x) and not forward:
        raise NotYetKnown
    check_tensor(rules, aux_x, x.type, (*x.dims[:2], UNKNOWN))
    return (x if forward else aux_x).dims[2], aux_x.dims[2]


def bidirectional_shapes(x: Operand, forward: int, backward: int, merge: bool) -> list[Shape]:
    depths = [forward + backward] if merge else [forward, backward]
    return [(*x.dims[:2], depth) for depth in depths]
