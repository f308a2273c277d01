"""Case files: `.jsonl.gz` and `.jsonl` with one case a line, and `.json` with one or a list."""

from __future__ import annotations

import gzip
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from drivers.kit.cases.case import Case, Expected, RefusedCase, is_random
from drivers.kit.cases.tolerances import Tolerance, nnapi_tolerance
from hal import BadInput, FeatureLevel, InvalidModel, Model, Operand
from hal.formats.json.model import decode_values, encode_values, model_from_json, model_to_json
from hal.formats.json.records import Values
from hal.io.files import StrPath, errors_inside, read_text, require_writable, write_file
from hal.io.json_files import locator, parse_json
from hal.io.records import KeyPath, Locator, Record, format_path, named, validate_record
from hal.model import Array, checked_inputs, format_shape

CASE_SUFFIXES = (".jsonl.gz", ".jsonl", ".json")
MAX_CASE_FILE_BYTES = 256 << 20

NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TensorRecord(Record):
    shape: list[Annotated[int, Field(ge=0)]] = Field(default_factory=list)
    value: Values = Field(default_factory=list)


class InputRecord(TensorRecord):
    omitted: bool = False


class OutputRecord(TensorRecord):
    ignore: bool = False
    atol: NonNegative | None = Field(None, description="replaces NNAPI's for this output")
    rtol: NonNegative | None = Field(None, description="replaces NNAPI's for this output")


class CaseRecord(Record):
    """A conformance case."""

    format: Literal[1] = 1
    name: str = ""
    min_level: Annotated[FeatureLevel, named(FeatureLevel)] | None = None
    runtime_only: bool = False
    expect_failure: bool = False
    distribution_tolerance: NonNegative = 0
    fair_rounding: bool = Field(False, description="also allow what fair rounding explains")
    model: dict[str, Any]
    inputs: list[InputRecord] = Field(default_factory=list)
    outputs: list[OutputRecord] = Field(default_factory=list)


@dataclass(frozen=True)
class _Place:
    """A value in a file. Its line is only looked for when a message needs it."""

    locate_in_file: Locator
    keys: KeyPath = ()

    def below(self, *keys: str | int) -> _Place:
        return _Place(self.locate_in_file, (*self.keys, *keys))

    def locate(self, keys: KeyPath) -> str | None:
        return self.locate_in_file((*self.keys, *keys))

    def __str__(self) -> str:
        return f"{self.locate(())}: {format_path(self.keys)}"


def find_case_files(path: StrPath) -> list[Path]:
    """`path` itself, or the case files in and below that folder."""
    if not Path(path).exists():
        raise BadInput("there is no such file or folder", where=path)
    if not Path(path).is_dir():
        return [Path(path)]
    found = sorted(
        file
        for file in Path(path).rglob("[!.]*")
        if file.name.lower().endswith(CASE_SUFFIXES) and file.is_file()
    )
    if not found:
        raise BadInput("the folder has no .jsonl.gz, .jsonl or .json file", where=path)
    return found


def read_cases(path: StrPath) -> list[Case | RefusedCase]:
    """The cases in a file, or in every case file of a folder."""
    return [case for file in find_case_files(path) for case in _read_file(file)]


def write_cases(cases: Iterable[Case], path: StrPath) -> None:
    """Write cases for `conform` to replay, as a `.json`, `.jsonl` or `.jsonl.gz` file."""
    suffix = _suffix(path)
    lines = [json.dumps(case_to_json(case), separators=(",", ":")) for case in cases]
    if suffix == ".json" and len(lines) != 1:
        lines = ["[" + ",\n".join(lines) + "]"]
    contents = "".join(f"{line}\n" for line in lines).encode()
    write_file(path, gzip.compress(contents, mtime=0) if suffix == ".jsonl.gz" else contents)


def case_from_json(document: object, where: str) -> Case | RefusedCase:
    place = _Place(lambda keys: where)
    record = validate_record(CaseRecord, document, place.locate)
    return _case(record, record.name, place)


def check_destination(path: StrPath) -> None:
    """Refuse now what `write_cases` would refuse after a long run."""
    _suffix(path)
    require_writable(path)


def _suffix(path: StrPath) -> str:
    for suffix in CASE_SUFFIXES:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise BadInput("a case file's name ends in .jsonl.gz, .jsonl or .json", where=path)


def _read_file(path: Path) -> list[Case | RefusedCase]:
    stem = path.name[: -len(_suffix(path))]
    cases = []
    for number, (document, place) in enumerate(_documents(path)):
        record = validate_record(CaseRecord, document, place.locate)
        cases.append(_case(record, record.name or f"{stem}/{number}", place))
    if not cases:
        raise BadInput("the file has no cases", where=path)
    return cases


