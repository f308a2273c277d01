"""Checking the operations of a draft. A network repeats a few forms, so each is checked once."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from hal.enums import OperandType
from hal.errors import InvalidModel
from hal.model import Operand
from hal.operations import (
    Declaration,
    OutputRequest,
    Role,
    check_operation,
    declaration_of,
    twin_of,
)

Outputs = Sequence[Operand] | OutputRequest


class Form(NamedTuple):
    """A valid operation: NNAPI's or its twin, its operand list, and what it gives."""

    declaration: Declaration
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]


class Checker:
    def __init__(self) -> None:
        self._seen: dict[Hashable, tuple[Form, list[int]]] = {}

    def form(self, name: str, arguments: Mapping[str, Any], outputs: Outputs, twin: bool) -> Form:
        declaration = declaration_of(name)
        settings, tensors = _settings_and_tensors(declaration, arguments)
        if settings is None:
            return _checked(declaration, arguments, outputs, twin)
        wanted = outputs if isinstance(outputs, OutputRequest) else tuple(map(_kind, outputs))
        key = (name, twin, settings, wanted, *map(_kind, tensors))
        if key not in self._seen:
            form = _checked(declaration, arguments, outputs, twin)
            places = [place for place, operand in enumerate(form.inputs) if operand in tensors]
            self._seen[key] = form, places
        form, places = self._seen[key]
        inputs = list(form.inputs)
        for place, tensor in zip(places, tensors, strict=True):
            inputs[place] = tensor
        return Form(form.declaration, inputs, form.outputs)


def _settings_and_tensors(
    declaration: Declaration, arguments: Mapping[str, Any]
) -> tuple[str | None, list[Operand]]:
    """All but the tensors as text, or None for a form that these two do not describe."""
    settings, tensors = [], []
    for parameter in declaration.signature.parameters:
        argument = arguments.get(parameter.name)
        if parameter.codec.role is Role.ATTRIBUTE:
            settings.append(argument)
            if not isinstance(argument, int | float | tuple | None):
                return None, []
        elif isinstance(argument, Operand) and not (argument.channel_scales or argument.blocks):
            tensors.append(argument)
        else:
            return None, []
    return repr(settings), tensors


def _kind(operand: Operand) -> Hashable:
    """No rule of an operation that is lowered to reads a tensor's elements."""
    scales = (operand.scale, operand.zero_point, operand.channel_scales, operand.channel_dim)
    return operand.type, operand.shape, operand.lifetime, operand.bits, scales


def _checked(
    declaration: Declaration, arguments: Mapping[str, Any], outputs: Outputs, twin: bool
) -> Form:
    wider, main_type = twin_of(declaration), _main_type(declaration, arguments)
    if main_type is not None and main_type not in (wider or declaration).levels:
        raise InvalidModel(f"nnhal has no {declaration.name} for {main_type.name}")
    inputs = declaration.signature.encode(arguments, main_type)
    # With an unknown rank, NNAPI's limits could be broken at execution.
    if wider is None or not (twin or any(o.shape is None and o.is_variable for o in inputs)):
        try:
            return Form(declaration, inputs, check_operation(declaration, inputs, outputs).outputs)
        except InvalidModel:
            if wider is None:
                raise
    return Form(wider, inputs, check_operation(wider, inputs, outputs).outputs)


def _main_type(declaration: Declaration, arguments: Mapping[str, Any]) -> OperandType | None:
    main = arguments.get(declaration.typed_by or "")
    if isinstance(main, list) and main:
        main = main[0]
    return main.type if isinstance(main, Operand) else None
