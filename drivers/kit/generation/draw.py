"""What recipes draw an operation's operands with."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from drivers.kit.cases import along, quantization_for, real_values, stored_values, type_label
from drivers.kit.generation.choices import SMALL, Choices
from hal import Declaration, FusedActivation, Layout, Operand, OperandType, OperationKind
from hal.model import DTYPES, QUANTIZED_TYPES, Array, Shape
from hal.operations import OutputRequest, Quantization

PER_CHANNEL = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL


class Flavour(NamedTuple):
    """The type of an operation's main tensor, and whether float32 is relaxed."""

    type: OperandType
    relaxed: bool = False

    @property
    def label(self) -> str:
        return type_label(self.type, self.relaxed)

    @property
    def is_quantized(self) -> bool:
        return self.type in QUANTIZED_TYPES or self.type is PER_CHANNEL

    @property
    def is_half(self) -> bool:
        return self.relaxed or self.type is OperandType.TENSOR_FLOAT16


class Style(TypedDict, total=False):
    """The keywords of `Draw.tensor`."""

    like: Operand | None
    coarse: bool
    lopsided: bool
    bits: int


class Draw(Choices):
    """Draws tensors, all of which are constants here. Those in `fed` become the model's inputs.

    In a graph, the main tensor is `given`, and `others` may be used as further operands.
    """

    def __init__(
        self,
        declaration: Declaration,
        flavour: Flavour,
        series: str,
        number: int,
        attempt: int,
        elements: int = SMALL,
        *,
        given: Operand | None = None,
        others: Sequence[Operand] = (),
    ) -> None:
        super().__init__(series, number, attempt, elements)
        self.declaration = declaration
        self.flavour = flavour
        self.type = given.type if given else flavour.type
        self.dtype = DTYPES[self.type]
        self.quantized = self.type in QUANTIZED_TYPES
        self.is_float = self.dtype.kind == "f"
        self.half = flavour.is_half
        self.wide = declaration.kind is not OperationKind.NNAPI and "." in declaration.name
        """Whether the operation takes more than NNAPI would."""
        self.given = given
        self.others = others
        self.fed: list[Operand] = []
        self.outputs: OutputRequest | list[Operand] = OutputRequest()
        """A recipe may choose. A scale that is left open is fitted to the results."""
        self.clamped = False
        """Whether a fused activation limits the results."""
        self.fragile = False
        """Whether to make sure that rounding the inputs cannot move the results far."""

    def shape(self, min_rank: int = 1, max_rank: int = 5) -> Shape:
        """A shape for the main tensor."""
        if self.given:
            self.require(min_rank <= len(self.given.dims) <= max_rank)
            return self.given.dims
        usual = max(min_rank, min(max_rank, self.pick(4, 2, 4, 3)))
        # Most operations refuse rank 5, so only a first attempt tries it.
        if max_rank > 4 and not (self.plain or self.attempt) and self.chance(0.2):
            return self.sizes(5)
        return self.sizes(self.unless_plain(usual, *range(min_rank, min(max_rank, 4) + 1)))

    def image(self, min_side: int = 1) -> tuple[int, int, int, int]:
        """The batches, height, width and channels of the main tensor."""
        if self.given:
            batches, height, width, channels = self.shape(4, 4)
            return batches, height, width, channels
        batches = self.unless_plain(1, 1, 2, 3)
        height, width = (min_side + self.between(0, 7) for _ in range(2))
        if self.large:
            height, width = self.between(17, 37), self.between(17, 70)
        room = self.elements if self.large else 4 * self.elements
        room //= batches * height * width
        channels = self.awkward_size(room) if self.flag() or self.large else self.between(1, 5)
        return batches, height, width, channels

    def layout(self) -> Layout:
        return Layout.NHWC if self.given else self.unless_plain(Layout.NHWC, *Layout)

    def activation(self) -> FusedActivation:
        activation: FusedActivation = self.pick(*FusedActivation)
        self.clamped = activation is not FusedActivation.NONE
        return activation

    def main(self, shape: Shape, reach: float = 2, **style: Unpack[Style]) -> Operand:
        """The main tensor, for an operation that takes any values."""
        if self.given:
            self.require(self.given.dims == tuple(shape))
            return self.given
        return self.feed(self.tensor(shape, reach, **style))

    def main_holding(self, real: ArrayLike, quantization: Quantization | None = None) -> Operand:
        """The main tensor, for an operation that needs these values."""
        self.require(self.given is None)
        return self.feed(self.holding(real, quantization=quantization))

    def main_near_limits(self, shape: Shape, channel_axis: int) -> Operand:
        """A quantised main tensor, whose channels lie near its top and its bottom in turn."""
        bounds, channels = np.iinfo(self.dtype), shape[channel_axis]
        levels = along(self.arrays.uniform(0, 0.1, channels), channel_axis, len(shape))
        margins = (levels + self.arrays.uniform(0, 0.05, shape)) * (bounds.max - bounds.min)
        is_high = along(np.arange(channels) % 2 == 0, channel_axis, len(shape))
        stored = np.where(is_high, bounds.max - margins, bounds.min + margins).astype(self.dtype)
        return self.feed(self.tensor(shape).evolved(value=stored))

    def feed(self, operand: Operand) -> Operand:
        self.fed.append(operand)
        return operand

    def maybe_feed(self, operand: Operand, probability: float = 0.6) -> Operand:
        return self.feed(operand) if self.chance(probability) else operand

    def rarely_feed(self, operand: Operand) -> Operand:
        return operand if self.plain else self.maybe_feed(operand, 0.15)

    def partner(self, shape: Shape, reach: float = 2, **style: Unpack[Style]) -> Operand:
        """A further data tensor: an input, a constant or, in a graph, one that is already there."""
        fitting = [o for o in self.others if o.type is self.type and o.dims == tuple(shape)]
        if fitting and self.chance(0.7):
            return self.random.choice(fitting)
        return self.maybe_feed(self.tensor(shape, reach, **style))

    def tensor(
        self,
        shape: Shape,
        reach: float = 2,
        *,
        like: Operand | None = None,
        coarse: bool = False,
        lopsided: bool = False,
        bits: int = 29,
    ) -> Operand:
        """Random values of about ±`reach`, or of up to `bits` bits if they are plain integers.

        `like` gives the quantisation. `coarse` floats have so few digits that their sums are exact
        in any order. `lopsided` ones may be all of one sign.
        """
        if self.dtype.kind == "b":
            return Operand(self.type, value=self.arrays.random(shape) < 0.5)
        if self.type is PER_CHANNEL:
            axis = self.between(0, len(shape) - 1)
            return self.per_channel(self.arrays.uniform(-reach, reach, shape), axis)
        if self.quantized:
            return self._quantized(shape, reach, like)
        if not self.is_float:
            return self._integers(shape, bits)
        values = self.arrays.uniform(-1, 1, shape)
        if lopsided and (sign := self.pick(0, -1, 0, 1)):
            values = sign * abs(values)
        if coarse:
            return self.holding(np.rint(values * 8) * (reach / 8))
        # Small values, zero, whole numbers and halves are where functions change their course.
        kind = self.arrays.random(shape)
        values = reach * np.where(kind < 0.2, values * values * values, values)
        return self.holding(np.where(kind < 0.07, np.rint(values * 2) / 2, values))

    def holding(
        self,
        real: ArrayLike,
        type: OperandType | None = None,
        quantization: Quantization | None = None,
    ) -> Operand:
        """A tensor that stands for these real numbers, as nearly as its type can."""
        type = type or self.type
        if DTYPES[type].kind == "f":
            # What a relaxed driver rounds on the way in is then no error of its own.
            return Operand(type, value=np.asarray(real, np.float16 if self.half else None))
        values = np.asarray(real, np.float64)
        if type in QUANTIZED_TYPES:
            low, high = (self.random.uniform(1, 1.4) * end for end in _ends(values))
            scale, zero_point = quantization or quantization_for(type, low, high)
            stored = stored_values(values, type, (scale, zero_point))
            return Operand(type, value=stored, scale=scale, zero_point=zero_point)
        whole = np.rint(abs(values) if DTYPES[type].kind in "ub" else values)
        return Operand(type, value=np.asarray(whole).astype(np.int64).astype(DTYPES[type]))

    def per_channel(self, real: Array, axis: int) -> Operand:
        """A tensor like `real`, whose channels are shrunk unequally so that their scales differ."""
        scale, _ = quantization_for(PER_CHANNEL, real.min(), real.max())
        scales = tuple(scale * self.random.uniform(0.3, 1.2) for _ in range(real.shape[axis]))
        stored = stored_values(real, PER_CHANNEL, (scale, 0))
        return Operand(PER_CHANNEL, value=stored, channel_scales=scales, channel_dim=axis)

    def indices(self, values: ArrayLike) -> Operand:
        return self.maybe_feed(Operand(OperandType.TENSOR_INT32, value=np.asarray(values)))

    def fitted(self, type: OperandType, low: float, high: float) -> Quantization:
        """The quantisation of an output whose real results lie from `low` to `high`."""
        # Some outputs saturate. A clamp only shows if it lies inside the output's range.
        margins = (0.15, 0.4) if self.clamped else (0, -0.35, 0.3, -0.2)
        margin = self.pick(*margins) * ((high - low) or abs(high))
        below, above = (margin * self.random.uniform(0.5, 1) for _ in range(2))
        if self.clamped and high > 6 and self.chance(0.5):
            above = -above
        return quantization_for(type, low - below, high + above)

    def _quantized(self, shape: Shape, reach: float, like: Operand | None) -> Operand:
        bounds = np.iinfo(self.dtype)
        if like:
            scale, zero_point = like.scale, like.zero_point
        else:
            # The share of the range that is below zero.
            negative = self.pick(0.5, 0, *self.arrays.uniform(0.1, 0.9, 3), 1)
            span = 2 * reach * self.random.uniform(0.7, 1.3)
            scale, zero_point = quantization_for(self.type, -negative * span, (1 - negative) * span)
        stored = self.arrays.integers(bounds.min, bounds.max, shape, self.dtype, endpoint=True)
        if stored.size >= 8:
            edges = self.random.sample(range(stored.size), 3)
            stored.flat[edges] = bounds.min, bounds.max, zero_point
        return Operand(self.type, value=stored, scale=scale, zero_point=zero_point)

    def _integers(self, shape: Shape, bits: int) -> Operand:
        # Beyond 24 bits, a detour through float32 shows.
        for_this_width = bits * self.dtype.itemsize // 4
        bits = min(self.pick(3, 10, bits), bits, for_this_width)
        low = 0 if self.dtype.kind == "u" else -(1 << bits) + 1
        return Operand(self.type, value=self.arrays.integers(low, 1 << bits, shape))


def _ends(values: Array) -> tuple[float, float]:
    return values.min(initial=0), values.max(initial=0)


def real(operand: Operand) -> Array:
    return real_values(operand, operand.data)


def root_mean_square(operand: Operand) -> float:
    return math.sqrt(float(np.mean(real(operand) ** 2))) or 1.0


def in_layout(shape: Sequence[int], layout: Layout) -> Shape:
    batches, height, width, channels = shape
    return (batches, channels, height, width) if layout is Layout.NCHW else tuple(shape)
