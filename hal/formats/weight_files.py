"""Weights that a model keeps in files beside it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hal.errors import InvalidModel
from hal.model import Array


class WeightFiles:
    """Maps each file once. Without the model's own path, all are absent."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._mapped: dict[str, Array | None] = {}

    @property
    def byte_count(self) -> int:
        return sum(len(contents) for contents in self._mapped.values() if contents is not None)

    def data(self, name: str, offset: int, length: int) -> Array | None:
        """Some bytes of a file, or None if it is absent."""
        if name not in self._mapped:
            self._mapped[name] = self._map(name)
        contents = self._mapped[name]
        if contents is None:
            return None
        if offset + length > len(contents):
            raise InvalidModel(
                f"its weights end at byte {offset + length:,} of {name}, "
                f"which has {len(contents):,}",
                hint="the file may be cut short, or be a pointer that `git lfs pull` replaces",
            )
        return contents[offset : offset + length]

    def _map(self, name: str) -> Array | None:
        if not name:
            raise InvalidModel("the file that holds its weights has no name")
        if self._model_path is None:
            return None
        try:
            path = _inside_folder(self._model_path, name)
            if not path.exists():
                return None
            if not path.is_file():
                raise InvalidModel(f"its weights are in {name}, which is not a file")
            is_empty = not path.stat().st_size
            return np.zeros(0, np.uint8) if is_empty else np.asarray(np.memmap(path, mode="r"))
        except (OSError, ValueError, RuntimeError) as error:
            raise InvalidModel(f"cannot read its weights from {name!r}: {error}") from error


def _inside_folder(model_path: Path, name: str) -> Path:
    path = (model_path.parent / name).resolve()
    if not any(map(path.is_relative_to, (model_path.parent.resolve(), *_stores(model_path)))):
        raise InvalidModel(
            f"its weights are in {name}, which is outside the model's folder",
            hint="nnhal reads only the files in that folder and below it",
        )
    return path


def _stores(model_path: Path) -> Iterator[Path]:
    """A download cache links a model and its weights alike into a store, which counts too.

    Hugging Face's has one for each repository, and one that all of them share.
    """
    yield model_path.resolve().parent
    for folder in model_path.parent.resolve().parents:
        if folder.name == "snapshots" and folder.parent.name.startswith("models--"):
            yield from (folder.with_name("blobs"), folder.parent.with_name("blobs"))
