"""The inputs that `compare` runs a model on: random, given, or in files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hal import BadInput, Model, random_inputs
from hal.formats.tensor_files import TENSOR_SUFFIXES, read_inputs
from hal.io.files import StrPath
from hal.model import Array, checked_inputs, warn_of_assumed_sizes

Inputs = Sequence[Array | None]


def executions_of(
    model: Model, inputs: StrPath | Iterable[Inputs] | None, samples: int | None, seed: int
) -> Iterator[Inputs]:
    """The checked inputs of each execution, made or read when it is their turn."""
    if inputs is None:
        warn_of_assumed_sizes(model.inputs, "--inputs")
        count = 1 if samples is None else samples
        return (random_inputs(model, seed + sample) for sample in range(count))
    if samples is not None:
        raise BadInput("`samples` is the number of random inputs, so it cannot go with `inputs`")
    if isinstance(inputs, str | os.PathLike):
        return (read_inputs(files, model) for files in _grouped_files(Path(inputs), model))
    return (_checked(model, values) for values in inputs)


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
    loose = _tensor_files(path)
    if len(model.inputs) == 1 or all(file.suffix.lower() == ".npz" for file in loose):
        executions = [[file] for file in loose]
    else:
        executions = [loose]
    folders = sorted(folder for folder in path.glob("[!.]*") if folder.is_dir())
    executions += filter(None, map(_tensor_files, folders))
    if not executions:
        raise BadInput(
            "the folder has no .npy or .npz file", where=path, hint="save with `numpy.save`"
        )
    return executions


def _tensor_files(folder: Path) -> list[Path]:
    files = [file for file in folder.glob("[!.]*") if file.suffix.lower() in TENSOR_SUFFIXES]
    # `input_10` comes after `input_9`.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(9), file.name))
