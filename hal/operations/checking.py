"""Applying a declaration to operands: validation, shape inference and the feature level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from hal.enums import FeatureLevel, OperandLifeTime, OperandType
from hal.errors import BadInput, InvalidModel
from hal.model.operand import Operand, PartialShape, format_shape
from hal.model.unknown import UNKNOWN, NotYetKnown
from hal.operations.parameters import FLOAT_SCALAR, Role, float_scalar_type
from hal.operations.rules import OutputRequest, Rules, check_request_met
from hal.operations.signature import Parameter
from hal.operations.table import TWIN_VENDOR, Declaration, OperationKind
from hal.operations.type_sets import BLOCKS, EXTENSION_TYPES, V1_2, level_of_type

_OUTSIDE_NNAPI = EXTENSION_TYPES | BLOCKS


class Arguments(SimpleNamespace):
    """An operation's inputs by the names in its declaration, as in `op.args.stride`.

    Tensors are operands, or None where omitted. Attributes are Python values; one that only the
    execution supplies has a placeholder until then, which prints as `?`.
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
    rules, arguments, spans = _begin(Rules, declaration, inputs, outputs)
    shapes = _apply_rule(declaration, rules, arguments)
    if isinstance(outputs, OutputRequest):
        if not rules.outputs:
            raise InvalidModel("its outputs are not yet known", hint="describe them in `outputs`")
        check_request_met(outputs, rules.outputs)
        outputs = rules.outputs
    if shapes is not None:
        outputs = [_with_inferred_shape(outputs[i], shape, i) for i, shape in enumerate(shapes)]
    for output in outputs:
        rules.since(level_of_type(output.type))
    return Checked(Arguments(**arguments), spans, tuple(outputs), rules.level, shapes is not None)


def check_types(
    declaration: Declaration, inputs: Sequence[Operand], outputs: Sequence[Operand]
) -> None:
    """Check the number and the types of the operands, whatever their shapes and values will be."""
    inputs, outputs = ([_bare(operand) for operand in side] for side in (inputs, outputs))
    rules, arguments, _ = _begin(_TypeRules, declaration, inputs, outputs)
    # A rule states its outputs before anything can make it wait, unless a value counts them.
    if _apply_rule(declaration, rules, arguments) is None and rules.outputs:
        _check_given_outputs(rules)


class _TypeRules(Rules):
    def quantization(self, operand: Operand, scale: float, zero_point: int) -> None:
        pass


def _bare(operand: Operand) -> Operand:
    """The operand as a variable of its type. The scale of a bias is unknown too."""
    return operand.evolved(
        shape=None if operand.is_tensor else operand.shape,
        scale=UNKNOWN if operand.type is OperandType.TENSOR_INT32 else operand.scale,
        value=None,
        lifetime=OperandLifeTime.TEMPORARY_VARIABLE,
    )


def _begin(
    kind: type[Rules],
    declaration: Declaration,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand] | OutputRequest,
) -> tuple[Rules, dict[str, Any], dict[str, slice]]:
    """What precedes an operation's own rule: decoding, and the rules that all of them share."""
    parameters = declaration.signature.parameters
    spans = {
        parameter.name: span
        for parameter, span in zip(parameters, declaration.signature.match(inputs), strict=False)
    }
    rules = kind(inputs, outputs, spans, widened=declaration.name.startswith(f"{TWIN_VENDOR}."))
    arguments = {p.name: _decode(p, spans.get(p.name), rules) for p in parameters}
    _check_shared_rules(declaration, arguments, spans, rules)
    return rules, arguments, spans


def _apply_rule(
    declaration: Declaration, rules: Rules, arguments: Mapping[str, Any]
) -> list[PartialShape] | None:
    """The outputs' shapes, or None if the rest of the rule has to wait for the execution."""
    try:
        shapes = _as_shapes(declaration.rule(rules, **arguments))
    except NotYetKnown:
        return None
    _check_output_count(declaration, rules, shapes)
    return shapes


def _as_shapes(result: Any) -> list[PartialShape]:
    """Each output's shape, from what a declaration returns: one shape, or a sequence of them."""
    if type(result) is tuple and set(map(type, result)) == {int}:
        return [result]
    items = [] if result is None else list(result)
    if not items:
        return [_as_shape(result)]
    # (None, None) is one shape of two unknown sizes, and [None, None] two unknown shapes.
    lists_unknown_shapes = isinstance(result, list) and all(item is None for item in items)
    is_several = lists_unknown_shapes or any(isinstance(item, list | tuple) for item in items)
    return [_as_shape(shape) for shape in (items if is_several else [result])]


def _as_shape(sizes: Sequence[int | None] | None) -> PartialShape:
    if sizes is None:
        return None
    return tuple(None if size is None or size is UNKNOWN else int(size) for size in sizes)


def _decode(parameter: Parameter, span: slice | None, rules: Rules) -> Any:
    codec = parameter.codec
    if span is None:
        return parameter.default
    operands = rules.inputs[span]
    for operand in () if codec.omittable else operands:
        if operand.is_omitted:
            rules.require(False, "cannot be omitted", operand)
    try:
        return codec.decode(operands)
    except NotYetKnown:
        return UNKNOWN
    except BadInput as error:
        raise InvalidModel(
            f"`{parameter.name}` (input {span.start}): {error}", hint=error.hint
        ) from None


def _check_shared_rules(
    declaration: Declaration, arguments: Mapping[str, Any], spans: Mapping[str, slice], rules: Rules
) -> None:
    """The rules on types and levels that all operations share."""
    rules.since(declaration.level)
    lead = _main_tensor(declaration, spans, rules.inputs)
    if lead is not None and lead.is_tensor:
        if lead.type not in declaration.levels:
            rules.type(lead, frozenset(declaration.levels))
        rules.since(declaration.levels[lead.type])

    for parameter in declaration.signature.parameters:
        if parameter.optional:
            if parameter.name not in spans or _is_left_at_default(parameter, arguments):
                continue
            # Optional trailing operands arrived with HAL 1.2.
            rules.since(V1_2)
        for operand in rules.inputs[spans[parameter.name]]:
            if operand.is_omitted:
                continue
            rules.since(level_of_type(operand.type))
            if operand.type in _OUTSIDE_NNAPI and declaration.kind is OperationKind.NNAPI:
                rules.require(False, f"is {operand.type.name}, which NNAPI lacks", operand)
            if parameter.codec.matches_precision and operand.type in FLOAT_SCALAR and lead:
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
    if value is UNKNOWN:
        return False
    if parameter.codec.role is not Role.ATTRIBUTE:
        return value is None
    return bool(value == parameter.default)


def _check_output_count(
    declaration: Declaration, rules: Rules, shapes: Sequence[PartialShape]
) -> None:
    expected = len(rules.outputs)
    if len(shapes) != expected:
        raise TypeError(
            f"the declaration of {declaration.name} must call `rules.output` once for each shape "
            f"that it returns, but the calls number {expected} and the shapes {len(shapes)}"
        )
    _check_given_outputs(rules)


def _check_given_outputs(rules: Rules) -> None:
    expected, given = len(rules.outputs), rules.output_count
    if given is not None and given != expected:
        raise InvalidModel(f"must have {expected} output{'s' * (expected != 1)}, not {given}")


def _with_inferred_shape(output: Operand, shape: PartialShape, position: int) -> Operand:
    if shape is None or shape == output.shape or not output.is_tensor:
        return output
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
