"""The named models that `--models` stands for."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Unpack

from drivers.models import is_zoo_source
from drivers.sizing import ModelChoice, first_unmatched, load_sized
from hal import BadInput, HalWarning, Model, Work
from hal.formats.model_files import MODEL_SUFFIXES
from hal.io.files import StrPath
from sim.calibration.layer_lists import ListedNetwork, read_layer_list

_LAYER_LIST_SUFFIXES = (".jsonl", ".ndjson", ".gz")


@dataclass(frozen=True)
class _ModelSource:
    """A model that is loaded when it is needed."""

    source: str | Path
    choice: ModelChoice

    @cached_property
    def work(self) -> Work:
        return Work.of(self.model())

    def model(self) -> Model:
        sized, name = load_sized(self.source, self.choice, {}), Path(self.source).stem
        for message in sized.warnings:
            named = (
                message if message.startswith((f"{name}:", f"{name} ")) else f"{name}: {message}"
            )
            warnings.warn(named, HalWarning, stacklevel=2)
        return sized.model


Network = _ModelSource | ListedNetwork


def find_networks(source: StrPath, **choice: Unpack[ModelChoice]) -> Mapping[str, Network]:
    """The models of a folder (named by stem) or a layer list, or one model file or `zoo:NAME`.

    Each model takes what it has of `choice`, and some model must have each name in it.
    """
    path = Path(source)
    if path.suffix.lower() in _LAYER_LIST_SUFFIXES and not path.is_dir():
        refuse_choice(choice, "a layer list")
        return read_layer_list(path)
    sources = _sources(path)
    if error := first_unmatched(choice, (load_sized(s, choice, {}) for s in sources.values())):
        if len(sources) > 1:
            error.inside(f"{source}: none of the models can take it")
        raise error
    return {name: _ModelSource(each, choice) for name, each in sources.items()}


def refuse_choice(choice: ModelChoice, models: str) -> None:
    if any(choice.values()):
        hint = "`--signature`, `--dim` and `--shape` are for model files"
        raise BadInput(f"there is no signature or size to choose in {models}", hint=hint)


def _sources(path: Path) -> Mapping[str, str | Path]:
    if is_zoo_source(path):
        return {str(path): str(path)}
    if path.is_dir():
        return _folder(path)
    if path.suffix.lower() in MODEL_SUFFIXES:
        return {path.stem: path}
    raise BadInput(
        "not a folder, a model or a layer list" if path.exists() else "no such folder or file",
        where=path,
        hint="give a folder of .tflite and .json models, one such file, or a .jsonl[.gz] file",
    )


def _folder(folder: Path) -> dict[str, Path]:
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
    return files
