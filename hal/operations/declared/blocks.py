"""Moving blocks of an image's pixels to and from its channels or its batch."""

import math

from hal.enums import Layout, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import TRANSPOSING
from hal.operations.declared.padding import padded_shape
from hal.operations.movement import MOVABLE
from hal.operations.parameters import IntRows, Ints
from hal.operations.requirements import divided, require_at_least, require_entries, require_pairs
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import V1_0, V1_1, V1_2, float_and_quant8_since


@declare(
    OperationType.DEPTH_TO_SPACE, TRANSPOSING, since=float_and_quant8_since(V1_0), wider=MOVABLE
)
def depth_to_space(
    rules: Rules, x: Operand, block_size: int, *, layout: Layout = Layout.NHWC
) -> Shape:
    """Spread each pixel's channels over a square block of pixels."""
    rules.output_like(x)
    rules.rank(x, 4)
    rules.positive(block_size=block_size)
    batch, (height, width), channels = _parts(x, layout)
    channels = divided(rules, channels, block_size * block_size, "the number of channels")
    return _image(batch, (height * block_size, width * block_size), channels, layout)


@declare(
    OperationType.SPACE_TO_DEPTH, TRANSPOSING, since=float_and_quant8_since(V1_0), wider=MOVABLE
)
def space_to_depth(
    rules: Rules, x: Operand, block_size: int, *, layout: Layout = Layout.NHWC
) -> Shape:
    """Gather each square block of pixels into the channels of one."""
    rules.output_like(x)
    rules.rank(x, 4)
    rules.positive(block_size=block_size)
    batch, (height, width), channels = _parts(x, layout)
    height = divided(rules, height, block_size, "the height")
    width = divided(rules, width, block_size, "the width")
    return _image(batch, (height, width), channels * block_size * block_size, layout)


@declare(
    OperationType.SPACE_TO_BATCH_ND, TRANSPOSING, since=float_and_quant8_since(V1_1), wider=MOVABLE
)
def space_to_batch_nd(
    rules: Rules,
    x: Operand,
    block_shape: Ints,
    paddings: IntRows = ((0, 0), (0, 0)),
    *,
    layout: Layout = Layout.NHWC,
) -> Shape:
    """Pad an image with real zeros, and make each position within a block an image of its own."""
    rules.output_like(x)
    # Earlier levels left open what a quantised tensor is padded with.
    rules.since(V1_2, when=x.zero_point != 0)
    ranks = (3, 4) if rules.widened and layout == Layout.NHWC else (4,)
    rules.rank(x, *ranks)
    batch, space, channels = _parts(x, layout)
    _check_block_shape(rules, block_shape, space)
    space = tuple(
        divided(rules, size, block, "a padded size")
        for size, block in zip(padded_shape(rules, space, paddings), block_shape, strict=True)
    )
    return _image(batch * math.prod(block_shape), space, channels, layout)


@declare(OperationType.BATCH_TO_SPACE_ND, TRANSPOSING, since=float_and_quant8_since(V1_1))
def batch_to_space_nd(
    rules: Rules, x: Operand, block_shape: Ints, *, layout: Layout = Layout.NHWC
) -> Shape:
    """Interleave the images of a batch into blocks of pixels. It undoes SPACE_TO_BATCH_ND."""
    rules.output_like(x)
    rules.rank(x, 4)
    return _interleaved(rules, x, block_shape, ((0, 0), (0, 0)), layout)


@declare("litert.BATCH_TO_SPACE_ND", TRANSPOSING, since=MOVABLE)
def litert_batch_to_space_nd(rules: Rules, x: Operand, block_shape: Ints, crops: IntRows) -> Shape:
    """As BATCH_TO_SPACE_ND for one or two spatial axes, whose ends are then cut off by `crops`."""
    rules.output_like(x)
    rules.rank(x, 3, 4)
    return _interleaved(rules, x, block_shape, crops, Layout.NHWC)


def _interleaved(
    rules: Rules, x: Operand, block_shape: Ints, crops: IntRows, layout: Layout
) -> Shape:
    batch, space, channels = _parts(x, layout)
    _check_block_shape(rules, block_shape, space)
    require_pairs(rules, "crops", crops, len(space))
    batch = divided(rules, batch, math.prod(block_shape), "the batch size")
    space = tuple(
        size * block - sum(pair)
        for size, block, pair in zip(space, block_shape, crops, strict=True)
    )
    for size in space:
        rules.require(size >= 0, "`crops` cut off more than there is")
    return _image(batch, space, channels, layout)


def _check_block_shape(rules: Rules, block_shape: Ints, space: Shape) -> None:
    require_entries(rules, "block_shape", block_shape, len(space))
    require_at_least(rules, "block_shape", block_shape, 1)


def _parts(x: Operand, layout: Layout) -> tuple[int, Shape, int]:
    """The batch size, the spatial sizes and the number of channels."""
    dims = x.dims
    if layout == Layout.NCHW:
        return dims[0], dims[2:], dims[1]
    return dims[0], dims[1:-1], dims[-1]


def _image(batch: int, space: Shape, channels: int, layout: Layout) -> Shape:
    return (batch, channels, *space) if layout == Layout.NCHW else (batch, *space, channels)
