"""Pooling: one number for each channel of each window."""

import math

from hal.enums import FusedActivation, Layout, OperationType, PaddingCode
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import Count, OperationClass, Sizes, per_element, per_result
from hal.operations.parameters import HeightWidth, Padding, Pair
from hal.operations.requirements import require_at_least
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    FLOAT_SINCE_V1_0,
    QUANT16_SYMM,
    V1_0,
    Levels,
    TypeSet,
    float_and_quant8_since,
)
from hal.operations.windows import ONE_BY_ONE, Window, checked_image, windowed_shape

_TWO_BY_TWO = HeightWidth(2, 2)


def _pool_cost(op: Sizes) -> Count:
    window = op.args.size
    if window is UNKNOWN or any(size is UNKNOWN for size in window):
        return per_element(OperationClass.POOL)(op)
    return per_result(OperationClass.POOL, math.prod(window))(op)


def _declare_pool(type: OperationType, doc: str, since: Levels, wider: TypeSet | None) -> None:
    def pool(
        rules: Rules,
        x: Operand,
        padding: Padding = PaddingCode.VALID,
        stride: Pair = ONE_BY_ONE,
        size: Pair = _TWO_BY_TWO,
        activation: FusedActivation = FusedActivation.NONE,
        *,
        layout: Layout = Layout.NHWC,
    ) -> Shape:
        rules.output_like(x)
        image = checked_image(rules, x, layout)
        require_at_least(rules, "stride", stride, 1)
        require_at_least(rules, "size", size, 1)
        window = Window.over(image, size, padding, stride)
        return windowed_shape(rules, image, window, layout, image.channels)

    pool.__doc__ = doc
    declare(type, _pool_cost, since=since, wider=wider)(pool)


_declare_pool(
    OperationType.AVERAGE_POOL_2D,
    "The mean of each window. Padding is not counted.",
    float_and_quant8_since(V1_0),
    QUANT16_SYMM,
)
_declare_pool(
    OperationType.MAX_POOL_2D,
    "The largest element of each window. Padding is never chosen.",
    float_and_quant8_since(V1_0),
    QUANT16_SYMM,
)
_declare_pool(
    OperationType.L2_POOL_2D,
    "The root mean square of each window. Padding is not counted.",
    FLOAT_SINCE_V1_0,
    None,
)
