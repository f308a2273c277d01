"""A model's inputs from `.npy` and `.npz` files, and its outputs as an `.npz` file."""

import io
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hal.errors import BadInput
from hal.io.files import StrPath, errors_inside, write_file
from hal.model import Array, Model, checked_input, format_shape, limits

TENSOR_SUFFIXES = (".npy", ".npz")


def read_inputs(paths: Sequence[StrPath], model: Model) -> list[Array]:
    """The inputs of one execution, from a `.npy` file for each or from `.npz` files.

    An `.npz` file's arrays are taken in order, unless their names are those of the inputs.
    """
    sources = [(path, member) for path in paths for member in _members(path, model)]
    if len(sources) != len(model.inputs):
        count = len(model.inputs)
        raise BadInput(
            f"the model takes {count} input{'s' * (count != 1)}, not {len(sources)}",
            where=", ".join(map(str, paths)),
            hint="it takes " + "; ".join(f"{o.name} {o}".strip() for o in model.inputs),
        )
    inputs = []
    for position, (path, member) in enumerate(sources):
        with errors_inside(path):
            inputs.append(checked_input(position, model.inputs[position], _read(path, member)))
    return inputs


def write_tensors(path: StrPath, tensors: Sequence[Array]) -> None:
    """Write the tensors in order, as `arr_0`, `arr_1` and so on."""
    contents = io.BytesIO()
    np.savez(contents, *tensors)
    write_file(path, contents.getvalue())


def _members(path: StrPath, model: Model) -> Sequence[str | None]:
    """The arrays in an `.npz` file, in the model's order. A `.npy` file has one, without a name."""
    if Path(path).suffix.lower() != ".npz":
        return [None]
    with errors_inside(path), _as_bad_input(), zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    named = [f"{operand.name}.npy" for operand in model.inputs]
    known = [member for member in members if member in named]
    if known and len(known) < len(members):
        stranger = next(member for member in members if member not in named)
        raise BadInput(
            f"the model has no input `{stranger.removesuffix('.npy')}`",
            where=path,
            hint="its inputs are " + ", ".join(f"`{operand.name}`" for operand in model.inputs),
        )
    return sorted(members, key=named.index) if known else members


def _read(path: StrPath, member: str | None) -> Array:
    with _as_bad_input():
        if member is None:
            with Path(path).open("rb") as stream:
                return _array_in(stream, Path(path).stat().st_size)
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            return _array_in(stream, archive.getinfo(member).file_size)


def _array_in(stream: IO[bytes], stored_bytes: int) -> Array:
    """The header is checked first, because NumPy allocates whatever it claims."""
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise BadInput(
            "the file holds pickled Python objects, which nnhal never loads",
            hint="save an array of numbers: `numpy.asarray(x, numpy.float32)`",
        )
    needed_bytes = math.prod(shape) * dtype.itemsize
    if needed_bytes > stored_bytes:
        raise BadInput(f"the file is too short for its shape, {format_shape(shape)}")
    if needed_bytes > limits.MAX_TENSOR_BYTES:
        raise BadInput(f"the array is over the limit of {limits.MAX_TENSOR_BYTES:,} bytes a tensor")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(f"cannot read the file: {error.strerror or error}") from error
    except Exception as error:
        # NumPy's header parser and `zipfile` raise many kinds, from EOFError to tokenize's own.
        raise BadInput(
            f"not a whole .npy or .npz file of numbers ({error})",
            hint="save each input with `numpy.save`, or all with `numpy.savez`",
        ) from error
