"""The figures of a result that have a name, for expectations, intervals and sweeps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from hal import BadInput, ResultCode
from hal.io.units import DURATION, ENERGY, FREQUENCY, POWER, TEMPERATURE, parse_fraction

Summary = Mapping[str, Any]
"""One stream's or one device's part of the JSON result."""

LATENCY_STATISTICS = ("mean", "p50", "p90", "p95", "p99", "max")
LATENCY_PARTS = ("queueing", "compiling", "transfer", "compute", "wasted")
SHARED_PARTS = (*LATENCY_PARTS, "bandwidth")
"""The parts on a platform that has a `memory_bandwidth`."""


class Unit(NamedTuple):
    """How a metric is read from a file into the unit that results use, and shown again."""

    name: str
    parse: Callable[[object], float]
    format: Callable[[float], str]


def _parse_count(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 1e18:
        raise BadInput(f"should be a count, not `{value}`", hint="write a number with no unit")
    return float(value)


def _parse_token_rate(value: object) -> float:
    """The metric's name has the unit, so a number will do."""
    if isinstance(value, str):
        return float(
            FREQUENCY.parse(re.sub(r"(?i)\s*tok(en)?s?\s*(/|per )s(ec(ond)?)?$", " Hz", value))
        )
    return _parse_count(value)


COUNT = Unit("count", _parse_count, lambda count: f"{count:,.10g}")
FLAG = Unit("flag", _parse_count, lambda flag: "true" if flag else "false")
SHARE = Unit("fraction", parse_fraction, lambda share: f"{share * 100:.4g}%")
MILLISECONDS = Unit(
    "ms", lambda text: DURATION.parse(text) / 1e6, lambda ms: DURATION.format(ms * 1e6, 4)
)
HERTZ = Unit("Hz", FREQUENCY.parse, lambda rate: FREQUENCY.format(rate, 4))
TOKEN_RATE = Unit("tokens/s", _parse_token_rate, lambda rate: f"{rate:.4g} tokens/s")
JOULES = Unit("J", ENERGY.parse, lambda energy: ENERGY.format(energy, 4))
WATTS = Unit("W", POWER.parse, lambda power: POWER.format(power, 4))
CELSIUS = Unit("C", TEMPERATURE.parse, lambda temperature: TEMPERATURE.format(temperature, 3))


class Metric(NamedTuple):
    """Where a figure is in a `Summary`."""

    path: tuple[str, ...]
    unit: Unit
    when_absent: float | None = None
    """Its value if the summary leaves it out, as it does a cause that never occurred."""

    def read(self, summary: Summary) -> float | None:
        """The value, or None if the sample is empty."""
        if summary.get("arrived") == 0 and self.path != ("arrived",):
            return None
        value: Any = summary
        for key in self.path:
            value = None if value is None else value.get(key, self.when_absent)
        return None if value is None else float(value)

    def shown(self, summary: Summary) -> str:
        value = self.read(summary)
        return "-" if value is None else self.unit.format(value)


def _fields(unit: Unit, *names: str) -> dict[str, Metric]:
    """Metrics that have the name of their field in the result."""
    return {name: Metric((name,), unit) for name in names}


STREAM_METRICS = {
    **_fields(COUNT, "arrived", "completed", "failed", "dropped"),
    **_fields(COUNT, "fell_back", "deadline_misses", "wrong_outputs"),
    **_fields(SHARE, "availability", "miss_rate"),
    **_fields(FLAG, "unstable"),
    **{name: Metric(("latency_ms", name), MILLISECONDS) for name in LATENCY_STATISTICS},
    **{f"end_to_end_{n}": Metric(("end_to_end_ms", n), MILLISECONDS) for n in LATENCY_STATISTICS},
    **{name: Metric(("latency_parts_ms", name), MILLISECONDS) for name in LATENCY_PARTS},
    "bandwidth": Metric(("latency_parts_ms", "bandwidth"), MILLISECONDS, 0),
    **{f"first_token_{n}": Metric(("first_token_ms", n), MILLISECONDS) for n in LATENCY_STATISTICS},
    **_fields(TOKEN_RATE, "tokens_per_s"),
    **_fields(COUNT, "tokens", "lost_caches"),
    "longest_gap": Metric(("longest_gap_ms",), MILLISECONDS),
    "energy_per_token": Metric(("energy_per_token_j",), JOULES),
    "throughput": Metric(("throughput_hz",), HERTZ),
    "recovery_time": Metric(("recovery_ms", "max"), MILLISECONDS),
    "mlperf_latency": Metric(("mlperf", "latency_ms"), MILLISECONDS),
    "mlperf_rate": Metric(("mlperf", "rate_hz"), HERTZ),
    **{f"fell_back.{c.name}": Metric(("fallbacks_by_cause", c.name), COUNT, 0) for c in ResultCode},
}
DEVICE_METRICS = {
    **_fields(COUNT, "steps", "failed_steps", "restarts"),
    **_fields(SHARE, "utilization", "uptime", "throttled"),
    "energy": Metric(("energy_j",), JOULES),
    "power": Metric(("power_w",), WATTS),
    "temperature": Metric(("peak_temperature_c",), CELSIUS),
}


def stream_metrics(devices: Iterable[str]) -> dict[str, Metric]:
    """`STREAM_METRICS`, and `device_share.NAME` for each device."""
    shares = {f"device_share.{name}": Metric(("device_share", name), SHARE, 0) for name in devices}
    return STREAM_METRICS | shares
