"""What ONNX files need and neither NNAPI nor LiteRT can express."""

from enum import IntEnum

from hal.enums import OperandType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import (
    ELEMENTWISE,
    INTERPOLATING,
    MOVING,
    NONLINEAR,
    REDUCING,
    SORTING,
    Count,
    OperationClass,
    Sizes,
    last_sizes,
)
from hal.operations.declared.arithmetic import pairwise_shape
from hal.operations.declared.lookup import indexed_shape
from hal.operations.movement import MOVABLE
from hal.operations.parameters import INT_TENSOR, Float32, Pair, Tensors, Weights
from hal.operations.requirements import (
    require_at_least,
    require_min_rank,
    require_not_negative,
    require_one_element,
)
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import BOOL8, FLOAT, FLOAT32, FLOAT64, INT64, INTEGER

_REAL = FLOAT | FLOAT64

FUNCTIONS = {
    "ERF": "The error function",
    "EXPM1": "`exp(x) - 1`, which stays exact near zero,",
    "LOG1P": "`log(1 + x)`, which stays exact near zero,",
    "TAN": "The tangent",
    "ASIN": "The inverse sine",
    "ACOS": "The inverse cosine",
    "ATAN": "The inverse tangent",
    "SINH": "The hyperbolic sine",
    "COSH": "The hyperbolic cosine",
    "ASINH": "The inverse hyperbolic sine",
    "ACOSH": "The inverse hyperbolic cosine",
    "ATANH": "The inverse hyperbolic tangent",
}


def _declare_function(name: str, doc: str) -> None:
    def function(rules: Rules, x: Operand) -> Shape:
        rules.output(x.type)
        return x.dims

    function.__doc__ = f"{doc} of each element."
    declare(f"onnx.{name}", NONLINEAR, since=_REAL)(function)


for _name, _doc in FUNCTIONS.items():
    _declare_function(_name, _doc)


