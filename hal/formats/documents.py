"""Checking parsed JSON and YAML against pydantic records, with errors that people can act on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    GetPydanticSchema,
    ValidationError,
)
from pydantic_core import ErrorDetails, core_schema

from hal.errors import BadInput
from hal.names import parse_enum, suggest

KeyPath = tuple[str | int, ...]
Locator = Callable[[KeyPath], str | None]
"""Gives the "file:line" of a key."""

R = TypeVar("R", bound=BaseModel)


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
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def _explain(record: type[BaseModel], details: ErrorDetails) -> tuple[KeyPath, str, str | None]:
    path = details["loc"]
    if details["type"] == "extra_forbidden":
        key = str(path[-1])
        return path, f"unknown key `{key}`", suggest(key, _keys_at(record, path[:-1]))
    if details["type"] == "missing":
        return path[:-1], f"the key `{path[-1]}` is missing", None
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return (*path, *cause.below), str(cause), cause.hint
    if cause is not None:
        return path, str(cause), None
    expected = "should be a mapping" if details["type"] == "model_type" else details["msg"]
    found = repr(details["input"])
    shortened = found if len(found) <= 40 else f"{found[:37]}..."
    return path, f"{expected.removeprefix('Input ')}, not {shortened}", None


def _keys_at(record: type[BaseModel], path: KeyPath) -> list[str]:
    """The keys of the record that `path` leads to. List indices and users' names are skipped."""
    skip_name = False
    for key in path:
        fields = {field.alias or name: field for name, field in record.model_fields.items()}
        if skip_name or not isinstance(key, str) or key not in fields:
            skip_name = False
            continue
        parts = list(_parts(fields[key].annotation))
        skip_name = any(getattr(part, "__origin__", None) is dict for part in parts)
        nested = [p for p in parts if isinstance(p, type) and issubclass(p, BaseModel)]
        record = nested[0] if nested else record
    return [field.alias or name for name, field in record.model_fields.items()]


def _parts(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
