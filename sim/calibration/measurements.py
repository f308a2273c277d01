"""Measured times, and the CSV files that hold those of whole models."""

from __future__ import annotations

import statistics
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import PureWindowsPath
from typing import Unpack
from unicodedata import normalize

from drivers.sizing import ModelChoice
from hal import BadInput, HalWarning, Operation, OperationType, Work
from hal.formats.model_files import MODEL_SUFFIXES
from hal.io.csv_files import Reading, Table, read_csv
from hal.io.files import StrPath, errors_inside
from hal.io.units import DURATION
from hal.names import suggest
from sim.calibration.columns import header_fitness, name_column, setting_columns, time_column
from sim.calibration.networks import Sources, find_networks, listed

_MAX_SPREAD = 3
"""Repeats of one measurement differ by less than this factor."""


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """How long some work took on a device."""

    name: str
    """Measurements with one name are left out of the fit together when it is cross-validated."""
    work: Work
    """What was run: `hal.Work.of(model)`."""
    latency_ns: float
    """The time that it took."""
    _: KW_ONLY
    operations: tuple[int, ...] | None = None
    """If only some of the work's operations were timed, their indices."""

    def __post_init__(self) -> None:
        if not 1 <= self.latency_ns <= DURATION.largest:
            raise BadInput(
                f"the time of `{self.name}` must be positive (from 1 ns to a year), "
                f"but is {self.latency_ns / 1e6:g} ms"
            )
        count = len(self.work.operations)
        if self.operations is not None and not (
            self.operations and all(0 <= index < count for index in self.operations)
        ):
            message = f"the operations of `{self.name}` should be indices from 0 to {count - 1}"
            raise BadInput(message)
        for op in dict.fromkeys(self.timed_operations):
            if op.base_type in (OperationType.IF, OperationType.WHILE):
                raise BadInput(
                    f"`{self.name}` has {op}, whose time depends on the data",
                    hint="leave it out of the measurements",
                )

    @property
    def timed_operations(self) -> Sequence[Operation]:
        """Internal: those that the time covers."""
        if self.operations is None:
            return self.work.operations
        return [self.work.operations[index] for index in self.operations]

    def __repr__(self) -> str:
        return f"<Measurement of {self.name!r}: {DURATION.format(self.latency_ns, 4)}>"


@dataclass(frozen=True, eq=False, repr=False)
class FileMeasurement(Measurement):
    """One that remembers which column of which file it is from."""

    reading: Reading


def read_measurements(
    path: StrPath, models: Sources, *, column: str | None = None, **choice: Unpack[ModelChoice]
) -> list[Measurement]:
    """Whole-model latencies from a CSV file of names and times, such as `network,latency_ms`.

    `models` is a folder of models, a layer list, one model file or `zoo:NAME`, or a list of those.
    A model that has several rows gets their median. `column` names the column of times, where
    several could be meant.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.
    """
    expected = "a column of names and one of times, as in `network,latency_ms`"
    table = read_csv(path, lambda headings: header_fitness(headings, column), expected)
    if not table.rows:
        raise BadInput("there are no measurements below the header", where=path)
    times, unit_ns, reading = table.times(time_column(table, column))
    names = table.texts(name_column(table))
    networks = find_networks(models, **choice)

    by_name: dict[str, dict[int, Measurement]] = defaultdict(dict)
    for index, (row, text) in enumerate(zip(table.rows, names, strict=True)):
        name = _known_name(text, networks)
        if name is None:
            among = " or ".join(map(str, listed(models)))
            message = f"there is no model `{text}` in {among}" if text else "the row names no model"
            hint = suggest(text, networks) or "correct the name, or remove the row"
            raise BadInput(message, where=table.where(row), hint=hint)
        work = networks[name].work
        with errors_inside(table.where(row)):
            by_name[name][index] = FileMeasurement(name, work, times[index] * unit_ns, reading)
    _warn_of_disagreement(table, by_name)
    return [
        replace(rows[min(rows)], latency_ns=statistics.median(m.latency_ns for m in rows.values()))
        for rows in by_name.values()
    ]


def _warn_of_disagreement(table: Table, by_name: Mapping[str, Mapping[int, Measurement]]) -> None:
    settings = {heading: table.texts(heading) for heading in setting_columns(table)}
    for name, rows in by_name.items():
        times_ns = [measurement.latency_ns for measurement in rows.values()]
        least, most = (DURATION.format(end(times_ns), 4) for end in (min, max))
        problems = [
            f"differ in {h}" for h, texts in settings.items() if len({texts[i] for i in rows}) > 1
        ]
        if max(times_ns) > _MAX_SPREAD * min(times_ns):
            problems.append(f"range from {least} to {most}")
        if problems:
            warnings.warn(
                f"{table.path}: the rows of `{name}` {' and '.join(problems)}, and their median "
                "is used; keep only those of one device and setting",
                HalWarning,
                stacklevel=3,
            )
            return


def _known_name(text: str, names: Collection[str]) -> str | None:
    """The model that a cell means. It may give a file's path, and any letter case."""
    if text in names:
        return text
    # Such a path may have either kind of slash.
    file = PureWindowsPath(text)
    stem = file.stem if file.suffix.lower() in MODEL_SUFFIXES else text
    if stem in names:
        return stem
    wanted = {_folded(text), _folded(stem)}
    alike = [name for name in names if _folded(name) in wanted]
    return alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    # macOS stores the accents of a file's name apart from their letters.
    return normalize("NFC", name).casefold()
