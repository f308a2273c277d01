"""What a sweep gives back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from drivers.simulated.chips import chips_of
from hal import BadInput
from hal.io.csv_files import write_csv
from hal.io.files import StrPath
from hal.names import suggest
from hal.runtime.planning import format_indices
from sim.results import Interval, versions
from sim.results.assumptions import assumed_in
from sim.sweeps.measures import Measure
from sim.sweeps.points import PointResult, Variant
from sim.wording import counted, flow_text


@dataclass(frozen=True, repr=False)
class Alternative:
    """One combination of a sweep's varied values, and how it fared."""

    number: int
    """Counted from 1."""
    settings: Mapping[str, Any]
    """The value of each varied key. As `overrides`, they make `simulate` run this alternative."""
    outcomes: Mapping[int, PointResult]
    """Internal: by seed."""
    variant: Variant | None = field(default=None, compare=False)
    """Internal: its scenario, unless its values do not go together."""

    @property
    def errors(self) -> dict[int, str]:
        """Why points failed, by seed."""
        return {seed: each.error for seed, each in self.outcomes.items() if each.error is not None}

    @property
    def unmet(self) -> dict[str, int]:
        """The expectations that it broke, each as "NAME.METRIC", and with how many seeds."""
        return dict(Counter(name for each in self.outcomes.values() for name in each.unmet))

    @property
    def passed(self) -> bool:
        """Whether every seed ran and met every expectation."""
        return not self.errors and not self.unmet

    @property
    def shown_settings(self) -> list[str]:
        """Internal: the values as text."""
        return [v if isinstance(v, str) else flow_text(v) for v in self.settings.values()]

    def label(self, keys: slice = slice(None)) -> str:
        """Internal: the values in a line. A bare number comes with its key, as `cores 2`."""
        if not self.settings:
            return "as written"
        pairs = list(zip(self.settings.items(), self.shown_settings, strict=True))[keys]
        return ", ".join(
            f"{key.rpartition('.')[2]} {text}" if isinstance(value, int | float) else text
            for (key, value), text in pairs
        )

    @property
    def shortfall(self) -> str:
        """Internal: why it did not pass."""
        counts = self.unmet | ({"did not run": len(self.errors)} if self.errors else {})
        seeds = len(self.outcomes)
        return ", ".join(
            name if count == seeds else f"{name} ({count} of {seeds} seeds)"
            for name, count in counts.items()
        )

    def values(self, name: str, metric: str) -> dict[int, float | None]:
        """Any metric of a stream or device, by seed, for the seeds that ran."""
        figures = next((each.figures for each in self.outcomes.values() if each.figures), None)
        if figures and name not in figures:
            raise BadInput(f"unknown stream or device `{name}`", hint=suggest(name, figures))
        if figures and metric not in figures[name]:
            raise BadInput(f"unknown metric `{metric}`", hint=suggest(metric, figures[name]))
        return self.figures(name, metric)

    def figures(self, name: str, metric: str) -> dict[int, float | None]:
        """Internal: as `values`, with None where only other alternatives have the name."""
        return {
            seed: outcome.figures.get(name, {}).get(metric)
            for seed, outcome in self.outcomes.items()
            if outcome.error is None
        }

    def __repr__(self) -> str:
        return f"<Alternative {self.number} ({self.label()}): {self.shortfall or 'passed'}>"


