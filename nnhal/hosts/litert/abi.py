"""The structures of LiteRT's public `common.h`, as far as the delegate reads them."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from typing import Any

OK = 0
CUSTOM_CODE, DELEGATE_CODE = 32, 51
OMITTED_TENSOR = -1
AFFINE_QUANTIZATION = 1
SPARSE_CSR = 1

# How a tensor's memory is held.
READ_ONLY, DYNAMIC, PERSISTENT_READ_ONLY, APPLICATIONS_OWN = 1, 4, 5, 6

_TYPES = """
    NONE FLOAT32 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT16 FLOAT64 COMPLEX128
    UINT64 RESOURCE VARIANT UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4
"""
TYPE_NAMES = dict(enumerate(_TYPES.split()))
"""The schema's name for each `TfLiteType`. The numbers are not the schema's."""


class AffineQuantization(Structure):
    _fields_ = (("scale", c_void_p), ("zero_point", c_void_p), ("quantized_dimension", c_int))


class DimensionMetadata(Structure):
    _fields_ = (
        ("format", c_int),
        ("dense_size", c_int),
        ("array_segments", c_void_p),
        ("array_indices", c_void_p),
    )


class Sparsity(Structure):
    _fields_ = (
        ("traversal_order", c_void_p),
        ("block_map", c_void_p),
        ("dim_metadata", POINTER(DimensionMetadata)),
        ("dim_metadata_size", c_int),
    )


class Quantization(Structure):
    _fields_ = (("type", c_int), ("params", c_void_p))


class Tensor(Structure):
    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dims", c_void_p),
        ("params", c_int * 2),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
        ("name", c_char_p),
        ("delegate", c_void_p),
        ("buffer_handle", c_int),
        ("data_is_stale", c_bool),
        ("is_variable", c_bool),
        ("quantization", Quantization),
        ("sparsity", POINTER(Sparsity)),
        ("dims_signature", c_void_p),
    )


class Node(Structure):
    _fields_ = (
        ("inputs", c_void_p),
        ("outputs", c_void_p),
        ("intermediates", c_void_p),
        ("temporaries", c_void_p),
        ("user_data", c_void_p),
        ("builtin_data", c_void_p),
        ("custom_initial_data", c_void_p),
        ("custom_initial_data_size", c_int),
    )


class Registration(Structure):
    _fields_ = (
        ("init", c_void_p),
        ("free", c_void_p),
        ("prepare", c_void_p),
        ("invoke", c_void_p),
        ("profiling_string", c_void_p),
        ("builtin_code", c_int),
        ("custom_name", c_char_p),
        ("version", c_int),
        ("registration_external", c_void_p),
        ("async_kernel", c_void_p),
        ("inplace_operator", ctypes.c_uint64),
    )


class PaddedRegistration(Structure):
    """It is passed by value, on the stack. A LiteRT that has added fields finds zeros in them."""

    _fields_ = (("known", Registration), ("spare", c_void_p * 8))


class DelegateParams(Structure):
    _fields_ = (
        ("delegate", c_void_p),
        ("nodes_to_replace", c_void_p),
        ("input_tensors", c_void_p),
        ("output_tensors", c_void_p),
    )


def _method(*parameters: Any) -> Any:
    """These are quick, so the GIL is kept."""
    return ctypes.PYFUNCTYPE(c_int, c_void_p, *parameters)


class Context(Structure):
    _fields_ = (
        ("tensors_size", c_size_t),
        ("GetExecutionPlan", _method(POINTER(c_void_p))),
        ("tensors", POINTER(Tensor)),
        ("impl_", c_void_p),
        ("ResizeTensor", _method(POINTER(Tensor), c_void_p)),
        ("ReportError", c_void_p),
        ("AddTensors", c_void_p),
        ("GetNodeAndRegistration", _method(c_int, POINTER(c_void_p), POINTER(c_void_p))),
        ("ReplaceNodeSubsetsWithDelegateKernels", _method(PaddedRegistration, c_void_p, c_void_p)),
        ("recommended_num_threads", c_int),
        ("GetExternalContext", c_void_p),
        ("SetExternalContext", c_void_p),
        ("allow_fp32_relax_to_fp16", c_bool),
    )


def items(address: int | None, kind: Any = c_int) -> tuple[Any, ...]:
    """What a `TfLiteIntArray` or a `TfLiteFloatArray` holds: a count, and then the items."""
    if not address:
        return ()
    return tuple(ctypes.cast(address + 4, POINTER(kind))[: c_int.from_address(address).value])


def floats(address: int | None) -> tuple[float, ...]:
    return items(address, c_float)


def int_array(values: Sequence[int]) -> Any:
    """A `TfLiteIntArray` that stays ours."""
    return (c_int * (len(values) + 1))(len(values), *values)


_malloc = ctypes.CDLL(None).malloc
_malloc.argtypes, _malloc.restype = [c_size_t], c_void_p
room_at = ctypes.CDLL(None).malloc_usable_size
room_at.argtypes, room_at.restype = [c_void_p], c_size_t


def given_int_array(values: Sequence[int]) -> int:
    """A `TfLiteIntArray` that LiteRT will free."""
    array = int_array(values)
    address: int | None = _malloc(ctypes.sizeof(array))
    if not address:
        raise MemoryError
    ctypes.memmove(address, array, ctypes.sizeof(array))
    return address
