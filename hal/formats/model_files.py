"""Reading and writing model files. The parsers are imported on first use, as they are slow to."""

from pathlib import Path

from hal import limits
from hal.errors import BadInput
from hal.files import StrPath, errors_inside, read_bytes, write_file
from hal.model import Model

MODEL_SUFFIXES = (".tflite", ".json")


def read_model(path: StrPath, *, allow_unknown: bool = False) -> Model:
    """Read a `.tflite` or `.json` model.

    With `allow_unknown`, an operation that nnhal cannot compute becomes a placeholder, so that the
    model can still be planned and simulated.
    """
    contents = read_bytes(path, limits.MAX_MODEL_FILE_BYTES)
    name = Path(path).stem
    with errors_inside(path):
        if _suffix(path) == ".tflite":
            from hal.formats.tflite.reader import model_from_tflite

            return model_from_tflite(contents, name, allow_unknown=allow_unknown)

        from hal.formats.documents import parse_json
        from hal.formats.json_model import model_from_json

        return model_from_json(parse_json(contents), name)


def write_model(model: Model, path: StrPath) -> None:
    """Write a model as `.json`, which loses nothing, or as `.tflite`."""
    contents: str | bytes
    with errors_inside(path):
        if _suffix(path) == ".tflite":
            from hal.formats.tflite.writer import model_to_tflite

            contents = model_to_tflite(model)
        else:
            from hal.formats.json_model import model_to_text

            contents = model_to_text(model)
    write_file(path, contents)


def _suffix(path: StrPath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in MODEL_SUFFIXES:
        raise BadInput("a model file's name ends in .tflite or .json")
    return suffix
