"""Counts, intervals and settings as text, for the terminal and for pages alike."""

from __future__ import annotations

import io
import sys

from ruamel.yaml import YAML

from sim.results.result import Interval
from sim.scenario.metrics import Unit


def counted(count: int, noun: str) -> str:
    """As in "1 seed" and "2,000 seeds"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_interval(interval: Interval, unit: Unit, *, signed: bool = False) -> str:
    """The mean and its margin: "2.6 ms +/- 120 us". A margin of nothing is left out."""
    mean, margin = float(f"{interval.mean:.4g}"), float(f"{interval.high - interval.mean:.2g}")
    if abs(mean) >= 1e4:  # Four digits would put false zeros in a count.
        mean = round(interval.mean)
    text = ("+" if signed and mean > 0 else "") + unit.format(mean)
    return f"{text} +/- {unit.format(margin)}" if margin > 1e-9 * abs(mean) else text


def flow_text(value: object) -> str:
    """A value as one line of YAML, which a file or `--set` can take."""
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = True, sys.maxsize
    yaml.dump([value], text)
    return text.getvalue().strip()[1:-1]
