"""The per-layer CSV file that Arm's Vela compiler writes under `--verbose-performance`."""

from __future__ import annotations

import glob
from pathlib import Path

from hal import BadInput
from hal.io.csv_files import Table, read_csv
from hal.io.headings import Heading
from hal.io.units import FREQUENCY
from sim.calibration.profiles.rows import Profile, Row

MARK = "NNG Operator"
"""A heading that only these files have."""

_CYCLES = "Op Cycles"
_SUFFIX = "_per-layer"
_ADVICE = "give the .tflite file that Vela compiled, not the one that it wrote"


def read_layers(path: Path, clock: str | None) -> Profile:
    table = _read(path, _CYCLES)
    clock_hz = FREQUENCY.parse(clock) if clock else _summarised_clock(path)
    # The heading of the original operator, and whether there is a `Target`, depend on the version.
    typed = [h for h in table.headings if h.text.lower().endswith("operator") and h.text != MARK]
    types, names = (
        table.texts((typed or [table.column(MARK)])[0]),
        table.texts(table.column("Name")),
    )
    cycles, products = (table.numbers(table.column(name)) for name in (_CYCLES, "MAC Count"))
    targets = [table.texts(heading) for heading in table.headings if heading.text == "Target"]
    units = targets[0] if targets else [""] * len(names)
    rows = [
        Row(row.line, type, count / clock_hz * 1e9, name, unit.upper(), products=int(macs))
        for row, type, count, name, unit, macs in zip(
            table.rows, types, cycles, names, units, products, strict=True
        )
    ]
    unit = f"cycles at {clock_hz / 1e6:g} MHz"
    return Profile(rows, _CYCLES, unit, _ADVICE, f"{path.stem.removesuffix(_SUFFIX)}.tflite")


def _read(path: Path, needed: str) -> Table:
    def fitness(headings: list[Heading]) -> int:
        return any(heading.text == needed for heading in headings)

    return read_csv(path, fitness, f"Vela's column `{needed}`")


def _summarised_clock(path: Path) -> float:
    """Vela writes the clock only in the summary, beside the layers."""
    pattern = f"{glob.escape(path.stem.removesuffix(_SUFFIX))}_summary_*.csv"
    tables = [_read(summary, "core_clock") for summary in path.parent.glob(pattern)]
    clocks = {hz for table in tables for hz in table.numbers(table.column("core_clock")) if hz > 0}
    if len(clocks) != 1:
        found = (
            "summaries beside it have different clocks" if clocks else f"no {pattern} is beside it"
        )
        hint = "give the NPU's clock, as in `--clock 500MHz`"
        raise BadInput(f"the times are in cycles, and {found}", where=path, hint=hint)
    return clocks.pop()
