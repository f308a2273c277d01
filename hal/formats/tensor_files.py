"""A model's inputs from `.npy` and `.npz` files, and its outputs as an `.npz` file."""

import io
import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hal.errors import BadInput, HalWarning
from hal.io.files import StrPath, errors_inside, write_file
from hal.model import Array, Model, checked_input, format_shape, limits

TENSOR_SUFFIXES = (".npy", ".npz")


@dataclass(frozen=True, eq=False)
class _Source:
    """An array in an `.npz` file, or without a `member`, a `.npy` file."""

    path: StrPath
    member: str | None

    @property
    def name(self) -> str:
        return Path(self.path).stem if self.member is None else self.member.removesuffix(".npy")

    @property
    def is_numbered(self) -> bool:
        """Whether it was saved without a name, and NumPy made one up."""
        return bool(re.fullmatch(r"arr_\d+", self.name))


def read_inputs(paths: Sequence[StrPath], model: Model) -> list[Array]:
    """The inputs of one execution, from a `.npy` file for each or from `.npz` files.

    An `.npz` file's arrays are taken in order, unless their names are those of the inputs: the
    tensors' own, or those in the model's signature.
    """
    sources = _in_model_order([_Source(p, member) for p in paths for member in _members(p)], model)
    if len(sources) != len(model.inputs):
        count = len(model.inputs)
        raise BadInput(
            f"the model takes {count} input{'s' * (count != 1)}, not {len(sources)}",
            where=", ".join(map(str, paths)),
            hint="it takes " + "; ".join(f"{o.alias or o.name} {o}".strip() for o in model.inputs),
        )
    inputs = []
    for position, source in enumerate(sources):
        with errors_inside(source.path):
            array = _read(source.path, source.member)
            inputs.append(checked_input(position, model.inputs[position], array))
    return inputs


def read_tensor(path: StrPath) -> Array:
    """The array in a `.npy` file."""
    return _read(path, None)


def write_tensors(path: StrPath, tensors: Sequence[Array]) -> None:
    """Write the tensors in order, as `arr_0`, `arr_1` and so on."""
    contents = io.BytesIO()
    np.savez(contents, *tensors)
    write_file(path, contents.getvalue())


def _members(path: StrPath) -> Sequence[str | None]:
    """The arrays in an `.npz` file. A `.npy` file has one, without a name."""
    if Path(path).suffix.lower() != ".npz":
        return [None]
    with errors_inside(path), _as_bad_input(), zipfile.ZipFile(path) as archive:
        return archive.namelist()


def _in_model_order(sources: list[_Source], model: Model) -> list[_Source]:
    """An array that names an input is that input. The others fill the rest, in their order."""
    by_tensor = _positions([operand.name for operand in model.inputs])
    by_alias = _positions([operand.alias for operand in model.inputs])
    positions = by_alias | by_tensor
    named = [source for source in sources if source.member and source.name in positions]
    _refuse_strangers(sources, named, by_tensor, by_alias, model)
    if len(sources) != len(model.inputs):
        return sources

    placed: dict[int, _Source] = {}
    for source in named:
        if (other := placed.setdefault(positions[source.name], source)) is not source:
            message = f"`{other.name}` and `{source.name}` are the same input"
            raise BadInput(message, where=source.path)
    others = (source for source in sources if source not in named)
    ordered = [placed.get(position) or next(others) for position in range(len(sources))]

    has_aliases = len(sources) > 1 and bool(by_alias)
    for position, source in enumerate(ordered):
        # An application's name for one input may be the name of another's tensor.
        meant = by_alias.get(source.name, positions.get(source.name))
        is_stranger = source.member and meant is None and (has_aliases or not source.is_numbered)
        if is_stranger or meant not in (None, position):
            _warn_of_pairing(ordered, model)
            break
    return ordered


def _positions(names: Sequence[str]) -> dict[str, int]:
    """A name that two inputs share names neither."""
    counts = Counter(names)
    return {name: position for position, name in enumerate(names) if name and counts[name] == 1}


def _refuse_strangers(
    sources: Sequence[_Source],
    named: Sequence[_Source],
    by_tensor: Mapping[str, int],
    by_alias: Mapping[str, int],
    model: Model,
) -> None:
    """In a file that goes by name, a name that matches nothing is a mistake.

    A file in order may use some of the signature's names too, so long as they agree with it.
    """
    by_name = {
        source.path
        for position, source in enumerate(sources)
        if source in named and (source.name in by_tensor or by_alias[source.name] != position)
    }
    for source in sources:
        if source.path in by_name and source not in named:
            raise BadInput(
                f"the model has no input `{source.name}`",
                where=source.path,
                hint="its inputs are " + ", ".join(f"`{o.alias or o.name}`" for o in model.inputs),
            )


def _warn_of_pairing(sources: Sequence[_Source], model: Model) -> None:
    pairs = (
        f"`{source.name}` as input {position}"
        + (f" (`{name}`)" if (name := operand.alias or operand.name) else "")
        for position, (source, operand) in enumerate(zip(sources, model.inputs, strict=True))
    )
    message = f"the arrays' names leave their order in doubt; they are taken so: {', '.join(pairs)}"
    warnings.warn(message, HalWarning, stacklevel=4)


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
