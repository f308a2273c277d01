"""What recipes draw a hard case with: a `Draw` whose sizes and values follow a theme."""

from __future__ import annotations

import math
import random
from dataclasses import replace
from enum import IntEnum
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from drivers.kit.cases import quantization_for
from drivers.kit.generation.choices import SMALL
from drivers.kit.generation.draw import PER_CHANNEL, Draw, Flavour, Style
from drivers.kit.generation.hard.themes import AnyOf, Kind, Theme
from drivers.kit.generation.hard.values import PATTERNS
from drivers.kit.generation.recipes import Arguments, recipe_for
from hal import Declaration, Operand, OperandType
from hal.model import Array, Shape
from hal.operations import OutputRequest, Quantization

T = TypeVar("T")

_ROOM = 12_000
"""The most elements of a tensor that only has one long axis, unless that axis needs more."""
_VARIED = (1, 1, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 10, 12, 13, 16, 17, 20, 24, 32, 33, 48, 64), 2_000
_MIDDLING = (1, 2, 3, 6, 12, 14, 19, 32, 35, 49, 64, 70, 77, 96, 128, 130, 197, 260, 300), 30_000
"""Sizes for any axis, and the most elements that they may come to."""
_ALIGNMENT = 32
_ATTEMPTS_AS_USUAL = 3
_PERIOD = 10_007
"""A large tensor's values repeat after so many: a prime, so that no stride or wrap lands on it."""


class Fit(IntEnum):
    """How far a case gives way to a driver that declines it."""

    AS_IS = 0
    FORM = 1
    """Its options are some that the driver is known to take."""
    ALIGNED = 2
    """Its channels are also rounded up, and its batch is 1."""


