"""The `nnhal` command."""

import importlib
import pkgutil
import sys
import warnings

import typer

import nnhal.commands
from hal.errors import BadInput, HalError
from nnhal.output import print_error, print_warning


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Run, test and simulate neural-network accelerators through one HAL.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(nnhal.commands.__path__):
        app.add_typer(importlib.import_module(f"nnhal.commands.{module.name}").app)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 on success, 1 if the work ran and failed, and 2 on bad input."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
        try:
            build_app()(arguments, prog_name="nnhal")
        except HalError as error:
            print_error(error)
            sys.exit(2 if isinstance(error, BadInput) else 1)
