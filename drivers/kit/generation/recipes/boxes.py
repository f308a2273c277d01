"""Recipes for detectors' operations, whose thresholds no box or score may lie on."""

from __future__ import annotations

import numpy as np

from drivers.kit.generation.draw import Draw, in_layout
from drivers.kit.generation.recipes import Arguments, recipe
from hal import Operand, OperandType
from hal.model import Array, Shape
from hal.operations import OutputRequest

_COORDINATES = (0.125, 0)
_SCORE_THRESHOLD = 0.3017
_IOU_THRESHOLDS = (0.3137, 0.4713)


def _coordinates(draw: Draw, values: Array) -> Operand:
    """Coordinates in eighths, which every type holds exactly."""
    type = OperandType.TENSOR_QUANT16_ASYMM if draw.quantized else draw.type
    return draw.holding(np.rint(np.asarray(values) * 8) / 8, type, _COORDINATES)


def _boxes(draw: Draw, count: int, width: float, height: float) -> Array:
    """Rows of (x1, y1, x2, y2) inside an image, many of which overlap."""
    starts = draw.arrays.uniform(0, 0.4, (count, 2))
    ends = starts + draw.arrays.uniform(0.3, 0.6, (count, 2))
    return np.asarray(np.hstack([starts, ends]) * (width, height, width, height))


