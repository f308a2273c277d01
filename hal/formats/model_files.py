"""Reading and writing model files. The parsers are imported on first use, as they are slow to."""

from pathlib import Path

from hal import limits
from hal.errors import BadInput
from hal.files import StrPath, errors_inside, read_bytes, read_text, write_file
from hal.model import Model

MODEL_SUFFIXES = (".tflite", ".json")


def read_model(path: StrPath, *, allow_unknown: bool = False) -> Model:
    """Read a `.tflite` or `.json` model.

    With `allow_unknown`, an operation that nnhal cannot compute becomes a placeholder, so that the
    model can still be planned and simulated.
    """
    if _suffix(path) == ".tflite":
        return _read_tflite(path, allow_unknown)
    return _read_json(path)


def write_model(model: Model, path: StrPath) -> None:
    """Write a model as `.json`, which loses nothing, or as `.tflite`."""
    contents: str | bytes
    if _suffix(path) == ".tflite":
        from hal.formats.tflite.writer import model_to_tflite

        with errors_inside(path):
            contents = model_to_tflite(model)
    else:
        from hal.formats.json_model import model_to_text

        contents = model_to_text(model)
    write_file(path, contents)


def _read_tflite(path: StrPath, allow_unknown: bool) -> Model:
    from hal.formats.tflite.reader import model_from_tflite

    contents = read_bytes(path, limits.MAX_MODEL_FILE_BYTES)
    with errors_inside(path):
        return model_from_tflite(contents, Path(path).stem, allow_unknown=allow_unknown)


def _read_json(path: StrPath) -> Model:
    from hal.formats.documents import validate_record
    from hal.formats.json_files import locator, parse_json
    from hal.formats.json_model import ModelRecord, model_from_json

    text = read_text(path, limits.MAX_MODEL_FILE_BYTES)
    record = validate_record(ModelRecord, parse_json(text, path), locator(text, path))
    with errors_inside(path):
        return model_from_json(record, Path(path).stem)


def _suffix(path: StrPath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in MODEL_SUFFIXES:
        raise BadInput("a model file's name ends in .tflite or .json", where=path)
    return suffix
