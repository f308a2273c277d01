"""What the commands print: data on stdout, everything else on stderr, users' text as text."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from hal import HalError


def _note_json(context: typer.Context, as_json: bool) -> bool:
    """A failure is reported outside the command, and has to be in the form that was asked for."""
    context.ensure_object(dict)["as_json"] = as_json
    return as_json


JsonFlag = Annotated[
    bool, typer.Option("--json", callback=_note_json, help="Print one JSON document.")
]
AllowCodeFlag = Annotated[
    bool, typer.Option("--allow-code", help="Let files name Python code or a library to run.")
]
RelaxedFlag = Annotated[
    bool, typer.Option("--relaxed", help="Let a device compute float32 in float16.")
]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WIDTH_WHEN_PIPED = 160


def plain(text: object) -> str:
    """`text` with control characters spelt out, so that a name cannot steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], str(text))


def writable(path: Path | None) -> Path | None:
    """The callback of a flag that names an output file: refuse it before the work, not after."""
    if path is not None:
        from hal.io.files import require_writable

        require_writable(path)
    return path


def output_file(help: str) -> Any:
    """The flag of a file to write."""
    return typer.Option(metavar="FILE", callback=writable, help=help)


HtmlFlag = Annotated[Path | None, output_file("Write a report as one HTML page.")]
TraceFlag = Annotated[Path | None, output_file("Write a trace for Perfetto.")]


def print_line(text: object = "") -> None:
    print(plain(text))


def print_notes(notes: Sequence[str]) -> None:
    """A paragraph of lines, if there are any."""
    if notes:
        print_line("\n".join(["", *notes]))


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_verdict(problems: Sequence[str]) -> None:
    print_line(f"FAIL: {'; '.join(problems)}" if problems else "PASS")


def print_warning(message: str) -> None:
    print(f"warning: {plain(message)}", file=sys.stderr)


def print_error(error: HalError) -> None:
    print(f"error: {plain(error)}", file=sys.stderr)
    if error.hint:
        print(f"\nhint: {plain(error.hint)}", file=sys.stderr)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: Iterable[str] = ()
) -> None:
    """Print a table; the columns named in `numeric` are aligned right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    right_aligned = set(numeric)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(
            Text(plain(header)),
            justify="right" if header in right_aligned else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """Yield a function of (done, total) that moves a bar on stderr, if that is a terminal.

    Until the function is called, the bar only shows that work is going on.
    """
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
