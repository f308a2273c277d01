"""The Python end of the library: C arguments become objects, and exceptions result codes."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hal import BadInput, HalError, ResultCode, UnsupportedOperation
from hal.model import MAX_OPERANDS
from hal.plugins import describe_exception
from hal.runtime.execution import AlreadyRun, NotMeasured
from nnhal.hosts import Exiting, bytes_at, report_error
from nnhal.hosts.handles import handle_of, object_of
from nnhal.hosts.native import fill_table
from nnhal.hosts.ndk.abi import STRUCTURES
from nnhal.hosts.ndk.devices import WAITING_HINT
from nnhal.hosts.ndk.functions import FUNCTIONS, HANDLE_TYPES
from nnhal.hosts.ndk.prototypes import PREFIX, Function, Parameter, ResultWithCode

INTERRUPTED = -1
"""Tells the C side to raise KeyboardInterrupt again, which a callback cannot."""

SCALARS: Mapping[str, Any] = {
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "int": ctypes.c_int,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "uint8_t": ctypes.c_uint8,
    "uint16_t": ctypes.c_uint16,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    f"{PREFIX}OperationType": ctypes.c_int32,
    f"{PREFIX}OperationTypeEx": ctypes.c_int32,
}
_STRUCTURES = {structure.__name__: structure for structure in STRUCTURES}


class _Binding:
    """One exported function. Its callback takes a place for the return value first."""

    def __init__(self, function: Function) -> None:
        self._function = function
        parameters = function.parameters
        counts = {parameter.count for parameter in parameters}
        self._names = [parameter.name for parameter in parameters]
        self._pointers = [parameter for parameter in parameters if parameter.is_pointer]
        self._result = next((parameter for parameter in parameters if parameter.is_result), None)
        self._readers = [
            (parameter, _reader(parameter))
            for parameter in parameters
            if not parameter.is_result and parameter.name not in counts
        ]
        types = [ctypes.c_void_p if p.is_pointer else SCALARS[p.type] for p in parameters]
        self.callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64), *types)(self._enter)

    def _enter(self, returned: Any, *values: Any) -> None:
        try:
            returned[0] = self._call(dict(zip(self._names, values, strict=True)))
        except KeyboardInterrupt:
            returned[0] = INTERRUPTED
        except BaseException as raised:
            error = _as_hal_error(raised)
            returned[0] = error.code
            if not isinstance(error, Exiting):
                report_error(self._function.name, error, _hint_for_c(error))

    def _call(self, given: Mapping[str, Any]) -> int:
        function, result = self._function, self._result
        if result and given[result.name]:
            self._clear(result, given[result.name])
        for parameter in self._pointers:
            may_be_null = parameter.nullable and not _count(parameter, given)
            if given[parameter.name] is None and not may_be_null:
                raise _null(parameter.name)

        arguments = [read(given[p.name], _count(p, given)) for p, read in self._readers]
        value = function.handler(*arguments)
        if function.returns not in ("int", "void"):
            return int(value)
        code: int = ResultCode.NO_ERROR
        if isinstance(value, ResultWithCode):
            code = value.code
            value = value.value
        if result:
            _store(result, given[result.name], value)
        return code

    def _clear(self, result: Parameter, address: int) -> None:
        """Leave in the result what Android does when it fails."""
        if result.base in HANDLE_TYPES:
            ctypes.c_void_p.from_address(address).value = None
        elif self._function.result_on_error is not None:
            _store(result, address, self._function.result_on_error)


def _count(parameter: Parameter, given: Mapping[str, Any]) -> int:
    if parameter.count is None:
        return 0
    return int(given.get(parameter.count, parameter.count))


def _reader(parameter: Parameter) -> Callable[[Any, int], Any]:
    """A function from an argument, and its length if it is an array, to what a handler takes."""
    base = parameter.base

    def held(handle: int | None) -> object:
        if handle is None:
            raise _null(f"an element of {parameter.name}")
        return object_of(handle, HANDLE_TYPES[base], base)

    if base == "void":
        return lambda address, length: address and bytes_at(address, length)
    if base in HANDLE_TYPES and parameter.count:
        return lambda address, count: [held(h) for h in _items(ctypes.c_void_p, address, count)]
    if base in HANDLE_TYPES:
        return lambda handle, _: handle and held(handle)
    if parameter.count:
        return lambda address, count: _items(SCALARS[base], address, count)
    if base in _STRUCTURES:
        return lambda address, _: address and _STRUCTURES[base].from_address(address)
    if base == "char":
        return lambda address, _: ctypes.string_at(address)
    return lambda value, _: value


def _items(element: Any, address: int, count: int) -> list[Any]:
    if count > MAX_OPERANDS:
        raise BadInput(f"a list of {count:,} is over the limit of {MAX_OPERANDS:,}")
    return list((element * count).from_address(address)) if count else []


def _store(result: Parameter, address: int, value: Any) -> None:
    if result.base in HANDLE_TYPES:
        value = handle_of(value)
    values = value if isinstance(value, Sequence) else [value]
    element = SCALARS.get(result.base, ctypes.c_void_p)
    (element * len(values)).from_address(address)[:] = values


def _null(what: str) -> HalError:
    return HalError(f"{what} is NULL", code=ResultCode.UNEXPECTED_NULL)


def _as_hal_error(error: BaseException) -> HalError:
    if isinstance(error, HalError):
        return error
    code = ResultCode.OUT_OF_MEMORY if isinstance(error, MemoryError) else ResultCode.OP_FAILED
    return HalError(describe_exception(error), code=code)


def _hint_for_c(error: HalError) -> str | None:
    match error:
        case AlreadyRun():
            return f"call {PREFIX}Execution_setReusable first"
        case NotMeasured():
            return f"call {PREFIX}Execution_setMeasureTiming first"
        # It has a hint only if the CPU was not asked.
        case UnsupportedOperation(hint=str()):
            return "to run such operations on the CPU, list it too"
        case HalError(code=ResultCode.UNAVAILABLE_DEVICE, hint=None):
            return WAITING_HINT
    return None


_CALLBACKS = {function.name: _Binding(function).callback for function in FUNCTIONS}


def connect(table_address: int, embedded: bool) -> None:
    """Fill a library's table. `embedded` says that it started the interpreter itself.

    Libraries that earlier versions built call this too, so its parameters cannot change.
    """
    fill_table(table_address, _CALLBACKS, embedded=embedded)
