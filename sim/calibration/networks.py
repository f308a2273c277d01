"""The named models that `--models` stands for."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Unpack

from drivers.models import is_zoo_source
from drivers.sizing import ModelChoice, first_unmatched, load_sized
from hal import BadInput, HalWarning, Model, Work
from hal.formats.model_files import MODEL_SUFFIXES
from hal.formats.model_paths import is_decoder, model_name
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
        sized, name = load_sized(self.source, self.choice, {}), model_name(self.source)
        for message in sized.warnings:
            named = (
                message if message.startswith((f"{name}:", f"{name} ")) else f"{name}: {message}"
            )
            warnings.warn(named, HalWarning, stacklevel=2)
        return sized.model


Network = _ModelSource | ListedNetwork


Sources = StrPath | Sequence[StrPath]


def find_networks(sources: Sources, **choice: Unpack[ModelChoice]) -> Mapping[str, Network]:
    """The models of folders (named by stem), layer lists, model files and `zoo:NAME`s.

    Each model takes what it has of `choice`, and some model must have each name in it.
    """
    networks: dict[str, Network] = {}
    origins: dict[str, StrPath] = {}
    for source in listed(sources):
        for name, network in _networks_in(Path(source), choice).items():
            if origins.setdefault(name, source) != source:
                hint = "rename one or, to calibrate, give each table its own --models, in order"
                raise BadInput(f"`{name}` is in both {origins[name]} and {source}", hint=hint)
            networks[name] = network
    files = [network.source for network in networks.values() if isinstance(network, _ModelSource)]
    if not files:
        refuse_choice(choice, "a layer list")
    if error := first_unmatched(choice, (load_sized(file, choice, {}) for file in files)):
        if len(files) > 1:
            error.inside(f"{', '.join(map(str, listed(sources)))}: none of the models can take it")
        raise error
    return networks


def find_decoders(sources: Sources) -> dict[str, Path]:
    """The configurations that `sources` are or hold, by name."""
    decoders: dict[str, Path] = {}
    for source in map(Path, listed(sources)):
        found = _decoders_in(source)
        if not found:
            exists = source.exists() or is_zoo_source(source)
            raise BadInput(
                "there is no decoder here" if exists else "no such folder or file",
                where=source,
                hint="give a Hugging Face config.json, its folder, or a folder of such folders",
            )
        for name, path in found.items():
            if decoders.setdefault(name, path) != path:
                raise BadInput(f"`{name}` is both {decoders[name]} and {path}", hint="rename one")
    return decoders


def _decoders_in(path: Path) -> dict[str, Path]:
    if is_decoder(path):
        return {model_name(path): path}
    decoders: dict[str, Path] = {}
    for each in filter(is_decoder, sorted(path.glob("[!.]*"))):
        if (other := decoders.setdefault(model_name(each), each)) != each:
            message = f"{other.name} and {each.name} are both named `{model_name(each)}`"
            raise BadInput(message, where=path, hint="rename or remove one of them")
    return decoders


def work_of(network: Network, *, relaxed: bool) -> Work:
    return network.work._replace(relaxed=True) if relaxed else network.work


def listed(sources: Sources) -> list[StrPath]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)


def sources_for(tables: int, sources: Sequence[StrPath]) -> Sequence[Sources]:
    """Every table sees all the sources, unless their names clash and there is one for each."""
    if tables == len(sources) > 1:
        names = [name for source in sources for name in _networks_in(Path(source), {})]
        if len(set(names)) < len(names):
            return sources
    return [sources] * tables


def _networks_in(path: Path, choice: ModelChoice) -> Mapping[str, Network]:
    if path.suffix.lower() in _LAYER_LIST_SUFFIXES and not path.is_dir():
        return read_layer_list(path)
    return {name: _ModelSource(source, choice) for name, source in _sources(path, choice).items()}


def refuse_choice(choice: ModelChoice, models: str) -> None:
    if any(choice.values()):
        hint = "`--signature`, `--dim`, `--shape` and `--precision` are for model files"
        raise BadInput(f"there is no signature or size to choose in {models}", hint=hint)


def _sources(path: Path, choice: ModelChoice) -> Mapping[str, str | Path]:
    if is_zoo_source(path):
        return {str(path): str(path)}
    if path.is_dir():
        return _folder(path, has_precision=bool(choice.get("precision")))
    if path.suffix.lower() in MODEL_SUFFIXES:
        return {model_name(path): path}
    raise BadInput(
        "not a folder, a model or a layer list" if path.exists() else "no such folder or file",
        where=path,
        hint="give a folder of models, one model file, or a .jsonl[.gz] file",
    )


def _folder(folder: Path, *, has_precision: bool) -> dict[str, Path]:
    """Many a folder has a `config.json` by the way, which without a precision is passed over."""
    decoders = _decoders_in(folder)
    is_downloaded_model = folder in decoders.values()
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        # The other JSON files of such a model are its tokenizer's, and the like.
        is_json = path.suffix.lower() == ".json"
        if path.suffix.lower() not in MODEL_SUFFIXES or path in decoders.values():
            continue
        if is_downloaded_model and is_json:
            continue
        if other := files.get(path.stem):
            message = f"{other.name} and {path.name} are both named `{path.stem}`"
            if (other.suffix.lower(), path.suffix.lower()) != (".onnx", ".tflite"):
                raise BadInput(message, where=folder, hint="rename or remove one of them")
            warnings.warn(f"{folder}: {message}; the .tflite is taken", HalWarning, stacklevel=2)
        files[path.stem] = path
    if has_precision or not files:
        files |= decoders
    elif left := [name for name in decoders if name not in files and not is_downloaded_model]:
        message = f"{folder}: without `--precision`, these are left out: {', '.join(left)}"
        warnings.warn(message, HalWarning, stacklevel=2)
    if not files:
        lists = [path for path in folder.iterdir() if ".jsonl" in path.suffixes]
        hint = f"to use the layer list, name it: {lists[0]}" if lists else None
        raise BadInput("the folder has no .tflite, .onnx or .json models", where=folder, hint=hint)
    return files
