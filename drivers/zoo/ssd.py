"""The single-shot detector on MobileNet v1, as TensorFlow configures it for COCO."""

import itertools
import math

import numpy as np

from drivers.zoo.classifiers import mobilenet_v1_features
from drivers.zoo.layers import LINEAR, RELU6, Network, Response, Tensor
from drivers.zoo.moments import Moments
from hal import Operand

_CLASSES = 90
# As in a trained detector, nearly every score is low.
SCORE_LOGITS = Response(Moments(-4, 1))
_ANCHOR_SIZES = (0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0)
"""One for each feature map, as a share of the image, and one to end the series."""


def ssd_mobilenet_v1(net: Network) -> tuple[Operand, ...]:
    """Liu et al. (2016) and Huang et al. (2017). Gives boxes, classes, scores and their number."""
    maps = mobilenet_v1_features(net, net.input(300, 300, 3))[-2:]
    for channels in (512, 256, 256, 128):
        narrowed = net.conv(maps[-1], channels // 2, RELU6)
        maps.append(net.conv(narrowed, channels, RELU6, size=3, stride=2))

    boxes, logits, anchors = [], [], []
    for level, features in enumerate(maps):
        shapes = _anchor_shapes(level)
        boxes.append(_predict(net, features, len(shapes), 4, LINEAR))
        logits.append(_predict(net, features, len(shapes), 1 + _CLASSES, SCORE_LOGITS))
        cells = features.dims[1]
        centres = [(cell + 0.5) / cells for cell in range(cells)]
        anchors += [(y, x, *shape) for y, x, shape in itertools.product(centres, centres, shapes)]

    detections: tuple[Operand, ...] = net.builder.litert_detection_postprocess(
        net.concatenate(boxes, axis=1).operand,
        net.builder.logistic(net.concatenate(logits, axis=1).operand),
        np.array(anchors, np.float32),
        max_detections=10,
        classes_per_detection=1,
        detections_per_class=100,
        num_classes=_CLASSES,
        score_threshold=0.3,
        iou_threshold=0.6,
        y_scale=10,
        x_scale=10,
        h_scale=5,
        w_scale=5,
    )
    return detections


def _predict(
    net: Network, features: Tensor, anchors_per_cell: int, values: int, response: Response
) -> Tensor:
    """A row of values for each anchor of a feature map."""
    return net.reshape(net.conv(features, anchors_per_cell * values, response), 1, -1, values)


def _anchor_shapes(level: int) -> list[tuple[float, float]]:
    """The height and width of each anchor of a cell."""
    size, next_size = _ANCHOR_SIZES[level : level + 2]
    if level == 0:
        kinds = [(size / 2, 1), (size, 2), (size, 1 / 2)]
    else:
        kinds = [(size, aspect) for aspect in (1, 2, 1 / 2, 3, 1 / 3)]
        kinds.append((math.sqrt(size * next_size), 1))
    return [(side / math.sqrt(aspect), side * math.sqrt(aspect)) for side, aspect in kinds]
