"""The geometry of a window that slides over an image, as a theme sets it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from drivers.kit.generation.draw import in_layout
from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.themes import AnyOf, Kind
from hal import Layout, PaddingCode
from hal.model import Shape

Pair = tuple[int, int]

SIDES = AnyOf(1, 2, 3, 4, 5, 7, 8, 9, 13, 14, 15, 16, 17, 19, 28, 31, 32, 33, 56, 65)
WIDTHS = AnyOf(
    1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 36, 48, 64, 72, 96, 100, 128, 130, 160, 256, 320
)
BATCHES = AnyOf(1, 1, 1, 2, 3, 4, 5, 8, 9)

_KERNELS = ((3, 3), (1, 1), (3, 3), (5, 5), (2, 2), (3, 3), (1, 1), (7, 7), (1, 3), (3, 1), (4, 4))
_STRIDES = ((1, 1), (2, 2), (1, 1), (2, 2), (1, 2), (2, 1), (3, 3))
_DILATIONS = ((1, 1), (2, 2), (1, 1), (1, 2), (3, 3), (1, 1))
_AMOUNTS: dict[str, Callable[[int], int]] = {
    "even": lambda most: most // 2,
    "half": lambda most: (most + 1) // 2,
    "one": lambda most: min(most, 1),
    "full": lambda most: most,
}
_MIXED_ELEMENTS = 40_000
_MIXED_PRODUCTS = 12_000_000


@dataclass
class Window:
    """The settings `kernel`, `stride`, `dilation`, `padding`, `batches`, `sides` and `channels`."""

    kernel: Pair
    stride: Pair
    dilation: Pair
    layout: Layout
    padding: PaddingCode | str
    """A code, or "explicit" for any amounts, "full" for the most, "causal" for the most before
    and none after, "one", or for half the window "even" if rounded down and "half" if up."""
    batches: int
    height: int
    width: int
    channels: int

    @classmethod
    def draw(cls, draw: HardDraw, *, dilates: bool, kernels: tuple[Pair, ...] = _KERNELS) -> Window:
        kernel = draw.setting("kernel", draw.pick(*kernels))
        stride = draw.setting("stride", draw.unless_plain(draw.pick(*_STRIDES[:3]), *_STRIDES))
        dilation = draw.setting("dilation", draw.unless_plain((1, 1), *_DILATIONS))
        code = draw.pick(PaddingCode.SAME, PaddingCode.VALID, PaddingCode.SAME)
        padding: Any = draw.unless_plain(code, code, "explicit", code, "even")
        height, width = draw.setting("sides", (draw.between(5, 9), draw.between(5, 9)))
        window = cls(
            kernel,
            stride,
            dilation if dilates else (1, 1),
            draw.setting("layout", draw.unless_plain(Layout.NHWC, *Layout, Layout.NHWC)),
            draw.setting("padding", padding),
            draw.setting("batches", draw.unless_plain(1, 1, 2)),
            draw.setting("height", height),
            draw.setting("width", width),
            draw.width("channels", draw.between(3, 9)),
        )
        if window.padding is not PaddingCode.SAME:
            window.height = max(window.height, window.extent[0])
            window.width = max(window.width, window.extent[1])
        return window

    @property
    def extent(self) -> Pair:
        height, width = (
            (n - 1) * gap + 1 for n, gap in zip(self.kernel, self.dilation, strict=True)
        )
        return height, width

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def shape(self) -> Shape:
        return in_layout((self.batches, self.height, self.width, self.channels), self.layout)

    def keep_affordable(self, draw: HardDraw, units: int, terms: int) -> None:
        """Shrink the image of a mixed case, whose sizes may all have come out large."""
        room = min(_MIXED_ELEMENTS // max(self.channels, units), _MIXED_PRODUCTS // (units * terms))
        lowest = (1, 1) if self.padding is PaddingCode.SAME else self.extent
        while draw.theme.kind is Kind.MIXED and self.batches * self.height * self.width > room:
            if self.height > max(lowest[0], 4):
                self.height = max(self.height // 2, lowest[0])
            elif self.width > lowest[1]:
                self.width = max(self.width // 2, lowest[1])
            else:
                break

    def amounts(self, draw: HardDraw) -> PaddingCode | tuple[int, ...]:
        """The `padding` argument."""
        if isinstance(self.padding, PaddingCode):
            return self.padding
        most = [side - 1 for side in self.extent for _ in range(2)]
        if self.padding == "causal":
            return most[0], 0, most[2], 0
        if self.padding == "explicit":
            return tuple(draw.between(0, amount) for amount in most)
        return tuple(map(_AMOUNTS[self.padding], most))
