"""What ONNX files need and neither NNAPI nor LiteRT can express."""

from collections.abc import Sequence

import numpy as np

from drivers.cpu.elementwise import in_float32
from drivers.cpu.indices import coordinates_of
from drivers.cpu.registry import kernel, reference_kernels
from hal import Arithmetic, Operation, interpret
from hal.driver import MAX_LOOP_TIMEOUT_NS, ExecuteOptions
from hal.interpreter import Run
from hal.io.files import errors_inside
from hal.model import Array
from hal.operations.declared.onnx import Reduction

_FUNCTIONS: dict[str, np.ufunc] = {
    "onnx.EXPM1": np.expm1,
    "onnx.LOG1P": np.log1p,
    "onnx.TAN": np.tan,
    "onnx.ASIN": np.asin,
    "onnx.ACOS": np.acos,
    "onnx.ATAN": np.atan,
    "onnx.SINH": np.sinh,
    "onnx.COSH": np.cosh,
    "onnx.ASINH": np.asinh,
    "onnx.ACOSH": np.acosh,
    "onnx.ATANH": np.atanh,
}
_OF_TWO: dict[str, np.ufunc] = {
    "onnx.FMOD": np.fmod,
    "onnx.BITWISE_AND": np.bitwise_and,
    "onnx.BITWISE_OR": np.bitwise_or,
}
_REDUCTIONS: dict[Reduction, np.ufunc] = {
    Reduction.ADD: np.add,
    Reduction.MUL: np.multiply,
    Reduction.MAX: np.maximum,
    Reduction.MIN: np.minimum,
}


@kernel(*_FUNCTIONS)
def function(op: Operation, arithmetic: Arithmetic) -> Run:
    return in_float32(_FUNCTIONS[op.type.name])


@kernel("onnx.ERF")
def erf(op: Operation, arithmetic: Arithmetic) -> Run:
    from scipy import special

    return in_float32(special.erf)


@kernel(*_OF_TWO)
def of_two(op: Operation, arithmetic: Arithmetic) -> Run:
    return _OF_TWO[op.type.name]


@kernel("onnx.BIT_SHIFT")
def bit_shift(op: Operation, arithmetic: Arithmetic) -> Run:
    # NumPy, unlike C, defines shifts that are negative or past the width, and in the same way.
    return np.left_shift if op.args.left else np.right_shift


@kernel("onnx.DETERMINANT")
def determinant(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: np.linalg.det(x.astype(np.float64))


@kernel("onnx.SCATTER_ND")
def scatter_nd(op: Operation, arithmetic: Arithmetic) -> Run:
    combine = _REDUCTIONS.get(op.args.reduction)

    def run(x: Array, indices: Array, updates: Array) -> Array:
        result, places = x.copy(), coordinates_of(op, indices, x.shape)
        if combine is None:
            result[places] = updates
        else:
            combine.at(result, places, updates)
        return result

    return run


@kernel("onnx.DEFERRED")
def deferred(op: Operation, arithmetic: Arithmetic) -> Run:
    from hal.formats.onnx.reading import deferred_model

    definition = op.args.definition.data.tobytes()

    def run(operands: Sequence[Array]) -> list[Array]:
        with errors_inside(op):
            model = deferred_model(definition, operands)
            # A kernel is not told the caller's limit on loops.
            options = ExecuteOptions(loop_timeout_ns=MAX_LOOP_TIMEOUT_NS)
            return interpret(model, reference_kernels()).execute_with([], options)

    return run


@kernel("onnx.DFT")
def dft(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    transforms = (np.fft.rfft, np.fft.irfft) if args.one_sided else (np.fft.fft, np.fft.ifft)

    def run(x: Array) -> Array:
        signal = x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]
        result = transforms[args.inverse](signal, args.length)
        return np.stack([result.real, result.imag][: op.output.dims[-1]], -1)

    return in_float32(run)
