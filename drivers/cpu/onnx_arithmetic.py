"""Quantised operations as ONNX defines them: dequantise, compute in float32, and quantise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from drivers.cpu.quantization import as_stored, dequantize, scale_of
from drivers.cpu.tables import tabulated
from hal import Arithmetic, Configurable, Operand, OperandType, Operation
from hal.interpreter import Run
from hal.model import Array
from hal.operations.declared.activations import zero_to_one

_OF_EACH_ELEMENT = frozenset(
    {
        *("RELU", "RELU1", "RELU6", "LOGISTIC", "TANH", "ELU", "HARD_SWISH"),
        *("ABS", "EXP", "LOG", "SQRT", "RSQRT"),
        *("litert.RELU_0_TO_1", "litert.LEAKY_RELU", "litert.GELU"),
    }
)
_KEEP_THEIR_SCALE = frozenset({"AVERAGE_POOL_2D", "RESIZE_BILINEAR"})
_IN_REAL_NUMBERS = _OF_EACH_ELEMENT | {
    *_KEEP_THEIR_SCALE,
    *("ADD", "SUB", "MUL", "PRELU", "CONCATENATION", "MEAN", "REDUCE_SUM"),
    *("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "litert.SQUARED_DIFFERENCE"),
}


def with_onnx_arithmetic(kernel: Configurable) -> Configurable:
    """Layers with weights are left to `kernel`, which sums their integer products exactly."""

    def configure(op: Operation, arithmetic: Arithmetic) -> Run:
        name, x, output = op.base_type.name, op.inputs[0], op.output
        if name == "QUANTIZE":
            return lambda values: quantize_linear(dequantize(values, x), output)
        if name not in _IN_REAL_NUMBERS or not output.is_quantized or output.type is not x.type:
            return kernel.configure(op, arithmetic)
        if name in _KEEP_THEIR_SCALE:
            output = x
        elif name == "SOFTMAX":
            scale, zero_point = zero_to_one(x)
            output = output.evolved(scale=scale, zero_point=zero_point)
        on_floats = replace(op, outputs=(_as_float(op.output),))
        compute = kernel.configure(on_floats.with_inputs([*map(_as_float, op.inputs)]), arithmetic)

        def run(*tensors: Any) -> Array:
            if name == "CONCATENATION":
                return quantize_linear(compute(_real(tensors[0], op.inputs)), output)
            return quantize_linear(compute(*_real(tensors, op.inputs)), output)

        return tabulated(run, x) if name in _OF_EACH_ELEMENT else run

    return Configurable(configure)


def quantize_linear(real: Array, operand: Operand) -> Array:
    """The nearest stored values, with ties to even."""
    steps = np.rint(np.asarray(real, np.float32) / scale_of(operand))
    return as_stored(np.where(np.isnan(steps), 0, steps), operand)


def _real(tensors: Sequence[Array], operands: Sequence[Operand]) -> list[Array]:
    return [dequantize(*pair) for pair in zip(tensors, operands, strict=False)]


def _as_float(operand: Operand) -> Operand:
    if not operand.is_quantized:
        return operand
    value = None if operand.value is None else dequantize(operand.value, operand)
    return operand.evolved(type=OperandType.TENSOR_FLOAT32, scale=0.0, zero_point=0, value=value)
