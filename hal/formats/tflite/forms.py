"""How a builtin's inputs and options spell a HAL operation's parameters, in both directions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from hal.enums import OperandType
from hal.errors import InvalidModel
from hal.formats.tflite.schema import option_fields, option_table
from hal.model import Operand
from hal.operations import INT_TENSOR, Declaration, PairCodec, Parameter, Role, declaration_of

Fields = str | tuple[str, ...]
"""The option that holds a parameter, or those that hold its value for each axis."""

# Any other parameter is held by the option of the same name.
_USUAL_FIELDS: dict[str, Fields] = {
    "activation": "fused_activation_function",
    "stride": ("stride_h", "stride_w"),
    "dilation": ("dilation_h_factor", "dilation_w_factor"),
    "size": ("filter_height", "filter_width"),
    "projection_clip": "proj_clip",
}
_HAL_NAMES = {"RELU_N1_TO_1": "RELU1"}
_FILE_NAMES = {ours: theirs for theirs, ours in _HAL_NAMES.items()}


@dataclass(frozen=True)
class Form:
    """One way in which a builtin and a HAL operation say the same thing."""

    builtin: str
    operation: str
    inputs: str = ""
    """The parameters that the builtin's inputs hold, in order. By default, all its tensors."""
    _: KW_ONLY
    renamed: Mapping[str, Fields] = field(default_factory=dict)
    """The options that hold parameters under other names."""
    only: Mapping[str, Any] = field(default_factory=dict)
    """The values of the options for which the operation has no parameter."""

    @cached_property
    def declaration(self) -> Declaration:
        return declaration_of(self.operation)

    @cached_property
    def option_parameters(self) -> list[tuple[Parameter, Fields]]:
        table = option_table(self.builtin)
        available = {*(option_fields(table) if table else ()), *self.renamed.values()}
        spellings = {**_USUAL_FIELDS, **self.renamed}
        pairs = [(p, spellings.get(p.name, p.name)) for p in self.declaration.signature.parameters]
        return [
            (parameter, fields)
            for parameter, fields in pairs
            if available.issuperset([fields] if isinstance(fields, str) else fields)
        ]

    @cached_property
    def input_parameters(self) -> list[Parameter]:
        parameters = {p.name: p for p in self.declaration.signature.parameters}
        if self.inputs:
            return [parameters[name] for name in self.inputs.split()]
        return [
            parameter
            for parameter in parameters.values()
            if parameter.codec.role is not Role.ATTRIBUTE or _takes_tensor(parameter)
        ]

    def arguments(
        self, inputs: Sequence[Operand | None], options: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The operation's arguments for a builtin with these inputs and options."""
        for name, needed in self.only.items():
            if options[name] != needed:
                raise InvalidModel(f"its option `{name}` must be {needed}, not {options[name]}")
        remaining = iter(inputs)
        arguments = {p.name: _read_input(p, remaining) for p in self.input_parameters}
        if any(operand is not None for operand in remaining):
            raise InvalidModel(f"it cannot have {len(inputs)} inputs")
        for parameter, fields in self.option_parameters:
            if isinstance(fields, tuple):
                arguments[parameter.name] = tuple(options[name] for name in fields)
            elif fields in options:
                arguments[parameter.name] = _HAL_NAMES.get(options[fields], options[fields])
        # Leaving out trailing operands keeps the feature level as low as it can be.
        for parameter in self.declaration.signature.parameters:
            if parameter.optional and _is_default(parameter, arguments.get(parameter.name)):
                arguments.pop(parameter.name, None)
        return arguments

    def spelling(self, arguments: Mapping[str, Any]) -> tuple[list[Operand | None], dict[str, Any]]:
        """The builtin's inputs and options for an operation with these arguments."""
        spelt = {p.name for p in self.input_parameters} | {
            p.name for p, _ in self.option_parameters
        }
        for parameter in self.declaration.signature.parameters:
            value = arguments.get(parameter.name)
            if parameter.name not in spelt and not _is_default(parameter, value):
                shown = value.name if isinstance(value, IntEnum) else value
                raise InvalidModel(f"LiteRT's {self.builtin} cannot have {parameter.name}={shown}")
        inputs = [x for p in self.input_parameters for x in _write_input(p, arguments[p.name])]
        options = dict(self.only)
        for parameter, fields in self.option_parameters:
            value = arguments[parameter.name]
            if isinstance(fields, tuple):
                options.update(zip(fields, value, strict=True))
            elif isinstance(value, IntEnum):
                options[fields] = _FILE_NAMES.get(value.name, value.name)
            else:
                options[fields] = value
        return inputs, options


def _is_default(parameter: Parameter, value: Any) -> bool:
    if isinstance(parameter.codec, PairCodec) and value is not None:
        return bool(np.all(np.equal(value, parameter.default)))
    if isinstance(value, tuple) and all(item is None for item in value):
        return True
    return value is None or bool(value == parameter.default)


def _takes_tensor(parameter: Parameter) -> bool:
    return (INT_TENSOR,) in parameter.codec.forms


def _group_size(parameter: Parameter) -> int:
    """How many tensors spell it, such as one for each gate of an LSTM."""
    return 1 if parameter.codec.role is Role.ATTRIBUTE else len(parameter.codec.forms[0])


def _read_input(parameter: Parameter, remaining: Iterator[Operand | None]) -> Any:
    codec = parameter.codec
    if codec.variadic:
        return list(remaining)
    if _group_size(parameter) > 1:
        return tuple(next(remaining, None) for _ in range(_group_size(parameter)))
    operand = next(remaining, None)
    if operand is None or codec.role is not Role.ATTRIBUTE:
        return operand
    if not _takes_tensor(parameter):
        if operand.value is None or operand.size != 1:
            raise InvalidModel(f"`{parameter.name}` must be a constant with one element")
        return operand.value.item()
    if operand.value is None or operand.dtype.kind != "i":
        return operand
    # As plain numbers they become int32, which NNAPI needs, whatever the file's type.
    bounds = np.iinfo(np.int32)
    return np.clip(operand.value, bounds.min, bounds.max).astype(np.int32)


def _write_input(parameter: Parameter, value: Any) -> list[Operand | None]:
    if parameter.codec.variadic:
        return list(value)
    if _group_size(parameter) > 1:
        return [None] * _group_size(parameter) if value is None else list(value)
    if value is None or isinstance(value, Operand):
        return [value]
    return [Operand(OperandType.TENSOR_INT32, value=np.asarray(value, np.int64))]