def _documents(path: Path) -> Iterator[tuple[object, _Place]]:
    """Each case's JSON, and its place."""
    text = read_text(path, MAX_CASE_FILE_BYTES)
    if _suffix(path) != ".json":
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield _parsed_line(line, f"{path}:{number}")
        return
    whole, place = parse_json(text, path), _Place(locator(text, path))
    if isinstance(whole, list):
        yield from ((case, place.below(index)) for index, case in enumerate(whole))
    else:
        yield whole, place


def _parsed_line(line: str, where: str) -> tuple[object, _Place]:
    try:
        return parse_json(line), _Place(lambda keys: where)
    except BadInput as error:
        hint = error.hint or "each case is one line; a `.json` file can spread one over many"
        raise BadInput(error.message, where=where, hint=hint) from None


def _case(record: CaseRecord, name: str, place: _Place) -> Case | RefusedCase:
    try:
        model = model_from_json(record.model, name, place.below("model").locate)
    except InvalidModel:
        if record.expect_failure:
            return RefusedCase(name)
        raise
    if record.distribution_tolerance and not is_random(model.operations[-1]):
        where = place.below("distribution_tolerance")
        raise BadInput("is only for a model that ends in RANDOM_MULTINOMIAL", where=where)
    inputs = _inputs(record, model, place.below("inputs"))
    outputs = [] if record.expect_failure else _outputs(record, model, place.below("outputs"))
    # Drivers see state as further inputs and outputs.
    return Case(
        name,
        replace(model, state=()),
        [*inputs, *model.state],
        [*outputs, *[None] * len(model.state)],
        expect_failure=record.expect_failure,
        distribution_tolerance=record.distribution_tolerance,
        fair_rounding=record.fair_rounding,
        min_level=record.min_level,
        runtime_only=record.runtime_only,
    )


def _inputs(record: CaseRecord, model: Model, place: _Place) -> list[Array | None]:
    _check_count(record.inputs, model.inputs, place)
    inputs = [
        None if given.omitted else _tensor(given, operand, place.below(position))
        for position, (given, operand) in enumerate(zip(record.inputs, model.inputs, strict=True))
    ]
    with errors_inside(place):
        return checked_inputs(model, inputs)


def _outputs(record: CaseRecord, model: Model, place: _Place) -> list[Expected | None]:
    _check_count(record.outputs, model.outputs, place)
    outputs: list[Expected | None] = []
    for position, (given, operand) in enumerate(zip(record.outputs, model.outputs, strict=True)):
        if given.ignore:
            outputs.append(None)
            continue
        usual = nnapi_tolerance(model, operand)
        tolerance = Tolerance(
            usual.atol if given.atol is None else given.atol,
            usual.rtol if given.rtol is None else given.rtol,
        )
        is_sampled = record.distribution_tolerance
        value = None if is_sampled else _tensor(given, operand, place.below(position))
        outputs.append(Expected(tuple(given.shape), value, tolerance))
    return outputs


def _check_count(given: Sequence[object], operands: Sequence[Operand], place: _Place) -> None:
    if len(given) != len(operands):
        raise BadInput(f"the case has {len(given)}, but its model has {len(operands)}", where=place)


def _tensor(record: TensorRecord, operand: Operand, place: _Place) -> Array:
    with errors_inside(place):
        if len(record.value) != math.prod(record.shape):
            raise BadInput(
                f"shape {format_shape(record.shape)} needs {math.prod(record.shape)} values, "
                f"but there are {len(record.value)}",
                hint="give the tensor's `shape`, and every element in a flat `value`",
            )
        operand.evolved(shape=tuple(record.shape)).check_size()
        return decode_values(record.value, operand.dtype).reshape(record.shape)


def case_to_json(case: Case) -> dict[str, Any]:
    model = case.model
    document = {
        "format": 1,
        "name": case.name,
        "min_level": (case.min_level or model.level).value,
        "runtime_only": case.runtime_only,
        "expect_failure": case.expect_failure,
        "distribution_tolerance": case.distribution_tolerance,
        "fair_rounding": case.fair_rounding,
        "model": model_to_json(model),
        "inputs": [
            {"omitted": True}
            if value is None
            else {"shape": value.shape, "value": encode_values(value)}
            for value in case.inputs
        ],
        "outputs": [
            _output_to_json(expected, nnapi_tolerance(model, operand))
            for expected, operand in zip(case.outputs, model.outputs, strict=False)
        ],
    }
    return {key: value for key, value in document.items() if value}


def _output_to_json(expected: Expected | None, usual: Tolerance) -> dict[str, Any]:
    if expected is None:
        return {"ignore": True}
    entry: dict[str, Any] = {"shape": expected.shape}
    if expected.value is not None:
        entry["value"] = encode_values(expected.value)
        if expected.tolerance != usual:
            entry |= expected.tolerance._asdict()
    return entry
