"""The plug-ins in this process, for a test that calls its application directly."""

import ctypes
import importlib
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import Any, Self
from unittest.mock import patch

from nnhal.hosts.bench import Bench
from nnhal.hosts.launching.libraries import Libraries
from nnhal.hosts.launching.summary import Summary
from nnhal.hosts.onnxruntime.startup.nnhal_providers import Redirection
from nnhal.hosts.session import Session, substituted
from nnhal.hosts.settings import RUN_VARIABLE, Settings


class InProcess:
    """While it is entered, the bench's delegates and providers are the simulated devices."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nnhal-")))
            self._bench.write(self._folder)
            session = Session(Settings({RUN_VARIABLE: str(self._folder)}))
            stack.enter_context(substituted(session))
            self.devices, self.clock = session.drivers, session.clock
            libraries = Libraries(self._folder)
            self._redirect_delegates(stack, libraries)
            if self._bench.providers:
                names, library = list(self._bench.providers), str(libraries.provider())
                redirection = Redirection(importlib.import_module("onnxruntime"), library, names)
                for replacement in redirection.replacements():
                    stack.enter_context(patch.object(*replacement))
            self._undoing = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undoing.close()

    def summary(self) -> Summary:
        """Of all that has happened so far."""
        return Summary(self._bench, self._folder, 0)

    def _redirect_delegates(self, stack: ExitStack, libraries: Libraries) -> None:
        """The loader of a running process cannot be steered, but `load_delegate`'s can."""
        ours = {name: str(libraries.delegate(name)) for name in self._bench.delegates}
        load = ctypes.pydll.LoadLibrary

        def redirected(library: Any) -> ctypes.PyDLL:
            return load(ours.get(PurePath(os.fsdecode(library)).name, library))

        stack.enter_context(patch.object(ctypes.pydll, "LoadLibrary", redirected))
