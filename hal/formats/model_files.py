"""Model files. The parsers are slow to import, so each waits until needed."""

from pathlib import Path

from hal.errors import BadInput
from hal.formats.model_paths import is_decoder
from hal.formats.tflite.containers import refuse_bundle
from hal.io.files import StrPath, errors_inside, read_bytes, read_text, write_file
from hal.model import Dims, Model, NoMatch, Shapes, limits, with_sizes

MODEL_SUFFIXES = (".tflite", ".onnx", ".json")


def read_model(
    path: StrPath,
    *,
    allow_unknown: bool = False,
    signature: str | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    precision: str | None = None,
) -> Model:
    """Read a `.tflite`, `.onnx` or `.json` model. A file that is wrong raises `BadInput`.

    With `allow_unknown`, an operation in the file that nnhal cannot compute becomes a
    placeholder, so that the model can still be planned and simulated. `signature` chooses among a
    file's signatures. `dims` fixes unknown sizes by name, as in `{"sequence": 128}`, and `shapes`
    by input, as in `{"image": [1, 224, 224, 3]}`; the others stay unknown.

    A decoder's Hugging Face `config.json`, or its folder, needs a `precision` such as `"w4a16"`.
    It gives a model without weights: one pass, whose `dims` are `sequence` and `context`.
    """
    if is_decoder(path):
        from hal.formats.decoders import read_decoder

        refuse_signature(signature, path)
        return read_decoder(path, precision).chosen_model(dims, shapes)
    refuse_precision(precision, path)
    refuse_bundle(path)
    if _suffix(path) == ".onnx":
        from hal.formats.onnx.reading import read_onnx

        refuse_signature(signature, path)
        return read_onnx(path, allow_unknown=allow_unknown, dims=dims, shapes=shapes)
    if _suffix(path) == ".tflite":
        model = _read_tflite(path, allow_unknown, signature)
    else:
        refuse_signature(signature, path)
        model = _read_json(path)
    with errors_inside(path):
        return with_sizes(model, dims, shapes)


def refuse_signature(signature: str | None, source: StrPath) -> None:
    """For the kinds of model that have none."""
    if signature is not None:
        with errors_inside(source):
            raise NoMatch.of("signature", signature, "only a .tflite file has signatures")


def refuse_precision(precision: str | None, source: StrPath) -> None:
    """For every kind of model but a decoder's configuration."""
    if precision is not None:
        hint = "only a decoder's config.json takes one; a model file has its own types"
        with errors_inside(source):
            raise NoMatch.of("precision", precision, hint)


def write_model(model: Model, path: StrPath) -> None:
    """Write a model as `.json`, which loses nothing, or as `.tflite` or `.onnx`, by its name.

    An operation that the format cannot compute exactly raises `InvalidModel`.
    """
    model.require_weights()
    if Path(path).suffix.lower() == ".onnx":
        from hal.formats.onnx.writing import write_onnx

        write_onnx(model, path)
        return
    contents: str | bytes
    if _suffix(path) == ".tflite":
        from hal.formats.tflite.writer import model_to_tflite

        with errors_inside(path):
            contents = model_to_tflite(model)
    else:
        from hal.formats.json.model import model_to_text

        contents = model_to_text(model)
    write_file(path, contents)


def _read_tflite(path: StrPath, allow_unknown: bool, signature: str | None) -> Model:
    from hal.formats.tflite.reader import model_from_tflite

    contents = read_bytes(path, limits.MAX_MODEL_FILE_BYTES)
    with errors_inside(path):
        return model_from_tflite(
            contents,
            Path(path).stem,
            allow_unknown=allow_unknown,
            signature=signature,
            path=Path(path),
        )


def _read_json(path: StrPath) -> Model:
    from hal.formats.json.model import model_from_json
    from hal.io.json_files import locator, parse_json

    text = read_text(path, limits.MAX_MODEL_FILE_BYTES)
    return model_from_json(parse_json(text, path), Path(path).stem, locator(text, path))


def _suffix(path: StrPath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in MODEL_SUFFIXES:
        hint = "a decoder's folder holds its config.json" if Path(path).is_dir() else None
        raise BadInput("a model file's name ends in .tflite, .onnx or .json", where=path, hint=hint)
    return suffix
