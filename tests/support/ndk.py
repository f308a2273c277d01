"""Calling libneuralnetworks.so through ctypes, and compiling C programs against it."""

import ctypes
import functools
import os
import subprocess
from pathlib import Path

import numpy as np

from hal import OperandType, ResultCode
from nnhal.hosts.ndk.abi import (
    EX_OPERATION_TYPES,
    ANeuralNetworksOperandType,
    ANeuralNetworksSymmPerChannelQuantParams,
)
from nnhal.hosts.ndk.bridge import SCALARS
from nnhal.hosts.ndk.functions import FUNCTIONS

PROGRAMS = Path(__file__).parents[1] / "nnhal/hosts/ndk/programs"


class Refused(Exception):
    def __init__(self, name, code):
        self.code = ResultCode(code)
        super().__init__(f"{name}: {self.code.name}")


class Library:
    """`nn.Model_finish(model)` raises `Refused` on an error; `nn.code(...)` returns the code."""

    def __init__(self, path):
        self.raw = {}
        loaded = ctypes.CDLL(str(path))
        for entry in FUNCTIONS:
            function = self.raw[entry.short_name.lstrip("_")] = getattr(loaded, entry.name)
            function.argtypes = [
                ctypes.c_void_p if p.is_pointer else SCALARS[p.type] for p in entry.parameters
            ]
            function.restype = SCALARS.get(entry.returns)

    def code(self, name, *arguments):
        addresses = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments]
        return self.raw[name](*addresses)

    def call(self, name, *arguments):
        if code := self.code(name, *arguments):
            raise Refused(name, code)

    def get(self, name, *arguments, type=ctypes.c_void_p):
        """Call a function whose last parameter receives the result."""
        result = type()
        self.call(name, *arguments, ctypes.byref(result))
        return result.value

    def __getattr__(self, name):
        return functools.partial(self.call, name)

    def devices(self):
        count = self.get("getDeviceCount", type=ctypes.c_uint32)
        handles = [self.get("getDevice", index) for index in range(count)]
        return {self.get("Device_getName", h, type=ctypes.c_char_p).decode(): h for h in handles}

    def device_list(self, names):
        return np.array([self.devices()[name] for name in names], np.uintp), len(names)

    def compilation(self, model, *devices):
        """An unfinished compilation."""
        if devices:
            return self.get("Compilation_createForDevices", model, *self.device_list(devices))
        return self.get("Compilation_create", model)

    def compile(self, model, *devices):
        compilation = self.compilation(model, *devices)
        self.Compilation_finish(compilation)
        return compilation

    def execution(self, compilation, inputs=(), outputs=()):
        """An execution on arrays, which the caller keeps alive."""
        execution = self.get("Execution_create", compilation)
        for index, array in enumerate(inputs):
            self.Execution_setInput(execution, index, None, array, array.nbytes)
        for index, array in enumerate(outputs):
            self.Execution_setOutput(execution, index, None, array, array.nbytes)
        return execution

    def output_shape(self, execution, index):
        rank = self.get("Execution_getOutputOperandRank", execution, index, type=ctypes.c_uint32)
        dimensions = np.zeros(rank, np.uint32)
        if rank:
            self.Execution_getOutputOperandDimensions(execution, index, dimensions)
        return tuple(dimensions.tolist())


def operand_type(type, shape=(), scale=0.0, zero_point=0):
    dimensions = (ctypes.c_uint32 * len(shape))(*shape) if len(shape) else None
    return ctypes.byref(ANeuralNetworksOperandType(type, len(shape), dimensions, scale, zero_point))


def counted(indices):
    return len(indices), np.array(indices, np.uint32)


class Draft:
    """A model under construction."""

    def __init__(self, nn):
        self.nn = nn
        self.handle = nn.get("Model_create")
        self._count = 0
        self._values = []

    def operand(self, type, shape=(), scale=0.0, zero_point=0):
        self.nn.Model_addOperand(self.handle, operand_type(type, shape, scale, zero_point))
        self._count += 1
        return self._count - 1

    def floats(self, *shape):
        return self.operand(OperandType.TENSOR_FLOAT32, shape)

    def integer(self, value):
        return self.set(self.operand(OperandType.INT32), np.array(value, np.int32))

    def set(self, index, value):
        self._values.append(value)
        self.nn.Model_setOperandValue(
            self.handle, index, value, 0 if value is None else value.nbytes
        )
        return index

    def set_channel_scales(self, index, scales, axis):
        array = (ctypes.c_float * len(scales))(*scales)
        given = ANeuralNetworksSymmPerChannelQuantParams(axis, len(scales), array)
        self.nn.Model_setOperandSymmPerChannelQuantParams(self.handle, index, ctypes.byref(given))

    def operation(self, type, inputs, outputs):
        name = "Model_addOperationEx" if type in EX_OPERATION_TYPES else "Model_addOperation"
        self.nn.call(name, self.handle, type, *counted(inputs), *counted(outputs))

    def finish(self, inputs, outputs):
        self.nn.Model_identifyInputsAndOutputs(self.handle, *counted(inputs), *counted(outputs))
        self.nn.Model_finish(self.handle)
        return self.handle


def unary_model(nn, operation, *shape):
    draft = Draft(nn)
    x, y = draft.floats(*shape), draft.floats(*shape)
    draft.operation(operation, [x], [y])
    return draft.finish([x], [y])


def compile_program(source, library, folder, compiler="cc"):
    """Compile a C file, named in `programs/` or by its path, and link it against the library."""
    program, place = Path(folder, Path(source).stem), library.parent
    flags = ["-Wall", "-Wextra", "-Werror", "-pthread", f"-I{place}", f"-L{place}"]
    link = [f"-Wl,-rpath,{place}", "-lneuralnetworks", "-o", program]
    subprocess.run([compiler, *flags, PROGRAMS / source, *link], check=True)
    return program


def run_program(program, *arguments, timeout_s=120, **variables):
    """Run a program in its own folder, with nothing in its environment to help it find Python."""
    environment = {"OPENBLAS_NUM_THREADS": "1", "PATH": os.defpath}
    environment |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        [program, *map(str, arguments)],
        env=environment,
        cwd=Path(program).parent,
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
