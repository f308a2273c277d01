"""The code that the user named for a driver, which alone the parent may import for it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from hal.plugins import load_module


class NamedCode:
    """A module with its package, or if it is in none, with its folder.

    Whatever the child says, nothing else is imported.
    """

    def __init__(self, find: Callable[[], ModuleType | None]) -> None:
        """`find` imports the module. It is called only once something of it is needed."""
        self._find = find

    def load(self, module: str, file: str = "") -> None:
        """Import a module that the child has, if it is a part of this code."""
        if module in sys.modules or not self._folders:
            return
        # Finding the outermost package imports nothing.
        places = _places(find_spec(module.partition(".")[0]))
        if places and all(map(self._holds, places)):
            load_module(module)
        elif file.endswith(".py") and self._holds(Path(file).resolve()):
            load_module(file)

    def _holds(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._folders))

    @cached_property
    def _folders(self) -> list[Path]:
        if (module := self._find()) is None:
            return []
        outermost = sys.modules.get(module.__name__.partition(".")[0], module)
        return [path if path.is_dir() else path.parent for path in _places(outermost.__spec__)]


def _places(spec: ModuleSpec | None) -> list[Path]:
    """A package's folders, or a module's file."""
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    return [Path(place).resolve() for place in places]
