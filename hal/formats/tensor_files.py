"""Inputs as `.npy` files and outputs as `.npz` files."""

import io
from collections.abc import Sequence

import numpy as np

from hal.errors import BadInput
from hal.files import StrPath, write_file
from hal.operand import Array


def read_tensor(path: StrPath) -> Array:
    try:
        # Mapping checks the header against the file's size before anything is allocated.
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise BadInput(f"cannot read the file: {error.strerror}", where=path) from error
    except Exception as error:
        # NumPy's header parser raises several kinds, from ValueError to tokenize's own.
        raise BadInput(
            f"not a whole .npy file of numbers ({error})",
            where=path,
            hint="save each input with `numpy.save`",
        ) from error


def write_tensors(path: StrPath, tensors: Sequence[Array]) -> None:
    """Write the tensors in order, as `arr_0`, `arr_1` and so on."""
    contents = io.BytesIO()
    np.savez(contents, *tensors)
    write_file(path, contents.getvalue())
