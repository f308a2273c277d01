"""Per-operator profiles, as TensorFlow Lite's `benchmark_model --enable_op_profiling` prints."""

from __future__ import annotations

import difflib
import itertools
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, Unpack

from drivers.sizing import ModelChoice
from hal import BadInput, HalWarning, Operation, Work
from hal.io.files import StrPath, errors_inside, read_text
from sim.calibration.measurements import Measurement
from sim.calibration.networks import Network, find_networks

MAX_PROFILE_BYTES = 1 << 24
MAX_PROFILE_ROWS = 5000

# Converters add and drop cheap operators at a model's ends, so a little may go unmatched.
_UNMATCHED_SHARE = 0.05
_UNMATCHED_OPERATORS = 2
_UNMATCHED_SHOWN = 5


class _Row(NamedTuple):
    line: int
    type: str
    time_ns: float


def read_profile(
    path: StrPath, models: StrPath, **choice: Unpack[ModelChoice]
) -> list[Measurement]:
    """A measurement for each operator in the output of TFLite's `benchmark_model`.

    `models` is the profiled model, or a folder or layer list that has it. Operators that were too
    quick to show a time are left out.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.
    """
    text = read_text(path, MAX_PROFILE_BYTES)
    rows = _rows(path, text.splitlines())
    networks = find_networks(models, **choice)
    with errors_inside(path):
        work = _profiled_network(text, networks).work
        matched = _match(rows, work)
    return [
        Measurement(
            f"{Path(path).name}:{row.line} {row.type}", work, row.time_ns, operations=indices
        )
        for row, indices in matched.items()
        if row.time_ns >= 1
    ]


def _rows(path: StrPath, lines: Sequence[str]) -> list[_Row]:
    # Where there are two such tables, the first is of the initialisation.
    titles = [number for number, line in enumerate(lines, 1) if "= Run Order =" in line]
    if not titles:
        hint = "run benchmark_model with --enable_op_profiling=true, and save all that it prints"
        raise BadInput("there is no `Run Order` table", where=path, hint=hint)
    title_line = titles[-1]
    below = enumerate(lines[title_line:], start=title_line + 1)
    before_next_title = itertools.takewhile(lambda entry: "=====" not in entry[1], below)
    table = [(number, line) for number, line in before_next_title if line.strip()]
    columns = re.findall(r"\[([^][]*)\]", table[0][1]) if table else []
    if "avg ms" not in columns:
        raise BadInput("the table has no `[avg ms]` column", where=f"{path}:{title_line + 1}")
    if len(table) > MAX_PROFILE_ROWS:
        raise BadInput(f"the table is over the limit of {MAX_PROFILE_ROWS:,} rows", where=path)
    return [_row(path, number, line, columns.index("avg ms")) for number, line in table[1:]]


def _row(path: StrPath, number: int, line: str, time_column: int) -> _Row:
    cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line else None)]
    try:
        time_ms = float(cells[time_column])
    except (IndexError, ValueError):
        time_ms = math.nan
    if not 0 <= time_ms < 1e9:
        raise BadInput("the row has no valid time under `[avg ms]`", where=f"{path}:{number}")
    return _Row(number, cells[0], time_ms * 1e6)


def _profiled_network(text: str, networks: Mapping[str, Network]) -> Network:
    if len(networks) == 1:
        return next(iter(networks.values()))
    graph = re.search(r"Graph: \[(.{1,500})\]", text)
    stem = PureWindowsPath(graph[1]).stem if graph else ""
    # A layer list's names leave out the suffix of TensorFlow's hosted files.
    for name in (stem, stem.removesuffix("_quant")):
        if name in networks:
            return networks[name]
    problem = f"no model is named `{stem}`" if graph else "the profile does not name its model"
    raise BadInput(problem, hint="give the profiled model's own file")


def _match(rows: Sequence[_Row], work: Work) -> dict[_Row, tuple[int, ...]]:
    """The operations that each row timed. One operator of a file can be several operations."""
    operators = [
        list(group)
        for _, group in itertools.groupby(
            enumerate(work.operations), key=lambda entry: entry[1].source or entry[0]
        )
    ]
    types = [_operator_name(operator[0][1]) for operator in operators]
    matcher = difflib.SequenceMatcher(None, [row.type for row in rows], types, autojunk=False)
    matched = {
        rows[block.a + offset]: tuple(index for index, _ in operators[block.b + offset])
        for block in matcher.get_matching_blocks()
        for offset in range(block.size)
    }
    unmatched = [row for row in rows if row not in matched]
    lost_ns = sum(row.time_ns for row in unmatched)
    missing = len(operators) - len(matched)
    most_missing = max(_UNMATCHED_OPERATORS, _UNMATCHED_SHARE * len(operators))
    if lost_ns > _UNMATCHED_SHARE * sum(row.time_ns for row in rows) or missing > most_missing:
        raise BadInput(
            f"the profile has {len(rows)} operators and the model {len(operators)}, "
            f"of which only {len(matched)} match",
            hint="profile this same model with no delegate, as in `--use_xnnpack=false`",
        )
    if unmatched:
        listed = ", ".join(f"{row.type} at line {row.line}" for row in unmatched[:_UNMATCHED_SHOWN])
        warnings.warn(f"not in the model, and left out: {listed}", HalWarning, stacklevel=3)
    return matched


def _operator_name(op: Operation) -> str:
    return op.source.name if op.source else op.type.name
