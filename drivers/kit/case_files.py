"""Case files: `.jsonl.gz` and `.jsonl` with one case a line, and `.json` with one or a list."""

from __future__ import annotations

import gzip
import io
import json
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from drivers.kit.cases import Case, Expected, is_random
from drivers.kit.tolerances import Tolerance, nnapi_tolerance
from hal.enums import FeatureLevel
from hal.errors import BadInput, InvalidModel
from hal.files import StrPath, errors_inside, read_bytes, read_text, write_file
from hal.formats.documents import Record, named, validate_record
from hal.formats.json_files import parse_json
from hal.formats.json_model import (
    Values,
    decode_values,
    encode_values,
    model_from_json,
    model_to_json,
)
from hal.inputs import checked_inputs
from hal.model import Model
from hal.operand import Array, Operand, format_shape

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
    model: dict[str, Any]
    inputs: list[InputRecord] = Field(default_factory=list)
    outputs: list[OutputRecord] = Field(default_factory=list)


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


def read_cases(path: StrPath) -> list[Case]:
    """The cases in a file, or in every case file of a folder."""
    return [case for file in find_case_files(path) for case in _read_file(file)]


def write_cases(cases: Iterable[Case], path: StrPath) -> None:
    """Write cases in the form that the file's name asks for."""
    suffix = _suffix(path)
    lines = [json.dumps(_case_to_json(case), separators=(",", ":")) for case in cases]
    if suffix == ".json" and len(lines) != 1:
        lines = ["[" + ",\n".join(lines) + "]"]
    contents = "".join(f"{line}\n" for line in lines).encode()
    write_file(path, gzip.compress(contents, mtime=0) if suffix == ".jsonl.gz" else contents)


def check_destination(path: StrPath) -> None:
    """Refuse now what `write_cases` would refuse after a long run."""
    _suffix(path)
    require_folder(path)


def require_folder(path: StrPath) -> None:
    if not Path(path).parent.is_dir():
        raise BadInput("the folder does not exist", where=path)


def _suffix(path: StrPath) -> str:
    for suffix in CASE_SUFFIXES:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise BadInput("a case file's name ends in .jsonl.gz, .jsonl or .json", where=path)


def _read_file(path: Path) -> list[Case]:
    stem = path.name[: -len(_suffix(path))]
    cases = []
    for number, (place, document) in enumerate(_documents(path)):
        with errors_inside(place):
            record = validate_record(CaseRecord, document)
            cases.append(_case(record, record.name or f"{stem}/{number}"))
    if not cases:
        raise BadInput("the file has no cases", where=path)
    return cases


def _documents(path: Path) -> Iterator[tuple[str, object]]:
    """Each case's JSON, and what messages call its place."""
    suffix = _suffix(path)
    text = _unpacked(path) if suffix == ".jsonl.gz" else read_text(path, MAX_CASE_FILE_BYTES)
    if suffix == ".json":
        whole = parse_json(text, path)
        if not isinstance(whole, list):
            yield str(path), whole
        else:
            yield from ((f"{path}: [{index}]", case) for index, case in enumerate(whole))
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = f"{path}:{number}"
            try:
                yield place, parse_json(line)
            except BadInput as error:
                hint = (
                    error.hint or "each case is one line; a `.json` file can spread one over many"
                )
                raise BadInput(error.message, where=place, hint=hint) from None


def _unpacked(path: Path) -> str:
    packed = io.BytesIO(read_bytes(path, MAX_CASE_FILE_BYTES))
    try:
        contents = gzip.GzipFile(fileobj=packed).read(MAX_CASE_FILE_BYTES + 1)
        if len(contents) <= MAX_CASE_FILE_BYTES:
            return contents.decode("utf-8-sig")
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise BadInput(f"not UTF-8 text packed with gzip: {error}", where=path) from None
    message = f"the file unpacks to more than the limit of {MAX_CASE_FILE_BYTES:,} bytes"
    raise BadInput(message, where=path)


def _case(record: CaseRecord, name: str) -> Case:
    case = Case(
        name,
        None,
        expect_failure=record.expect_failure,
        distribution_tolerance=record.distribution_tolerance,
        min_level=record.min_level,
        runtime_only=record.runtime_only,
    )
    try:
        with errors_inside("model"):
            model = model_from_json(record.model, name)
    except InvalidModel:
        if record.expect_failure:
            return case
        raise
    if record.distribution_tolerance and not is_random(model.operations[-1]):
        raise BadInput("`distribution_tolerance` is for a model that ends in RANDOM_MULTINOMIAL")
    inputs = _inputs(record, model)
    outputs = [] if record.expect_failure else _outputs(record, model)
    # Drivers see state as further inputs and outputs.
    return replace(
        case,
        model=replace(model, state=()),
        inputs=[*inputs, *model.state],
        outputs=[*outputs, *[None] * len(model.state)],
    )


def _inputs(record: CaseRecord, model: Model) -> list[Array | None]:
    _check_count("inputs", record.inputs, model.inputs)
    inputs = [
        None if given.omitted else _tensor(given, operand, f"inputs[{position}]")
        for position, (given, operand) in enumerate(zip(record.inputs, model.inputs, strict=True))
    ]
    return checked_inputs(model, inputs)


def _outputs(record: CaseRecord, model: Model) -> list[Expected | None]:
    _check_count("outputs", record.outputs, model.outputs)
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
        place = f"outputs[{position}]"
        value = None if record.distribution_tolerance else _tensor(given, operand, place)
        outputs.append(Expected(tuple(given.shape), value, tolerance))
    return outputs


def _check_count(side: str, given: Sequence[object], operands: Sequence[Operand]) -> None:
    if len(given) != len(operands):
        raise BadInput(f"the case has {len(given)} {side}, but its model has {len(operands)}")


def _tensor(record: TensorRecord, operand: Operand, place: str) -> Array:
    with errors_inside(place):
        if len(record.value) != math.prod(record.shape):
            raise BadInput(
                f"shape {format_shape(record.shape)} needs {math.prod(record.shape)} values, "
                f"but there are {len(record.value)}"
            )
        operand.evolved(shape=tuple(record.shape)).check_size()
        return decode_values(record.value, operand.dtype).reshape(record.shape)


def _case_to_json(case: Case) -> dict[str, Any]:
    model = case.model
    if model is None:
        raise BadInput("an invalid model cannot be written", where=case.name)
    document = {
        "format": 1,
        "name": case.name,
        "min_level": (case.min_level or model.level).value,
        "runtime_only": case.runtime_only,
        "expect_failure": case.expect_failure,
        "distribution_tolerance": case.distribution_tolerance,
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
