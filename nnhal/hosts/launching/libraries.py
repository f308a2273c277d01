"""The libraries that an application is given. Each is built once, and kept in the user's cache."""

import functools
import hashlib
import os
import platform
import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hal import BadInput, HalWarning
from hal.io.files import replacing
from nnhal.hosts.native import compile_library, embedding_source, render
from nnhal.hosts.ndk import build as ndk
from nnhal.hosts.ndk.sources import library_source
from nnhal.hosts.onnxruntime.abi import API_VERSION

_REMEDY = "run the application with the Python that has nnhal"


class Libraries:
    def __init__(self, scratch: Path) -> None:
        """They are built in `scratch` where the cache cannot be written."""
        self._scratch = self._cache = scratch
        with suppress(RuntimeError):
            home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
            self._cache = Path(home, "nnhal").absolute()

    def ndk(self) -> Path:
        return self._kept(ndk.LIBRARY, _source("ndk"), lambda to: ndk.build_library(to.parent))

    def delegate(self, name: str) -> Path:
        """Each name has a copy, since the loader takes two links to one file for one library."""
        original = self._compiled("libnnhal_delegate.so", "delegate")

        def copy(target: Path) -> None:
            with replacing(target) as temporary:
                shutil.copy(original, temporary)

        return self._kept(name, _source("delegate"), copy)

    def provider(self) -> Path:
        return self._compiled("libonnxruntime_providers_nnhal.so", "provider")

    def redirector(self) -> Path:
        return self._compiled("libnnhal_redirect.so", "redirector")

    def _compiled(self, name: str, kind: str) -> Path:
        source = _source(kind)
        return self._kept(name, source, lambda target: compile_library(target, source))

    def _kept(self, name: str, source: str, build: Callable[[Path], object]) -> Path:
        recipe = repr((source, os.environ.get("CC"), platform.machine(), platform.libc_ver()))
        place = Path(hashlib.sha256(recipe.encode()).hexdigest()[:16], name)
        try:
            return _built(self._cache / place, build)
        except (OSError, BadInput):
            return _built(self._scratch / place, build)


def _built(path: Path, build: Callable[[Path], object]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore", category=HalWarning):
            build(path)
    return path


@functools.cache
def _source(kind: str) -> str:
    # The lack of a shared libpython only matters to a C program, which the library then tells.
    with warnings.catch_warnings(action="ignore", category=HalWarning):
        if kind == "ndk":
            return library_source()
        if kind == "delegate":
            return embedding_source("litert/delegate.c", "nnhal.hosts.litert.delegate", _REMEDY)
        if kind == "provider":
            module = "nnhal.hosts.onnxruntime.provider"
            return embedding_source("onnxruntime/provider.c", module, _REMEDY, api=API_VERSION)
        return render("launching/redirect.c")
