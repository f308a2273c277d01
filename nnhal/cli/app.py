"""The `nnhal` command. Nothing heavy is imported until a command needs it."""

import functools
import importlib
import io
import itertools
import os
import sys
import warnings
from typing import Annotated

import typer

from nnhal.clash import hidden_package_message
from nnhal.cli.jobs import JOBS, ByJob
from nnhal.output import print_error, print_json, print_warning

_WORK_FAILED = 1
_BAD_INPUT = 2


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nnhal {version('nnhal')}")
        raise typer.Exit


def _global_flags(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Run, test and simulate neural-network accelerators through one HAL."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=ByJob,
        callback=_global_flags,
        epilog="Try `nnhal simulate camera`, or `nnhal plan zoo:mobilenet_v2_uint8`.",
        no_args_is_help=True,
        add_completion=False,
        # Importing Rich would double the time of `--help`.
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in itertools.chain(*JOBS.values()):
        # Its module has a function of that name, or else an `app` with commands of its own.
        module = importlib.import_module(f"nnhal.cli.commands.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app)
        else:
            # Flags after the first word of the command that `exec` runs are that command's own.
            settings = {"allow_interspersed_args": name != "exec"}
            app.command(context_settings=settings)(getattr(module, name))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 on success, 1 if the work ran and failed, and 2 on bad input."""
    if message := hidden_package_message():
        print(f"error: {message}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr, a name that the terminal's encoding lacks is spelt out.
        sys.stdout.reconfigure(errors="backslashreplace")
    flags = {"as_json": False}
    with warnings.catch_warnings():
        # A model that is read twice gives its warnings twice.
        print_once = functools.cache(print_warning)
        warnings.showwarning = lambda message, *_, **__: print_once(str(message))
        try:
            try:
                build_app()(arguments, prog_name="nnhal", obj=flags)
            finally:
                _flush_stdout()
        except BrokenPipeError:
            # A reader such as `head` has seen enough, and needs no message.
            sys.exit(_WORK_FAILED)
        except Exception as error:
            sys.exit(_report(error, as_json=flags["as_json"]))


def _flush_stdout() -> None:
    """Left until Python exits, a failure would be told as an ignored exception."""
    try:
        print(end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        error.filename = "standard output"
        raise


def _report(error: Exception, *, as_json: bool) -> int:
    """Tell of an error and give the exit status. A fault of nnhal's own keeps its traceback."""
    from hal import BadInput, HalError

    if isinstance(error, MemoryError):
        error = HalError("out of memory")
    if isinstance(error, OSError):
        # Such as a full disk, or no folder for temporary files.
        error = BadInput(error.strerror or str(error), where=error.filename)
    if not isinstance(error, HalError):
        raise error
    print_error(error)
    if isinstance(error, BadInput):
        return _BAD_INPUT
    if as_json:
        until_then = error.result.to_json() if error.result else {}
        cause = {"code": error.code.name, "message": str(error), "hint": error.hint}
        print_json({"format": 1, "error": cause} | until_then)
    return _WORK_FAILED
