"""The constants of a file, whose data may lie in other files or be absent."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from hal.enums import OperandLifeTime
from hal.errors import InvalidModel
from hal.formats.onnx.drafting import constant_operand, require
from hal.formats.onnx.element_types import OPERAND_TYPES, dtype_of, operand_type_of, type_name
from hal.formats.onnx.reading.definitions import require_text
from hal.formats.weight_files import WeightFiles
from hal.model import Array, Operand, Shape, format_shape, limits

_EXTERNAL_KEYS = ("location", "offset", "length", "checksum", "basepath")
_SHARED_FROM_BYTES = 4096
"""A larger constant is decoded once, however many turns of a loop or sets of sizes use it."""
_BITS = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2}


class Storage:
    """Reads constants. Without the model's path, external data is absent."""

    def __init__(self, model_path: Path | None) -> None:
        self._files = WeightFiles(model_path)
        self._large: dict[int, tuple[TensorProto, tuple[Operand, int]]] = {}
        self._dense_bytes = 0

    def operand(self, stored: TensorProto | SparseTensorProto) -> tuple[Operand, int]:
        """The constant, and its element type if nnhal lacks that and the constant's is wider."""
        if isinstance(stored, SparseTensorProto):
            return self._dense(stored), 0
        if id(stored) in self._large:
            return self._large[id(stored)][1]
        read = self._read(stored)
        if read[0].nbytes > _SHARED_FROM_BYTES:
            # Holding the message keeps its id from being used again.
            self._large[id(stored)] = stored, read
        return read

    def _read(self, stored: TensorProto) -> tuple[Operand, int]:
        element_type = stored.data_type
        dtype = _held_as(element_type)
        narrow_type = 0 if element_type in OPERAND_TYPES else element_type
        shape = _checked_shape(stored.dims, dtype, limits.MAX_CONSTANT_BYTES)
        if stored.data_location != TensorProto.EXTERNAL:
            return constant_operand(_decoded(stored, shape, dtype)), narrow_type
        location, data = self._external(stored, shape)
        if data is None:
            return Operand(operand_type_of(dtype), shape, missing_file=location), narrow_type
        if narrow_type:
            inline = TensorProto(data_type=element_type, dims=shape, raw_data=data.tobytes())
            return constant_operand(_decoded(inline, shape, dtype)), narrow_type
        mapped = constant_operand(data.view(dtype).reshape(shape))
        return mapped.evolved(lifetime=OperandLifeTime.CONSTANT_REFERENCE), 0

    def _external(self, stored: TensorProto, shape: Shape) -> tuple[str, Array | None]:
        """The file's name, and the tensor's bytes unless the file is absent."""
        fields = {entry.key: entry.value for entry in stored.external_data}
        require_text(*fields.values())
        for key in fields:
            require(key in _EXTERNAL_KEYS, f"its external data has the unknown key `{key}`")
        location = fields.get("location", "")
        itemsize = helper.tensor_dtype_to_np_dtype(stored.data_type).itemsize
        bits = _BITS.get(type_name(stored.data_type).upper(), 8 * itemsize)
        needed = -(-math.prod(shape) * bits // 8)
        offset, length = _count(fields, "offset", 0), _count(fields, "length", needed)
        require(length == needed, f"its shape needs {needed:,} bytes, but its length is {length:,}")
        # Exporters on Windows write backslashes.
        return location, self._files.data(location.replace("\\", "/"), offset, length)

    def _dense(self, stored: SparseTensorProto) -> Operand:
        values, indices = (self.operand(part)[0] for part in (stored.values, stored.indices))
        dtype = dtype_of(stored.values.data_type)
        shape = _checked_shape(stored.dims, dtype, limits.MAX_TENSOR_BYTES - self._dense_bytes)
        if missing := values.missing_file or indices.missing_file:
            return Operand(values.type, shape, missing_file=missing)
        dense = np.zeros(shape, dtype)
        self._dense_bytes += dense.nbytes
        try:
            places: Any = indices.data
            if places.ndim == 1:
                places = np.stack(np.unravel_index(places, shape), -1)
            dense.ravel()[np.ravel_multi_index(tuple(places.T), shape)] = values.data
        except (ValueError, TypeError):
            raise InvalidModel("its indices do not fit its shape and its values") from None
        return constant_operand(dense)


def _held_as(element_type: int) -> np.dtype[Any]:
    """Small types that nnhal lacks are widened, as they may only be on their way to a cast."""
    name = type_name(element_type)
    if element_type not in OPERAND_TYPES:
        if name.startswith(("float", "bfloat")):
            return np.dtype(np.float32)
        if name in ("int4", "int2", "uint4", "uint2"):
            return np.dtype(f"{name[:-1]}8")
    return dtype_of(element_type)


def _checked_shape(dims: Any, dtype: np.dtype[Any], limit: int) -> Shape:
    require(
        len(dims) <= limits.MAX_RANK, f"rank {len(dims)} is over the limit of {limits.MAX_RANK}"
    )
    shape = tuple(dims)
    require(min(shape, default=0) >= 0, f"shape {format_shape(shape)} has a negative size")
    size = math.prod(size or 1 for size in shape) * dtype.itemsize
    require(size <= limit, f"shape {format_shape(shape)} is over the limit of {limit:,} bytes")
    return shape


def _decoded(stored: TensorProto, shape: Shape, dtype: np.dtype[Any]) -> Array:
    try:
        array: Array = numpy_helper.to_array(stored).astype(dtype, copy=False)
    except (ValueError, TypeError, OverflowError):
        raise InvalidModel(f"its data does not make the shape {format_shape(shape)}") from None
    return array


def _count(fields: dict[str, str], key: str, default: int) -> int:
    text = fields.get(key, str(default))
    is_count = text.isdecimal() and len(text) < 20
    require(is_count, f"the {key} of its external data cannot be `{text}`")
    return int(text)
