"""A detector without anchors, in the shape of YOLO11."""

from collections.abc import Callable, Sequence

import numpy as np

from drivers.zoo.attention import KEYS, attend, join_heads, split_heads
from drivers.zoo.layers import LINEAR, RESIDUAL, Network, Response, Tensor
from drivers.zoo.moments import Moments
from drivers.zoo.ssd import SCORE_LOGITS
from hal import Operand

_SIDE, _CLASSES = 640, 80
_BINS = 16
"""The distance to each side of a box is a distribution over so many cells."""
_BEFORE_SILU = Response(Moments(1, 1))


def yolo11n(net: Network) -> list[Operand]:
    """Ultralytics (2024). Gives 8,400 boxes, by their corners in pixels, and their scores."""
    x = _conv(net, _conv(net, net.input(_SIDE, _SIDE, 3), 16, 3, stride=2), 32, 3, stride=2)
    x = _stage(net, x, 64, 16, _bottleneck)
    fine = _stage(net, _conv(net, x, 64, 3, stride=2), 128, 32, _bottleneck)
    middle = _stage(net, _conv(net, fine, 128, 3, stride=2), 128, 64, _deep_block)
    coarse = _stage(net, _conv(net, middle, 256, 3, stride=2), 256, 128, _deep_block)
    coarse = _attention_stage(net, _pyramid(net, coarse))

    middle = _stage(net, _upward(net, coarse, middle), 128, 64, _bottleneck)
    fine = _stage(net, _upward(net, middle, fine), 64, 32, _bottleneck)
    middle = _stage(net, _downward(net, fine, middle), 128, 64, _bottleneck)
    coarse = _stage(net, _downward(net, middle, coarse), 256, 128, _deep_block)
    maps = [fine, middle, coarse]
    return [_boxes(net, maps).operand, _scores(net, maps)]


def _conv(net: Network, x: Tensor, channels: int, size: int = 1, stride: int = 1) -> Tensor:
    return net.silu(net.conv(x, channels, _BEFORE_SILU, size, stride))


def _stage(
    net: Network, x: Tensor, channels: int, inner: int, block: Callable[[Network, Tensor], Tensor]
) -> Tensor:
    """Only half of the channels pass through the block."""
    kept, passed = net.halves(_conv(net, x, 2 * inner))
    return _conv(net, net.concatenate([kept, passed, block(net, passed)], axis=3), channels)


def _bottleneck(net: Network, x: Tensor, narrowing: int = 2) -> Tensor:
    return net.add(x, _conv(net, _conv(net, x, x.channels // narrowing, 3), x.channels, 3))


def _deep_block(net: Network, x: Tensor) -> Tensor:
    passed, kept = (_conv(net, x, x.channels // 2) for _ in range(2))
    for _ in range(2):
        passed = _bottleneck(net, passed, narrowing=1)
    return _conv(net, net.concatenate([passed, kept], axis=3), x.channels)


def _pyramid(net: Network, x: Tensor) -> Tensor:
    levels = [_conv(net, x, x.channels // 2)]
    for _ in range(3):
        levels.append(net.max_pool(levels[-1], size=5, stride=1))
    return _conv(net, net.concatenate(levels, axis=3), x.channels)


def _attention_stage(net: Network, features: Tensor) -> Tensor:
    kept, x = net.halves(_conv(net, features, features.channels))
    matched, values = net.conv(x, x.channels, KEYS), net.conv(x, x.channels, LINEAR)
    query, key, value = (split_heads(net, each, 2) for each in (*net.halves(matched), values))
    mixed = join_heads(net, attend(net, query, key, value), *x.dims)
    x = net.add(x, net.conv(net.add(mixed, net.depthwise(values, RESIDUAL)), x.channels, RESIDUAL))
    x = net.add(x, net.conv(_conv(net, x, 2 * x.channels), x.channels, RESIDUAL))
    return _conv(net, net.concatenate([kept, x], axis=3), features.channels)


def _upward(net: Network, coarser: Tensor, finer: Tensor) -> Tensor:
    enlarged = net.builder.resize_nearest_neighbor(coarser.operand, finer.dims[1:3])
    return net.concatenate([Tensor(enlarged, coarser.moments), finer], axis=3)


def _downward(net: Network, finer: Tensor, coarser: Tensor) -> Tensor:
    return net.concatenate([_conv(net, finer, finer.channels, 3, stride=2), coarser], axis=3)


def _scores(net: Network, maps: Sequence[Tensor]) -> Operand:
    logits = []
    for x in maps:
        for _ in range(2):
            x = _conv(net, net.silu(net.depthwise(x, _BEFORE_SILU)), _CLASSES)
        logits.append(net.reshape(net.conv(x, _CLASSES, SCORE_LOGITS), 1, -1, _CLASSES))
    scores: Operand = net.builder.logistic(net.concatenate(logits, axis=1).operand)
    return scores


def _boxes(net: Network, maps: Sequence[Tensor]) -> Tensor:
    logits, centres, cell_sizes = [], [], []
    for x in maps:
        sides = net.conv(_conv(net, _conv(net, x, 64, 3), 64, 3), 4 * _BINS, LINEAR)
        logits.append(net.reshape(sides, -1, _BINS))
        cells = x.dims[1]
        rows, columns = (np.indices((cells, cells)).reshape(2, -1) + 0.5) * _SIDE / cells
        centres.append(np.stack([columns, rows, columns, rows], axis=1))
        cell_sizes.append(np.tile([-1, -1, 1, 1], (cells * cells, 1)) * _SIDE / cells)

    shares = Tensor(net.builder.softmax(net.concatenate(logits, axis=0).operand), LINEAR.sums)
    in_cells = net.project(shares, net.constant([np.arange(_BINS)]), Moments(_BINS / 2, 2.5))
    reach = _BINS * _SIDE / maps[-1].dims[1]
    steps, origins = net.constant(np.vstack(cell_sizes)), net.constant(np.vstack(centres))
    distances = net.reshape(in_cells, 1, -1, 4)
    offsets = net.compute("MUL", Moments(0, (reach / 5) ** 2), x=distances, y=steps)
    return net.compute("ADD", offsets.moments, (-reach, _SIDE + reach), x=offsets, y=origins)
