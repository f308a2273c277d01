"""Feed one reader damaged files, guided by coverage, and keep one file for each distinct failure.

A failure is an exception that is not nnhal's own, NumPy's warning of an overflow, a hang, or a
large allocation. The run goes on past each, and exits with 1 if there was any.
"""

import argparse
import gc
import importlib
import os
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path
from random import Random
from types import FunctionType
from typing import NoReturn

import atheris

from hal import HalError
from hal.plugins import import_submodules
from scripts.fuzzing.mutations import mutated
from scripts.fuzzing.readers import READERS, Reader

_SECONDS_FOR_A_FILE = 5
_ADDRESS_SPACE_BYTES = 3 << 30
_LARGE_ALLOCATION_KIB = 400 << 10
_LONGEST_FILE = 1 << 16
_PROJECT = Path(__file__).resolve().parents[2]


class Hang(BaseException):
    """Not an `Exception`, which a reader might turn into an error of its own."""


class Session:
    """An entry of the corpus is a file's name, a newline, and the file's contents."""

    def __init__(self, reader: Reader, folder: Path, seconds: float) -> None:
        self._reader = reader
        self._folder = folder
        self._end = time.process_time() + seconds
        self._failures: set[str] = set()
        self._tried = 0
        self._accepted: list[bytes] = []

    def mutated_entry(self, entry: bytes, longest: int, seed: int) -> bytes:
        """libFuzzer favours new entries, most of which are refused long before the reader's end."""
        random = Random(seed)
        if self._accepted and random.random() < 0.5:
            entry = random.choice(self._accepted)
        name, _, contents = entry.partition(b"\n")
        changed = name + b"\n" + mutated(name.decode(), contents, random, atheris.Mutate)
        return changed if len(changed) <= longest else entry

    def try_entry(self, entry: bytes) -> None:
        if time.process_time() > self._end:
            self._finish()
        name, _, contents = entry.partition(b"\n")
        if not name:
            return
        file = self._folder / name.decode()
        file.write_bytes(contents)
        self._tried += 1
        peak_kib = _peak_kib()
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_FOR_A_FILE)
        try:
            self._reader.read(file)
            self._accepted.append(entry)
        except HalError:
            pass
        except (Exception, Hang) as error:
            self._keep(file, _kind_of(error), traceback.format_exc())
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        if (grown_kib := _peak_kib() - peak_kib) > _LARGE_ALLOCATION_KIB:
            self._keep(file, f"allocation-{grown_kib >> 10}-MiB", "")

    def _keep(self, file: Path, kind: str, details: str) -> None:
        if kind not in self._failures:
            self._failures.add(kind)
            kept = self._folder / "failures" / kind
            kept.mkdir(parents=True, exist_ok=True)
            (kept / file.name).write_bytes(file.read_bytes())
            (kept / "traceback.txt").write_text(details)
            print(kept, *details.splitlines()[-1:], flush=True)

    def _finish(self) -> NoReturn:
        counts = f"{self._tried:,} files, {len(self._accepted):,} accepted"
        print(f"{counts}, {len(self._failures)} distinct failures", flush=True)
        os._exit(bool(self._failures))


def _peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _kind_of(error: BaseException) -> str:
    """The exception, and the project's last line on the way to it."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(str(_PROJECT))
        and not {".venv", "scripts"} & set(Path(frame.filename).parts)
    ]
    place = f"{Path(frames[-1].filename).stem}-{frames[-1].lineno}" if frames else "harness"
    return f"{type(error).__name__}-{place}"


def _write_seeds(reader: Reader, corpus: Path) -> None:
    corpus.mkdir(parents=True)
    for number, (name, contents) in enumerate(reader.seeds()):
        if len(contents) < _LONGEST_FILE // 2:
            (corpus / f"seed-{number}").write_bytes(name.encode() + b"\n" + contents)


def _instrument(watched: tuple[str, ...]) -> None:
    """Atheris's own import hook takes only whole top-level packages, which is far slower."""
    for name in watched:
        if hasattr(importlib.import_module(name), "__path__"):
            import_submodules(name)
    for function in gc.get_objects():
        if type(function) is FunctionType and (function.__module__ or "").startswith(watched):
            atheris.instrument_func(function)


def _hang(*_: object) -> NoReturn:
    raise Hang


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("folder", type=Path, help="keeps the corpus and the failures")
    parser.add_argument("--seconds", type=float, default=120, help="of CPU time")
    arguments = parser.parse_args()
    reader, folder = READERS[arguments.reader], arguments.folder / arguments.reader
    if not (corpus := folder / "corpus").exists():
        with warnings.catch_warnings(action="ignore"):
            _write_seeds(reader, corpus)
    signal.signal(signal.SIGPROF, _hang)
    # Plug-ins, such as ONNX's lowerings, are imported at the first reading.
    warnings.simplefilter("ignore")
    Session(reader, folder, seconds=60).try_entry(min(corpus.glob("seed-*")).read_bytes())
    _instrument(reader.watched)
    warnings.simplefilter("error", RuntimeWarning)
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE_BYTES, _ADDRESS_SPACE_BYTES))
    flags = [f"-max_len={_LONGEST_FILE}", f"-artifact_prefix={folder}/", "-rss_limit_mb=0"]
    flags += ["-len_control=0", "-mutate_depth=2", "-verbosity=0"]
    session = Session(reader, folder, arguments.seconds)
    command = [sys.argv[0], str(corpus), *flags]
    atheris.Setup(command, session.try_entry, custom_mutator=session.mutated_entry)
    atheris.Fuzz()


main()
