"""What Android refuses at `addOperation`. An operation's other rules wait for the execution.

That is the count and the types of the operands, which the declaration knows, and for some
operations a few ranks, sizes and scales, which are listed here.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from hal import Declaration, InvalidModel, Operand, OperandType
from hal import OperationType as Op
from hal.operations import AnyOperationType, check_operation, check_types

Operands = Sequence[Operand]

_HIGHEST_RANK = 4


def check_signature(declaration: Declaration, inputs: Operands, outputs: Operands) -> None:
    spans = declaration.signature.match(inputs)
    for parameter in declaration.signature.parameters[: len(spans)]:
        # The declarations let this one through while it is false.
        _require(parameter.name != "asymmetric_quantize_inputs", "has too many inputs")
    _require(bool(outputs), "an operation needs at least one output")
    if declaration.type in (Op.IF, Op.WHILE):
        _check_control_flow(declaration, inputs, outputs)
        return
    check_types(declaration, inputs, outputs)
    for check in _EARLY_CHECKS.get(declaration.type, ()):
        check(inputs, outputs[0])


def _check_control_flow(declaration: Declaration, inputs: Operands, outputs: Operands) -> None:
    for position, operand in enumerate(inputs):
        is_empty = operand.type is OperandType.SUBGRAPH and operand.subgraph is None
        _require(not is_empty, f"input {position} has not been given its model")
    args = check_operation(declaration, inputs, outputs).args
    condition = args.condition if declaration.type is Op.IF else args.condition_graph.outputs[0]
    _require(condition.shape == (1,), f"the condition must have shape [1], but is {condition}")


def _low_rank(inputs: Operands, output: Operand) -> None:
    x = inputs[0]
    _require((x.rank or 0) <= _HIGHEST_RANK, f"{x} must have rank {_HIGHEST_RANK} or less")


def _low_ranks(inputs: Operands, output: Operand) -> None:
    for x in inputs:
        _low_rank([x], output)


def _low_ranks_if_both_known(inputs: Operands, output: Operand) -> None:
    if inputs[0].rank and inputs[1].rank:
        _low_ranks(inputs, output)


def _channel_scales(inputs: Operands, output: Operand) -> None:
    weights = inputs[1]
    if weights.type is OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL and not weights.channel_scales:
        hint = "call ANeuralNetworksModel_setOperandSymmPerChannelQuantParams first"
        raise InvalidModel("the filter (input 1) has no channel scales", hint=hint)


def _convolution_ranks(inputs: Operands, output: Operand) -> None:
    for operand in inputs[:2]:
        _require_shape(operand, (None,) * 4)


def _dense_shapes(inputs: Operands, output: Operand) -> None:
    x, weights, bias = inputs[:3]
    if x.shape and weights.shape and bias.shape:
        _require(2 <= len(x.shape) <= _HIGHEST_RANK, f"{x} must have rank 2, 3 or 4")
        _require_shape(weights, (None, None))
        units, depth = weights.shape
        _require_shape(bias, (units,))
        elements = math.prod(size or 0 for size in x.shape)
        _require(not depth or elements % depth == 0, f"{x} does not divide into rows of {depth}")


def _cast_shapes(inputs: Operands, output: Operand) -> None:
    if inputs[0].shape and output.is_sized:
        _require(inputs[0].shape == output.shape, f"cannot make {output} from {inputs[0]}")


def _copied(inputs: Operands, output: Operand) -> None:
    """The output has the rank and the quantisation of the first input."""
    x = inputs[0]
    _require_same_quantization(x, output)
    _require_shape(output, x.shape and (None,) * len(x.shape))


def _mirror_paddings(inputs: Operands, output: Operand) -> None:
    _require_shape(inputs[1], (inputs[0].rank, 2))


def _reverse_axis(inputs: Operands, output: Operand) -> None:
    _require_shape(inputs[1], (1,))


def _packed(inputs: Operands, output: Operand) -> None:
    tensors = inputs[1:]
    for x in tensors:
        _require_same_quantization(x, output)
    ranks = {(output.rank or 1) - 1, *(x.rank or 0 for x in tensors)} - {0}
    _require(len(ranks) <= 1, "the tensors must have one rank, and the output one axis more")


def _require_same_quantization(x: Operand, output: Operand) -> None:
    same = (x.scale, x.zero_point) == (output.scale, output.zero_point)
    _require(same or not x.is_quantized, f"{output} must be quantised as {x} is")


def _require_shape(operand: Operand, shape: tuple[int | None, ...] | None) -> None:
    if shape is not None:
        _require(operand.accepts_shape(shape), f"{operand} must be {operand.evolved(shape=shape)}")


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise InvalidModel(message)


# fmt: off
_OF_LOW_RANK = (
    Op.CHANNEL_SHUFFLE, Op.DEQUANTIZE, Op.FLOOR, Op.L2_NORMALIZATION,
    Op.LOCAL_RESPONSE_NORMALIZATION, Op.LOGISTIC, Op.MEAN, Op.PAD, Op.PAD_V2, Op.REDUCE_ALL,
    Op.REDUCE_ANY, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.REDUCE_PROD, Op.REDUCE_SUM, Op.RELU, Op.RELU1,
    Op.RELU6, Op.RESHAPE, Op.SOFTMAX, Op.SQUEEZE, Op.STRIDED_SLICE, Op.TANH, Op.TRANSPOSE,
)
# fmt: on
_EARLY_CHECKS: Mapping[AnyOperationType, Sequence[Callable[[Operands, Operand], None]]] = {
    **dict.fromkeys(_OF_LOW_RANK, (_low_rank,)),
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL, Op.DIV), (_low_ranks_if_both_known,)),
    Op.CAST: (_cast_shapes,),
    Op.CONCATENATION: (_low_ranks,),
    Op.CONV_2D: (_channel_scales, _convolution_ranks),
    Op.DEPTHWISE_CONV_2D: (_channel_scales,),
    Op.FULLY_CONNECTED: (_dense_shapes,),
    Op.GROUPED_CONV_2D: (_channel_scales,),
    Op.MIRROR_PAD: (_copied, _mirror_paddings),
    Op.PACK: (_packed,),
    Op.REVERSE: (_copied, _reverse_axis),
    Op.TRANSPOSE_CONV_2D: (_channel_scales,),
}
