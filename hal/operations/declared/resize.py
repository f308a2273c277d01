"""Resizing images."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from hal.enums import Layout, OperandType, OperationType
from hal.errors import InvalidModel
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import INTERPOLATING, MOVING
from hal.operations.movement import MOVABLE
from hal.operations.parameters import (
    FLOAT_CODEC,
    FLOAT_SCALAR,
    INT_CODEC,
    INT_SCALAR,
    INT_TENSOR,
    Codec,
    Factors,
    HeightWidth,
    PairCodec,
)
from hal.operations.requirements import require_at_least
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    QUANT8_SINCE_V1_2,
    QUANT16_SYMM,
    V1_2,
    V1_3,
    float_and_quant8_since,
)
from hal.operations.windows import UNKNOWN_SIZE, checked_image


class SizeCodec(Codec):
    """A new height and width as integers, in scalars or in one tensor, or as float factors."""

    forms = ((INT_SCALAR, INT_SCALAR), (FLOAT_SCALAR, FLOAT_SCALAR), (INT_TENSOR,))
    label = "one number for both axes, or (height, width): integers are sizes, and floats factors"
    matches_precision = True

    _sizes = PairCodec(INT_CODEC, HeightWidth)
    _factors = PairCodec(FLOAT_CODEC, Factors)

    def decode(self, operands: Sequence[Operand]) -> Any:
        if len(operands) == 1:
            if operands[0].data.size != 2:
                raise InvalidModel("must hold a height and a width")
            return HeightWidth(*operands[0].data.ravel().tolist())
        if operands[0].type in INT_SCALAR:
            return self._sizes.decode(operands)
        height, width = factors = self._factors.decode(operands)
        if not all(0 < factor < 2**31 for factor in factors):
            raise InvalidModel(f"the factors must be above 0 and below 2^31, not {height}, {width}")
        return factors

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        codec = self._factors if np.asarray(value).dtype.kind == "f" else self._sizes
        return codec.encode(value, lead)


Size = Annotated[HeightWidth | Factors, SizeCodec()]


@declare(OperationType.RESIZE_BILINEAR, INTERPOLATING, since=QUANT8_SINCE_V1_2, wider=QUANT16_SYMM)
def resize_bilinear(
    rules: Rules,
    x: Operand,
    size: Size,
    *,
    layout: Layout = Layout.NHWC,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Shape:
    """Resize an image, interpolating between the four nearest pixels.

    `align_corners` maps the corner pixels onto each other; `half_pixel_centers` maps the edges.
    """
    return _resized_shape(rules, x, size, layout, align_corners, half_pixel_centers)


@declare(
    OperationType.RESIZE_NEAREST_NEIGHBOR, MOVING, since=float_and_quant8_since(V1_2), wider=MOVABLE
)
def resize_nearest_neighbor(
    rules: Rules,
    x: Operand,
    size: Size,
    layout: Layout = Layout.NHWC,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Shape:
    """Resize an image, copying the nearest pixel. The options are those of RESIZE_BILINEAR."""
    return _resized_shape(rules, x, size, layout, align_corners, half_pixel_centers)


def _resized_shape(
    rules: Rules,
    x: Operand,
    size: HeightWidth | Factors,
    layout: Layout,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Shape:
    rules.output_like(x)
    first = rules.inputs[1]
    rules.nnapi(not first.is_tensor, "must be two scalars, not a tensor", first)
    rules.since(V1_2, when=first.type in FLOAT_SCALAR)
    rules.since(V1_3, when=align_corners | half_pixel_centers)
    rules.nnapi(
        (align_corners & half_pixel_centers) == 0,
        "`align_corners` and `half_pixel_centers` cannot both be set",
    )

    image = checked_image(rules, x, layout)
    if isinstance(size, Factors):
        size = HeightWidth(_scaled(image.height, size.height), _scaled(image.width, size.width))
    elif size is UNKNOWN:
        size = UNKNOWN_SIZE
    require_at_least(rules, "size", size, 1)
    return image._replace(height=size.height, width=size.width).shape(layout)


def _scaled(length: int, factor: float) -> int:
    """Rounded down from a float32 product, so that 10 times 0.7 is 7."""
    return length if length is UNKNOWN else int(np.float32(length) * np.float32(factor))
