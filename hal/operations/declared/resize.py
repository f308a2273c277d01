"""Resizing images."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from hal.enums import Layout, OperandType, OperationType
from hal.errors import InvalidModel
from hal.operand import Operand, Shape
from hal.operations.movement import MOVABLE
from hal.operations.parameters import (
    FLOAT_SCALAR,
    INT_SCALAR,
    INT_TENSOR,
    Codec,
    HeightWidth,
    PairCodec,
    float_scalar_type,
    scalar,
)
from hal.operations.requirements import require_at_least
from hal.operations.rules import Rules
from hal.operations.table import operation
from hal.operations.type_sets import (
    FLOAT16,
    FLOAT32,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    V1_0,
    V1_2,
    V1_3,
    float_and_quant8_since,
)
from hal.operations.windows import checked_image
from hal.unknown import UNKNOWN

_UNKNOWN_SIZE = HeightWidth(UNKNOWN, UNKNOWN)


class Factors(NamedTuple):
    """What to multiply the height and the width by."""

    height: float
    width: float


class SizeCodec(Codec):
    """Python gives (height, width) or one number for both: integers are sizes, floats factors."""

    forms = ((INT_SCALAR, INT_SCALAR), (FLOAT_SCALAR, FLOAT_SCALAR), (INT_TENSOR,))
    label = "two INT32: width, height; or two FLOAT32 or FLOAT16: their factors"

    def decode(self, operands: Sequence[Operand]) -> HeightWidth | Factors:
        if len(operands) == 1:
            if operands[0].data.size != 2:
                raise InvalidModel("must hold a height and a width")
            return HeightWidth(*operands[0].data.ravel().tolist())
        if operands[0].type in INT_SCALAR:
            return PairCodec().decode(operands)
        width, height = (float(operand.data) for operand in operands)
        if not all(0 < factor < 2**31 for factor in (width, height)):
            raise InvalidModel(f"the factors must be above 0 and below 2^31, not {height}, {width}")
        return Factors(height, width)

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        if isinstance(value, Operand):
            return [value]
        if np.asarray(value).dtype.kind != "f":
            return PairCodec().encode(value, lead)
        height, width = (value, value) if np.ndim(value) == 0 else value
        return [scalar(float_scalar_type(lead), factor) for factor in (width, height)]


Size = Annotated[HeightWidth | Factors, SizeCodec()]


@operation(
    OperationType.RESIZE_BILINEAR,
    since={FLOAT32: V1_0, FLOAT16 | QUANT8: V1_2, QUANT8_SIGNED: V1_3},
    wider=QUANT16_SYMM,
)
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


@operation(
    OperationType.RESIZE_NEAREST_NEIGHBOR,
    since=float_and_quant8_since(V1_2),
    wider=MOVABLE,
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
    if first.type in FLOAT_SCALAR:
        rules.since(V1_2)
        for factor in rules.inputs[1:3]:
            rules.type(factor, float_scalar_type(x.type))
    rules.since(V1_3, when=align_corners | half_pixel_centers)
    rules.nnapi(
        (align_corners & half_pixel_centers) == 0,
        "`align_corners` and `half_pixel_centers` cannot both be set",
    )

    image = checked_image(rules, x, layout)
    if isinstance(size, Factors):
        size = HeightWidth(_scaled(image.height, size.height), _scaled(image.width, size.width))
    elif size is UNKNOWN:
        size = _UNKNOWN_SIZE
    require_at_least(rules, "size", size, 1)
    return image._replace(height=size.height, width=size.width).shape(layout)


def _scaled(length: int, factor: float) -> int:
    """Rounded down from a float32 product, so that 10 times 0.7 is 7."""
    return length if length is UNKNOWN else int(np.float32(length) * np.float32(factor))
