"""Messages between a driver's process and its parent.

The child trusts its parent, so questions are pickles. Replies are only `data`.
"""

from __future__ import annotations

import inspect
import io
import pickle
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

from hal import Declaration, ExtensionType, InvalidModel, declaration_of
from hal.operations import declarations
from hal.plugins import load_module


class Question(NamedTuple):
    call: bytes
    """A function of the server, encoded apart so that the rest survives if it cannot be read."""
    released: list[int]
    """The prepared models that the parent has dropped."""
    forgotten: list[int]
    """The parts of models that it has dropped."""
    now_ns: int


class Reply(NamedTuple):
    value: Any
    error: BaseException | None
    observed: list[tuple[int, int]]
    """The origin and the wall time of each operation that the driver reported on."""
    reported_ns: list[int]

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


def encode(message: object) -> bytes:
    return Pickler().encode(message)


def vendor_operations() -> dict[str, tuple[str, str]]:
    """The module and the file of each operation that code outside nnhal has declared here."""
    extensions = (d for d in declarations() if isinstance(d.type, ExtensionType))
    return {d.name: _origin(d.rule) for d in extensions if _is_vendors(d)}


class Pickler(pickle.Pickler):
    """Each process has its own operation table, and the child imports a vendor's on first sight."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, pickle.HIGHEST_PROTOCOL)

    def encode(self, message: object) -> bytes:
        self.dump(message)
        return self._buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Declaration):
            return declaration_of, (value.type,)
        if isinstance(value, ExtensionType) and _is_vendors(declaration := declaration_of(value)):
            return _vendor_type, (value.name, *_origin(declaration.rule))
        return NotImplemented


def _is_vendors(declaration: Declaration) -> bool:
    # Importing `__main__` would run the user's program a second time.
    return declaration.rule.__module__.partition(".")[0] not in ("hal", "__main__")


def _origin(rule: Callable[..., Any]) -> tuple[str, str]:
    return rule.__module__, inspect.getfile(rule)


def _vendor_type(name: str, module: str, file: str) -> ExtensionType:
    try:
        declaration_of(name)
    except InvalidModel:
        package = module.partition(".")[0]
        load_module(module if package in sys.modules or find_spec(package) else file)
    return ExtensionType(name)