class Mean(NamedTuple):
    """A mean over seeds. One seed gives no interval, and a seed without a value gives no mean."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, values: Sequence[float | None]) -> Mean:
        present = [value for value in values if value is not None]
        if not present or len(present) < len(values):
            return cls()
        return cls(*Interval.of(present)) if len(present) > 1 else cls(present[0])

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


class Standing(NamedTuple):
    """How one alternative does by one measure."""

    alternative: Alternative
    value: Mean
    difference: Mean
    """From the first alternative, paired by seed."""


@dataclass(frozen=True, repr=False)
class SweepResult:
    """What `sweep` gives back."""

    name: str
    """That of the scenario."""
    description: str
    """That of the scenario."""
    seeds: Sequence[int]
    """Every alternative ran with each of these."""
    alternatives: Sequence[Alternative]
    """The last key varies fastest."""
    reused: int
    """How many points came from the cache."""
    measures: Sequence[Measure]
    """Internal: what is compared."""
    has_expectations: bool
    """Internal: without any, passing says nothing."""
    overrides: Mapping[str, object] = field(default_factory=dict, compare=False)
    """Internal: what was set in every alternative."""

    @property
    def keys(self) -> list[str]:
        """Internal: the varied keys."""
        return list(self.alternatives[0].settings)

    @property
    def passed(self) -> bool:
        """Whether every point ran, and some alternative met every expectation."""
        ran = not any(alternative.errors for alternative in self.alternatives)
        return ran and any(alternative.passed for alternative in self.alternatives)

    @property
    def warnings(self) -> list[str]:
        """Those of the runs. One that only some alternatives gave starts with their numbers."""
        holders = _holders({each.number: _warnings_of(each) for each in self.alternatives})
        return [
            text
            if len(numbers) == len(self.alternatives)
            else f"{_numbered('alternative', numbers)}: {text}"
            for text, numbers in holders.items()
        ]

    @cached_property
    def assumed(self) -> dict[str, list[str]]:
        """For each device that did work, the key paths of its values that were not measured."""
        paths: dict[str, dict[str, None]] = {}
        for each in self.alternatives:
            if each.variant is None:
                continue
            for name in each.variant.scenario.devices:
                if any(any(each.figures(name, key).values()) for key in ("steps", "failed_steps")):
                    own = assumed_in(each.variant.scenario, each.variant.document, name)
                    paths.setdefault(name, {}).update(dict.fromkeys(own))
        return {name: list(own) for name, own in paths.items()}

    @property
    def chips(self) -> dict[str, str]:
        """For each device that did work, the real chips that it stands for in the alternatives."""
        found: dict[str, dict[str, None]] = {}
        for devices in (
            each.variant.scenario.devices for each in self.alternatives if each.variant
        ):
            for name, chip in chips_of(devices, filter(devices.__contains__, self.assumed)).items():
                found.setdefault(name, {})[chip] = None
        return {name: " or the ".join(chips) for name, chips in found.items()}

    @property
    def failures(self) -> list[str]:
        """Internal: the failed points, in words."""
        return [
            f"alternative {alternative.number}, {_numbered('seed', seeds)}: {error}"
            for alternative in self.alternatives
            for error, seeds in _holders({s: [e] for s, e in alternative.errors.items()}).items()
        ]

    @cached_property
    def comparisons(self) -> dict[Measure, list[Standing]]:
        """Internal: the table, by measure."""
        return {m: [self._compare(each, m) for each in self.alternatives] for m in self.measures}

    def is_level(self, measure: Measure) -> bool:
        """Internal: whether there are several alternatives, and no seed tells any two apart."""
        first, *rest = (each.figures(measure.name, measure.metric) for each in self.alternatives)
        return bool(rest) and all(values == first for values in rest)

    def rows(self) -> list[dict[str, Any]]:
        """A tidy table, with a row for each metric of each alternative. Intervals are 95%."""
        return [
            {
                "alternative": alternative.number,
                **alternative.settings,
                "name": measure.name,
                "metric": measure.metric,
                "unit": measure.unit.name,
                "seeds": len(alternative.outcomes) - len(alternative.errors),
                **value._asdict(),
                "difference": difference.mean,
                "difference_low": difference.low,
                "difference_high": difference.high,
                "passed": alternative.passed,
            }
            for measure, comparisons in self.comparisons.items()
            for alternative, value, difference in comparisons
        ]

    def to_json(self) -> dict[str, Any]:
        """What `nnhal sweep --json` prints."""
        return {
            "format": 1,
            "passed": self.passed,
            "seeds": list(self.seeds),
            "alternatives": [self._describe(alternative) for alternative in self.alternatives],
            "rows": self.rows(),
            "assumed": self.assumed,
            "chips": self.chips,
            "warnings": self.warnings,
            "versions": versions(),
        }

    def write_csv(self, path: StrPath) -> None:
        """Write `rows()` as a CSV file."""
        rows = self.rows()
        cells = (
            [flow_text(cell) if isinstance(cell, list | dict) else cell for cell in row.values()]
            for row in rows
        )
        write_csv(path, list(rows[0]), cells)

    def __repr__(self) -> str:
        size = (
            f"{counted(len(self.alternatives), 'alternative')}, {counted(len(self.seeds), 'seed')}"
        )
        return f"<SweepResult of {self.name!r}: {size}>"

    def _compare(self, alternative: Alternative, measure: Measure) -> Standing:
        first = self.alternatives[0]
        own, base = (each.figures(measure.name, measure.metric) for each in (alternative, first))
        difference = Mean() if alternative is first else paired_difference(own, base)
        return Standing(alternative, Mean.of(list(own.values())), difference)

    def _describe(self, alternative: Alternative) -> dict[str, Any]:
        by_seed = {str(m): alternative.figures(m.name, m.metric) for m in self.measures}
        return {
            "number": alternative.number,
            "settings": dict(alternative.settings),
            "passed": alternative.passed,
            "unmet": alternative.unmet,
            "errors": [{"seed": seed, "error": text} for seed, text in alternative.errors.items()],
            "values": {key: [v.get(seed) for seed in self.seeds] for key, v in by_seed.items()},
        }


def paired_difference(own: Mapping[int, float | None], base: Mapping[int, float | None]) -> Mean:
    """Of two sets of values by seed, over the seeds that both have."""
    pairs = [(own[seed], base[seed]) for seed in own if seed in base]
    return Mean.of([None if a is None or b is None else a - b for a, b in pairs])


def _warnings_of(alternative: Alternative) -> list[str]:
    return list(dict.fromkeys(w for each in alternative.outcomes.values() for w in each.warnings))


def _holders(messages: Mapping[int, Sequence[str]]) -> dict[str, list[int]]:
    """For each message, the numbers that have it."""
    holders: dict[str, list[int]] = {}
    for number, texts in messages.items():
        for text in texts:
            holders.setdefault(text, []).append(number)
    return holders


def _numbered(noun: str, numbers: Sequence[int]) -> str:
    return f"{noun}{'s' * (len(numbers) > 1)} {format_indices(sorted(numbers))}"
