"""Quantities written with their units, such as `400 us`, `4 TOPS` and `17 GB/s`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Annotated, Any

from pydantic import GetPydanticSchema

from hal.errors import BadInput
from hal.io.records import parsed_by

_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(.*)")
_DECIMAL_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_MAX_CHARACTERS = 100
_LEAST_POSITIVE = Decimal("1e-18")
"""Dividing by anything smaller could overflow."""


@dataclass(frozen=True)
class Quantity:
    """A kind of quantity, and the size of each of its units in the base unit."""

    name: str
    example: str
    units: Mapping[str, float]
    written_in: tuple[str, ...]
    """The units that `format` chooses from, smallest first."""
    also_common: tuple[str, ...] = ()
    """Further units to name in a hint."""
    whole: bool = False
    positive: bool = False
    signed: bool = False
    largest: float = 1e24
    limit: str = ""
    """`largest` in words, if `format` would not put it well."""

    def parse(self, value: object) -> Any:
        """`value` in the base unit: an int if the quantity is whole, or else a float."""
        text, number, unit = _split(value)
        if number is None or unit.startswith(","):
            raise BadInput(
                f"`{text[:40]}` is not a {self.name}",
                hint=f"write a finite number, with no comma, and a unit, as in `{self.example}`",
            )
        if number and not unit:
            example = f"{text} {self.example.split()[1]}"
            raise BadInput(f"`{text}` has no unit", hint=f"add one, as in `{example}`")
        amount = number * Decimal(str(self._size_of(unit))) if unit else number
        self._check_range(amount, text)
        return round(amount) if self.whole else float(amount)

    def is_unit_of(self, value: object) -> bool:
        """Whether `value` is a number with one of this quantity's units."""
        return _split(value)[2].lower() in map(str.lower, self.units)

    def format(self, amount: float, digits: int = 15) -> str:
        """`amount` of the base unit, as text that `parse` reads."""
        fitting = [unit for unit in self.written_in if self.units[unit] <= abs(amount)]
        unit = fitting[-1] if fitting else self.written_in[0]
        rounded = float(f"{amount / self.units[unit]:.{digits}g}")
        return f"{rounded:.15g} {unit}"

    def field(self) -> GetPydanticSchema:
        schema = {"anyOf": [{"type": "string"}, {"const": 0}], "examples": [self.example]}
        return parsed_by(self.parse, self.format, schema)

    def _check_range(self, amount: Decimal, text: str) -> None:
        if self.positive and amount < _LEAST_POSITIVE:
            message = f"a {self.name} must be more than zero, but this is `{text}`"
            raise BadInput(message, hint=f"write a positive one, as in `{self.example}`")
        if amount < 0 and not self.signed:
            message = f"a {self.name} cannot be negative, but this is `{text}`"
            raise BadInput(message, hint="remove the minus sign, or write 0")
        if abs(amount) > self.largest:
            limit = self.limit or self.format(self.largest)
            raise BadInput(f"`{text}` is over the limit of {limit}", hint="check its unit")

    def _size_of(self, unit: str) -> float:
        if unit in self.units:
            return self.units[unit]
        alike = {size: name for name, size in self.units.items() if name.lower() == unit.lower()}
        if len(alike) == 1:
            return next(iter(alike))
        if alike:
            raise BadInput(f"`{unit}` is ambiguous", hint="write " + " or ".join(alike.values()))
        # No guess at the nearest: `m` is as near to `ms` as to `min`.
        hint = "use " + ", ".join((*self.written_in, *self.also_common))
        raise BadInput(f"`{unit}` is not a unit of {self.name}", hint=hint)


def _split(value: object) -> tuple[str, Decimal | None, str]:
    """`value` as text, the number that it starts with, if any, and the unit after that."""
    text = unicodedata.normalize("NFKC", str(value)).replace("\u03bc", "u").strip()
    match = _NUMBER_AND_UNIT.fullmatch(text) if len(text) < _MAX_CHARACTERS else None
    if match is None:
        return text, None, ""
    return text, Decimal(match[1].replace("_", "")), match[2].replace(" ", "")


def _prefixed(unit: str, size: float = 1) -> dict[str, float]:
    return {prefix + unit: factor * size for prefix, factor in _DECIMAL_PREFIXES.items()}


def _spelt(size: float, names: str) -> dict[str, float]:
    return dict.fromkeys(names.split(), size)


_SIZES = {
    **_prefixed("B"),
    **_prefixed("b", 1 / 8),
    **_prefixed("bit", 1 / 8),
    **{f"{prefix}iB": 1024 ** (power + 1) for power, prefix in enumerate("KMGT")},
    **_spelt(1, "byte bytes"),
    "KB": 1e3,
}

