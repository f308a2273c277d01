"""The functions of ONNX Runtime's public C API that the provider calls."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from hal import HalError
from hal.model import Array, Shape
from nnhal.hosts.buffers import tensor_at
from nnhal.hosts.native import text_at, words_at

API_VERSION = 24

# Their places in `OrtApi` and `OrtEpApi`, to whose ends alone ONNX Runtime adds.
POSITIONS = {
    "GetErrorMessage": 2,
    "GetTensorMutableData": 51,
    "CastTypeInfoToTensorInfo": 55,
    "GetOnnxTypeFromTypeInfo": 56,
    "GetTensorElementType": 60,
    "GetDimensionsCount": 61,
    "GetDimensions": 62,
    "GetSymbolicDimensions": 63,
    "KernelContext_GetInput": 90,
    "KernelContext_GetOutput": 91,
    "ReleaseStatus": 93,
    "ReleaseValue": 96,
    "ReadOpAttr": 272,
    "GetValueInfoName": 289,
    "GetValueInfoTypeInfo": 290,
    "GetKeyValuePairs": 298,
    "ReleaseKeyValuePairs": 300,
    "GetEpApi": 317,
    "GetTensorSizeInBytes": 318,
    "ValueInfo_GetInitializerValue": 326,
    "ValueInfo_IsConstantInitializer": 331,
    "Graph_GetNumOperatorSets": 336,
    "Graph_GetOperatorSets": 337,
    "Graph_GetNumOutputs": 340,
    "Graph_GetOutputs": 341,
    "Graph_GetNumNodes": 344,
    "Graph_GetNodes": 345,
    "Node_GetName": 349,
    "Node_GetOperatorType": 350,
    "Node_GetDomain": 351,
    "Node_GetNumInputs": 353,
    "Node_GetInputs": 354,
    "Node_GetNumOutputs": 355,
    "Node_GetOutputs": 356,
    "Node_GetNumImplicitInputs": 357,
    "Node_GetImplicitInputs": 358,
    "Node_GetNumAttributes": 359,
    "Node_GetAttributes": 360,
    "OpAttr_GetTensorAttributeAsOrtValue": 362,
    "OpAttr_GetType": 363,
    "OpAttr_GetName": 364,
    "Node_GetNumSubgraphs": 365,
    "Node_GetEpName": 368,
    "GetTensorData": 378,
    "GetSessionOptionsConfigEntries": 379,
    "TensorTypeAndShape_HasShape": 390,
    "GetTensorElementTypeAndShapeDataReference": 414,
}
EP_POSITIONS = {
    "CreateEpDevice": 0,
    "EpGraphSupportInfo_AddNodesToFuse": 2,
    "CreateHardwareDevice": 16,
}

TENSOR_VALUE = 1
INT, INTS, FLOAT, FLOATS, STRING, STRINGS, GRAPH, TENSOR = range(1, 9)
"""The kinds of attribute."""
CPU_DEVICE, GPU_DEVICE, NPU_DEVICE = range(3)


class FusionOptions(ctypes.Structure):
    _fields_ = (("ort_version_supported", ctypes.c_uint32), ("drop_constant_initializers", c_bool))


class _Functions(dict[tuple[str, int], Any]):
    """By name and number of arguments. They are quick, so the GIL is kept."""

    def __init__(self) -> None:
        self._addresses: dict[str, int] = {}

    def add(self, table: int, positions: dict[str, int]) -> None:
        entries = words_at(table, max(positions.values()) + 1)
        self._addresses |= {name: entries[position] for name, position in positions.items()}

    def __missing__(self, key: tuple[str, int]) -> Any:
        name, count = key
        self[key] = ctypes.PYFUNCTYPE(c_size_t, *[c_void_p] * count)(self._addresses[name])
        return self[key]


class Api:
    """Every argument is a word: an address, a count or a ctypes array."""

    def __init__(self, address: int) -> None:
        self._functions = _Functions()
        self._functions.add(address, POSITIONS)
        self._functions.add(self.raw("GetEpApi"), EP_POSITIONS)

    def raw(self, name: str, *arguments: Any) -> int:
        result: int = self._functions[name, len(arguments)](*arguments)
        return result

    def call(self, name: str, *arguments: Any) -> None:
        """Call a function that returns a status."""
        if status := self._functions[name, len(arguments)](*arguments):
            raise self._error(name, status)

    def get(self, name: str, *arguments: Any, kind: Any = c_size_t) -> int:
        """The result of a function whose last parameter takes it."""
        result = kind()
        if status := self._functions[name, len(arguments) + 1](*arguments, byref(result)):
            raise self._error(name, status)
        return int(result.value)

    def text(self, name: str, owner: int) -> str:
        return text_at(self.get(name, owner))

    def listed(self, name: str, owner: int) -> list[int]:
        """The items that a pair such as `Node_GetNumInputs` and `Node_GetInputs` gives."""
        items = (c_size_t * self.get(name.replace("_Get", "_GetNum"), owner))()
        if len(items):
            self.call(name, owner, items, len(items))
        return list(items)

    @contextmanager
    def owned(self, kind: str, name: str, *arguments: Any) -> Iterator[int]:
        """A result that the caller must release."""
        result = self.get(name, *arguments)
        try:
            yield result
        finally:
            self.raw(f"Release{kind}", result)

    def sizes(self, info: int) -> Shape:
        """Those of a tensor's type, with -1 where one is not known."""
        sizes = (c_int64 * self.get("GetDimensionsCount", info))()
        self.call("GetDimensions", info, sizes, len(sizes))
        return tuple(sizes)

    def size_names(self, info: int) -> list[str]:
        names = (c_char_p * self.get("GetDimensionsCount", info))()
        self.call("GetSymbolicDimensions", info, names, len(names))
        return [(name or b"").decode(errors="replace") for name in names]

    def has_shape(self, info: int) -> bool:
        return bool(self.raw("TensorTypeAndShape_HasShape", info) & 0xFF)

    def form(self, value: int) -> tuple[int, Shape]:
        """A tensor's element type and shape."""
        kind, sizes, rank = c_int(), ctypes.POINTER(c_int64)(), c_size_t()
        places = byref(kind), byref(sizes), byref(rank)
        self.call("GetTensorElementTypeAndShapeDataReference", value, *places)
        return kind.value, tuple(sizes[: rank.value])

    def input(self, context: int, position: int, dtype: Any) -> Array:
        """A view of a kernel's input."""
        value = self.get("KernelContext_GetInput", context, position)
        return tensor_at(self.get("GetTensorData", value), self.form(value)[1], dtype)

    def set_output(self, context: int, position: int, result: Array) -> None:
        sizes = (c_int64 * result.ndim)(*result.shape)
        value = self.get("KernelContext_GetOutput", context, position, sizes, len(sizes))
        data = self.get("GetTensorMutableData", value)
        tensor_at(data, result.shape, result.dtype)[...] = result

    def session_settings(self, options: int) -> dict[str, str]:
        keys, values, count = c_void_p(), c_void_p(), c_size_t()
        with self.owned("KeyValuePairs", "GetSessionOptionsConfigEntries", options) as pairs:
            self.raw("GetKeyValuePairs", pairs, byref(keys), byref(values), byref(count))
            texts = (map(text_at, words_at(a.value or 0, count.value)) for a in (keys, values))
            return dict(zip(*texts, strict=True))

    def _error(self, name: str, status: int) -> HalError:
        message = text_at(self.raw("GetErrorMessage", status))
        self.raw("ReleaseStatus", status)
        return HalError(f"ONNX Runtime's {name} failed: {message}")
