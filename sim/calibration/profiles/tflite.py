"""Finding the main graph's operators in all that TensorFlow Lite's `benchmark_model` prints."""

from __future__ import annotations

import math
import re
import warnings
from dataclasses import dataclass, field

from hal import BadInput, HalWarning
from hal.io.files import StrPath
from sim.calibration.profiles.rows import MAX_PROFILE_ROWS, Profile, Row

_INITIALISATION = "Profiling Info for Benchmark Initialization"
_REGULAR_RUNS = "Profiling Info for Regular Benchmark Runs"
_MAIN, _DELEGATE = "Primary graph", "Delegate internal"
# Where a model has several graphs, or a delegate times its own work, each has tables of its own.
_OWNER = re.compile(rf"({_MAIN}|Subgraph \(index: \d+).{{0,500}} profile:|({_DELEGATE}):")
_MODEL_FILE = re.compile(r"Graph: \[(.{1,500})\]")


@dataclass
class _RunOrder:
    """A `Run Order` table: its lines by number, the first of which is its header."""

    title_line: int
    owner: str
    lines: list[tuple[int, str]] = field(default_factory=list)


def read_log(path: StrPath, text: str) -> Profile:
    """The timed operators of the graph that was run, and the model's file if the log names it."""
    runs: list[list[_RunOrder]] = [[]]
    owner, is_regular, table = _MAIN, True, None
    named = model_file = None
    for number, line in enumerate(text.splitlines(), 1):
        if _INITIALISATION in line or _REGULAR_RUNS in line:
            owner, is_regular, table = _MAIN, _REGULAR_RUNS in line, None
            runs.append([])
        elif "= Run Order =" in line and is_regular:
            table, model_file = _RunOrder(number, owner), named
            runs[-1].append(table)
        elif "=====" in line:
            table = None
        elif found := _OWNER.search(line):
            owner, table = found[1] or found[2], None
        elif table and line.strip(" \t,"):
            table.lines.append((number, line))
        elif found := _MODEL_FILE.search(line):
            named = found[1]
    rows = _rows(path, _main_table(path, [run for run in runs if run]))
    advice = "profile this same model with no delegate, as in `--use_xnnpack=false`"
    return Profile(rows, "avg ms", "ms", advice, model_file or named)


def _main_table(path: StrPath, runs: list[list[_RunOrder]]) -> _RunOrder:
    if not runs:
        hint = (
            "run benchmark_model with --enable_op_profiling=true, and save all that it prints; "
            "or give the JSON of ONNX Runtime or AI Hub, or Vela's per-layer CSV"
        )
        raise BadInput("there is no `Run Order` table of regular runs", where=path, hint=hint)
    tables = [table for table in runs[-1] if table.owner != _DELEGATE and len(table.lines) > 1]
    # Running a signature other than the first leaves the primary graph's table empty.
    chosen = [table for table in tables if table.owner == _MAIN] or tables
    if not chosen or (len(chosen) > 1 and chosen[0].owner != _MAIN):
        hint = "save all that benchmark_model prints, for the model's first signature"
        raise BadInput("no operator of the main graph was timed", where=path, hint=hint)
    if len(runs) > 1 or len(chosen) > 1:
        message = f"{path} has several profiles; only that at line {chosen[-1].title_line} is used"
        warnings.warn(message, HalWarning, stacklevel=4)
    return chosen[-1]


def _rows(path: StrPath, table: _RunOrder) -> list[Row]:
    (header_line, header), *lines = table.lines
    is_csv = "[" not in header
    columns = re.findall(r"[^,\s][^,]*" if is_csv else r"\[([^][]*)\]", header.replace("_", " "))
    if "avg ms" not in columns:
        raise BadInput("the table has no `avg ms` column", where=f"{path}:{header_line}")
    if len(lines) > MAX_PROFILE_ROWS:
        raise BadInput(f"the table is over the limit of {MAX_PROFILE_ROWS:,} rows", where=path)
    rows = []
    for number, line in lines:
        if is_csv:
            # Only a name has its commas replaced. A delegate's type, in the first cell, keeps them.
            cells = line.rstrip(", ").rsplit(",", len(columns) - 1)
        else:
            cells = line.strip().split("\t" if "\t" in line else None)
        try:
            time_ms = float(cells[columns.index("avg ms")])
        except (IndexError, ValueError):
            time_ms = math.nan
        if not 0 <= time_ms < 1e9:
            raise BadInput("the row has no valid time under `avg ms`", where=f"{path}:{number}")
        # A kernel may describe itself after its type, as in `CONV_2D/reference`.
        rows.append(Row(number, cells[0].strip(' "').partition("/")[0], time_ms * 1e6))
    return rows
