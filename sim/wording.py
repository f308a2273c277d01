"""Counts, lists and settings as text, for the terminal and for pages alike."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from ruamel.yaml import YAML

from drivers.simulated.chips import chip_lines


def counted(count: int, noun: str) -> str:
    """As in "1 seed" and "2,000 seeds"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def assumption_notes(assumed: Mapping[str, Sequence[str]], chips: Mapping[str, str]) -> list[str]:
    """The chips that the devices stand for, and which of their values were not measured."""
    notes = chip_lines(chips)
    if devices := [device for device, paths in assumed.items() if paths]:
        sections = dict.fromkeys(path.partition(".")[0] for d in devices for path in assumed[d])
        notes.append(
            f"The figures rest on assumed values of {', '.join(devices)} "
            f"({', '.join(sections)}), which --html and --json list."
        )
    return notes


def merged_by_stream(warnings: Iterable[str]) -> list[str]:
    """Those that differ only in their opening "stream NAME: " become one, which names them all."""
    streams: dict[str, list[str]] = {}
    for warning in dict.fromkeys(warnings):
        if about := re.fullmatch(r"stream ([^:]+): (.*)", warning, re.DOTALL):
            streams.setdefault(about[2], []).append(about[1])
        else:
            streams[warning] = []
    return [
        f"stream{'s' * (len(names) > 1)} {', '.join(names)}: {text}" if names else text
        for text, names in streams.items()
    ]


def split_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """`dsp,cpu` is a list of names, as is each item of a list."""
    text = given if isinstance(given, str) else ",".join(given)
    return tuple(name.strip() for name in text.split(",") if name.strip())


def flow_text(value: object) -> str:
    """A value as one line of YAML, which a file or `--set` can take."""
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = True, sys.maxsize
    yaml.dump([value], text)
    return text.getvalue().strip()[1:-1]
