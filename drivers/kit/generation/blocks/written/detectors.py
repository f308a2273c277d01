"""The blocks of detectors, whose tensors are split, joined and read more than once."""

from __future__ import annotations

from drivers.kit.generation.blocks.net import Net
from drivers.kit.generation.blocks.table import block
from drivers.kit.generation.blocks.written.vision import activated, image
from hal import Operand


def _layer(net: Net, x: Operand, units: int, kernel: int, activation: str) -> Operand:
    if activation == "fused":
        return net.conv(x, units, kernel, "relu")
    y = net.conv(x, units, kernel)
    if activation == "swish":
        return net.mul(y, net.apply("LOGISTIC", x=y))
    return activated(net, y, activation)


@block("CONV_2D ADD CONCATENATION", cases=8)
def cross_stage(net: Net) -> Operand:
    """Each shortcut is also a part of the joined tensor, and may be kept inside it."""
    x, activation = image(net, 8), net.pick("fused", "relu", "fused", "swish")
    if net.pick(False, False, True):
        parts = list(net.apply_for_all("SPLIT", x=net.conv(x, 16), axis=3, num_splits=2))
    else:
        parts = [_layer(net, x, 8, 1, activation) for _ in range(2)]
    for _ in range(net.pick(1, 2)):
        inner = _layer(net, parts[-1], 8, 3, activation)
        parts.append(net.either_way("ADD", inner, parts[-1]))
    return net.conv(net.join(parts), 8)


@block("CONV_2D CONCATENATION")
def dense_block(net: Net) -> Operand:
    """Each joined tensor is read by a layer, and is a part of the next."""
    x, growth = image(net, 8), net.pick(4, 6, 8)
    for _ in range(3):
        x = net.join([x, net.conv(x, growth, 3, net.pick("relu", "none"))])
    return x


@block("CONCATENATION", cases=6)
def feature_pyramid(net: Net) -> list[Operand]:
    resize = net.pick("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR")
    channels, has_layers = net.pick(8, 5), net.flag()
    levels = [net.input(1, 2, 3, channels)]
    for side in (4, 8):
        coarse = net.conv(levels[-1], channels) if has_layers else levels[-1]
        lateral = net.input(1, side, side * 3 // 2, channels)
        levels.append(net.join([net.apply(resize, x=coarse, size=lateral.dims[1:3]), lateral]))
    return levels[1 + net.flag() :]


@block("MAX_POOL_2D CONCATENATION")
def pooling_pyramid(net: Net) -> Operand:
    """Pools in a row, or side by side, with all their results joined."""
    parts, is_serial = [net.input(1, 13, 13, net.pick(8, 6))], net.flag()
    for size in (3, 3, 3) if is_serial else (3, 5, 9):
        parts.append(net.pool("MAX", parts[-1 if is_serial else 0], size, 1))
    return net.join(parts)


@block("LOGISTIC MUL ADD CONCATENATION")
def box_decoding(net: Net) -> Operand:
    """Parts of one tensor, with ranges of their own, are each changed and then joined again."""
    scores = net.apply("LOGISTIC", x=net.input(1, 3, 20, 9))
    centres, sizes, classes = (
        net.apply("SLICE", x=scores, begin=(0, 0, 0, begin), size=(1, 3, 20, size))
        for begin, size in ((0, 2), (2, 2), (4, 5))
    )
    centres = net.add(net.mul(centres, net.number_of(2)), net.constant((20, 2), 0, 3))
    sizes = net.mul(net.mul(sizes, sizes), net.constant((3, 1, 2), 1, 4))
    return net.join([centres, sizes, classes])


@block("CONV_2D CONCATENATION", cases=6)
def aligned_branches(net: Net) -> Operand:
    """Parts in whole tiles, which only the join reads, are written straight into its result."""
    x, units = net.input(net.pick(2, 1, 3), 4, 4, 16), net.pick(16, 64, 32)
    parts = [net.conv(x, units, kernel, net.pick("relu", "none")) for kernel in (1, 3)]
    if net.pick(False, False, True):
        parts.append(net.pool("MAX", x, 3, 1))
    return net.join(parts, net.pick(3, 3, 1))
