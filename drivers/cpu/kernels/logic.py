"""Comparisons, Boolean logic and selection."""

import functools

import numpy as np

from drivers.cpu.elementwise import Binary, Unary, follows_nnapi, rescaler
from drivers.cpu.quantization import centered, dequantize
from drivers.cpu.registry import kernel
from drivers.cpu.tables import tabulated, to_output_scale
from hal import Arithmetic, Operand, Operation, OperationType
from hal.interpreter import Run

_PREDICATES: dict[str, Binary] = {
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
}


@kernel(*_PREDICATES)
def predicate(op: Operation, arithmetic: Arithmetic) -> Run:
    holds = _PREDICATES[op.base_type.name]
    # LiteRT orders 16-bit values as they are stored.
    ignores_scales = op.args.x.dtype == np.int16 and holds not in (np.equal, np.not_equal)
    if not op.args.x.is_quantized or ignores_scales:
        return holds
    comparable = _as_real if follows_nnapi(op, arithmetic) else _in_256ths
    value_of_x, value_of_y = (tabulated(comparable(operand), operand) for operand in op.inputs)
    return lambda x, y: holds(value_of_x(x), value_of_y(y))


def _as_real(operand: Operand) -> Unary:
    return functools.partial(dequantize, operand=operand)


def _in_256ths(operand: Operand) -> Unary:
    """LiteRT compares real values rounded to multiples of 1/256."""
    rescale = rescaler(operand.scale)
    return lambda stored: rescale(centered(stored, operand) << 8)


@kernel(OperationType.LOGICAL_NOT)
def logical_not(op: Operation, arithmetic: Arithmetic) -> Run:
    return np.logical_not


@kernel(OperationType.SELECT)
def select(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    requantize_x, requantize_y = to_output_scale(op, args.x), to_output_scale(op, args.y)
    # A condition of lower rank lines up with the leading axes.
    shape = args.condition.dims + (1,) * (args.x.rank - args.condition.rank)
    return lambda condition, x, y: np.where(
        condition.reshape(shape), requantize_x(x), requantize_y(y)
    )


@kernel("litert.SELECT_V2")
def select_v2(op: Operation, arithmetic: Arithmetic) -> Run:
    return np.where
