"""The `datasheet:` section of a device file: a chip's peaks, and the costs typical of them.

Those are the costs of a typical chip of the same type, scaled by the ratios of the peaks.
"""

from __future__ import annotations

import functools
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from drivers.simulated.cost.demand import Precision
from drivers.simulated.cost.latency import Latency
from drivers.simulated.cost.provenance import PrecisionName
from drivers.simulated.cost.rates import NEAREST, rate_in
from hal import DeviceType
from hal.io.records import FieldError, Record
from hal.io.units import Bandwidth, Bytes, ComputeRate
from hal.io.yaml_files import read_yaml

TYPICAL_CHIPS = Path(str(resources.files("drivers.configs").joinpath("typical-chips.yaml")))

_WIDTHS = {Precision.INT8: 1, Precision.UINT8: 1, Precision.FLOAT16: 2, Precision.FLOAT32: 4}
_WEIGHTS_SHARE_OF_CHIP = 0.5


def _require_precision(compute: object) -> object:
    if isinstance(compute, str):
        hint = f"say which, as in `{{int8: {compute}}}` or `{{float16: {compute}}}`"
        raise FieldError("a peak holds for one precision", hint)
    return compute


class Datasheet(Record):
    """The peak figures that a vendor publishes."""

    compute: Annotated[
        dict[PrecisionName, ComputeRate], Field(min_length=1), BeforeValidator(_require_precision)
    ]
    """By precision. One that is wider than any given is taken to be slower by its width."""
    memory_bandwidth: Bandwidth | None = None
    """By default, what is typical beside that arithmetic."""
    on_chip_memory: Bytes | None = None
    """The memory on the chip. It holds activations, and half of it may also hold weights."""

    def peak(self, precision: Precision) -> float:
        given = self.nearest(precision)
        return self.compute[given] / max(_WIDTHS[precision] / _WIDTHS[given], 1)

    def nearest(self, precision: Precision) -> Precision:
        return next(each for each in NEAREST[precision] if each in self.compute)

    def costs(self, typical: TypicalChip, stated: Latency) -> Latency:
        """The costs of that chip if it had these peaks, but for those that are `stated`."""
        keys = self._scaled(typical) | {
            key: getattr(stated, key) for key in stated.model_fields_set
        }
        rates = {precision: dict(table) for precision, table in stated.rates.items()}
        for precision, table in self._rates(typical).items():
            own = stated.rates.get(precision, {})
            derived = {kind: rate for kind, rate in table.items() if rate_in(own, kind) is None}
            rates[precision] = derived | own
        keys["rates"] = rates
        return Latency.model_construct(**keys)

    def _scaled(self, typical: TypicalChip) -> dict[str, Any]:
        """Overheads stay. What is on the chip goes with arithmetic, and the rest with memory."""
        keys = {key: getattr(typical.latency, key) for key in typical.latency.model_fields_set}
        narrowest = min(self.compute, key=_WIDTHS.__getitem__)
        speed = memory_speed = self.compute[narrowest] / typical.datasheet.peak(narrowest)
        if self.memory_bandwidth and typical.datasheet.memory_bandwidth:
            memory_speed = self.memory_bandwidth / typical.datasheet.memory_bandwidth
            keys["memory_bandwidth"] = self.memory_bandwidth
        keys["activation_bandwidth"] *= speed
        if "cache_bandwidth" in keys:
            keys["cache_bandwidth"] *= speed
        keys["weight_bandwidth"] *= memory_speed
        keys["transfer_bandwidth"] *= memory_speed
        if self.on_chip_memory is not None:
            keys["activation_memory"] = self.on_chip_memory
            keys["on_chip_memory"] = int(self.on_chip_memory * _WEIGHTS_SHARE_OF_CHIP)
        return keys

    def _rates(self, typical: TypicalChip) -> dict[Precision, dict[str, float]]:
        """A precision narrower than any given has no table, and so is no faster than the next."""
        narrowest = min(map(_WIDTHS.__getitem__, self.compute))
        wider = [p for p in Precision if _WIDTHS[p] >= narrowest and p is p.signed]
        tables = {}
        for precision in dict.fromkeys([*wider, *self.compute]):
            like, peak = typical.datasheet.nearest(precision), self.peak(precision)
            speed, rates = peak / typical.datasheet.compute[like], typical.latency.rates[like]
            tables[precision] = {kind: min(rate * speed, peak) for kind, rate in rates.items()}
        return tables


class TypicalChip(Record):
    datasheet: Datasheet
    latency: Latency


@functools.cache
def typical_chip(device_type: DeviceType | None) -> TypicalChip:
    kind = device_type if device_type in (DeviceType.CPU, DeviceType.GPU) else None
    name = (kind or DeviceType.ACCELERATOR).name.lower()
    return read_yaml(TYPICAL_CHIPS).entries[name].validate(TypicalChip)
