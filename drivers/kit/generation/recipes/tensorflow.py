"""Recipes for TensorFlow's operations that have no relative in NNAPI."""

from __future__ import annotations

import numpy as np

from drivers.kit.generation.draw import Draw
from drivers.kit.generation.recipes import Arguments, recipe
from hal import Operand, OperandType, PaddingCode
from hal.operations import OutputRequest
from hal.operations.declared.volumes import volume_slides


@recipe("litert.CONV_3D", "litert.CONV_3D_TRANSPOSE")
def conv_3d(draw: Draw) -> Arguments:
    draw.require(draw.given is None)
    strides, dilations = ([draw.pick(1, 1, 2) for _ in "dhw"] for _ in range(2))
    padding = draw.pick(*PaddingCode)
    volume = (draw.pick(1, 2), *(draw.between(5, 8) for _ in "dhw"), draw.between(1, 4))
    window, channels = [draw.between(1, 3) for _ in "dhw"], draw.between(1, 4)
    volume, channels = draw.setting("volume", volume), draw.setting("units", channels)
    filter = draw.tensor((*window, volume[4], channels), coarse=True)
    arguments = {"filter": filter, "padding": padding, "stride": strides, "dilation": dilations}
    if draw.declaration.name == "litert.CONV_3D":
        bias = draw.tensor((channels,), coarse=True)
        return arguments | {"x": draw.main(volume, coarse=True), "bias": bias}
    slides = volume_slides(volume, filter, padding, strides, dilations)
    x = draw.main((volume[0], *(slide.positions for slide in slides), channels), coarse=True)
    return arguments | {"x": x, "shape": volume}


@recipe("litert.BITCAST")
def bitcast(draw: Draw) -> Arguments:
    """The output is an integer, as most patterns of bits are no reasonable float."""
    draw.require(draw.given is None)
    output = Operand(draw.pick(OperandType.TENSOR_INT32, OperandType.TENSOR_UINT8))
    draw.outputs = OutputRequest(output.type)
    parts = output.dtype.itemsize // draw.dtype.itemsize
    shape = (*draw.shape(), parts) if parts > 1 else draw.shape()
    return {"x": draw.main(shape, coarse=True)}


@recipe("litert.NON_MAX_SUPPRESSION_V4", "litert.NON_MAX_SUPPRESSION_V5")
def non_max_suppression(draw: Draw) -> Arguments:
    """Scores are distinct, and no overlap of these small whole boxes is near the threshold."""
    count = draw.between(8, 16)
    corners = draw.arrays.integers(0, 4, (count, 2))
    boxes = np.hstack([corners, corners + draw.arrays.integers(1, 4, (count, 2))])
    arguments = {
        "boxes": draw.main_holding(boxes),
        "scores": draw.feed(draw.holding(draw.arrays.permutation(count) / 16)),
        "max_detections": draw.between(3, 8),
        "iou_threshold": draw.holding(0.35),
        "score_threshold": draw.holding(0.1),
    }
    is_soft = draw.declaration.name.endswith("V5")
    return arguments | {"sigma": draw.holding(0 if draw.half else 0.5)} if is_soft else arguments


@recipe(*(f"litert.UNSORTED_SEGMENT_{name}" for name in ("SUM", "PROD", "MAX", "MIN")))
def unsorted_segments(draw: Draw) -> Arguments:
    x = draw.main((draw.between(4, 6), draw.between(2, 9)), coarse=True, bits=4)
    # Every segment gets a row, as an empty one would hold a float too large for a relaxed model.
    ids = draw.arrays.permutation(np.resize([0, 1, 2, -1], x.dims[0]))
    return {"x": x, "segment_ids": draw.indices(ids), "num_segments": 3}


@recipe("litert.MATRIX_SET_DIAG")
def matrix_set_diag(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(2, 4))
    return {"x": x, "diagonal": draw.partner((*x.dims[:-2], min(x.dims[-2:])), like=x)}


@recipe("litert.MATRIX_DIAG")
def matrix_diag(draw: Draw) -> Arguments:
    return {"x": draw.main((draw.between(1, 4), draw.between(2, 6)))}


@recipe("litert.UNIQUE")
def unique(draw: Draw) -> Arguments:
    return {"x": draw.main_holding(draw.arrays.integers(0, 6, draw.between(5, 20)))}


@recipe("litert.UNSHIFTED_ADD", "litert.UNSHIFTED_SUB")
def unshifted_sum(draw: Draw) -> Arguments:
    real = draw.arrays.uniform(-1, 1, (2, draw.between(8, 40)))
    x = draw.main_holding(real[0], (2**-12, 0))
    return {"x": x, "y": draw.maybe_feed(draw.holding(real[1], quantization=(2**-15, 0)))}
