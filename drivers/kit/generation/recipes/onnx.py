"""Recipes for the operations that only ONNX files need."""

from __future__ import annotations

import numpy as np

from drivers.kit.generation.draw import Draw
from drivers.kit.generation.recipes import Arguments, recipe
from hal import Operand, OperandType
from hal.operations import OutputRequest
from hal.operations.declared.onnx import Reduction

_DOMAINS = {
    "onnx.ASIN": (-0.9, 0.9),
    "onnx.ACOS": (-0.9, 0.9),
    "onnx.ATANH": (-0.9, 0.9),
    "onnx.ACOSH": (1.2, 8),
    "onnx.LOG1P": (-0.8, 4),
    "onnx.TAN": (-1.2, 1.2),
}


@recipe(*_DOMAINS)
def partial_function(draw: Draw) -> Arguments:
    """Arguments stay inside the function's domain, and away from where it is steep."""
    draw.require(draw.given is None)
    low, high = _DOMAINS[draw.declaration.name]
    return {"x": draw.main_holding(draw.arrays.uniform(low, high, draw.shape()))}


@recipe("onnx.FMOD")
def fmod(draw: Draw) -> Arguments:
    """Whole numbers, as a remainder jumps where rounding moves its operands."""
    draw.require(draw.given is None)
    shape, lowest = draw.shape(), 0 if draw.dtype.kind == "u" else -100
    divisors = draw.arrays.choice([3, 7, 16, -5 if lowest else 5], shape[-1:])
    x = draw.main_holding(draw.arrays.integers(lowest, 100, shape))
    return {"x": x, "y": draw.maybe_feed(draw.holding(divisors))}


@recipe("onnx.BIT_SHIFT")
def bit_shift(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    amounts = draw.arrays.integers(0, 8 * draw.dtype.itemsize + 2, x.dims)
    return {"x": x, "y": draw.maybe_feed(draw.holding(amounts)), "left": draw.flag()}


@recipe("onnx.CUMPROD")
def cumprod(draw: Draw) -> Arguments:
    """Short runs of small factors, whose products every type holds exactly."""
    draw.require(draw.given is None)
    factors = [1, 2, 3] if draw.dtype.kind == "u" else [1, 2, 3, -1, -2]
    x = draw.main_holding(draw.arrays.choice(factors, [draw.between(2, 4) for _ in range(3)]))
    return {"x": x, "axis": draw.axis(3), "exclusive": draw.flag(), "reverse": draw.flag()}


@recipe("onnx.DETERMINANT")
def determinant(draw: Draw) -> Arguments:
    """A strong diagonal keeps the result away from cancellation."""
    draw.require(draw.given is None)
    size = draw.between(2, 4)
    noise = draw.arrays.uniform(-0.5, 0.5, (draw.between(2, 6), size, size))
    return {"x": draw.main_holding(noise + 2 * np.eye(size)[draw.arrays.permutation(size)])}


@recipe("onnx.SCATTER_ND")
def scatter_nd(draw: Draw) -> Arguments:
    """Rows repeat only under a reduction, as otherwise the order of the updates would show."""
    x = draw.main((draw.between(4, 6), draw.between(2, 5)), coarse=True, bits=3)
    reduction = draw.pick(*Reduction)
    rows = draw.arrays.choice(x.dims[0], (3, 1), replace=reduction is not Reduction.NONE)
    updates = draw.partner((3, x.dims[1]), coarse=True, bits=3)
    return {"x": x, "indices": draw.indices(rows), "updates": updates, "reduction": reduction}


_TRILU = bytes.fromhex(
    "08073a290a100a01780a016b12017922055472696c7512005a050a017812"
    "005a050a016b120062050a0179120042040a00100e"
)
"""The ONNX model `y = Trilu(x, k)` of opset 14. Importing `onnx` to make it takes over a second."""


@recipe("onnx.DEFERRED", cases=2)
def deferred(draw: Draw) -> Arguments:
    """A Trilu whose diagonal may be an input."""
    draw.require(draw.given is None)
    definition = np.frombuffer(_TRILU, np.uint8)
    diagonal = draw.holding(draw.between(-1, 1), OperandType.TENSOR_INT64)
    operands = [draw.main((draw.between(3, 5), draw.between(3, 5))), draw.maybe_feed(diagonal)]
    draw.outputs = OutputRequest(operands[0].type)
    return {"definition": Operand(OperandType.TENSOR_UINT8, value=definition), "operands": operands}


@recipe("onnx.ROI_ALIGN")
def roi_align(draw: Draw) -> Arguments:
    """Corners are in quarters and some are outside, but no sample is where the zeros begin."""
    draw.require(draw.given is None)
    count = draw.between(2, 4)
    corners = draw.arrays.integers(-1, 16, (count, 2)) / 4
    boxes = np.hstack([corners, corners + draw.arrays.integers(5, 16, (count, 2)) / 4])
    return {
        "x": draw.main((2, 8, 9, draw.between(1, 3)), coarse=True),
        "boxes": draw.maybe_feed(draw.holding(boxes)),
        "items": draw.indices(draw.arrays.integers(0, 2, count)),
        "size": (draw.pick(2, 1, 4), draw.pick(2, 4)),
        "samples": draw.pick(2, 0, 1),
        "half_pixel": draw.flag(),
        "largest": draw.flag(),
    }


@recipe("onnx.NON_MAX_SUPPRESSION")
def non_max_suppression(draw: Draw) -> Arguments:
    """Scores are distinct, and no overlap of these small whole boxes is near the threshold."""
    draw.require(draw.given is None)
    images, classes, count = draw.between(1, 2), draw.between(1, 3), draw.between(8, 16)
    corners = draw.arrays.integers(0, 4, (images, count, 2))
    boxes = np.concatenate([corners, corners + draw.arrays.integers(1, 4, corners.shape)], -1)
    scores = draw.arrays.permutation(images * classes * count).reshape(images, classes, -1) / 128
    return {
        "boxes": draw.main_holding(boxes),
        "scores": draw.feed(draw.holding(scores)),
        "max_per_class": draw.indices([draw.between(3, 8)]),
        "iou_threshold": draw.holding(0.35),
        "score_threshold": draw.holding(0.02),
    }


@recipe("onnx.DFT")
def dft(draw: Draw) -> Arguments:
    draw.require(draw.given is None)
    inverse, one_sided = draw.flag(), draw.flag()
    parts = 1 if one_sided and not inverse else draw.pick(2, 1)
    x = draw.main((draw.between(1, 3), draw.between(4, 12), parts), coarse=True)
    return {"x": x, "length": draw.between(4, 12), "inverse": inverse, "one_sided": one_sided}