def _batch_indices(draw: Draw, batches: int, count: int) -> Operand:
    return draw.indices(np.arange(count) * batches // count)


def _scores(draw: Draw, shape: Shape) -> Array:
    """Scores that all differ, in 8 bits too."""
    count = int(np.prod(shape))
    return np.asarray((draw.arrays.permutation(count).reshape(shape) + 0.5) / count)


@recipe("ROI_ALIGN", "ROI_POOLING", cases=9)
def region(draw: Draw) -> Arguments:
    layout, batches, count = draw.layout(), draw.pick(1, 2), draw.between(2, 4)
    height, width = draw.between(5, 9), draw.between(5, 9)
    count, channels = draw.setting("boxes", count), draw.setting("channels", draw.pick(1, 3, 9))
    shape = in_layout((batches, height, width, channels), layout)
    height_stride, width_stride = draw.pick((1.0, 1.0), (2.0, 4.0), (4.0, 2.0))
    boxes = _boxes(draw, count, (width - 1) * width_stride, (height - 1) * height_stride)
    # Bins of a half or a quarter have edges that no rounding moves.
    size = draw.pick((2, 2), (2, 4), (4, 1))
    x = draw.main(shape, 1, lopsided=True)
    arguments = {
        "x": x,
        "boxes": draw.maybe_feed(_coordinates(draw, boxes)),
        "batch_indices": _batch_indices(draw, batches, count),
        "size": size,
        "stride": (height_stride, width_stride),
        "layout": layout,
    }
    if draw.declaration.name == "ROI_ALIGN":
        if draw.quantized:
            # Android rounds the bilinear weights to 8 bits, which a finer output would show.
            draw.outputs = OutputRequest(scale=2 * x.scale, zero_point=x.zero_point // 2)
        arguments["samples"] = draw.pick((2, 2), (0, 0), (1, 4))
    return arguments


@recipe("HEATMAP_MAX_KEYPOINT")
def heatmap(draw: Draw) -> Arguments:
    draw.fragile = True
    layout, count = draw.layout(), draw.pick(1, 2)
    side, points = draw.between(4, 6), draw.pick(1, 3)
    count, points = draw.setting("boxes", count), draw.setting("channels", points)
    # A smooth hill for each point, so that the quadratic is well defined.
    peaks = draw.arrays.integers(1, side - 1, (2, count, 1, 1, points)).astype(np.float64)
    peaks += draw.arrays.uniform(-0.3, 0.3, peaks.shape)
    rows, columns = np.indices((side, side))[:, None, :, :, None] - peaks
    hills = np.exp(-(rows**2 + 0.7 * columns**2) / 2)
    heatmaps = draw.main_holding(hills.transpose(in_layout(range(4), layout)))
    boxes = draw.maybe_feed(_coordinates(draw, _boxes(draw, count, 16, 12)))
    if draw.quantized:
        scores = Operand(draw.type, scale=heatmaps.scale * 1.25, zero_point=heatmaps.zero_point)
        draw.outputs = [scores, Operand(boxes.type, scale=boxes.scale)]
    return {"heatmaps": heatmaps, "boxes": boxes, "layout": layout}


@recipe("AXIS_ALIGNED_BBOX_TRANSFORM")
def box_transform(draw: Draw) -> Arguments:
    batches, count, classes = draw.pick(1, 2), draw.between(3, 6), draw.pick(1, 2, 3)
    count, classes = draw.setting("boxes", count), draw.setting("classes", classes)
    # Small images, as a corner near zero is the difference of a centre and half a size.
    side = 2 if draw.half else 12
    return {
        "boxes": draw.feed(_coordinates(draw, _boxes(draw, count, side, side * 0.75))),
        "deltas": draw.main_holding(draw.arrays.uniform(-0.6, 0.6, (count, 4 * classes))),
        "batch_indices": _batch_indices(draw, batches, count),
        "image_sizes": _coordinates(draw, np.array([[0.75, 1], [0.625, 0.875]])[:batches] * side),
    }


@recipe("BOX_WITH_NMS_LIMIT", cases=9)
def box_nms(draw: Draw) -> Arguments:
    draw.fragile = True
    batches, count, classes = draw.pick(1, 2), draw.between(6, 9), draw.pick(2, 3)
    boxes = _boxes(draw, count * classes, 24, 16).reshape(count, -1)
    return {
        "scores": draw.main_holding(_scores(draw, (count, classes))),
        "boxes": draw.feed(_coordinates(draw, boxes)),
        "batch_indices": _batch_indices(draw, batches, count),
        "score_threshold": _SCORE_THRESHOLD,
        "max_detections": draw.pick(-1, 2, 4),
        "nms_kernel": draw.pick("hard", "linear", "gaussian"),
        "iou_threshold": draw.pick(*_IOU_THRESHOLDS),
        "sigma": 0.5,
        "nms_score_threshold": _SCORE_THRESHOLD,
    }


@recipe("GENERATE_PROPOSALS")
def proposals(draw: Draw) -> Arguments:
    draw.fragile = True
    layout, batches, anchor_count = draw.layout(), draw.pick(1, 2), 2
    grid, unit = (batches, 2, 3), 0.5 if draw.half else 2.0
    anchors = np.array([[0, 0.25, 2, 1.5], [0.25, 0, 1.25, 2]]) * unit
    anchor_type = OperandType.TENSOR_QUANT16_SYMM if draw.quantized else draw.type
    deltas = draw.arrays.uniform(-0.4, 0.4, in_layout((*grid, 4 * anchor_count), layout))
    return {
        "scores": draw.main_holding(_scores(draw, in_layout((*grid, anchor_count), layout))),
        "deltas": draw.feed(draw.holding(deltas)),
        "anchors": draw.holding(anchors, anchor_type, _COORDINATES),
        "image_sizes": _coordinates(draw, np.full((batches, 2), (3, 3.5)) * unit),
        "stride": (1.5 * unit, unit),
        "max_before_nms": draw.pick(-1, 7),
        "max_after_nms": draw.pick(-1, 3),
        "iou_threshold": draw.pick(*_IOU_THRESHOLDS),
        "min_size": draw.pick(0.2, 0.93) * unit,
        "layout": layout,
    }


@recipe("DETECTION_POSTPROCESSING", "litert.DETECTION_POSTPROCESS", cases=12)
def detection(draw: Draw) -> Arguments:
    draw.fragile = True
    batches, count = 1 if draw.wide else draw.unless_plain(1, 1, 2), draw.between(8, 12)
    classes = draw.pick(2, 3)
    centres, sizes = draw.arrays.uniform((0.3, 0.25), (0.7, 0.5), (count, 2, 2)).transpose(2, 0, 1)
    scales = draw.pick((10.0, 8.0, 5.0, 4.0), (6.0, 12.0, 3.0, 7.0))
    arguments = {
        "scores": draw.feed(draw.holding(_scores(draw, (batches, count, classes + 1)))),
        "deltas": draw.main_holding(draw.arrays.uniform(-2, 2, (batches, count, 4))),
        "anchors": draw.holding(np.hstack([centres, sizes])),
        "regular_nms": draw.flag(),
        "max_detections": draw.pick(3, 10),
        "classes_per_detection": draw.unless_plain(1, 1, 2),
        "detections_per_class": draw.pick(2, 5),
        "score_threshold": draw.pick(_SCORE_THRESHOLD, 0.7211),
        "iou_threshold": draw.pick(*_IOU_THRESHOLDS),
    } | dict(zip(("y_scale", "x_scale", "h_scale", "w_scale"), scales, strict=True))
    if draw.wide:
        return arguments | {"num_classes": classes}
    return arguments | {"background_in_labels": draw.flag()}
