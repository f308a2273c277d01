"""Where a device's latency figures came from, and the models that they hold for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from pydantic import NonNegativeFloat, NonNegativeInt

from drivers.simulated.cost.demand import Demand, Precision
from hal.io.records import Record, named
from hal.io.units import Bytes
from hal.operations import OperationClass

ClassName = Annotated[OperationClass, named(OperationClass)]
PrecisionName = Annotated[Precision, named(Precision)]

# Terms that add up stay good a little way past the models that they were fitted on.
_MARGIN = 1.5
_NOTABLE_SHARE = 0.1
_NEGLIGIBLE_SHARE = 1e-5


class FittedRange(Record):
    """The least and the most that the measured models asked of the device."""

    precisions: tuple[PrecisionName, ...]
    classes: tuple[ClassName, ...]
    operations: tuple[NonNegativeInt, NonNegativeInt]
    arithmetic: tuple[NonNegativeInt, NonNegativeInt]
    activations: tuple[Bytes, Bytes]
    weights: tuple[Bytes, Bytes]

    @classmethod
    def of(cls, models: Sequence[Sequence[Demand]]) -> FittedRange:
        """The range of some models, each given by its operations' demands."""
        totals = [_totals_of(demands) for demands in models]
        bounds = {
            key: (min(t[key] for t in totals), max(t[key] for t in totals)) for key in totals[0]
        }
        working = {demand for demands in models for demand in demands if demand.arithmetic}
        # The indices and masks of a float model say nothing of the speed of integers.
        measured = {
            demand.precision.signed
            for demands, total in zip(models, totals, strict=True)
            for demand in set(demands)
            if demand.arithmetic > _NEGLIGIBLE_SHARE * total["arithmetic"]
        }
        return cls.model_construct(
            precisions=tuple(p for p in Precision if p in measured),
            classes=tuple(k for k in OperationClass if any(d.kind.broad is k for d in working)),
            **bounds,  # type: ignore[arg-type]
        )

    def departures(self, demands: Sequence[Demand], times_ns: Sequence[float]) -> list[str]:
        """The ways in which operations that take `times_ns` lie outside the range."""
        notable_ns = _NOTABLE_SHARE * sum(times_ns)
        unmeasured: dict[str, float] = defaultdict(float)
        for demand, time_ns in zip(demands, times_ns, strict=True):
            if demand.arithmetic and demand.precision.signed not in self.precisions:
                unmeasured[demand.precision.signed] += time_ns
            elif demand.arithmetic and demand.kind.broad not in self.classes:
                unmeasured[demand.kind.broad] += time_ns
        names = [name for name, time_ns in unmeasured.items() if time_ns > notable_ns]
        found = [f"no {' or '.join(names)} operation was measured"] if names else []
        return found + self._size_departure(_totals_of(demands))

    def _size_departure(self, totals: dict[str, int]) -> list[str]:
        """The first, if there is any."""
        for name, amount in totals.items():
            least, most = getattr(self, name)
            if amount > most * _MARGIN:
                times = f"{amount / most:,.1f} times" if most else "more than"
                return [f"it has {times} the {name} of the largest model measured"]
            if amount < least / _MARGIN:
                share = f"{amount / least:.0%}" if amount > least / 100 else "under 1%"
                return [f"it has {share} of the {name} of the smallest model measured"]
        return []


class Provenance(Record):
    """What `nnhal calibrate` records of a fit."""

    source: str = ""
    measurements: NonNegativeInt = 0
    error_percent: NonNegativeFloat | None = None
    """The mean absolute error on measurements left out of the fit."""
    fitted: tuple[str, ...] = ()
    """The terms that the measurements determine."""
    unidentified: tuple[str, ...] = ()
    """The terms that were fitted too, but that the measurements cannot tell from the others."""
    assumed: tuple[str, ...] = ()
    """The terms that no measurement depends on."""
    range: FittedRange | None = None

    def warnings(self, demands: Sequence[Demand], times_ns: Sequence[float]) -> tuple[str, ...]:
        departures = self.range.departures(demands, times_ns) if self.range and demands else []
        if not departures:
            return ()
        return (f"outside the range that the device was fitted on: {'; '.join(departures)}",)


def _totals_of(demands: Sequence[Demand]) -> dict[str, int]:
    """The quantities that a `FittedRange` bounds, by its names for them."""
    return {
        "arithmetic": sum(demand.arithmetic for demand in demands),
        "activations": sum(demand.activation_bytes for demand in demands),
        "weights": sum(demand.weight_bytes for demand in demands),
        "operations": sum(demand.launches for demand in demands),
    }
