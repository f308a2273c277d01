"""Running a command on a bench."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from hal import BadInput
from nnhal.hosts.bench import Bench
from nnhal.hosts.launching.libraries import Libraries
from nnhal.hosts.launching.signals import SignalRelay
from nnhal.hosts.launching.summary import Summary
from nnhal.hosts.onnxruntime import startup
from nnhal.hosts.settings import RUN_VARIABLE

_KEPT_OUTPUT_BYTES = 1 << 24


def run_attached(bench: Bench, command: Sequence[str]) -> Summary:
    """Run it as a shell would: with our streams, descriptors and signals."""
    with _laid_out(bench) as (folder, environment):
        with SignalRelay() as relay:
            process = _start(command, environment, close_fds=False)
            relay.send_to(process)
            process.wait()
        return Summary(bench, folder, _as_shells_tell(process.returncode))


def run_captured(bench: Bench, command: Sequence[str], timeout_s: float | None) -> Summary:
    """Run it without input, and keep its output. Nothing that it starts outlives it."""
    with (
        _laid_out(bench) as (folder, environment),
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
        process = _start(command, environment, start_new_session=True, **streams)
        try:
            status: int | None = _as_shells_tell(process.wait(timeout_s))
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return Summary(bench, folder, status, _end_of(stdout), _end_of(stderr))


@contextmanager
def _laid_out(bench: Bench) -> Iterator[tuple[Path, dict[str, str]]]:
    """A folder with the bench and the libraries, and the environment in which they are found."""
    with tempfile.TemporaryDirectory(prefix="nnhal-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        bench.write(folder)
        libraries = Libraries(folder)
        (folder / "lib").mkdir()
        for library in (libraries.ndk(), *map(libraries.delegate, bench.delegates)):
            if library.name in bench.delegates and not bench.delegates_load:
                # An empty file fails as a missing one does, and hides any real one.
                (folder / "lib" / library.name).touch()
            else:
                (folder / "lib" / library.name).symlink_to(library)

        environment = os.environ | {RUN_VARIABLE: scratch}
        searched = {"LD_LIBRARY_PATH": folder / "lib"}
        if bench.delegates:
            searched["LD_AUDIT"] = libraries.redirector()
        if bench.providers:
            environment["NNHAL_PROVIDER_LIBRARY"] = str(libraries.provider())
            environment["NNHAL_PROVIDERS"] = " ".join(bench.providers)
            searched["PYTHONPATH"] = Path(startup.__file__).parent
        for name, first in searched.items():
            others = [each for each in [os.environ.get(name)] if each and each != str(first)]
            environment[name] = os.pathsep.join([str(first), *others])
        yield folder, environment


def _start(
    command: Sequence[str], environment: dict[str, str], **settings: Any
) -> subprocess.Popen[bytes]:
    if isinstance(command, str) or not command:
        raise BadInput("the command should be a list of words", hint='write `["python", "app.py"]`')
    try:
        return subprocess.Popen(command, env=environment, **settings)
    except OSError as error:
        is_script = str(command[0]).endswith(".py")
        hint = f"write `python {command[0]}`" if is_script else None
        raise BadInput(f"cannot run `{command[0]}`: {error.strerror}", hint=hint) from None


def _as_shells_tell(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode


def _end_of(stream: IO[bytes]) -> str:
    stream.seek(max(stream.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES, 0))
    return stream.read().decode(errors="replace")
