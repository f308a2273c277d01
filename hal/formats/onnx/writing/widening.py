"""The rare types that a node is not given, as ONNX or ONNX Runtime's CPU provider lacks them.

Such a node computes in a wider type, between two casts. Integers wrap the same either way.
"""

from typing import Any

import numpy as np

_WIDER = {
    "bool": "int32",
    "int8": "int32",
    "uint8": "int32",
    "int16": "int32",
    "uint16": "int32",
    "uint32": "int64",
}
_SHORT = ("int16", "uint16")
_ALL = tuple(_WIDER)

_LACKING: dict[str, tuple[str, ...]] = {
    "Max": _SHORT,
    "Min": _SHORT,
    "Clip": _SHORT,
    "Pad": _SHORT,
    "Where": ("bool", "int8", "uint32", *_SHORT),
    "ArgMax": ("bool", "uint32", *_SHORT),
    "ArgMin": ("bool", "uint32", *_SHORT),
    "ReduceMax": ("bool", "uint32", *_SHORT),
    "ReduceMin": ("bool", "uint32", *_SHORT),
    "ReduceSum": _ALL,
    "ReduceProd": _ALL,
    "TopK": _ALL,
    **dict.fromkeys(("Less", "LessOrEqual", "Greater", "GreaterOrEqual"), ("bool",)),
    "NonZero": ("int8", "uint32", *_SHORT),
}


def wider_type(node_type: str, dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    # It only moves the bits.
    if node_type == "Where" and dtype == np.uint64:
        return np.dtype(np.int64)
    return np.dtype(_WIDER[dtype.name]) if dtype.name in _LACKING.get(node_type, ()) else None
