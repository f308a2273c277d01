"""Measured times, and the CSV files that hold those of whole models."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from unicodedata import normalize

from drivers.config.csv_files import Table, read_csv
from drivers.config.units import DURATION
from drivers.simulated.cost_demand import has_subgraphs
from hal.driver import Work
from hal.errors import BadInput
from hal.files import StrPath
from hal.formats.model_files import MODEL_SUFFIXES
from hal.graph import Operation
from hal.names import suggest
from sim.calibration.networks import Network, find_networks

_NAME_COLUMNS = ("network", "model", "name", "network_name", "model_name", "file")
_UNITS_NS = {
    **dict.fromkeys(("ms", "msec", "milliseconds"), 1e6),
    **dict.fromkeys(("us", "usec", "microseconds"), 1e3),
    **dict.fromkeys(("s", "sec", "seconds"), 1e9),
    **dict.fromkeys(("ns", "nanoseconds"), 1.0),
}


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """How long some work took on the device."""

    name: str
    work: Work
    latency_ns: float
    operations: tuple[int, ...] | None = None
    """If only some of the work's operations were timed, their indices."""

    def __post_init__(self) -> None:
        if not 1 <= self.latency_ns <= DURATION.largest:
            raise BadInput(
                f"the time of `{self.name}` must be positive (from 1 ns to a year), "
                f"but is {self.latency_ns / 1e6:g} ms"
            )
        for op in dict.fromkeys(self.timed_operations):
            if has_subgraphs(op):
                raise BadInput(
                    f"`{self.name}` has {op}, whose time depends on the data",
                    hint="leave it out of the measurements",
                )

    @property
    def timed_operations(self) -> Sequence[Operation]:
        if self.operations is None:
            return self.work.operations
        return [self.work.operations[index] for index in self.operations]


def read_measurements(path: StrPath, models: StrPath) -> list[Measurement]:
    """Whole-model latencies from a CSV file. A model that has several rows gets their median."""
    table = read_csv(
        path,
        lambda columns: bool(_name_column(columns) and _time_columns(columns)),
        "a column of names and one of times with their unit, as in `network,latency_ms`",
    )
    column = _time_column(table)
    times = table.numbers(column)
    names = table.texts(_name_column(table.columns) or "")
    networks = find_networks(models)

    by_name: dict[str, list[Measurement]] = defaultdict(list)
    for row, text, time in zip(table.rows, names, times, strict=True):
        name = _known_name(text, networks, f"{models}", table.where(row))
        work = networks[name].work
        try:
            by_name[name].append(Measurement(name, work, time * _unit_ns(column)))
        except BadInput as error:
            error.inside(table.where(row))
            raise
    return [
        replace(rows[0], latency_ns=statistics.median(row.latency_ns for row in rows))
        for rows in by_name.values()
    ]


def _name_column(columns: list[str]) -> str | None:
    return next((name for name in _NAME_COLUMNS if name in columns), None)


def _unit_ns(column: str) -> float:
    return _UNITS_NS.get(column.rpartition("_")[2], 0)


def _time_columns(columns: list[str]) -> list[str]:
    return [column for column in columns if _unit_ns(column)]


def _time_column(table: Table) -> str:
    timed = _time_columns(table.columns)
    chosen = [column for column in timed if column.rpartition("_")[0] == "latency"] or timed
    if len(chosen) > 1:
        raise BadInput(
            f"the columns {' and '.join(chosen)} both hold times",
            where=table.path,
            hint="name only the one to use `latency_ms`",
        )
    return chosen[0]


def _known_name(text: str, networks: Mapping[str, Network], source: str, where: str) -> str:
    file = PurePath(text)
    for name in (text, file.stem) if file.suffix.lower() in MODEL_SUFFIXES else (text,):
        # macOS stores the accents of a file's name apart from their letters.
        for spelling in (name, normalize("NFC", name), normalize("NFD", name)):
            if spelling in networks:
                return spelling
    message = f"there is no model `{text}` in {source}" if text else "the row names no model"
    raise BadInput(message, where=where, hint=suggest(text, networks))
