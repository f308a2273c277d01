"""A graph that grows link by link, and the random choices that links make."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from drivers.kit.generation.blocks.net import Net
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import real
from hal import Operand
from hal.model import Shape

T = TypeVar("T")

_WIDTHS = (3, 3, 4, 4, 8, 8, 8, 16, 16, 1, 2, 5, 6, 12, 20, 32)
_WIDE = (32, 40, 48, 64, 64, 72, 96, 128, 130)
_BATCHES = (1, 1, 1, 1, 1, 1, 2, 2, 3, 5)
_ALIGNED = 32
_LEAST_POSITIVE = 0.25


class Walk(Net):
    """`again` adds the latest link once more, on the tensor that it read."""

    again: Callable[[], Operand] | None = None

    def any(self, *options: T) -> T:
        return self.random.choice(options)

    def start(self, *, is_image: bool) -> Operand:
        side = self.any(4, 5, 6, 7, 8)
        image = (self.any(*_BATCHES), side, self.any(side, 4, 6, 9), self._width())
        if is_image:
            return self.input(*image, reach=3)
        rows = self.any(side, image[3], 1)
        return self.input(*self.any((), (), (), (1,), (3,), (12,)), rows, max(image[3], 4), reach=3)

    def units(self, x: Operand) -> int:
        """Often as many as `x` has, so that the result can be added to it."""
        widest = max(_WIDE) if self.is_wide else _ALIGNED
        return x.dims[-1] if x.dims[-1] <= widest and self.chance(0.45) else self._width()

    def clamp(self, probability: float = 0.45) -> str:
        return self.any("relu", "relu", "relu6", "relu1") if self.chance(probability) else "none"

    def some_axis(self, x: Operand) -> int:
        return self.any(*[axis for axis, size in enumerate(x.dims) if size > 1] or [0])

    def thinned(self, x: Operand) -> Shape:
        """A shape that broadcasts to that of `x`."""
        sizes = tuple(self.any(size, size, 1) for size in x.dims)
        return sizes[self.any(0, 0, self.between(0, len(sizes) - 1)) :]

    def positive(self, x: Operand) -> Operand:
        """`x`, raised clear of zero if it has to be, as an epsilon does."""
        lack = _LEAST_POSITIVE - real(x).min()
        return x if lack <= 0 else self.add(x, self.number_of(math.ceil(lack)))

    def companion(
        self, x: Operand, fits: Callable[[Operand], bool], *, broadcasts: bool = True
    ) -> Operand:
        """What `x` is combined with: an earlier tensor, a branch beside it, itself or an input."""
        computed = (output for drawn in self.operations for output in drawn.outputs)
        earlier = [y for y in (*self.fed, *computed) if y is not x and y.type is x.type and fits(y)]
        way = self.random.random()
        if way < 0.5 and earlier:
            return self.any(*earlier)
        if way < 0.7 and self.again:
            count, again, self.again = len(self.operations), self.again, None
            with suppress(Unsuitable):
                if fits(branch := again()):
                    return branch
            del self.operations[count:]
        if way > 0.92:
            return x
        return self.input(*self.thinned(x) if broadcasts and self.chance(0.4) else x.dims)

    def _width(self) -> int:
        """A second attempt is for a driver that takes only whole tiles."""
        if self.attempt % 2:
            return _ALIGNED
        return self.random.choice(_WIDE if self.is_wide else _WIDTHS)
