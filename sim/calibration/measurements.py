"""Measured times, and the CSV files that hold those of whole models."""

from __future__ import annotations

import re
import statistics
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import PureWindowsPath
from typing import Unpack
from unicodedata import normalize

from drivers.sizing import ModelChoice
from hal import BadInput, HalWarning, Operation, OperationType, Work
from hal.formats.model_files import MODEL_SUFFIXES
from hal.io.csv_files import Table, read_csv, time_unit_ns
from hal.io.files import StrPath, errors_inside
from hal.io.units import DURATION
from hal.names import suggest
from sim.calibration.networks import find_networks

_NAME_COLUMNS = (
    *("network", "model", "name", "network_name", "model_name"),
    *("file", "model_file", "file_name", "filename"),
)
_MAX_SPREAD = 3
"""Repeats of one measurement differ by less than this factor."""
_TIME_WORDS = frozenset({"latency", "time", "duration"})
_PER_SECOND = re.compile(r"(/|(?<![a-z])per)[\s_]*(s|sec|seconds)\W*$", re.IGNORECASE)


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


def read_measurements(
    path: StrPath, models: StrPath, **choice: Unpack[ModelChoice]
) -> list[Measurement]:
    """Whole-model latencies from a CSV file of names and times, such as `network,latency_ms`.

    `models` is a folder of models, a layer list, one model file or `zoo:NAME`. A model that has
    several rows gets their median.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.
    """
    table = read_csv(
        path, _is_header, "a column of names and one of times, as in `network,latency_ms`"
    )
    if not table.rows:
        raise BadInput("there are no measurements below the header", where=path)
    times_ns = table.times_ns(_time_column(table))
    names = table.texts(next(name for name in _NAME_COLUMNS if name in table.columns))
    networks = find_networks(models, **choice)

    by_name: dict[str, list[Measurement]] = defaultdict(list)
    for row, text, time_ns in zip(table.rows, names, times_ns, strict=True):
        name = _known_name(text, networks)
        if name is None:
            message = (
                f"there is no model `{text}` in {models}" if text else "the row names no model"
            )
            hint = suggest(text, networks) or "correct the name, or remove the row"
            raise BadInput(message, where=table.where(row), hint=hint)
        work = networks[name].work
        with errors_inside(table.where(row)):
            by_name[name].append(Measurement(name, work, time_ns))
    _warn_of_disagreement(path, by_name.values())
    return [
        replace(rows[0], latency_ns=statistics.median(row.latency_ns for row in rows))
        for rows in by_name.values()
    ]


def _warn_of_disagreement(path: StrPath, repeats: Iterable[Sequence[Measurement]]) -> None:
    for rows in repeats:
        times_ns = [row.latency_ns for row in rows]
        least_ns, most_ns = min(times_ns), max(times_ns)
        if most_ns > _MAX_SPREAD * least_ns:
            warnings.warn(
                f"{path}: the rows of `{rows[0].name}` range from {DURATION.format(least_ns, 4)} "
                f"to {DURATION.format(most_ns, 4)}, and their median is used; if they are of "
                "several devices, keep only one device's",
                HalWarning,
                stacklevel=3,
            )
            return


def _is_header(columns: list[str]) -> bool:
    has_times = any(time_unit_ns(column) or _names_a_time(column) for column in columns)
    return has_times and any(column in _NAME_COLUMNS for column in columns)


def _names_a_time(column: str) -> bool:
    return not _TIME_WORDS.isdisjoint(column.split("_"))


def _time_column(table: Table) -> str:
    """The column called latency; or else the one that may hold it; or else a bare `time`."""
    columns = [
        column
        for column, heading in zip(table.columns, table.headings, strict=True)
        if _names_a_time(column) or (time_unit_ns(column) and not _PER_SECOND.search(heading))
    ]
    likely = [column for column in columns if time_unit_ns(column) or "latency" in column]
    named = [column for column in likely if _without_unit(column) == "latency"]
    chosen = named or likely or columns
    if not chosen:
        hint = "give the time of one inference, in a column such as `latency_ms`"
        raise BadInput("the table has rates, but no times", where=table.path, hint=hint)
    if len(chosen) > 1:
        raise BadInput(
            f"several columns hold times: {', '.join(map(table.heading, chosen))}",
            where=table.path,
            hint="call the one to use `latency`, followed by its unit",
        )
    return chosen[0]


def _without_unit(column: str) -> str:
    return column.rpartition("_")[0] if time_unit_ns(column) else column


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
