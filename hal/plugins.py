"""Loading a user's own class: a driver, a placement policy or a scheduler."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from hal.errors import BadInput, HalError
from hal.names import suggest

_OUR_PACKAGES = ("hal", "drivers", "sim", "nnhal")


def names_class(spec: str) -> bool:
    """Whether `spec` has the form `module:Class` or `file.py:Class`."""
    place, _, name = spec.rpartition(":")
    return bool(place) and name.isidentifier()


def create_instance(spec: str, relative_to: Path = Path(), /, **arguments: object) -> Any:
    """Import `module:Class` or `file.py:Class`, and call it. This runs the user's code."""
    factory = _load_class(spec, relative_to)
    try:
        return factory(**arguments)
    except HalError:
        raise
    except Exception as error:
        _require_known(arguments, factory, spec)
        raise BadInput(f"cannot be created: {describe_exception(error)}", where=spec) from error


def _require_known(options: Iterable[str], factory: Any, spec: str) -> None:
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(factory).parameters
        is_open = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        for name in () if is_open else options:
            if name not in parameters:
                hint = suggest(name, parameters)
                raise BadInput(f"has no option `{name}`", where=spec, hint=hint)


def _load_class(spec: str, relative_to: Path) -> Any:
    if not names_class(spec):
        defined = _classes_of(load_module(spec, relative_to)) if spec.endswith(".py") else []
        forms = [f"{spec}:{name}" for name in defined] or ["file.py:Class", "module:Class"]
        raise BadInput(f"`{spec}` names no class", hint=f"write `{'` or `'.join(forms)}`")
    place, _, name = spec.rpartition(":")
    module = load_module(place, relative_to)
    if not hasattr(module, name):
        hint = suggest(name, _classes_of(module))
        raise BadInput(f"has no class `{name}`", where=place, hint=hint)
    return getattr(module, name)


def load_module(place: str, relative_to: Path = Path()) -> ModuleType:
    """Import a module by its name, or from a file that ends in `.py`."""
    try:
        if place.endswith(".py"):
            return _import_file(relative_to / place)
        _search_last(relative_to)
        return importlib.import_module(place)
    except HalError:
        raise
    except (Exception, SystemExit) as error:
        raise BadInput(f"cannot be imported: {describe_exception(error)}", where=place) from error


@functools.cache
def import_submodules(package_name: str) -> None:
    """Import each module of one of our packages, for what its decorators register."""
    for module in pkgutil.iter_modules(importlib.import_module(package_name).__path__):
        importlib.import_module(f"{package_name}.{module.name}")


def describe_exception(error: BaseException) -> str:
    """An exception from a user's code in one line, with the place in that code."""
    frames = [(frame.f_code.co_filename, n) for frame, n in traceback.walk_tb(error.__traceback__)]
    notes = "".join(f", {note}" for note in getattr(error, "__notes__", ()))
    return f"{type(error).__name__}: {error}{users_place(reversed(frames))}{notes}"


def users_place(frames: Iterable[tuple[str, int]]) -> str:
    """As in " (acme.py, line 12)": the first of these files and lines that is a user's own."""
    return next(
        (f" ({Path(file).name}, line {line})" for file, line in frames if _is_users(Path(file))), ""
    )


def _is_users(file: Path) -> bool:
    """Whether a source file is none of Python's, NumPy's and ours."""
    home = Path(__file__).parents[1]
    libraries = [home / name for name in _OUR_PACKAGES] + [Path(np.__file__).parent]
    if file.name.startswith("<") or any(map(file.is_relative_to, libraries)):
        return False
    return "site-packages" in file.parts or not file.is_relative_to(sysconfig.get_path("stdlib"))


def _classes_of(module: ModuleType) -> list[str]:
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    own = [each for each in classes if each.__module__ == module.__name__]
    return [each.__name__ for each in own or classes]


def _search_last(folder: Path) -> None:
    """Let the user's code import its neighbours, without letting those hide installed modules."""
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise BadInput("there is no such file", where=path)
    # Once for each path, because a file may declare operations, which cannot be declared twice.
    name = f"{path.stem}_{hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _search_last(path.parent)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
