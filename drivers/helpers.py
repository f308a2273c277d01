"""Small sums that every driver needs, done as the reference driver does them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from drivers.cpu.fixed_point import quantize_multiplier
from drivers.cpu.quantization import ACTIVATION_BOUNDS, stored_range
from hal import BadInput, FusedActivation, Operand, PaddingCode
from hal.names import parse_enum
from hal.operations.parameters import ExplicitPadding, HeightWidth
from hal.operations.windows import Image, Window


def explicit_padding(
    padding: PaddingCode | str | Sequence[int],
    size: Sequence[int],
    window: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int] = (1, 1),
) -> tuple[int, int, int, int]:
    """An operation's `padding` as (`top`, `bottom`, `left`, `right`), also if it is SAME or VALID.

    The other arguments are each (height, width). `size` is the input's, or for a transposed
    convolution the output's.
    """
    if not isinstance(padding, str | int):
        return ExplicitPadding(*padding)
    for name, pair in {
        "size": size,
        "window": window,
        "stride": stride,
        "dilation": dilation,
    }.items():
        if len(pair) != 2 or None in pair:
            raise BadInput(f"`{name}` should be a known height and width, not {tuple(pair)}")
    rows, columns = Window.over(
        Image(1, size[0], size[1], 1),
        HeightWidth(*window),
        parse_enum(PaddingCode, padding),
        HeightWidth(*stride),
        HeightWidth(*dilation),
    )
    return ExplicitPadding(rows.before, rows.after, columns.before, columns.after)


def activation_range(
    activation: FusedActivation | str, output: Operand | None = None
) -> tuple[float, float]:
    """The lowest and highest result that a fused activation lets through.

    For a quantised or integer `output` they are stored values, within the range of its type.
    """
    low, high = ACTIVATION_BOUNDS[parse_enum(FusedActivation, activation)]
    return (low, high) if output is None else stored_range(low, high, output)


def multiplier_and_shift(scale: float) -> tuple[int, int]:
    """A 32-bit `multiplier` and a `shift` such that `scale` is `multiplier * 2**(shift - 31)`.

    The multiplier is at least 2**30, and a positive shift is to the left. A scale too small for a
    shift of -31 gives (0, 0).
    """
    if not 0 <= scale < math.inf:
        raise BadInput(f"a scale is a finite number that is not negative, not {scale}")
    multiplier, shift = quantize_multiplier(scale)
    return int(multiplier), int(shift)
