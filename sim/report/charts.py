"""Charts whose marks are SVG paths, and whose every word is HTML.

The marks stretch to the page's width while the text keeps its size, and the browser lays out the
names from a user's file, in any script.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike, NDArray

# style.css gives each its value, for a light page, a dark one and forced colours.
BLUE, ORANGE, RED = "var(--blue)", "var(--orange)", "var(--red)"
GREEN, PURPLE, SKY = "var(--green)", "var(--purple)", "var(--sky)"
PALE_BLUE, INK, GRID = "var(--pale-blue)", "var(--ink)", "var(--rule)"

Points = NDArray[np.float64]
"""Rows of x and y."""

_WIDTH, _HEIGHT = 900, 200
_LEAST_BAR = 0.025
_SVG_TAG = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" aria-hidden="true">'


class Tick(NamedTuple):
    place: float
    """From 0 at the axis's low end to 1 at its high end."""
    label: str


class Key(NamedTuple):
    """An entry of a legend."""

    label: str
    colour: str
    mark: str
    """`dot`, `line`, `dash` or `area`."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    labels: dict[float, str]
    is_log: bool = False
    note: str = ""
    """What a reader must know of a scale that is not linear."""

    @classmethod
    def linear(cls, low: float, high: float, show: Callable[[float], str], parts: int = 5) -> Axis:
        high = high if high > low else low + (abs(low) or 1)
        values = MaxNLocator(parts, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
        # Adding zero turns -0 into 0.
        return cls(low, high, {value + 0: show(value + 0) for value in values})

    @classmethod
    def logarithmic(cls, low: float, high: float, show: Callable[[float], str]) -> Axis:
        locator = LogLocator(subs=(1, 3) if high / low < 1000 else (1,), numticks=7)
        labels = {value: show(value) for value in locator.tick_values(low, high)}
        return cls(low, high, labels, is_log=True, note="logarithmic scale")

    @property
    def ticks(self) -> list[Tick]:
        slack = 1e-9 * (self.low if self.is_log else self.high - self.low)
        return [
            Tick(float(self.place(value)), label)
            for value, label in self.labels.items()
            if self.low - slack <= value <= self.high + slack
        ]

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        """Where values lie between the ends. Those beyond an end are put on it."""
        within = np.clip(np.asarray(values, np.float64), self.low, self.high)
        if self.is_log:
            return np.asarray(np.log(within / self.low) / math.log(self.high / self.low))
        return np.asarray((within - self.low) / (self.high - self.low))


class Chart:
    """Drawing methods take places, from `Axis.place`."""

    def __init__(self, title: str, x: Axis, y: Axis) -> None:
        self.title, self.x, self.y = title, x, y
        self.keys: list[Key] = []
        self._paths: list[str] = []
        rules = np.array([tick.place for tick in y.ticks])
        self.segments(0, rules, 1, rules, Key("", GRID, "line"), width=1)

    @property
    def scale_note(self) -> str:
        notes = (("x", self.x.note), ("y", self.y.note))
        return "; ".join(f"{axis}: {note}" for axis, note in notes if note)

    def line(self, x: ArrayLike, y: ArrayLike, key: Key, width: float = 1.75) -> None:
        """NaN breaks the line."""
        points = np.column_stack([x, y])
        _, firsts, lasts = runs_of(~np.isnan(points).any(axis=1))
        self._stroke([points[a : b + 1] for a, b in zip(firsts, lasts, strict=True)], key, width)

    def level(self, value: float, key: Key) -> None:
        """A horizontal line at a value of the y axis."""
        self.line([0, 1], self.y.place([value, value]), key, width=1.25)

    def upright(self, value: float, key: Key) -> None:
        """A vertical line at a value of the x axis."""
        self.line(self.x.place([value, value]), [0, 1], key, width=1.25)

    def segments(
        self, x0: ArrayLike, y0: ArrayLike, x1: ArrayLike, y1: ArrayLike, key: Key, width: float
    ) -> None:
        """Separate lines with round ends, so that one without length is a dot."""
        ends = np.column_stack(np.broadcast_arrays(x0, y0, x1, y1))
        self._stroke(ends[~np.isnan(ends).any(axis=1)].reshape(-1, 2, 2), key, width)

    def bars(self, edges: ArrayLike, heights: ArrayLike, key: Key) -> None:
        """A bar with anything in it is tall enough to be seen."""
        seen = np.maximum(heights, _LEAST_BAR) * np.greater(heights, 0)
        tops = np.concatenate([[0], np.repeat(seen, 2), [0]])
        self._draw([np.column_stack([np.repeat(edges, 2), tops])], key, f"fill:{key.colour}")

    def bands(self, spans: Sequence[tuple[float, float]], key: Key) -> None:
        """Shade from each start to its end, at full height."""
        corners = [[(start, 0), (start, 1), (end, 1), (end, 0)] for start, end in spans]
        self._draw(np.array(corners), key, f"fill:{key.colour}")

    def svg(self) -> Markup:
        return Markup(f"{_SVG_TAG}{''.join(self._paths)}</svg>")

    def _stroke(self, outlines: Iterable[Points], key: Key, width: float) -> None:
        dashes = f"stroke-dasharray:{5 * width},{4 * width}"
        pattern = dashes if key.mark == "dash" else "stroke-linecap:round"
        self._draw(outlines, key, f"fill:none;stroke:{key.colour};stroke-width:{width};{pattern}")

    def _draw(self, outlines: Iterable[Points], key: Key, style: str) -> None:
        if commands := "".join(map(_commands, outlines)):
            self._paths.append(f'<path d="{commands}" style="{style}"/>')
            if key.label and key not in self.keys:
                self.keys.append(key)


def _commands(points: Points) -> str:
    """SVG's for a line through the points. Its y axis runs downwards."""
    pixels = np.round((0, _HEIGHT) + points * (_WIDTH, -_HEIGHT), 2)
    return "M" + "L".join(f"{x:g} {y:g}" for x, y in pixels.tolist())


def runs_of(marked: NDArray[np.bool_]) -> tuple[NDArray[np.intp], ...]:
    """The runs of true cells in each row: their rows, first columns and last columns."""
    changes = np.diff(np.atleast_2d(marked).astype(np.int8), axis=1, prepend=0, append=0)
    rows, firsts = np.nonzero(changes == 1)
    return rows, firsts, np.nonzero(changes == -1)[1] - 1
