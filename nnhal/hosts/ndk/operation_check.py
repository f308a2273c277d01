"""What `addOperation` can refuse at once."""

from collections.abc import Sequence

from hal import Declaration, InvalidModel, Operand, OperandLifeTime, OperandType
from hal.operations import check_operation


def check_signature(
    declaration: Declaration, inputs: Sequence[Operand], outputs: Sequence[Operand]
) -> None:
    """Check counts, types, ranks and quantisation. As on Android, sizes and values wait."""
    spans = declaration.signature.match(inputs)
    if not outputs:
        raise InvalidModel("an operation needs at least one output")
    if any(map(_is_incomplete, inputs)):
        return
    unsized_outputs = [_unsized(operand) for operand in outputs]
    as_they_stand = [_unsized(operand) for operand in inputs]
    try:
        check_operation(declaration, as_they_stand, unsized_outputs)
    except InvalidModel as error:
        # An optional input may yet be omitted or given a value, so any mixture has to pass.
        all_present = list(as_they_stand)
        for parameter, span in zip(declaration.signature.parameters, spans, strict=False):
            if parameter.codec.omittable:
                all_present[span] = map(_present, all_present[span])
        try:
            check_operation(declaration, all_present, unsized_outputs)
        except InvalidModel:
            raise error from None


def _is_incomplete(operand: Operand) -> bool:
    if operand.type is OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
        return not operand.channel_scales
    return operand.type is OperandType.SUBGRAPH and operand.subgraph is None


def _unsized(operand: Operand) -> Operand:
    return operand.evolved(shape=operand.shape and (None,) * len(operand.shape))


def _present(operand: Operand) -> Operand:
    shape = None if operand.is_tensor else operand.shape
    return operand.evolved(shape=shape, lifetime=OperandLifeTime.TEMPORARY_VARIABLE)
