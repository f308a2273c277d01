"""Loading a user's own class: a driver, a placement policy or a scheduler."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from hal.errors import BadInput, HalError
from hal.names import suggest


def names_class(spec: str) -> bool:
    """Whether `spec` has the form `module:Class` or `file.py:Class`."""
    place, _, name = spec.rpartition(":")
    return bool(place) and name.isidentifier()


def create_instance(spec: str, relative_to: Path = Path(), /, **arguments: object) -> Any:
    """Import `module:Class` or `file.py:Class`, and call it. This runs the user's code."""
    factory = load_class(spec, relative_to)
    try:
        return factory(**arguments)
    except HalError:
        raise
    except Exception as error:
        raise BadInput(f"cannot be created: {describe_exception(error)}", where=spec) from error


def load_class(spec: str, relative_to: Path = Path()) -> Any:
    if not names_class(spec):
        raise BadInput(f"`{spec}` names no class", hint="write `file.py:Class` or `module:Class`")
    place, _, name = spec.rpartition(":")
    module = load_module(place, relative_to)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise BadInput(f"has no class `{name}`", where=place, hint=suggest(name, classes))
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


def describe_exception(error: BaseException) -> str:
    """An exception from a user's code in one line, with the place that raised it."""
    text = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    # A syntax error is raised by the importer, in `<frozen ...>`, and names its own place.
    if not frames or frames[-1].filename.startswith("<") or frames[-1].filename == __file__:
        return text
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"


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
