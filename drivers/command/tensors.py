"""The tensors of one execution as files in a folder, for `cases` and for a command driver."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from drivers.handover import ModelDeclined
from hal import BadInput, DeviceError
from hal.formats.tensor_files import read_tensor
from hal.io.files import read_bytes
from hal.model import Array, Operand, PartialShape, format_shape, limits

_UNSUPPORTED = "unsupported"
_FAILED = "failed"
_NOTE_BYTES = 1500


class RunFailed(DeviceError):
    """Whoever ran the model left word of a failure, or a file that is no such tensor."""


class NoOutput(DeviceError):
    """An output's file is absent."""


def write_inputs(folder: Path, inputs: Sequence[Array]) -> None:
    for position, value in enumerate(inputs):
        ordered = np.asarray(value, order="C")
        np.save(folder / f"input_{position}.npy", ordered)
        ordered.tofile(folder / f"input_{position}.raw")


def read_outputs(
    folder: Path, operands: Sequence[Operand], shapes: Sequence[PartialShape]
) -> list[Array]:
    """What was left in `folder`. A `.raw` file is taken to have its operand's type and `shapes`."""
    if (reason := _note(folder / _UNSUPPORTED)) is not None:
        raise ModelDeclined(" ".join(reason.split()) or "no reason was given")
    if (reason := _note(folder / _FAILED)) is not None:
        raise RunFailed(f"the run failed: {reason or 'no reason was given'}")
    for surplus in folder.glob(f"output_{len(operands)}.*"):
        if surplus.suffix in (".npy", ".raw"):
            raise RunFailed(f"{surplus.name} is one more output than the model has")
    outputs = [
        _output(folder / f"output_{position}", operand, shape)
        for position, (operand, shape) in enumerate(zip(operands, shapes, strict=True))
    ]
    for position, output in enumerate(outputs):
        if output is None:
            raise NoOutput(f"there is no output_{position}.npy or output_{position}.raw")
    return [output for output in outputs if output is not None]


def _note(file: Path) -> str | None:
    """The end of a file that holds a reason, which may be a tool's whole log."""
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        stream.seek(max(file.stat().st_size - _NOTE_BYTES, 0))
        return stream.read().decode("utf-8-sig", errors="replace").strip()


def _output(stem: Path, operand: Operand, shape: PartialShape) -> Array | None:
    npy, raw = stem.with_suffix(".npy"), stem.with_suffix(".raw")
    if not npy.is_file():
        return _raw_tensor(raw, operand, shape) if raw.is_file() else None
    try:
        output = read_tensor(npy)
    except BadInput as error:
        raise RunFailed(f"{npy.name}: {error.message}") from error
    output = np.asarray(output, output.dtype.newbyteorder("="), order="C")
    if output.dtype != operand.dtype:
        raise RunFailed(f"{npy.name} holds {output.dtype}, not {operand.dtype}")
    # Either might be left over from an earlier run.
    if raw.is_file() and _raw_tensor(raw, operand, output.shape).tobytes() != output.tobytes():
        raise RunFailed(f"{npy.name} and {raw.name} hold different values")
    return output


def _raw_tensor(file: Path, operand: Operand, shape: PartialShape) -> Array:
    dtype, found = operand.dtype, file.stat().st_size
    if shape is None or shape.count(None) > 1:
        message = f"{file.name} cannot tell its shape, which the model leaves open"
        raise RunFailed(message, hint="write a .npy file")
    step = math.prod(size for size in shape if size is not None) * dtype.itemsize
    sizes = [found // max(step, 1) if size is None else size for size in shape]
    needed = math.prod(sizes) * dtype.itemsize
    if found != needed:
        raise RunFailed(
            f"{file.name} is too {'short' if found < needed else 'long'}: it has {found:,} bytes, "
            f"and {dtype} of shape {format_shape(shape)} needs {needed:,}"
        )
    try:
        stored = np.frombuffer(read_bytes(file, limits.MAX_TENSOR_BYTES), np.uint8)
    except BadInput as error:
        raise RunFailed(f"{file.name}: {error.message}") from error
    values = stored != 0 if dtype.kind == "b" else stored.view(dtype).copy()
    return np.asarray(values).reshape(sizes)