@declare("onnx.FMOD", ELEMENTWISE, since=_REAL | INTEGER)
def fmod(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The remainder that has the sign of `x`. That of an integer divided by zero is zero."""
    return pairwise_shape(rules, x, y)


@declare("onnx.BITWISE_AND", ELEMENTWISE, since=INTEGER)
def bitwise_and(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The bits that both integers have."""
    return pairwise_shape(rules, x, y)


@declare("onnx.BITWISE_OR", ELEMENTWISE, since=INTEGER)
def bitwise_or(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The bits that either integer has."""
    return pairwise_shape(rules, x, y)


@declare("onnx.BIT_SHIFT", ELEMENTWISE, since=INTEGER)
def bit_shift(rules: Rules, x: Operand, y: Operand, left: bool = False) -> Shape:
    """Shift `x` by `y` bits, to the right unless `left`. A right shift keeps the sign.

    Unlike in `litert.RIGHT_SHIFT`, a negative `y`, or one past the width, shifts every bit out.
    """
    return pairwise_shape(rules, x, y)


@declare("onnx.CUMPROD", REDUCING, since=_REAL | INTEGER)
def cumprod(
    rules: Rules, x: Operand, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> Shape:
    """As `litert.CUMSUM`, with products."""
    rules.output(x.type)
    if axis is not UNKNOWN:
        rules.axis(axis, len(x.dims))
    return x.dims


def _elimination(op: Sizes) -> Count:
    x = op.inputs[0]
    return OperationClass.DENSE, 2 * x.size * last_sizes(x, 1)[0] // 3


@declare("onnx.DETERMINANT", _elimination, since=_REAL)
def determinant(rules: Rules, x: Operand) -> Shape:
    """The determinant of each square matrix in the last two axes."""
    rules.output(x.type)
    require_min_rank(rules, x, 2)
    rules.require(x.dims[-1] == x.dims[-2], "must hold square matrices", x)
    return x.dims[:-2]


class Reduction(IntEnum):
    """How an update meets the element that is there."""

    NONE = 0
    ADD = 1
    MUL = 2
    MAX = 3
    MIN = 4


@declare("onnx.SCATTER_ND", MOVING, since=_REAL | INTEGER | BOOL8)
def scatter_nd(
    rules: Rules,
    x: Operand,
    indices: Operand,
    updates: Operand,
    reduction: Reduction = Reduction.NONE,
) -> Shape:
    """Write `updates` into a copy of `x`, where `litert.GATHER_ND` would read them.

    With NONE, the last update of an element stays.
    """
    rules.output(x.type)
    rules.type(indices, INT_TENSOR)
    rules.type(updates, x.type)
    rules.shape(updates, indexed_shape(rules, x.dims, indices))
    return x.dims


@declare("onnx.DEFERRED", ELEMENTWISE, since=_REAL | INTEGER | BOOL8, typed_by="operands")
def deferred(rules: Rules, definition: Weights, operands: Tensors) -> list[Shape | None]:
    """A node of an ONNX file that can only be lowered once its inputs' sizes or values are known.

    `definition` holds the bytes of an ONNX model that takes `operands`. It has that node, and
    those that make the sequences that the node reads.
    """
    count = rules.output_count or 1
    for _ in range(count):
        rules.output(MOVABLE)
    rules.type(definition, OperandType.TENSOR_UINT8)
    return [None] * count


@declare("onnx.ROI_ALIGN", INTERPOLATING, since=FLOAT)
def roi_align(
    rules: Rules,
    x: Operand,
    boxes: Operand,
    items: Operand,
    size: Pair,
    scale: Float32 = 1.0,
    samples: int = 0,
    half_pixel: bool = False,
    largest: bool = False,
) -> Shape:
    """Resample each box (x1, y1, x2, y2), times `scale`, of the image that `items` gives for it.

    Each result is the mean of `samples` by `samples` interpolations, or with 0, of one for each
    pixel. Unlike in ROI_ALIGN, a box may leave the image, around which there are zeros.
    `half_pixel` shifts the boxes by -0.5. `largest` takes the largest of all the weighted pixels.
    """
    rules.output(x.type)
    rules.type(boxes, x.type)
    rules.type(items, INT_TENSOR)
    rules.rank(x, 4)
    rules.rank(items, 1)
    rules.shape(boxes, (*items.dims, 4))
    require_at_least(rules, "size", size, 1)
    require_not_negative(rules, samples=samples)
    return (boxes.dims[0], *size, x.dims[3])


@declare("onnx.NON_MAX_SUPPRESSION", SORTING, since=FLOAT32)
def non_max_suppression(
    rules: Rules,
    boxes: Operand,
    scores: Operand,
    max_per_class: Operand,
    iou_threshold: Operand,
    score_threshold: Operand,
) -> Shape:
    """Keep the best boxes of each class that do not overlap, as rows of (image, class, box).

    `boxes` are [images, boxes, 4], as two opposite corners, and `scores` [images, classes, boxes].
    A score must exceed `score_threshold`, and an overlap above `iou_threshold` suppresses. Of
    equal scores, the earlier box comes first.
    """
    rules.output(INT64)
    rules.type(max_per_class, INT_TENSOR)
    for operand in (scores, iou_threshold, score_threshold):
        rules.type(operand, boxes.type)
    for operand in (max_per_class, iou_threshold, score_threshold):
        require_one_element(rules, operand)
    rules.rank(scores, 3)
    rules.shape(boxes, (scores.dims[0], scores.dims[2], 4))
    return (UNKNOWN, 3)


def _butterflies(op: Sizes) -> Count:
    result = op.outputs[0]
    return OperationClass.ELEMENTWISE, 3 * result.size * last_sizes(result, 2)[0].bit_length()


@declare("onnx.DFT", _butterflies, since=_REAL)
def dft(
    rules: Rules, x: Operand, length: int, inverse: bool = False, one_sided: bool = False
) -> Shape:
    """The Fourier transform along the last axis but one, cut or padded with zeros to `length`.

    The last axis holds the real part and perhaps the imaginary. With `one_sided`, the signal is
    real and the spectrum has only the frequencies from zero up.
    """
    rules.output(x.type)
    require_min_rank(rules, x, 2)
    rules.positive(length=length)
    *rows, _, parts = x.dims
    rules.require((parts == 1) | (parts == 2), "must end in an axis of 1 or 2 parts", x)
    if one_sided and not inverse:
        rules.require(parts == 1, "must be real to have a one-sided spectrum", x)
        return (*rows, length // 2 + 1, 2)
    return (*rows, length, 1 if one_sided else 2)
