"""Per-operator profiles, as TensorFlow Lite's `benchmark_model --enable_op_profiling` prints."""

from __future__ import annotations

import difflib
import itertools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Unpack

from drivers.sizing import ModelChoice
from hal import BadInput, HalWarning, Operation, Work
from hal.io.csv_files import Reading
from hal.io.files import StrPath, errors_inside
from sim.calibration.measurements import FileMeasurement, Measurement
from sim.calibration.networks import Network, Sources, find_networks
from sim.calibration.profile_tables import Row, read_operators

# Converters add and drop cheap operators at a model's ends, so a little may go unmatched.
_UNMATCHED_SHARE = 0.05
_UNMATCHED_OPERATORS = 2
_UNMATCHED_SHOWN = 5


def read_profile(
    path: StrPath, models: Sources, **choice: Unpack[ModelChoice]
) -> list[Measurement]:
    """A measurement for each operator in the output of TFLite's `benchmark_model`.

    `models` is the profiled model, or a folder or layer list that has it. Operators that were too
    quick to show a time are left out.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.
    """
    rows, model_file = read_operators(path)
    networks = find_networks(models, **choice)
    with errors_inside(path):
        work = _profiled_network(model_file, networks).work
        matched = _match(rows, work)
    branching = [row for row in matched if row.type in ("IF", "WHILE")]
    _warn_left_out("dependent on the data", branching)
    reading = Reading(Path(path).name, "avg ms", "ms")
    return [
        FileMeasurement(
            f"{reading.file}:{row.line} {row.type}", work, row.time_ns, reading, operations=indices
        )
        for row, indices in matched.items()
        if row.time_ns >= 1 and row not in branching
    ]


def _profiled_network(model_file: str | None, networks: Mapping[str, Network]) -> Network:
    if len(networks) == 1:
        return next(iter(networks.values()))
    stem = PureWindowsPath(model_file or "").stem
    # A layer list's names leave out the suffix of TensorFlow's hosted files.
    for name in (stem, stem.removesuffix("_quant")):
        if name in networks:
            return networks[name]
    problem = f"no model is named `{stem}`" if stem else "the profile does not name its model"
    raise BadInput(problem, hint="give the profiled model's own file")


def _match(rows: Sequence[Row], work: Work) -> dict[Row, tuple[int, ...]]:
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
    _warn_left_out("not in the model", unmatched)
    return matched


def _warn_left_out(cause: str, rows: Sequence[Row]) -> None:
    if rows:
        listed = ", ".join(f"{row.type} at line {row.line}" for row in rows[:_UNMATCHED_SHOWN])
        warnings.warn(f"{cause}, and left out: {listed}", HalWarning, stacklevel=3)


def _operator_name(op: Operation) -> str:
    return op.source.name if op.source else op.type.name
