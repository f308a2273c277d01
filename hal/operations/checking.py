"""Applying a declaration to operands: validation, shape inference and the feature level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from hal.enums import FeatureLevel, OperandType
from hal.errors import BadInput, InvalidModel
from hal.operand import Operand, format_shape
from hal.operations.parameters import FloatCodec, Role, float_scalar_type
from hal.operations.rules import OutputRequest, Rules
from hal.operations.signature import Parameter
from hal.operations.table import TWIN_VENDOR, Declaration, OperationKind
from hal.operations.type_sets import EXTENSION_TYPES, V1_2, level_of_type
from hal.unknown import UNKNOWN, NotYetKnown


class Arguments(SimpleNamespace):
    """An operation's inputs by the names in its declaration, as in `op.args.stride`.

    Tensors are operands, or None where omitted. Attributes are Python values.
    """

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("an operation's arguments cannot be changed")


class Checked(NamedTuple):
    args: Arguments
    spans: Mapping[str, slice]
    outputs: tuple[Operand, ...]
    level: FeatureLevel
    complete: bool
    """False if some rules have to wait for the execution."""


def check_operation(
    declaration: Declaration,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand] | OutputRequest,
) -> Checked:
    """Validate an operation, and give its outputs with all that can be inferred of their shapes."""
    parameters = declaration.signature.parameters
    spans = {
        parameter.name: span
        for parameter, span in zip(parameters, declaration.signature.match(inputs), strict=False)
    }
    rules = Rules(inputs, outputs, spans, widened=declaration.name.startswith(f"{TWIN_VENDOR}."))
    arguments = {p.name: _decode(p, spans.get(p.name), rules) for p in parameters}
    _check_types(declaration, arguments, spans, rules)

    try:
        result = declaration.rule(rules, **arguments)
    except NotYetKnown:
        complete = False
        shapes: list[Any] = []
    else:
        complete = True
        shapes = result if isinstance(result, list) else [result]
        _check_output_count(rules)

    stated = rules.outputs
    if not isinstance(outputs, OutputRequest):
        stated = list(outputs)
    shaped = list(stated)
    for position, shape in enumerate(shapes[: len(stated)]):
        shaped[position] = _with_inferred_shape(stated[position], shape, position)
    for output in shaped:
        rules.since(level_of_type(output.type))
    return Checked(Arguments(**arguments), spans, tuple(shaped), rules.level, complete)


def _decode(parameter: Parameter, span: slice | None, rules: Rules) -> Any:
    codec = parameter.codec
    if span is None:
        return parameter.default
    operands = rules.inputs[span]
    for operand in operands:
        rules.require(codec.omittable or not operand.is_omitted, "cannot be omitted", operand)
    try:
        return codec.decode(operands)
    except NotYetKnown:
        return UNKNOWN
    except BadInput as error:
        raise InvalidModel(
            f"`{parameter.name}` (input {span.start}): {error}", hint=error.hint
        ) from None


def _check_types(
    declaration: Declaration, arguments: Mapping[str, Any], spans: Mapping[str, slice], rules: Rules
) -> None:
    """The rules on types and levels that all operations share."""
    rules.since(declaration.level)
    lead = _main_tensor(declaration, spans, rules.inputs)
    if lead is not None and lead.is_tensor:
        rules.type(lead, frozenset(declaration.levels))
        rules.since(declaration.levels[lead.type])

    for parameter in declaration.signature.parameters:
        if parameter.name not in spans or _is_left_at_default(parameter, arguments):
            continue
        # Optional trailing operands arrived with HAL 1.2.
        rules.since(V1_2, when=parameter.optional)
        for operand in rules.inputs[spans[parameter.name]]:
            if operand.is_omitted:
                continue
            rules.since(level_of_type(operand.type))
            if declaration.kind is OperationKind.NNAPI and operand.type in EXTENSION_TYPES:
                rules.require(False, f"is {operand.type.name}, which NNAPI lacks", operand)
            if isinstance(parameter.codec, FloatCodec) and lead is not None:
                rules.type(operand, float_scalar_type(lead.type))


def _main_tensor(
    declaration: Declaration, spans: Mapping[str, slice], inputs: Sequence[Operand]
) -> Operand | None:
    if declaration.typed_by is None or declaration.typed_by not in spans:
        return None
    return next(iter(inputs[spans[declaration.typed_by]]), None)


def _is_left_at_default(parameter: Parameter, arguments: Mapping[str, Any]) -> bool:
    """Android strips such trailing operands, so they do not raise the feature level."""
    value = arguments[parameter.name]
    if not parameter.optional or value is UNKNOWN:
        return False
    if parameter.codec.role is not Role.ATTRIBUTE:
        return value is None
    return bool(value == parameter.default)


def _check_output_count(rules: Rules) -> None:
    expected, given = len(rules.outputs), rules.output_count
    if given is not None and given != expected:
        raise InvalidModel(f"must have {expected} output{'s' * (expected != 1)}, not {given}")


def _with_inferred_shape(output: Operand, inferred: Sequence[int] | None, position: int) -> Operand:
    if inferred is None or output.type is OperandType.OEM or not output.is_tensor:
        return output
    shape = tuple(None if size is UNKNOWN else int(size) for size in inferred)
    if not output.accepts_shape(shape):
        raise InvalidModel(
            f"output {position} is declared with shape {format_shape(output.shape)}, "
            f"but the inputs give {format_shape(shape)}"
        )
    if output.shape is not None:
        pairs = zip(shape, output.shape, strict=True)
        shape = tuple(declared if size is None else size for size, declared in pairs)
    if shape == output.shape:
        return output
    shaped = output.evolved(shape=shape)
    shaped.check_size()
    return shaped
