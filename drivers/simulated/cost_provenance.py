"""Where a device's latency figures came from, and the models that they hold for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from pydantic import NonNegativeFloat, NonNegativeInt

from drivers.config.units import BYTES, Bytes
from drivers.simulated.cost_demand import Demand, OperationClass, Precision
from hal.formats.documents import Record, named

ClassName = Annotated[OperationClass, named(OperationClass)]
PrecisionName = Annotated[Precision, named(Precision)]

# Terms that add up stay good a little way past the models that they were fitted on.
_MARGIN = 1.5


class FittedRange(Record):
    """The least and the most that the measured models asked of the device."""

    precisions: tuple[PrecisionName, ...]
    classes: tuple[ClassName, ...]
    operations: tuple[NonNegativeInt, NonNegativeInt]
    arithmetic: tuple[NonNegativeInt, NonNegativeInt]
    activations: tuple[Bytes, Bytes]
    weights: tuple[Bytes, Bytes]

    def departures(self, demands: Sequence[Demand]) -> list[str]:
        """The ways in which some work lies outside the range."""
        working = [demand for demand in demands if demand.arithmetic]
        precisions = {demand.precision for demand in working}
        found = []
        if precisions and precisions.isdisjoint(self.precisions):
            found.append(f"no {' or '.join(sorted(precisions))} model was measured")
        if classes := {demand.kind for demand in working}.difference(self.classes):
            found.append(f"no {' or '.join(sorted(classes))} operation was measured")
        for name, amount in totals_of(demands).items():
            least, most = getattr(self, name)
            if not least / _MARGIN <= amount <= most * _MARGIN:
                ours, low, high = (_format(name, value) for value in (amount, least, most))
                found.append(f"{name} {ours}, measured {low} to {high}")
        return found


class Provenance(Record):
    """What `nnhal calibrate` records of a fit."""

    source: str = ""
    measurements: NonNegativeInt = 0
    error_percent: NonNegativeFloat | None = None
    """The mean absolute error on measurements left out of the fit."""
    fitted: tuple[str, ...] = ()
    """The terms that the measurements determine."""
    assumed: tuple[str, ...] = ()
    """The terms that owe their value to a prior."""
    range: FittedRange | None = None

    def warnings(self, demands: Sequence[Demand]) -> tuple[str, ...]:
        departures = self.range.departures(demands) if self.range and demands else []
        if not departures:
            return ()
        return (f"outside the range that the device was fitted on ({'; '.join(departures)})",)


def totals_of(demands: Sequence[Demand]) -> dict[str, int]:
    """The quantities that a `FittedRange` bounds, by its names for them."""
    return {
        "operations": len(demands),
        "arithmetic": sum(demand.arithmetic for demand in demands),
        "activations": sum(demand.activation_bytes for demand in demands),
        "weights": sum(demand.weight_bytes for demand in demands),
    }


def _format(name: str, amount: int) -> str:
    return BYTES.format(amount, 3) if name in ("activations", "weights") else f"{amount:,}"
