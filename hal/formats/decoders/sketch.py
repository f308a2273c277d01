"""Drawing graphs whose constants have no data."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

import numpy as np

from hal.enums import OperandType, OperationType
from hal.model import Blocks, Graph, ModelBuilder, Operand, Shape, block_counts
from hal.operations import AnyOperationType, OutputRequest

WEIGHTS_FILE = "model.safetensors"
_GROUP = 128
_ANY_SCALE = 1 / 16
_RESCALING = (
    OperationType.ADD,
    OperationType.SUB,
    OperationType.MUL,
    OperationType.FULLY_CONNECTED,
    OperationType.BATCH_MATMUL,
    "litert.GELU",
)


class DecoderPrecision(StrEnum):
    """The bits of the weights and of the activations, which the cache holds too."""

    FLOAT16 = "float16"
    W8A8 = "w8a8"
    W8A16 = "w8a16"
    W4A16 = "w4a16"
    W4A16_G128 = "w4a16_g128"

    @property
    def activations(self) -> OperandType:
        if self is DecoderPrecision.W8A8:
            return OperandType.TENSOR_QUANT8_ASYMM_SIGNED
        return OperandType.TENSOR_FLOAT16


def absent(precision: DecoderPrecision, *shape: int) -> Operand:
    """A constant of the activations' type."""
    scale = _ANY_SCALE if precision is DecoderPrecision.W8A8 else 0
    return Operand(precision.activations, shape, scale=scale, missing_file=WEIGHTS_FILE)


def matrix(precision: DecoderPrecision, units: int, depth: int) -> Operand:
    """Weights. Beside float activations, quantised ones have a scale for each row or group."""
    if precision in (DecoderPrecision.FLOAT16, DecoderPrecision.W8A8):
        return absent(precision, units, depth)
    block = (1, _GROUP if precision is DecoderPrecision.W4A16_G128 else depth)
    scales = np.broadcast_to(np.float32(1), block_counts(block, (units, depth)))
    return Operand(
        OperandType.TENSOR_QUANT_BLOCKS,
        (units, depth),
        blocks=Blocks(block, scales, weight_only=True),
        bits=0 if precision is DecoderPrecision.W8A16 else 4,
        missing_file=WEIGHTS_FILE,
    )


class Sketch:
    """One piece of a decoder, from a [tokens, width] tensor to another. It counts its weights."""

    def __init__(self, precision: DecoderPrecision, tokens: int, width: int) -> None:
        self._precision = precision
        self._builder = ModelBuilder()
        self.parameters = 0
        self.weight_bytes = 0
        like = self.table()
        self.input = self._builder.input((tokens, width), like.type, scale=like.scale)

    def apply(self, type: AnyOperationType | str, **arguments: Any) -> Operand:
        return self.apply_for_all(type, **arguments)[0]

    def apply_for_all(self, type: AnyOperationType | str, **arguments: Any) -> tuple[Operand, ...]:
        needs_scale = self.input.is_quantized and type in _RESCALING
        request = OutputRequest(scale=_ANY_SCALE if needs_scale else None)
        return self._builder.lower(type, arguments, request)

    def add(self, x: Operand, y: Operand) -> Operand:
        return self.apply(OperationType.ADD, x=x, y=y)

    def mul(self, x: Operand, y: Operand) -> Operand:
        return self.apply(OperationType.MUL, x=x, y=y)

    def reshape(self, x: Operand, *shape: int) -> Operand:
        return self.apply(OperationType.RESHAPE, x=x, shape=shape)

    def table(self, *shape: int) -> Operand:
        """Something that is read from memory but is no weight, such as the cache or a mask."""
        return absent(self._precision, *shape)

    def vector(self, *shape: int) -> Operand:
        return self._counted(self.table(*shape))

    def dense(
        self, x: Operand, units: int, *, bias: bool = False, held: Shape | None = None
    ) -> Operand:
        """A fully connected layer. If its matrix is part of a larger one, `held` is that shape."""
        weights = matrix(self._precision, units, x.dims[-1])
        self._counted(matrix(self._precision, *held) if held else weights)
        # NNAPI's form of the operation has a bias even where it is all zeros.
        offsets = self.vector(units) if bias else self.table(units)
        if x.is_quantized:
            offsets = offsets.evolved(type=OperandType.TENSOR_INT32, scale=x.scale * weights.scale)
        return self.apply(OperationType.FULLY_CONNECTED, x=x, weights=weights, bias=offsets)

    def graph(self, output: Operand) -> Graph:
        return self._builder.build(output).main

    def _counted(self, weights: Operand) -> Operand:
        self.parameters += weights.size
        self.weight_bytes += weights.packed_nbytes
        return weights