class HardDraw(Draw):
    """`form` numbers the options that are picked, which do not depend on the theme's sizes.

    Any recipe follows these settings:

    - `shape`, `long` (an axis and its size), `bytes`, `rank`, `varied` or `middling`:
      of the main tensor
    - `values`: one of `PATTERNS`, for data tensors; `magnitude` multiplies their reach
    - `other` and `output`: a factor on the main tensor's scale and a shift of its zero point
    - `zero_points`: of the main tensor and the others, as shares of the way up their range
    - `round_scales`: scales are powers of two, but for the first, which is `shortfall` under one
    - `zoom` and `lean`: an output's scale is so much finer than would fit, its zero point at an end
    - `fed`: the arguments that are inputs; `arguments`: some to replace
    """

    def __init__(
        self,
        declaration: Declaration,
        flavour: Flavour,
        series: str,
        theme: Theme,
        *,
        name: str,
        form: int,
        attempt: int,
        fit: Fit = Fit.AS_IS,
    ) -> None:
        is_large = theme.kind in (Kind.LARGE, Kind.REAL)
        super().__init__(declaration, flavour, series, form, attempt, SMALL + is_large)
        self.theme = theme
        self.fit = fit
        self.atol = self.rtol = 0.0
        """What a recipe adds to the usual tolerance, where rounding must move the results more."""
        self.infinite = False
        """Whether the results may be infinite, as copies can be."""
        self.is_themed = False
        """Whether the recipe has followed any setting."""
        self.last_digit = 2.0**-10 if self.half else 2.0**-23
        self.largest = 60_000.0 if self.half else 1e38
        is_usual = fit is Fit.AS_IS and attempt < _ATTEMPTS_AS_USUAL
        self._settings = {**(theme.usual if is_usual else {}), **theme.settings}
        self._sizes = random.Random(f"{series}/{name}/{attempt // _ATTEMPTS_AS_USUAL}")
        self._first: Operand | None = None

    def draw_arguments(self) -> Arguments:
        arguments = (self.theme.recipe or recipe_for(self.declaration))(self)
        arguments |= self.setting("arguments", {})
        if names := self.setting("fed", ()):
            self.fed = [arguments[name] for name in names if arguments.get(name) is not None]
        if self._first and (relation := self.setting("output", None)):
            self.outputs = OutputRequest(None, *_related(self._first, relation))
        self.infinite |= self.setting("infinite", False)
        return arguments

    def setting(self, name: str, usual: T) -> T:
        if name not in self._settings:
            return usual
        self.is_themed = True
        value = self._settings[name]
        while isinstance(value, AnyOf):
            value = self._sizes.choice(value.options)
        return cast(T, 1 if self.fit is Fit.ALIGNED and name == "batches" else value)

    def width(self, name: str, usual: int) -> int:
        """A setting that is a number of channels, which a driver may take only in whole tiles."""
        size = self.setting(name, usual)
        return _aligned(size) if self.fit is Fit.ALIGNED else size

    def allow_for_sum(self, terms: int, magnitude: float = 1) -> None:
        """Allow for the rounding of a running sum that is not exact, in results of this size."""
        self.atol += self.last_digit * math.sqrt(terms) * magnitude

    def shape(self, min_rank: int = 1, max_rank: int = 5) -> Shape:
        highest = 4 if max_rank == 5 else max_rank
        usual = max(min_rank, min(highest, self.pick(4, 2, 4, 3)))
        rank = self.unless_plain(usual, *range(min_rank, max(highest, min_rank) + 1))
        # Most operations refuse a rank over 4, so only a first attempt has the theme's.
        rank = self.setting("rank", rank) if max_rank == 5 and not self.attempt else rank
        shape: Shape = self.setting("shape", ())
        if varied := self.setting("varied", 0):
            shape = self._varied(max(min_rank, min(varied, max_rank)), *_VARIED)
        elif middling := self.setting("middling", 0):
            shape = self._varied(max(min_rank, min(middling, max_rank)), *_MIDDLING)
        elif shape:
            is_free = self.fit is Fit.AS_IS and self.attempt < _ATTEMPTS_AS_USUAL
            shape = _in_rank(shape, max(min_rank, min(len(shape), max_rank)) if is_free else rank)
        else:
            shape = self._stretched(rank)
        if self.fit is Fit.ALIGNED:
            shape = (*shape[:-1], _aligned(shape[-1]))
        return shape

    def image(self, min_side: int = 1) -> tuple[int, int, int, int]:
        batches, height, width, channels = self.shape(4, 4)
        batches = 1 if self.fit is Fit.ALIGNED else batches
        return batches, max(height, min_side), max(width, min_side), channels

    def noise(self, shape: Shape) -> Array:
        """Values from -1 to 1 that use all of a float32's digits."""
        return np.asarray(self.arrays.random(shape, np.float32) * 2 - 1)

    def tensor(self, shape: Shape, reach: float = 2, **style: Unpack[Style]) -> Operand:
        reach *= self.setting("magnitude", 1)
        if math.prod(shape) > _PERIOD and self.type is not PER_CHANNEL:
            tensor = super().tensor((_PERIOD,), reach, **style)
            tensor = replace(tensor, shape=shape, value=np.resize(tensor.data, shape))
        else:
            tensor = super().tensor(shape, reach, **style)
        if self.dtype.kind == "b" or self.type is PER_CHANNEL:
            return tensor
        if self._first and self.quantized and (relation := self.setting("other", None)):
            scale, zero_point = _related(self._first, relation)
            tensor = tensor.evolved(scale=scale, zero_point=zero_point)
        if self.quantized:
            tensor = self.with_corners(tensor, is_first=not self._first)
        if pattern := self.setting("second_values" if self._first else "values", ""):
            values = np.asarray(PATTERNS[pattern](self, tensor))
            stored = values.astype(np.float16) if self.half and self.is_float else values
            tensor = tensor.evolved(value=stored.astype(tensor.dtype))
        self._first = self._first or tensor
        return tensor

    def with_corners(self, tensor: Operand, *, is_first: bool) -> Operand:
        """A quantised tensor with the zero point and the scale that the theme sets, if any."""
        shares: tuple[float, ...] = self.setting("zero_points", ())
        if shares and "ASYMM" in tensor.type.name:
            bounds = np.iinfo(tensor.dtype)
            offset = math.ceil(shares[not is_first] * (bounds.max - bounds.min))
            tensor = tensor.evolved(zero_point=bounds.min + offset)
        if not self.setting("round_scales", False):
            return tensor
        factor = 1 - is_first * self.setting("shortfall", 0.0)
        scales = [_near_a_power(scale, factor) for scale in (tensor.scale, *tensor.channel_scales)]
        return tensor.evolved(scale=scales[0], channel_scales=tuple(scales[1:]))

    def fitted(self, type: OperandType, low: float, high: float) -> Quantization:
        usual = super().fitted(type, low, high)
        # A converter's calibration spans the results and no more.
        scale, zero_point = quantization_for(type, low, high) if self.large else usual
        if (lean := self.setting("lean", 0)) and "ASYMM" in type.name:
            end = max(high, -low)
            scale, zero_point = quantization_for(type, *sorted((0, lean * end)))
        if self.setting("round_scales", False):
            scale = _near_a_power(scale)
        return float(np.float32(scale / self.setting("zoom", 1))), zero_point

    def _stretched(self, rank: int) -> Shape:
        sizes = [self._sizes.randint(2, 7) for _ in range(rank)]
        if rank >= 4:
            sizes[0] = 1 if self.plain else self._sizes.randint(1, 3)
        if rank > 4:
            sizes = [min(size, self._sizes.randint(2, 4)) for size in sizes]
        sizes[-1] = self.setting("channels", sizes[-1])
        if total := self.setting("bytes", 0):
            # Relaxed tensors may be stored at half their size.
            return self._spread(sizes, total // (2 if self.half else self.dtype.itemsize))
        if long := self.setting("long", None):
            axis, length = (self._drawn(part) for part in long)
            axis = max(-rank, min(axis, rank - 1))
            sizes[axis] = 1
            while math.prod(sizes) > max(_ROOM // max(length, 1), 2):
                sizes[sizes.index(max(sizes))] -= 1
            sizes[axis] = length
        return tuple(sizes)

    def _varied(self, rank: int, options: Shape, room: int) -> Shape:
        """Sizes of 1, equal sizes, and whole and broken tiles, on any axis."""
        sizes = self._sizes.choices(options, k=rank)
        if rank == 4 and self._sizes.random() < 0.6:
            sizes[0] = 1
        while math.prod(sizes) > room:
            sizes[sizes.index(max(sizes[:-1]))] //= 2
        return tuple(sizes) if max(sizes) > 2 else self._varied(rank, options, room)

    def _spread(self, sizes: list[int], elements: int) -> Shape:
        """A shape of a few more elements than these, with no round size."""
        elements += elements // 16
        if len(sizes) > 1:
            sizes[-1] = self._sizes.choice((3, 19, 37, 67, 131))
        if len(sizes) > 2:
            sizes[-2] = math.isqrt(elements // math.prod([*sizes[:-3], sizes[-1]])) | 1
        axis = max(len(sizes) - 3, 0)
        sizes[axis] = 1
        sizes[axis] = elements // math.prod(sizes) + 1
        return tuple(sizes)

    def _drawn(self, value: Any) -> Any:
        return self._sizes.choice(value.options) if isinstance(value, AnyOf) else value


def _near_a_power(scale: float, factor: float = 1) -> float:
    return scale and float(np.float32(2.0 ** round(math.log2(scale)) * factor))


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _in_rank(shape: Shape, rank: int) -> Shape:
    """The same elements, with leading axes merged or added."""
    merged = len(shape) - rank + 1
    return (
        (math.prod(shape[:merged]), *shape[merged:]) if merged > 0 else (1,) * (1 - merged) + shape
    )


def _related(first: Operand, relation: tuple[float, int]) -> Quantization:
    factor, shift = relation
    bounds, zero_point = np.iinfo(first.dtype), first.zero_point
    if "ASYMM" in first.type.name:
        zero_point += shift if bounds.min <= zero_point + shift <= bounds.max else -shift
    return float(np.float32(first.scale * factor)), zero_point
