"""Reading a profile of any kind into measurements."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Unpack

from drivers.sizing import ModelChoice
from hal import BadInput, Work
from hal.interpreter import CONTROL_FLOW
from hal.io.csv_files import Reading
from hal.io.files import StrPath, errors_inside, read_text
from hal.io.json_files import parse_json
from sim.calibration.measurements import FileMeasurement, Measurement
from sim.calibration.networks import Network, Sources, find_networks
from sim.calibration.profiles import ai_hub, onnx_runtime, tflite, vela
from sim.calibration.profiles.matching import in_order, match_by_name, operators_of, type_of
from sim.calibration.profiles.rows import (
    MAX_PROFILE_BYTES,
    MAX_PROFILE_ROWS,
    Profile,
    Row,
    warn_left_out,
)

# Converters add and drop cheap operators at a model's ends, so a little may go unmatched.
_UNMATCHED_SHARE = 0.05
_UNMATCHED_OPERATORS = 2
_HEAD = 2000
"""The characters by which a file's kind is known."""


def read_profile(
    path: StrPath,
    models: Sources,
    *,
    clock: str | None = None,
    relaxed: bool = False,
    **choice: Unpack[ModelChoice],
) -> list[Measurement]:
    """A measurement for each layer that TFLite, ONNX Runtime, Vela or Qualcomm AI Hub timed.

    `models` is the profiled model, or a folder or layer list that has it. Operators that were too
    quick to show a time are left out. `clock`, such as `"500 MHz"`, is for Vela's cycles where its
    summary is not beside them. `relaxed` says that a float32 model was computed in float16.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.
    """
    profile = _read(Path(path), clock)
    networks = find_networks(models, **choice)
    with errors_inside(path):
        if not 0 < len(profile.rows) <= MAX_PROFILE_ROWS:
            count = len(profile.rows)
            raise BadInput(f"a profile has from 1 to {MAX_PROFILE_ROWS:,} layers, not {count:,}")
        network = _profiled_network(profile.model_file, networks)
        if any(row.name for row in profile.rows):
            work = Work.of(network.model())
            named = match_by_name(profile, work)
            matched = {row: tuple(op.index for op in ops) for row, ops in named.items()}
        else:
            work = network.work
            matched = _match_by_type(profile, work)
    work = work._replace(relaxed=work.relaxed or relaxed)
    branching = [
        row
        for row, indices in matched.items()
        if any(work.operations[index].base_type in CONTROL_FLOW for index in indices)
    ]
    warn_left_out("dependent on the data", branching)
    reading = Reading(Path(path).name, profile.column, profile.unit)
    return [
        FileMeasurement(
            f"{reading.file}:{row.line} {row.type}", work, row.time_ns, reading, operations=indices
        )
        for row, indices in matched.items()
        if row.time_ns >= 1 and row not in branching
    ]


def _read(path: Path, clock: str | None) -> Profile:
    text = read_text(path, MAX_PROFILE_BYTES)
    head = "".join(text[:_HEAD].split())
    if vela.MARK in text[:_HEAD] and not head.startswith(("{", "[")):
        return vela.read_layers(path, clock)
    if clock:
        raise BadInput("a clock is only for Vela's cycles", where=path)
    if not head.startswith(("{", "[{", "[]")):
        return tflite.read_log(path, text)
    document = parse_json(text, path)
    with errors_inside(path):
        is_trace = isinstance(document, list)
        return onnx_runtime.read_trace(document) if is_trace else ai_hub.read_job(document)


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


def _match_by_type(profile: Profile, work: Work) -> dict[Row, tuple[int, ...]]:
    """The operations that each row timed, where a runtime runs a file's operators as they are."""
    rows, operators = profile.rows, operators_of(work)
    starts = [0, *itertools.accumulate(map(len, operators))]
    pairs = in_order([row.type for row in rows], list(map(type_of, operators)))
    matched = {rows[one]: tuple(range(starts[at], starts[at + 1])) for one, at in pairs.items()}
    unmatched = [row for row in rows if row not in matched]
    lost_ns = sum(row.time_ns for row in unmatched)
    missing = len(operators) - len(matched)
    most_missing = max(_UNMATCHED_OPERATORS, _UNMATCHED_SHARE * len(operators))
    if lost_ns > _UNMATCHED_SHARE * sum(row.time_ns for row in rows) or missing > most_missing:
        raise BadInput(
            f"the profile has {len(rows)} operators and the model {len(operators)}, "
            f"of which only {len(matched)} match",
            hint=profile.advice,
        )
    warn_left_out("not in the model", unmatched)
    return matched
