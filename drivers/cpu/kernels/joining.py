"""Joining tensors, repeating them and cutting them into parts."""

from collections.abc import Sequence

import numpy as np

from drivers.cpu.fixed_point import round_half_away, saturate
from drivers.cpu.registry import kernel
from hal.enums import Arithmetic, OperationType
from hal.graph import Operation
from hal.interpreter import Run
from hal.operand import Array, Operand


@kernel(OperationType.CONCATENATION)
def concatenation(op: Operation, arithmetic: Arithmetic) -> Run:
    tables = [_rescaling_table(tensor, op.output) for tensor in op.args.tensors]

    def run(tensors: Sequence[Array]) -> Array:
        pairs = zip(tensors, tables, strict=True)
        rescaled = [x if table is None else table[x] for x, table in pairs]
        return np.concatenate(rescaled, op.args.axis)

    return run


def _rescaling_table(source: Operand, output: Operand) -> Array | None:
    """The output's value for each stored value of `source`, or None if they are the same."""
    same = (source.scale, source.zero_point) == (output.scale, output.zero_point)
    if same or not source.is_quantized:
        return None
    # Negative values come last, which is where NumPy looks for a negative index.
    stored = np.arange(256**source.dtype.itemsize).astype(source.dtype)
    # Android rescales signed bytes as unsigned ones, and float32 rounding can tell.
    shift = 128 if source.dtype == np.int8 else 0
    scale = np.float32(source.scale) * (1 / np.float32(output.scale))
    bias = np.float32(-source.zero_point - shift) * scale
    steps = round_half_away((stored.astype(np.float32) + shift) * scale + bias)
    return saturate(steps + output.zero_point, output)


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
