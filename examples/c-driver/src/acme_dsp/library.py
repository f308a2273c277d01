"""The C kernels' signatures. ctypes refuses an array of another type or memory order."""

import ctypes
from ctypes import c_double, c_int32, c_size_t
from importlib.util import find_spec

import numpy as np


class Requantization(ctypes.Structure):
    _fields_ = (
        ("multiplier", c_double),
        ("zero_point", c_int32),
        ("lowest", c_int32),
        ("highest", c_int32),
    )


def _array(dtype):
    return np.ctypeslib.ndpointer(dtype, flags="C_CONTIGUOUS")


_library = ctypes.CDLL(find_spec("acme_dsp._kernels").origin)

relu = _library.acme_relu
relu.restype = None
relu.argtypes = (_array(np.int8), c_int32, c_size_t, _array(np.int8))

fully_connected = _library.acme_fully_connected
fully_connected.restype = None
fully_connected.argtypes = (
    *(_array(np.int8), c_int32, _array(np.int16), _array(np.int32)),
    *(c_size_t, c_size_t, c_size_t),
    ctypes.POINTER(Requantization),
    _array(np.int8),
)