DURATION = Quantity(
    "duration",
    "2 ms",
    {
        **_spelt(1, "ns nsec nsecs nanos nanosec nanosecond nanoseconds"),
        **_spelt(1e3, "us usec usecs micros microsec microsecond microseconds"),
        **_spelt(1e6, "ms msec msecs millis millisec millisecond milliseconds"),
        **_spelt(1e9, "s sec secs second seconds"),
        **_spelt(60e9, "min mins minute minutes"),
        **_spelt(3600e9, "h hr hour hours"),
        **_spelt(86400e9, "d day days"),
    },
    ("ns", "us", "ms", "s"),
    ("min", "h"),
    whole=True,
    largest=365 * 86400e9,
    limit="365 days",
)
FREQUENCY = Quantity(
    "rate",
    "30 Hz",
    {
        **_prefixed("Hz"),
        **_spelt(1, "fps qps rps ips"),
        "mHz": 1e-3,
        **{
            f"{counted}{per}{unit}": 1e9 / size_ns
            for counted in ("", "req", "reqs", "requests", "queries", "frames", "inferences")
            for per in ("/", "per")
            for unit, size_ns in DURATION.units.items()
            if size_ns >= 1e9
        },
    },
    ("Hz", "kHz", "MHz", "GHz"),
    ("fps", "/min"),
    positive=True,
)
BYTES = Quantity(
    "size", "8 MiB", _SIZES, ("B", "kB", "MB", "GB"), ("KiB", "MiB", "GiB"), whole=True
)
BANDWIDTH = Quantity(
    "bandwidth",
    "17 GB/s",
    {f"{unit}{rate}": size for unit, size in _SIZES.items() for rate in ("/s", "ps")},
    ("B/s", "kB/s", "MB/s", "GB/s", "TB/s"),
    positive=True,
)
# A multiply-accumulate counts as two operations, as on data sheets.
COMPUTE_RATE = Quantity(
    "compute rate",
    "4 TOPS",
    {
        unit: size
        for name in ("OPS", "OP/s", "OPS/s", "FLOPS", "FLOP/s", "MAC/s", "MACS", "MACS/s")
        for unit, size in _prefixed(name, 2 if "MAC" in name else 1).items()
    },
    ("OPS", "kOPS", "MOPS", "GOPS", "TOPS"),
    positive=True,
)
POWER = Quantity("power", "1.5 W", {"uW": 1e-6, "mW": 1e-3, "W": 1, "kW": 1e3}, ("mW", "W"))
ENERGY = Quantity(
    "energy",
    "5 mJ",
    {"pJ": 1e-12, "nJ": 1e-9, "uJ": 1e-6, "mJ": 1e-3, "J": 1, "kJ": 1e3, "mWh": 3.6, "Wh": 3600},
    ("uJ", "mJ", "J"),
)
TEMPERATURE = Quantity("temperature", "70 C", _spelt(1, "C °C degC"), ("C",), signed=True)
TEMPERATURE_DIFFERENCE = replace(TEMPERATURE, name="difference", example="2 C", signed=False)
THERMAL_RESISTANCE = Quantity(
    "thermal resistance", "20 C/W", _spelt(1, "C/W °C/W degC/W K/W"), ("C/W",)
)


def parse_fraction(value: object) -> float:
    """A number such as `0.05`, which may be written `5%`."""
    text, number, unit = _split(value)
    hint = "write it as in `0.05` or `5%`"
    if number is None or unit not in ("", "%"):
        raise BadInput(f"`{text[:40]}` is not a fraction", hint=hint)
    fraction = float(number / 100 if unit else number)
    if not 0 <= fraction <= 1:
        message = f"a fraction is from 0 to 1, or from 0% to 100%, but this is `{text}`"
        raise BadInput(message, hint=hint)
    return fraction


Duration = Annotated[int, DURATION.field()]
"""Nanoseconds."""
Bytes = Annotated[int, BYTES.field()]
Bandwidth = Annotated[float, BANDWIDTH.field()]
"""Bytes a second."""
ComputeRate = Annotated[float, COMPUTE_RATE.field()]
"""Operations a second."""
Power = Annotated[float, POWER.field()]
"""Watts."""
Temperature = Annotated[float, TEMPERATURE.field()]
"""Degrees Celsius."""
TemperatureDifference = Annotated[float, TEMPERATURE_DIFFERENCE.field()]
ThermalResistance = Annotated[float, THERMAL_RESISTANCE.field()]
"""Degrees Celsius a watt."""
Fraction = Annotated[
    float, parsed_by(parse_fraction, float, {"type": ["number", "string"], "examples": ["5%"]})
]
"""From 0 to 1."""
