"""Kernels that keep float32 tensors only as precisely as float16 can."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hal import Arithmetic, Configurable, Operand, OperandType, Operation
from hal.interpreter import Run
from hal.model import Array


def in_half_precision(kernel: Configurable) -> Configurable:
    """`kernel`, with its float32 weights, inputs and results rounded to float16.

    Sums inside an operation keep their precision, and so do scalar parameters.
    """

    def configure(op: Operation, arithmetic: Arithmetic) -> Run:
        rounded_op = op.with_inputs([_with_rounded_value(operand) for operand in op.inputs])
        run = kernel.configure(rounded_op, arithmetic)
        types = [output.type for output in op.outputs]

        def run_rounded(*tensors: Any) -> list[Any]:
            result = run(*_rounded_inputs(tensors))
            results = result if isinstance(result, list | tuple) else [result]
            return [
                _rounded(values) if type is OperandType.TENSOR_FLOAT32 else values
                for values, type in zip(results, types, strict=True)
            ]

        return run_rounded

    return Configurable(configure)


def _with_rounded_value(operand: Operand) -> Operand:
    if operand.type is OperandType.TENSOR_FLOAT32 and operand.value is not None:
        return operand.evolved(value=_rounded(operand.value))
    return operand


def _rounded_inputs(tensors: Any) -> Any:
    """A kernel's arguments: arrays, lists of arrays, and None for omitted tensors."""
    if isinstance(tensors, list | tuple):
        return [_rounded_inputs(item) for item in tensors]
    return _rounded(tensors) if tensors is not None and tensors.dtype == np.float32 else tensors


def _rounded(values: ArrayLike) -> Array:
    return np.asarray(values).astype(np.float16).astype(np.float32)
