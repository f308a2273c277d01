"""Joining tensors, repeating them and cutting them into parts."""

from collections.abc import Sequence

import numpy as np

from drivers.cpu.elementwise import Unary
from drivers.cpu.fixed_point import round_half_away
from drivers.cpu.quantization import as_stored, needs_rescaling, scale_of
from drivers.cpu.registry import kernel
from drivers.cpu.tables import tabulated
from hal import Arithmetic, Operand, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array


@kernel(OperationType.CONCATENATION)
def concatenation(op: Operation, arithmetic: Arithmetic) -> Run:
    converters = [_joined_values(tensor, op.output) for tensor in op.args.tensors]

    def run(tensors: Sequence[Array]) -> Array:
        parts = [convert(x) for convert, x in zip(converters, tensors, strict=True)]
        return np.concatenate(parts, op.args.axis)

    return run


def _joined_values(x: Operand, output: Operand) -> Unary:
    """From the stored values of `x` to the output's, in float32 as both sources compute them."""
    if not needs_rescaling(x, output):
        return np.asarray
    # Android rescales signed bytes as unsigned ones, and float32 rounding can tell.
    shift = 128 if x.dtype == np.int8 else 0
    scale = scale_of(x) * (1 / scale_of(output))
    bias = np.float32(-x.zero_point - shift) * scale

    def rescale(stored: Array) -> Array:
        steps = round_half_away((stored.astype(np.float32) + shift) * scale + bias)
        return as_stored(steps, output)

    return tabulated(rescale, x)


@kernel(OperationType.PACK)
def pack(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda tensors: np.stack(tensors, op.args.axis)


@kernel(OperationType.SPLIT, "litert.SPLIT_V")
def split(op: Operation, arithmetic: Arithmetic) -> Run:
    axis = op.args.axis
    cuts = np.cumsum([output.dims[axis] for output in op.outputs])[:-1]
    return lambda x: np.split(x, cuts, axis)


@kernel("litert.UNPACK")
def unpack(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: list(np.moveaxis(x, op.args.axis, 0))


@kernel(OperationType.TILE)
def tile(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: np.tile(x, op.args.multiples)


@kernel("litert.BROADCAST_TO")
def broadcast_to(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: np.broadcast_to(x, op.args.shape).copy()
