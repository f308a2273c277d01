"""The typical chip behind `datasheet:`, from fits to chips whose peaks are known."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any

from drivers.simulated.cost import TERMS, Latency, rate_term
from drivers.simulated.cost.datasheet import TypicalChip

_DIGITS = 3


def typical_of(chips: Sequence[TypicalChip], uncertainty: float) -> dict[str, Any]:
    """A chip with the first one's peaks, and the geometric mean of all their efficiencies."""
    sheet = chips[0].datasheet
    # Each chip's costs, as they would be with the first one's peaks.
    scaled = [sheet.costs(chip, Latency()) for chip in chips]
    keys: dict[str, Any] = {"fusion": True, "packed_weights": True, "uncertainty": uncertainty}
    for term in TERMS:
        if values := [value for each in scaled if (value := getattr(each, term.key))]:
            keys[term.key] = term.quantity.format(geometric_mean(values), _DIGITS)
    keys["channel_multiple"] = min(each.channel_multiple for each in scaled)
    keys["activation_memory"] = f"{chips[0].latency.activation_memory} B"
    keys["rates"] = {}
    for precision in sheet.compute:
        pairs = zip(scaled, chips, strict=True)
        tables = [each.rates[precision] for each, c in pairs if precision in c.latency.rates]
        keys["rates"][precision] = {
            kind: rate_term(precision, kind).quantity.format(
                geometric_mean(table[kind] for table in tables), _DIGITS
            )
            for kind in tables[0]
        }
    typical = TypicalChip(datasheet=sheet, latency=Latency.model_validate(keys))
    return typical.model_dump(mode="json", exclude_unset=True)
