"""Timing `nnhal conform` as a user runs it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float
    """Of the command and all its processes."""
    report: dict[str, Any]


@contextmanager
def compiled_modules() -> Iterator[None]:
    """An installed package has its bytecode. Without it, each process compiles nnhal again."""
    with TemporaryDirectory() as cache, patch.dict(os.environ, PYTHONPYCACHEPREFIX=cache):
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        timed_conform("litert", "--only", "ADD/float32/0", "--only", "block/residual/float32/0")
        yield


def timed_conform(*arguments: str) -> Timing:
    command = [sys.executable, "-m", "nnhal", "conform", *arguments, "--json"]
    started_s, used_s = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(command, capture_output=True)
    wall_s, cpu_s = time.perf_counter() - started_s, sum(os.times()[2:4]) - used_s
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return Timing(wall_s, cpu_s, json.loads(done.stdout))
