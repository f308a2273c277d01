"""The `nnhal` command. Nothing heavy is imported until a command needs it."""

import importlib
import pkgutil
import sys
import warnings
from typing import Annotated

import typer

import nnhal.commands
from nnhal.clash import hidden_package_message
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
        callback=_global_flags,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(nnhal.commands.__path__):
        app.add_typer(importlib.import_module(f"nnhal.commands.{module.name}").app)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 on success, 1 if the work ran and failed, and 2 on bad input."""
    if message := hidden_package_message():
        print(f"error: {message}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    arguments = sys.argv[1:] if arguments is None else arguments
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
        try:
            build_app()(arguments, prog_name="nnhal")
        except Exception as error:
            sys.exit(_report(error, as_json="--json" in arguments))


def _report(error: Exception, *, as_json: bool) -> int:
    """Tell of an error and give the exit status. A fault of nnhal's own keeps its traceback."""
    from hal.errors import BadInput, HalError

    if isinstance(error, MemoryError):
        error = HalError("out of memory")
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
