"""The layers that networks are described in, whatever their precision.

Each layer's random weights are scaled and biased, as a folded batch normalisation would be, so that
every channel has chosen moments if the input has the expected ones.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from drivers.zoo.moments import Moments
from drivers.zoo.precision import LARGEST_CODE, Filter, Precision
from hal import FusedActivation, ModelBuilder, Operand, OperationType, PaddingCode
from hal.model import Array, Shape


class Response(NamedTuple):
    """The moments that a layer's sums are to have, and the activation that follows."""

    sums: Moments
    activation: FusedActivation = FusedActivation.NONE


# With a mean of 0, random layers would amplify rounding errors until they drowned the signal.
RELU = Response(Moments(1, 1), FusedActivation.RELU)
RELU6 = Response(Moments(1, 1), FusedActivation.RELU6)
LINEAR = Response(Moments(0, 1))
RESIDUAL = Response(Moments(0, 0.25))


class Tensor(NamedTuple):
    operand: Operand
    moments: Moments

    @property
    def dims(self) -> Shape:
        return self.operand.dims

    @property
    def channels(self) -> int:
        return self.dims[-1]


class Network:
    """Builds one model of batch size 1. Networks with the same `seed` get the same real weights."""

    def __init__(self, name: str, precision: Precision, seed: str) -> None:
        self.builder = ModelBuilder(name)
        self._precision = precision
        # NumPy keeps a bit generator's raw stream the same in every release, unlike a Generator's.
        self._bits = np.random.PCG64(zlib.crc32(seed.encode()))

    def input(self, height: int, width: int, channels: int) -> Tensor:
        """An image with values from -1 to 1."""
        scale, zero_point = self._precision.quantization(-1, 1)
        shape, type = (1, height, width, channels), self._precision.type
        operand = self.builder.input(shape, type, scale=scale, zero_point=zero_point, name="input")
        return Tensor(operand, Moments(0, 1 / 3))

    def conv(
        self,
        x: Tensor,
        channels: int,
        response: Response,
        size: int | tuple[int, int] = 1,
        stride: int = 1,
    ) -> Tensor:
        height, width = (size, size) if isinstance(size, int) else size
        shape = (channels, height, width, x.channels)
        return self._weighted(OperationType.CONV_2D, x, shape, response, stride=stride)

    def depthwise(self, x: Tensor, response: Response, stride: int = 1) -> Tensor:
        shape = (1, 3, 3, x.channels)
        return self._weighted(OperationType.DEPTHWISE_CONV_2D, x, shape, response, stride=stride)

    def dense(self, x: Tensor, units: int, response: Response) -> Tensor:
        return self._weighted(OperationType.FULLY_CONNECTED, x, (units, x.channels), response)

    def add(
        self, x: Tensor, y: Tensor, activation: FusedActivation = FusedActivation.NONE
    ) -> Tensor:
        response = Response(x.moments.plus(y.moments), activation)
        return self._apply(OperationType.ADD, response, x.operand, y.operand)

    def max_pool(self, x: Tensor) -> Tensor:
        """The largest of each 3 x 3 pixels, with a stride of 2."""
        pooled = self.builder.max_pool_2d(x.operand, padding=PaddingCode.SAME, stride=2, size=3)
        # The mean rises by 1.5 deviations for noise and not at all for a smooth image.
        return Tensor(pooled, x.moments.plus(Moments(0.75 * x.moments.deviation, 0)))

    def global_average(self, x: Tensor) -> Tensor:
        pooled = self.builder.average_pool_2d(
            x.operand, padding=PaddingCode.VALID, stride=1, size=x.dims[1:3]
        )
        # Pixels are alike, so the variance falls far less than their number suggests.
        return Tensor(pooled, Moments(x.moments.mean, x.moments.variance / 2))

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return Tensor(self.builder.reshape(x.operand, shape), x.moments)

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        """Join tensors that have the same moments."""
        joined = self.builder.concatenation([tensor.operand for tensor in tensors], axis)
        return Tensor(joined, tensors[0].moments)

    def _weighted(
        self, type: OperationType, x: Tensor, shape: Shape, response: Response, **options: Any
    ) -> Tensor:
        codes = self._random_codes(shape)
        axis = 3 if type is OperationType.DEPTHWISE_CONV_2D else 0
        # Sums of integers are exact, and so the same on every machine.
        rows = np.moveaxis(codes, axis, 0).reshape(shape[axis], -1)
        totals = rows.sum(axis=1, dtype=np.int32)
        squares = np.einsum("ij,ij->i", rows, rows, dtype=np.int32)
        scales = np.sqrt(response.sums.variance / x.moments.variance / squares)
        offsets = response.sums.mean - x.moments.mean * totals * scales

        weights = self._precision.weights(Filter(codes, scales.astype(np.float32), axis))
        bias = self._precision.bias(offsets, x.operand, weights)
        return self._apply(type, response, x.operand, weights, bias, **options)

    def _apply(
        self, type: OperationType, response: Response, *operands: Operand, **options: Any
    ) -> Tensor:
        moments, activation = response
        low, high = moments.span
        if activation is not FusedActivation.NONE:
            low, moments = 0, moments.rectified()
        scale, zero_point = self._precision.quantization(low, high)
        options |= {"activation": activation, "out_scale": scale, "out_zero_point": zero_point}
        return Tensor(self.builder.apply(type, *operands, **options), moments)

    def _random_codes(self, shape: Shape) -> Array:
        count = math.prod(shape)
        words = self._bits.random_raw(math.ceil(count / 8)).astype("<u8", copy=False)
        return np.maximum(words.view(np.int8)[:count], -LARGEST_CODE).reshape(shape)
