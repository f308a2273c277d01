"""Filling a template and writing it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hal.io.files import StrPath, write_file
from sim import metrics
from sim.wording import counted

_TEMPLATES = Environment(
    loader=PackageLoader("sim.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "tally": metrics.COUNT.format,
    "counted": counted,
    "ms": metrics.MILLISECONDS.format,
    "percent": lambda share: f"{share * 100:.2f}%",
    "plus_minus": lambda text: text.replace("+/-", "±"),
}


def write_page(template: str, contents: Mapping[str, Any], path: StrPath) -> None:
    page = _TEMPLATES.get_template(f"{template}.html.jinja").render(contents)
    # A file's name need not be valid Unicode.
    write_file(path, page.encode(errors="replace"))
