"""Python runs this as it starts. It redirects the providers once `onnxruntime` is imported."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType

_FOLDER = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every Python's start.


class _Watcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "onnxruntime":
            return None
        others = (each for each in sys.meta_path if not isinstance(each, _Watcher))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_redirect(module: ModuleType) -> None:
                execute(module)
                _redirect(module)

            vars(spec.loader)["exec_module"] = execute_and_redirect
        return spec


def _redirect(onnxruntime: ModuleType) -> None:
    names = os.environ.get("NNHAL_PROVIDERS", "").split()
    library = os.environ.get("NNHAL_PROVIDER_LIBRARY")
    if library and (module := _run("nnhal_providers", [_FOLDER])):
        for owner, name, function in module.Redirection(onnxruntime, library, names).replacements():
            setattr(owner, name, function)


def _run(name: str, folders: Sequence[str]) -> ModuleType | None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is None or spec.loader is None:
        return None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Watcher())
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    # The one that this has hidden, if there is one.
    _run("sitecustomize", sys.path)
