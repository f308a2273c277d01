"""The inputs that `compare` runs a model on: made up, given, or in files."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from drivers.kit.comparison.made_up import Inputs, made_up_inputs
from drivers.kit.comparison.media import Scaling, fits, is_media, read_media
from hal import BadInput, HalWarning, Model, Operand
from hal.formats.tensor_files import TENSOR_SUFFIXES, read_inputs, read_tensor
from hal.io.files import StrPath, errors_inside
from hal.model import Array, checked_input, checked_inputs, warn_of_assumed_sizes


class Executions:
    """The checked inputs of each execution, made or read when it is their turn."""

    def __init__(
        self,
        model: Model,
        inputs: StrPath | Iterable[Inputs] | None,
        samples: int | None,
        seed: int,
        scaling: str | None,
    ) -> None:
        if inputs is not None and samples is not None:
            raise BadInput(
                "`samples` is the number of random inputs, so it cannot go with `inputs`"
            )
        self.notes: dict[str, None] = {}
        """How files have been turned into tensors, in order."""
        self._model = model
        self._seed = seed
        self._scaling = None if scaling is None else Scaling.parse(scaling)
        groups = []
        if inputs is None:
            warn_of_assumed_sizes(model.inputs, "--inputs")
            seeds = range(seed, seed + (1 if samples is None else samples))
            self._inputs: Iterator[Inputs] = (made_up_inputs(model, each) for each in seeds)
        elif isinstance(inputs, str | os.PathLike):
            groups = _grouped_files(Path(inputs), model)
            self._inputs = map(self._read, groups)
        else:
            self._inputs = (_checked(model, values) for values in inputs)
        if self._scaling and not any(is_media(file) for files in groups for file in files):
            raise BadInput("`scaling` is for images and WAV files, but the inputs have none")

    def __iter__(self) -> Iterator[Inputs]:
        return self._inputs

    def _read(self, files: Sequence[Path]) -> Inputs:
        if not any(map(is_media, files)):
            return read_inputs(files, self._model)
        operands = self._model.inputs
        inputs = made_up_inputs(self._model, self._seed)
        for position, file in self._positions(files).items():
            with errors_inside(file):
                value = (
                    self._media(file, operands[position]) if is_media(file) else read_tensor(file)
                )
                inputs[position] = checked_input(position, operands[position], value)
        return inputs

    def _positions(self, files: Sequence[Path]) -> dict[int, Path]:
        """The input that each file is for. A lone one goes to the first that has its form."""
        operands = self._model.inputs
        if len(files) == len(operands):
            return dict(enumerate(files))
        if len(files) > 1 or not operands:
            where = ", ".join(map(str, files))
            raise BadInput(f"the model takes {len(operands)} inputs, not {len(files)}", where=where)
        position = next((p for p, operand in enumerate(operands) if fits(files[0], operand)), 0)
        self.notes[f"The files are input {position}, and the other inputs are made up"] = None
        return {position: files[0]}

    def _media(self, file: Path, operand: Operand) -> Array:
        tensor, note, is_guessed = read_media(file, operand, self._scaling)
        if is_guessed and note not in self.notes:
            message = "pixels are taken as -1..1; if the model expects others, pass `--scaling`"
            warnings.warn(message, HalWarning, stacklevel=1)
        self.notes[note] = None
        return tensor


def _checked(model: Model, values: Inputs) -> Inputs:
    if not isinstance(values, list | tuple):
        raise BadInput(
            f"each execution in `inputs` should be a list of arrays, not {type(values).__name__}",
            hint="for one execution of a model with one input, pass `inputs=[[x]]`",
        )
    return checked_inputs(model, values)


def _grouped_files(path: Path, model: Model) -> list[list[Path]]:
    """The files of each execution: those of a subfolder, or one that holds all of its inputs."""
    if not path.is_dir():
        return [[path]]
    loose = _input_files(path, model)
    is_one_each = len(model.inputs) == 1 or all(_is_whole(file) for file in loose)
    executions = [[file] for file in loose] if is_one_each else [loose]
    for folder in sorted(folder for folder in path.glob("[!.]*") if folder.is_dir()):
        files = _input_files(folder, model)
        # Data sets keep each class's images in a folder.
        is_set = len(files) != len(model.inputs) and all(map(is_media, files))
        executions += [[file] for file in files] if is_set else [files]
    if not executions:
        hint = "save tensors with `numpy.save`"
        raise BadInput("the folder has no .npy, .npz, image or WAV file", where=path, hint=hint)
    return executions


def _is_whole(file: Path) -> bool:
    return file.suffix.lower() == ".npz" or is_media(file)


def _input_files(folder: Path, model: Model) -> list[Path]:
    """Images and sound count unless there are tensors enough, which were likely made from them."""
    found = list(folder.glob("[!.]*"))
    files = [file for file in found if file.suffix.lower() in TENSOR_SUFFIXES]
    if len(files) < len(model.inputs) and not any(map(_is_whole, files)):
        files += filter(is_media, found)
    # `input_10` comes after `input_9`.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(9), file.name))
