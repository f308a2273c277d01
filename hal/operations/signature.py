"""An operation's parameters, and the matching of an operand list against them."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_type_hints

from hal.enums import OperandType
from hal.errors import BadInput, InvalidModel
from hal.model.operand import Operand
from hal.operations.parameters import Codec, Form, Role, codec_for
from hal.operations.type_sets import TypeSet, describe_types, join_or

NO_DEFAULT = inspect.Parameter.empty

_BUILDER_ARGUMENTS = ("out_type", "out_scale", "out_zero_point", "outputs")
_ANNOTATIONS = (
    "Operand, Weights or tuple[int, ...], each with or without `| None`; "
    "tuple[Operand, ...]; int, float, bool or an IntEnum"
)


@dataclass(frozen=True)
class Parameter:
    name: str
    codec: Codec
    default: Any
    optional: bool
    """Whether the operand list may end before it. Declarations write these after a `*`."""


Spans = tuple[slice, ...]
"""Which operands spell each parameter; optional parameters that are absent have no span."""


class Signature:
    """The parameters of a declaration, read from its function after the leading `rules`."""

    def __init__(self, function: Callable[..., object]) -> None:
        annotations = get_type_hints(function, include_extras=True)
        declared = list(inspect.signature(function).parameters.values())
        if not declared or codec_for(annotations.get(declared[0].name)):
            raise TypeError("a declaration's first parameter must be `rules`")
        self.parameters = tuple(_parameter(p, annotations.get(p.name)) for p in declared[1:])
        if sum(parameter.codec.variadic for parameter in self.parameters) > 1:
            raise TypeError("a declaration can have only one list of tensors")
        self.data = tuple(p for p in self.parameters if p.codec.role is Role.DATA)
        """The tensors that a configured kernel gets at each execution."""
        self.python = inspect.Signature(declared[1:])
        """The parameters as a builder's method takes them."""
        self._matched: dict[tuple[OperandType, ...], Spans] = {}

    def match(self, operands: Sequence[Operand]) -> Spans:
        """Find the form that these operands are in, from their types alone."""
        types = tuple([operand.type for operand in operands])
        if types not in self._matched:
            self._matched[types] = self._search(types)
        return self._matched[types]

    def bind(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """A builder's arguments by parameter name, without those left at their defaults."""
        try:
            return self.python.bind(*args, **kwargs).arguments
        except TypeError as error:
            names = ", ".join(parameter.name for parameter in self.parameters)
            hint = f"it takes {names}, and for the output out_type, out_scale and out_zero_point"
            raise InvalidModel(str(error), hint=hint) from None

    def encode(self, arguments: Mapping[str, Any], lead: OperandType | None) -> list[Operand]:
        """The shortest operand list that spells `arguments`."""
        parameters = list(self.parameters)
        while parameters and parameters[-1].optional and parameters[-1].name not in arguments:
            parameters.pop()
        operands: list[Operand] = []
        for parameter in parameters:
            value = arguments.get(parameter.name, parameter.default)
            operands += _encode(parameter, value, lead)
        return operands

    def _search(self, types: tuple[OperandType, ...]) -> Spans:
        mismatches: list[tuple[int, str, TypeSet]] = []
        for forms in self._spellings(len(types)):
            slots = [
                (parameter.name, allowed)
                for parameter, form in zip(self.parameters, forms, strict=False)
                for allowed in form
            ]
            if len(slots) != len(types):
                continue
            wrong = [(i, *slot) for i, slot in enumerate(slots) if types[i] not in slot[1]]
            if not wrong:
                ends = list(itertools.accumulate(len(form) for form in forms))
                return tuple(map(slice, [0, *ends], ends))
            mismatches.append(wrong[0])
        if not mismatches:
            noun = "input" if self._counts() == "1" else "inputs"
            raise InvalidModel(
                f"takes {self._counts()} {noun}, not {len(types)}", hint=self._operand_order()
            )
        # The form that fitted longest is most likely the one that was meant.
        position, name, allowed = max(mismatches, key=lambda mismatch: mismatch[0])
        raise InvalidModel(
            f"`{name}` (input {position}) must be {describe_types(allowed)}, "
            f"not {types[position].name}"
        )

    def _spellings(self, count: int) -> Iterator[tuple[Form, ...]]:
        """Every choice of a form for each parameter, a list taking up what `count` leaves."""
        required = sum(not parameter.optional for parameter in self.parameters)
        for length in range(required, len(self.parameters) + 1):
            codecs = [parameter.codec for parameter in self.parameters[:length]]
            for forms in itertools.product(*(codec.forms for codec in codecs)):
                pairs = list(zip(codecs, forms, strict=True))
                spare = count - sum(len(form) for codec, form in pairs if not codec.variadic)
                yield tuple(form * spare if codec.variadic else form for codec, form in pairs)

    def _counts(self) -> str:
        counts = sorted({sum(map(len, forms)) for forms in self._spellings(0)})
        if any(parameter.codec.variadic for parameter in self.parameters):
            return f"at least {counts[0]}"
        return join_or([str(count) for count in counts])

    def _operand_order(self) -> str:
        required = [_with_operand_count(p) for p in self.parameters if not p.optional]
        optional = [_with_operand_count(p) for p in self.parameters if p.optional]
        rest = f", then optionally {', '.join(optional)}" if optional else ""
        return f"in order: {', '.join(required)}{rest}"


def _parameter(declared: inspect.Parameter, annotation: object) -> Parameter:
    name, optional = declared.name, declared.kind is declared.KEYWORD_ONLY
    codec = codec_for(annotation)
    if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
        raise TypeError(f"`{name}` must be a plain parameter; a list is `tuple[Operand, ...]`")
    if codec is None:
        raise TypeError(f"the parameter `{name}` must be annotated {_ANNOTATIONS}")
    if optional and declared.default is NO_DEFAULT:
        raise TypeError(f"the parameter `{name}` follows `*`, and so needs a default")
    if name in _BUILDER_ARGUMENTS:
        raise TypeError(f"a parameter cannot be called `{name}`, which is the builder's")
    return Parameter(name, codec, declared.default, optional)


def _with_operand_count(parameter: Parameter) -> str:
    if parameter.codec.variadic:
        return f"{parameter.name} (any number)"
    counts = sorted({len(form) for form in parameter.codec.forms})
    if counts == [1]:
        return parameter.name
    return f"{parameter.name} ({join_or([str(count) for count in counts])})"


def _encode(parameter: Parameter, value: Any, lead: OperandType | None) -> list[Operand]:
    if parameter.codec.role is Role.ATTRIBUTE:
        # An attribute can be computed by the model, in which case its operand is given.
        match value:
            case (Operand() as operand) | [Operand() as operand]:
                return [operand]
    try:
        return parameter.codec.encode(value, lead)
    except BadInput as error:
        raise InvalidModel(f"`{parameter.name}`: {error}", hint=error.hint) from None
    except (TypeError, ValueError):
        raise InvalidModel(
            f"`{parameter.name}` cannot be {value!r}", hint=f"it is {parameter.codec.label}"
        ) from None
