"""Checking parsed JSON and YAML against pydantic records, with errors that people can act on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, ValidationError
from pydantic_core import ErrorDetails, core_schema

from hal.errors import BadInput
from hal.names import parse_enum, suggest

KeyPath = tuple[str | int, ...]
Locator = Callable[[KeyPath], str | None]
"""Gives the "file:line" of a key."""

R = TypeVar("R", bound=BaseModel)

_MAX_SHOWN_CHARACTERS = 40
# By the type of pydantic's error, whose own message would name Python's types.
_EXPECTED = {
    **dict.fromkeys(("model_type", "dict_type"), "a mapping"),
    **dict.fromkeys(("list_type", "tuple_type", "set_type", "frozen_set_type"), "a list"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    "string_type": "text",
}


class Record(BaseModel):
    """A mapping in a user's file. A key that it does not know is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class FieldError(ValueError):
    """What a validator raises to add a hint, or to blame a key below the one being checked."""

    def __init__(self, message: str, hint: str | None = None, below: KeyPath = ()) -> None:
        super().__init__(message)
        self.hint = hint
        self.below = below


def parsed_by(
    parse: Callable[[Any], Any], write: Callable[[Any], Any], json_schema: dict[str, Any]
) -> GetPydanticSchema:
    """Annotates a field that is written as text, such as a name or a quantity with its unit."""

    def validate(value: object) -> Any:
        try:
            return parse(value)
        except BadInput as error:
            raise FieldError(error.message, error.hint) from None

    return GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(
            validate,
            serialization=core_schema.plain_serializer_function_ser_schema(write, when_used="json"),
        ),
        lambda *_: dict(json_schema),
    )


def named(enum: type[Enum]) -> GetPydanticSchema:
    """Annotates an enum field that is written by name, in any letter case."""

    def spelling(member: Enum) -> str:
        return member.value if isinstance(member.value, str) else member.name

    # Listing the names as examples lets editors complete them without refusing other spellings.
    schema = {"type": ["string", "integer"], "examples": [spelling(member) for member in enum]}
    return parsed_by(lambda value: parse_enum(enum, value), spelling, schema)


def validate_record(record: type[R], document: object, locate: Locator | None = None) -> R:
    """`document` as a `record`, or a `BadInput` for its most telling mistake."""
    try:
        return record.model_validate(document)
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the cause.
        details = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
        path, message, hint = _explain(record, details)
        places = [locate(path) if locate else None, format_path(path)]
        where = ": ".join(place for place in places if place)
        raise BadInput(message, where=where or None, hint=hint) from None


def format_path(path: Sequence[str | int]) -> str:
    """The path as messages show it, such as `main.operands[0].shape`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def shown(value: object) -> str:
    """A value from a file as a message quotes it, cut short if it is long."""
    text = "null" if value is None else repr(value)
    if len(text) > _MAX_SHOWN_CHARACTERS:
        return f"{text[:_MAX_SHOWN_CHARACTERS]}..."
    return text


def _explain(record: type[BaseModel], details: ErrorDetails) -> tuple[KeyPath, str, str | None]:
    path = details["loc"]
    if details["type"] == "extra_forbidden":
        key = str(path[-1])
        return path, f"unknown key `{key}`", _hint_for_key(key, _record_at(record, path[:-1]))
    if details["type"] == "missing":
        return path[:-1], f"the key `{path[-1]}` is missing", None
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return (*path, *cause.below), str(cause), cause.hint
    if cause is not None:
        return path, str(cause), None
    expected = details["msg"].removeprefix("Input ")
    if details["type"] in _EXPECTED:
        expected = f"should be {_EXPECTED[details['type']]}"
    found = details["input"]
    is_later_format = path[-1:] == ("format",) and isinstance(found, int) and found > 1
    hint = "a later format needs a later release of nnhal" if is_later_format else None
    return path, f"{expected}, not {shown(found)}", hint


def _hint_for_key(key: str, record: type[BaseModel]) -> str:
    """Where an unknown key belongs, or the key that it is nearest to, or else every key."""
    fields = _fields(record)
    for name, annotation in fields.items():
        nested = _nested_record(annotation)
        if nested and key in _fields(nested):
            entry = "an entry of " if _has_any(annotation, dict, list, tuple) else ""
            return f"`{key}` goes under {entry}`{name}`"
    return suggest(key, fields) or f"choose from {', '.join(fields)}"


def _record_at(record: type[BaseModel], path: KeyPath) -> type[BaseModel]:
    """The record that `path` leads to. List indices and users' own names are skipped."""
    keys = iter(path)
    for key in keys:
        annotation = _fields(record).get(str(key))
        record = _nested_record(annotation) or record
        if _has_any(annotation, dict):
            next(keys, None)
    return record


def _fields(record: type[BaseModel]) -> dict[str, object]:
    """The annotation of each key."""
    return {field.alias or name: field.annotation for name, field in record.model_fields.items()}


def _nested_record(annotation: object) -> type[BaseModel] | None:
    classes = (part for part in _parts(annotation) if isinstance(part, type))
    return next((part for part in classes if issubclass(part, BaseModel)), None)


def _has_any(annotation: object, *containers: type) -> bool:
    return any(get_origin(part) in containers for part in _parts(annotation))


def _parts(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
