"""Storing a network's real numbers as float32, uint8 or int8 operands."""

from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from hal import Operand, OperandType
from hal.model import DTYPES, Array

LARGEST_CODE = 127


class Filter(NamedTuple):
    """Weights as int8 `codes`, times a float32 scale for each output channel along `axis`."""

    codes: Array
    scales: Array
    axis: int

    def times(self, factors: Array) -> Array:
        """The codes in float32, each channel multiplied by its factor."""
        trailing_axes = self.codes.ndim - 1 - self.axis
        product: Array = self.codes * factors.reshape(-1, *[1] * trailing_axes)
        return product


class Precision(Enum):
    """How a network is stored. The value ends the model's name."""

    FLOAT32 = ""
    UINT8 = "_uint8"
    INT8 = "_int8"

    @property
    def type(self) -> OperandType:
        return {
            Precision.FLOAT32: OperandType.TENSOR_FLOAT32,
            Precision.UINT8: OperandType.TENSOR_QUANT8_ASYMM,
            Precision.INT8: OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
        }[self]

    def quantization(self, low: float, high: float) -> tuple[float, int]:
        """The scale and zero point of a tensor whose values lie in this range."""
        if self is Precision.FLOAT32:
            return 0.0, 0
        low, high = min(low, 0), max(high, 0)
        scale = (high - low) / 255
        return scale, round(-low / scale) + np.iinfo(DTYPES[self.type]).min

    def constant(self, values: Array) -> Operand:
        """Values that are added, multiplied or looked up, with one scale for all."""
        if self is Precision.FLOAT32:
            return _constant(self.type, values)
        scale, zero_point = self.quantization(float(values.min()), float(values.max()))
        limits = np.iinfo(DTYPES[self.type])
        stored = (np.rint(values / scale) + zero_point).clip(limits.min, limits.max)
        return _constant(self.type, stored, scale=scale, zero_point=zero_point)

    def weights(self, filter: Filter) -> Operand:
        if self is Precision.FLOAT32:
            return _constant(self.type, filter.times(filter.scales))
        # NNAPI has per-channel scales for convolutions only.
        if self is Precision.INT8 and filter.codes.ndim == 4:
            return _constant(
                OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL,
                filter.codes,
                channel_scales=filter.scales,
                channel_dim=filter.axis,
            )
        scale = filter.scales.max()
        zero_point = LARGEST_CODE + 1 if self is Precision.UINT8 else 0
        stored = np.rint(filter.times(filter.scales / scale)) + zero_point
        return _constant(self.type, stored, scale=scale, zero_point=zero_point)

    def bias(self, values: Array, x: Operand, weights: Operand) -> Operand:
        if self is Precision.FLOAT32:
            return _constant(self.type, values)
        steps = x.scale * np.asarray(weights.channel_scales or weights.scale)
        stored = np.rint(values / steps)
        return _constant(OperandType.TENSOR_INT32, stored, scale=x.scale * weights.scale)


def _constant(type: OperandType, values: Array, **quantization: Any) -> Operand:
    stored = values.astype(DTYPES[type], copy=False)
    # An operand copies any array that could still be changed.
    stored.flags.writeable = False
    return Operand(type, value=stored, **quantization)
