"""The layers that networks are described in, whatever their precision.

Each layer's random weights are scaled and biased, as a folded batch normalisation would be, so that
every channel has chosen moments if the input has the expected ones.
"""

import math
import zlib
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from drivers.zoo.moments import Moments
from drivers.zoo.precision import LARGEST_CODE, Filter, Precision
from hal import FusedActivation, ModelBuilder, Operand, OperandType, OperationType, PaddingCode
from hal.model import Array, Shape
from hal.operations import OutputRequest

Span = tuple[float, float]
"""The lowest and the highest value that a quantised tensor can hold."""

_UNIT = Moments(0, 1)
_LOWEST_SILU, _LOWEST_GELU = -0.28, -0.17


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
        return self.named_input("input", (1, height, width, channels), Moments(0, 1 / 3), (-1, 1))

    def named_input(
        self, name: str, shape: Shape, moments: Moments, span: Span | None = None
    ) -> Tensor:
        scale, zero_point = self._precision.quantization(*(span or moments.span))
        type = self._precision.type
        operand = self.builder.input(shape, type, scale=scale, zero_point=zero_point, name=name)
        return Tensor(operand, moments)

    def indices(self, name: str, *shape: int) -> Operand:
        return self.builder.input(shape, OperandType.TENSOR_INT32, name=name)

    def constant(self, values: ArrayLike, moments: Moments = _UNIT) -> Tensor:
        return Tensor(self._precision.constant(np.asarray(values, np.float64)), moments)

    def learnt(self, shape: Shape, moments: Moments) -> Tensor:
        """A table or a vector that training would have filled."""
        step = np.float32(math.sqrt(3 * moments.variance) / LARGEST_CODE)
        values = self._random_codes(shape) * step + np.float32(moments.mean)
        return Tensor(self._precision.constant(values), moments)

    def compute(
        self, name: str, moments: Moments, span: Span | None = None, **arguments: Any
    ) -> Tensor:
        """An operation whose result has a scale of its own. NNAPI's, if that allows it."""
        scale, zero_point = self._precision.quantization(*(span or moments.span))
        operands = {k: v.operand if isinstance(v, Tensor) else v for k, v in arguments.items()}
        [result] = self.builder.lower(name, operands, OutputRequest(None, scale, zero_point, None))
        return Tensor(result, moments)

    def silu(self, x: Tensor) -> Tensor:
        moments = x.moments.through(lambda value: value / (1 + math.exp(-value)))
        gate = self.builder.logistic(x.operand)
        return self.compute("MUL", moments, (_LOWEST_SILU, x.moments.span[1]), x=x, y=gate)

    def gelu(self, x: Tensor) -> Tensor:
        moments = x.moments.through(lambda value: value * NormalDist().cdf(value))
        return self.compute("litert.GELU", moments, (_LOWEST_GELU, x.moments.span[1]), x=x)

    def multiply(self, x: Tensor, y: Tensor) -> Tensor:
        """A product has longer tails than a normal value."""
        moments = x.moments.times(y.moments)
        tails = Moments(
            moments.mean, moments.variance + 5 * x.moments.variance * y.moments.variance
        )
        return self.compute("MUL", moments, tails.span, x=x, y=y)

    def look_up(self, table: Tensor, indices: Operand) -> Tensor:
        return Tensor(self.builder.gather(table.operand, 0, indices), table.moments)

    def project(self, x: Tensor, weights: Tensor, moments: Moments) -> Tensor:
        """A dense layer with given weights and no bias."""
        zeros = self._precision.bias(np.zeros(weights.dims[0]), x.operand, weights.operand)
        return self.compute("FULLY_CONNECTED", moments, x=x, weights=weights, bias=zeros)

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

    def max_pool(self, x: Tensor, size: int = 3, stride: int = 2) -> Tensor:
        pooled = self.builder.max_pool_2d(x.operand, PaddingCode.SAME, stride=stride, size=size)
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

    def transpose(self, x: Tensor, *order: int) -> Tensor:
        return Tensor(self.builder.transpose(x.operand, order), x.moments)

    def cut(self, x: Tensor, axis: int, start: int, length: int) -> Tensor:
        begin, size = [0] * len(x.dims), list(x.dims)
        begin[axis], size[axis] = start, length
        return Tensor(self.builder.slice(x.operand, begin, size), x.moments)

    def halves(self, x: Tensor) -> list[Tensor]:
        return [Tensor(half, x.moments) for half in self.builder.split(x.operand, -1, 2)]

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        operands = [tensor.operand for tensor in tensors]
        if len({(t.moments, t.operand.scale, t.operand.zero_point) for t in tensors}) == 1:
            return Tensor(self.builder.concatenation(operands, axis), tensors[0].moments)
        sizes = [tensor.dims[axis] for tensor in tensors]
        mean = fmean([tensor.moments.mean for tensor in tensors], sizes)
        mean_square = fmean([tensor.moments.mean_square for tensor in tensors], sizes)
        moments = Moments(mean, mean_square - mean * mean)
        return self.compute("CONCATENATION", moments, tensors=operands, axis=axis)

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
