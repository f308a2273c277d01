"""Which figures a sweep compares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hal import BadInput
from hal.names import suggest
from sim import metrics
from sim.scenario import Scenario

_OF_GENERATION = ("first_token_p99", "tokens_per_s", "longest_gap", "energy_per_token")


class Measure(NamedTuple):
    """A metric of one stream or device."""

    name: str
    metric: str
    unit: metrics.Unit

    def is_called(self, text: str) -> bool:
        """By its metric alone or with its name, in any letter case."""
        return text.casefold() in (self.metric.casefold(), str(self).casefold())

    def __str__(self) -> str:
        return f"{self.name}.{self.metric}"


def choose_measures(scenarios: Sequence[Scenario], asked: Sequence[str]) -> list[Measure]:
    """Each of `asked` is `NAME.METRIC`, or a metric of all the streams or devices that have it."""
    known = _known_measures(scenarios)
    if not asked:
        return [known[pair] for pair in dict.fromkeys(_defaults(scenarios[0]))]
    chosen = []
    for text in asked:
        matches = [measure for measure in known.values() if measure.is_called(text)]
        if not matches:
            names = dict.fromkeys(str(m) if "." in text else m.metric for m in known.values())
            raise BadInput(f"unknown metric `{text}`", hint=suggest(text, names))
        chosen += matches
    return list(dict.fromkeys(chosen))


def _known_measures(scenarios: Sequence[Scenario]) -> dict[tuple[str, str], Measure]:
    """By name and metric."""
    # Thousands of alternatives mostly have the same streams and devices.
    distinct = {(tuple(each.streams), tuple(each.devices)): each for each in scenarios}
    known = {}
    for scenario in distinct.values():
        for name in (*scenario.streams, *scenario.devices):
            for key, (_, metric) in scenario.metrics_of(name).items():
                # A flag's mean is the share of the seeds that raised it.
                unit = metrics.SHARE if metric.unit is metrics.FLAG else metric.unit
                known[name, key] = Measure(name, key, unit)
    return known


def _defaults(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """What the scenario has expectations of; each stream's tail; and what it loses."""
    expected = [(wanted.name, wanted.metric_name) for wanted in scenario.expectations()]
    for name, stream in scenario.streams.items():
        own = [pair for pair in expected if pair[0] == name]
        yield from own or [(name, "miss_rate" if stream.deadline else "availability")]
        if stream.generate:
            yield from ((name, metric) for metric in _OF_GENERATION)
        else:
            yield name, "mlperf_rate" if name == scenario.server_stream else "p99"
    yield from expected
