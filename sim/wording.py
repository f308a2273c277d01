"""Counts, lists and settings as text, for the terminal and for pages alike."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ruamel.yaml import YAML


def counted(count: int, noun: str) -> str:
    """As in "1 seed" and "2,000 seeds"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def assumption_notes(
    assumed: Mapping[str, Sequence[str]], chips: Mapping[str, str]
) -> Iterator[str]:
    """A line for each device that has values which were not measured, or names its chip."""
    for device, paths in assumed.items():
        if device in chips:
            yield f"{device}: stands for the {chips[device]}"
        if paths:
            sections = ", ".join(dict.fromkeys(path.partition(".")[0] for path in paths))
            yield f"{device}: rests on {counted(len(paths), 'assumed value')}, in {sections}"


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
