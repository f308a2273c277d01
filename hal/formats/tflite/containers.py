"""Telling what a file is that holds `.tflite` models, or that only looks like one."""

from contextlib import suppress
from pathlib import Path

from hal.errors import InvalidModel
from hal.io.files import StrPath

_BUNDLES = {".task": "a MediaPipe task bundle", ".litertlm": "a LiteRT-LM bundle"}
_LITERTLM_MAGIC = b"LITERTLM"
_ZIP_MAGIC = b"PK\x03\x04"
# MediaPipe puts a few zeros before its archives, to align what they hold.
_HEAD_BYTES = 16
_MOST_NAMES_SHOWN = 8


def refuse_bundle(path: StrPath) -> None:
    """Looks only at the start of the file, as a bundle can be far over the limit for a model."""
    head, suffix = b"", Path(path).suffix.lower()
    if suffix != ".tflite" and suffix not in _BUNDLES:
        return
    # A file that cannot be read is reported when it is read whole, and a pipe only once.
    with suppress(OSError, ValueError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                head = file.read(_HEAD_BYTES)
    if head.startswith(_LITERTLM_MAGIC):
        raise InvalidModel(
            "this is a LiteRT-LM bundle, which packs .tflite models with a tokenizer",
            where=path,
            hint="unpack it with LiteRT-LM's `litert-lm-peek --dump_files_dir`, and pass one model",
        )
    if head.lstrip(b"\0").startswith(_ZIP_MAGIC):
        kind = "a MediaPipe task bundle, a zip archive" if suffix == ".task" else "a zip archive"
        raise InvalidModel(
            f"this is {kind}{_listing(path)}",
            where=path,
            hint="unzip it, and pass one of the models in it, with a name that ends in .tflite",
        )
    if suffix in _BUNDLES:
        is_model = head[4:8] == b"TFL3"
        raise InvalidModel(
            f"the name is that of {_BUNDLES[suffix]}, and nnhal reads only the models in one",
            where=path,
            hint="this one is a bare model: give it a name that ends in .tflite"
            if is_model
            else None,
        )


def _listing(path: StrPath) -> str:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return " that is damaged"
    rest = len(names) - _MOST_NAMES_SHOWN
    return f" of {', '.join(names[:_MOST_NAMES_SHOWN])}" + (f" and {rest} more" if rest > 0 else "")
