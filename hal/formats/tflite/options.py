"""Parsing an operator's options."""

from typing import Any

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from hal.formats.tflite.schema import (
    ENUMERATED_OPTIONS,
    OPTION_UNIONS,
    names_of,
    option_fields,
    option_table,
)
from hal.formats.tflite.tables import RawTable, Tables, damaged, viewed_as

# Other custom operations keep their options in formats of their own.
CUSTOM_OPTIONS_READ = frozenset({"TFLite_Detection_PostProcess"})
_MAX_CUSTOM_OPTIONS_BYTES = 4096

# Without a table, LiteRT has zeros where the schema has these defaults.
_OFF_WITHOUT_A_TABLE = ("pot_scale_int16", "time_major")


class Unread(Exception):
    """The options hold something that nnhal does not understand, which the message names."""


def newer(what: str) -> str:
    return f"{what} is newer than the schema that nnhal knows"


def options_of(name: str, operator: Any, tables: Tables) -> dict[str, Any]:
    """The options of the operator `name`, by the schema's names in snake case."""
    if name in CUSTOM_OPTIONS_READ:
        return _custom_options(operator, tables)
    if not hasattr(tflite.BuiltinOperator, name):
        return {}
    options = None
    for slot, names in OPTION_UNIONS.items():
        code, union = getattr(operator, f"{slot}Type")(), getattr(operator, slot)()
        if not code or union is None:
            continue
        if code not in names:
            raise Unread(newer(f"table {code} of {slot}"))
        _refuse_newer_fields(names[code], RawTable(names[code], union, tables))
        # Some converters attach another builtin's table, which LiteRT ignores.
        if names[code] == option_table(name):
            options = _fields_in(viewed_as(getattr(tflite, names[code]), union), tables)
    return default_options(name) if options is None else options


def default_options(builtin: str) -> dict[str, Any]:
    """The options of a builtin for which the file states none."""
    table = option_table(builtin)
    if table is None:
        return {}
    builder = flatbuffers.Builder()
    builder.StartObject(0)
    builder.Finish(builder.EndObject())
    empty = builder.Output()
    options = _fields_in(getattr(tflite, table).GetRootAs(empty), Tables(len(empty)))
    return options | {name: False for name in _OFF_WITHOUT_A_TABLE if name in options}


def _refuse_newer_fields(name: str, table: RawTable) -> None:
    if field := table.unknown_field():
        raise Unread(newer(field))
    if name == "FullyConnectedOptions" and table.vector("quant_spec", np.uint8).size:
        raise Unread("its option `quant_spec` is not supported")


def _fields_in(table: Any, tables: Tables) -> dict[str, Any]:
    options = {}
    for name, accessor in option_fields(type(table).__name__).items():
        value: Any
        if hasattr(table, f"{accessor}AsNumpy"):
            value = tables.numbers(table, accessor)
        elif isinstance(value := getattr(table, accessor)(), bytes):
            value = tables.text(value)
        elif name in ENUMERATED_OPTIONS:
            known = names_of(ENUMERATED_OPTIONS[name])
            if value not in known:
                raise Unread(newer(f"the value {value} of its option `{name}`"))
            value = known[value]
        options[name] = value
    return options


def _custom_options(operator: Any, tables: Tables) -> dict[str, Any]:
    if code := operator.CustomOptionsFormat():
        raise Unread(newer(f"the value {code} of `custom_options_format`"))
    start, size = operator.LargeCustomOptionsOffset(), operator.LargeCustomOptionsSize()
    # Large files keep them after the FlatBuffer. Offsets 0 and 1 are placeholders.
    if operator.CustomOptionsIsNone() and start > 1:
        stored = tables.listed(np.frombuffer(operator._tab.Bytes, np.uint8, size, start))
    else:
        stored = tables.numbers(operator, "CustomOptions")
    return custom_options_in(bytes(stored))


def custom_options_in(stored: bytes) -> dict[str, Any]:
    if len(stored) > _MAX_CUSTOM_OPTIONS_BYTES:
        raise damaged("a custom operation's options are too long")
    options = flexbuffers.GetRoot(stored).AsMap
    keys = options.Keys
    pairs = [(keys[i].AsKey, flexbuffers.Vector.__getitem__(options, i)) for i in range(len(keys))]
    # Only numbers are wanted, and a nested value could contain itself.
    return {key: ref.Value for key, ref in pairs if ref.IsNumeric or ref.IsBool}
