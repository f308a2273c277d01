"""The named models that `--models` stands for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from drivers.models import is_zoo_source, load_model
from hal import BadInput, Model, Work
from hal.formats.model_files import MODEL_SUFFIXES
from hal.io.files import StrPath
from sim.calibration.layer_lists import ListedNetwork, read_layer_list

_LAYER_LIST_SUFFIXES = (".jsonl", ".ndjson", ".gz")


@dataclass(frozen=True)
class _ModelSource:
    """A model that is loaded when it is needed."""

    source: str | Path

    @cached_property
    def work(self) -> Work:
        return Work.of(self.model())

    def model(self) -> Model:
        return load_model(self.source, allow_unknown=True).with_input_shapes()


Network = _ModelSource | ListedNetwork


def find_networks(source: StrPath) -> Mapping[str, Network]:
    """The models of a folder (named by stem) or a layer list, or one model file or `zoo:NAME`."""
    path = Path(source)
    if is_zoo_source(path):
        return {str(source): _ModelSource(str(source))}
    if path.is_dir():
        return _folder(path)
    if path.suffix.lower() in MODEL_SUFFIXES:
        return {path.stem: _ModelSource(path)}
    if path.suffix.lower() in _LAYER_LIST_SUFFIXES:
        return read_layer_list(path)
    raise BadInput(
        "not a folder, a model or a layer list" if path.exists() else "no such folder or file",
        where=path,
        hint="give a folder of .tflite and .json models, one such file, or a .jsonl[.gz] file",
    )


def _folder(folder: Path) -> dict[str, Network]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() not in MODEL_SUFFIXES:
            continue
        if path.stem in files:
            message = f"{files[path.stem].name} and {path.name} are both named `{path.stem}`"
            raise BadInput(message, where=folder, hint="rename or remove one of them")
        files[path.stem] = path
    if not files:
        lists = [path for path in folder.iterdir() if ".jsonl" in path.suffixes]
        hint = f"to use the layer list, name it: {lists[0]}" if lists else None
        raise BadInput("the folder has no .tflite or .json models", where=folder, hint=hint)
    return {name: _ModelSource(path) for name, path in files.items()}
