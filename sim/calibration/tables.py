"""The CSV files that hold the times of whole models."""

from __future__ import annotations

import functools
import statistics
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Unpack
from unicodedata import normalize

from drivers.sizing import ModelChoice
from hal import BadInput, HalWarning
from hal.formats.decoders import Decoder, read_decoder
from hal.formats.model_files import MODEL_SUFFIXES
from hal.io.csv_files import Table, read_csv
from hal.io.files import StrPath, errors_inside
from hal.io.headings import Heading
from hal.io.units import DURATION
from hal.names import suggest
from sim.calibration.columns import header_fitness, name_column, setting_columns, time_column
from sim.calibration.decoder_tables import is_of_decoders, read_decoder_rows
from sim.calibration.measurements import FileMeasurement, Measurement
from sim.calibration.networks import Sources, find_decoders, find_networks, listed, work_of

_MAX_SPREAD = 3
"""Repeats of one measurement differ by less than this factor."""


def read_measurements(
    path: StrPath,
    models: Sources,
    *,
    column: str | None = None,
    relaxed: bool = False,
    **choice: Unpack[ModelChoice],
) -> list[Measurement]:
    """Whole-model latencies from a CSV file of names and times, such as `network,latency_ms`.

    `models` is a folder of models, a layer list, one model file or `zoo:NAME`, or a list of those.
    A model that has several rows gets their median. `column` names the column of times, where
    several could be meant. `relaxed` says that float32 models were computed in float16.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.

    A table with `first_token_ms` or `tokens_per_s` is of decoders, and gives a measurement for
    each. `precision` is for its rows that state none.
    """
    expected = "a column of names and one of times, as in `network,latency_ms`"
    table = read_csv(path, functools.partial(_fitness, column=column), expected)
    if not table.rows:
        raise BadInput("there are no measurements below the header", where=path)
    if is_of_decoders(table.headings):
        return _read_decoders(table, models, column, choice)
    times, unit_ns, reading = table.times(time_column(table, column))
    names = table.texts(name_column(table))
    networks = find_networks(models, **choice)
    kinds = [table.texts(heading) for heading in table.headings if heading.words == ("family",)]
    families = [text.casefold() for text in kinds[0]] if kinds else [""] * len(names)

    by_name: dict[str, dict[int, Measurement]] = defaultdict(dict)
    for index, (row, text) in enumerate(zip(table.rows, names, strict=True)):
        name = _named(text, networks, models, table.where(row))
        work = work_of(networks[name], relaxed=relaxed)
        with errors_inside(table.where(row)):
            time_ns, family = times[index] * unit_ns, families[index]
            by_name[name][index] = FileMeasurement(name, work, time_ns, reading, family=family)
    _warn_of_disagreement(table, by_name)
    return [
        replace(rows[min(rows)], latency_ns=statistics.median(m.latency_ns for m in rows.values()))
        for rows in by_name.values()
    ]


def _fitness(headings: list[Heading], column: str | None) -> int:
    fitness = header_fitness(headings, column)
    return fitness + (fitness > 0 and is_of_decoders(headings))


def _read_decoders(
    table: Table, models: Sources, column: str | None, choice: ModelChoice
) -> list[Measurement]:
    if column or any(value for key, value in choice.items() if key != "precision"):
        hint = "`--column`, `--signature`, `--dim` and `--shape` are for other tables"
        raise BadInput("a table of decoders has fixed columns", where=table.path, hint=hint)
    paths, names = find_decoders(models), table.texts(name_column(table))
    read = functools.cache(read_decoder)

    def decoder_at(index: int, precision: str) -> Decoder:
        where = table.where(table.rows[index])
        path = paths[_named(names[index], paths, models, where)]
        with errors_inside(where):
            return read(path, precision.lower() or choice.get("precision"))

    return list(read_decoder_rows(table, decoder_at))


def _named(text: str, names: Collection[str], models: Sources, where: str) -> str:
    name = _known_name(text, names)
    if name is None:
        among = " or ".join(map(str, listed(models)))
        message = f"there is no model `{text}` in {among}" if text else "the row names no model"
        hint = suggest(text, names) or "correct the name, or remove the row"
        raise BadInput(message, where=where, hint=hint)
    return name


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
