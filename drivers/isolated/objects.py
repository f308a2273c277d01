"""Taking an object apart into data, and putting it together without running its class's code."""

from __future__ import annotations

import copyreg
import datetime
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from hal import Declaration, ExtensionType, Graph, declaration_of
from hal.model import indices_of

_REDUCIBLE = (
    *(range, slice, frozenset, bytearray, Counter, OrderedDict, defaultdict, deque),
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone),
    *(Decimal, Fraction, PurePosixPath, ExtensionType),
)
_MAKERS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: kind for kind in (*_REDUCIBLE, complex)},
    "dtype": np.lib.format.descr_to_dtype,
    "Declaration": declaration_of,
    "Graph": lambda *parts: Graph(*parts, allow_internal=True),
}
"""All that a reader ever calls. Each only makes a value of its arguments."""
_BASES = (SimpleNamespace, dict, list, object)


class Recipe(NamedTuple):
    """A value of one of Python's own types, or of nnhal's."""

    maker: str
    arguments: Sequence[Any]
    items: Sequence[Any] = ()
    entries: Sequence[tuple[Any, Any]] = ()

    def made(self) -> Any:
        value = _MAKERS[self.maker](*self.arguments)
        _add(value, type(value), self.items, self.entries)
        return value


def recipe_for(value: Any) -> Recipe | None:
    kind = type(value)
    if kind in _REDUCIBLE:
        _, arguments, _, items, entries = (*value.__reduce_ex__(4), None, None, None)[:5]
        return Recipe(kind.__name__, arguments or (), list(items or ()), list(entries or ()))
    if kind is complex:
        return Recipe("complex", (value.real, value.imag))
    if isinstance(value, np.dtype) and np.dtype(descr := describe_dtype(value)) == value:
        return Recipe("dtype", (descr,))
    if kind is Declaration:
        return Recipe("Declaration", (value.type,))
    if kind is Graph:
        ends = indices_of(value.inputs), indices_of(value.outputs)
        return Recipe("Graph", (value.operands, value.nodes(), *ends))
    return None


def describe_dtype(dtype: np.dtype[Any]) -> Any:
    return dtype.descr if dtype.names else dtype.str


def is_plain_class(kind: type) -> bool:
    """Whether its attributes, and its items if it is a list or a dict, are all there is to it."""
    base = _base(kind)
    hooks = ("__reduce__", "__reduce_ex__")
    if hasattr(kind, "__del__") or kind in copyreg.dispatch_table:
        return False
    if any(getattr(kind, hook) is not getattr(base, hook) for hook in hooks):
        return False
    try:
        blank(kind)
    except TypeError:
        return False
    return True


def contents_of(value: Any) -> tuple[dict[str, Any], list[Any], list[tuple[Any, Any]]]:
    """The attributes, items and entries of an instance of a plain class."""
    kind = type(value)
    # What `__getstate__` gives is for `__setstate__`, if there is one, and that is never called.
    reader: Any = object if hasattr(kind, "__setstate__") else kind
    state = reader.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return (
        {**(in_dict or {}), **(in_slots or {})},
        list.copy(value) if isinstance(value, list) else [],
        list(dict.items(value)) if isinstance(value, dict) else [],
    )


def blank(kind: type) -> Any:
    return _base(kind).__new__(kind)


def fill(
    value: Any,
    attributes: Mapping[str, Any],
    items: Sequence[Any],
    entries: Sequence[tuple[Any, Any]],
) -> None:
    """No property and no `__setattr__` is called."""
    kind = type(value)
    for name, attribute in attributes.items():
        if isinstance(slot := getattr(kind, name, None), MemberDescriptorType):
            slot.__set__(value, attribute)
        else:
            vars(value)[name] = attribute
    _add(value, _base(kind), items, entries)


def _add(value: Any, kind: Any, items: Sequence[Any], entries: Sequence[tuple[Any, Any]]) -> None:
    for item in items:
        kind.append(value, item)
    for key, entry in entries:
        kind.__setitem__(value, key, entry)


def _base(kind: type) -> Any:
    return next(base for base in _BASES if issubclass(kind, base))
