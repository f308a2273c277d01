"""The `nnhal` command."""

from nnhal.cli.app import build_app, main

__all__ = ["build_app", "main"]
