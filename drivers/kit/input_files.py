"""A folder of inputs for a model."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from hal.errors import BadInput
from hal.files import StrPath, errors_inside
from hal.formats.tensor_files import read_tensor
from hal.inputs import checked_input
from hal.model import Model
from hal.operand import Array


def read_inputs(path: StrPath, model: Model) -> Iterator[list[Array]]:
    """The inputs of each execution: a `.npy` file, or a subfolder with one for each input."""
    root = Path(path)
    executions = [[root]]
    if root.is_dir():
        loose = _tensor_files(root)
        nested = [_tensor_files(folder) for folder in sorted(root.iterdir()) if folder.is_dir()]
        executions = [[file] for file in loose] if len(model.inputs) == 1 else [loose]
        executions = list(filter(None, executions + nested))
    if not executions:
        raise BadInput("the folder has no .npy files", where=path, hint="save with `numpy.save`")
    for files in executions:
        if len(files) != len(model.inputs):
            raise BadInput(
                f"there are {len(files)} .npy files for the model's {len(model.inputs)} inputs",
                where=files[0].parent if root.is_dir() else root,
                hint="give each execution a subfolder, with its inputs named in order",
            )
    return (
        [_read(file, model, position) for position, file in enumerate(files)]
        for files in executions
    )


def _tensor_files(folder: Path) -> list[Path]:
    files = [file for file in folder.glob("[!.]*") if file.suffix.lower() == ".npy"]
    # `input_10` comes after `input_9`.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(9), file.name))


def _read(file: Path, model: Model, position: int) -> Array:
    tensor = read_tensor(file)
    with errors_inside(file):
        return checked_input(position, model.inputs[position], tensor)
