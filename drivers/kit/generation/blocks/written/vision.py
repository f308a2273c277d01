"""The blocks of convolutional networks."""

from __future__ import annotations

from contextlib import suppress

from drivers.kit.generation.blocks.net import Net, Refused
from drivers.kit.generation.blocks.table import block
from hal import Operand


def image(net: Net, channels: int = 0) -> Operand:
    height, width = net.between(6, 9), net.between(6, 9)
    if net.is_wide:
        return net.input(1, 2 * height, 3 * width, channels or net.random.choice((68, 96)))
    return net.input(net.pick(1, 1, 2), height, width, channels or net.pick(8, 16, 5, 12))


def activated(net: Net, x: Operand, activation: str) -> Operand:
    return x if activation == "none" else net.apply(activation.upper(), x=x)


@block("CONV_2D DEPTHWISE_CONV_2D", cases=7)
def inverted_residual(net: Net) -> Operand:
    x, stride = image(net), net.pick(1, 1, 2)
    first, second = net.pick(("relu6", "relu6"), ("relu", "none"), ("none", "relu6"))
    expanded = net.conv(x, x.dims[3] * net.pick(2, 6), 1, first)
    dilation = {"dilation": 2} if stride == 1 and not net.plain and net.chance(0.3) else {}
    filtered = net.depthwise(expanded, net.pick(3, 3, 5), second, stride=stride, **dilation)
    projected = net.conv(filtered, x.dims[3], 1, net.pick("none", "none", "relu"))
    if stride > 1:
        return projected
    # What is added is not always the block's own input.
    skipped = net.pick(x, x, x, net.input(*x.dims))
    pair = (skipped, projected) if net.flag() else (projected, skipped)
    return net.add(*pair, net.pick("none", "none", "relu"))


@block("CONV_2D ADD", cases=5)
def residual(net: Net) -> Operand:
    x, stride = image(net), net.pick(1, 2)
    inner = net.conv(x, 8, 3, "relu", stride=stride)
    inner = net.conv(inner, x.dims[3], net.pick(3, 1), net.pick("none", "relu"))
    skipped = x if stride == 1 else net.conv(x, x.dims[3], 1, stride=stride)
    if net.flag():
        return net.add(skipped, inner, "relu")
    return net.apply("RELU", x=net.either_way("ADD", inner, skipped))


@block("ADD", cases=9)
def broadcast_after_layer(net: Net) -> Operand:
    """Only a constant with a value for each channel can become a part of the bias."""
    shape = net.pick((6, 1), (6, 1, 1), (1, 6, 6, 1), (2, 1, 1, 6), (6, 6, 6), (1,))
    if net.pick(False, False, True):
        y, shape = net.dense(net.input(6, 8), 6), net.pick((6, 1), (6, 6))
    else:
        y = net.conv(net.input(2, 6, 6, 4), 6, net.pick(1, 3))
    other = net.constant(shape, -2, 2) if net.pick(True, True, False) else net.input(*shape)
    combined = net.either_way(net.pick("ADD", "MUL", "ADD"), y, other)
    return net.add(combined, net.constant((6,)))


@block("CONV_2D LOGISTIC MUL")
def squeeze_excite(net: Net) -> Operand:
    x = net.conv(image(net), 144 if net.is_wide else 16, 1, "relu")
    if net.flag():
        squeezed = net.mean(x, 1, 2)
    else:
        squeezed = net.apply("AVERAGE_POOL_2D", x=x, size=x.dims[1:3])
    gate = net.apply("LOGISTIC", x=net.conv(net.conv(squeezed, 8, 1, "relu"), x.dims[3]))
    return net.either_way("MUL", x, gate)


@block("MUL ADD", cases=8)
def batch_norm(net: Net) -> Operand:
    """A layer's own activation and a negative scale both keep a scale and shift from folding."""
    x, activation = image(net, 8), net.pick("none", "relu", "none", "relu6")
    match net.pick("conv", "depthwise", "conv", "dense", "multiplied", "transposed"):
        case "conv":
            y = net.conv(x, 260 if net.is_wide else 8, net.pick(1, 3), activation)
        case "depthwise":
            y = net.depthwise(x, 3, activation)
        case "multiplied":
            y = net.conv(x, 16, 3, activation, "DEPTHWISE_CONV_2D", multiplier=2)
        case "transposed":
            y = net.conv(x, 8, 2, activation, "TRANSPOSE_CONV_2D", stride=2, padding=0)
        case _:
            y = net.dense(x, 8, activation)
    scaled = net.either_way("MUL", y, net.constant(y.dims[-1:], -1.5, 1.5))
    shifted = net.either_way(net.pick("ADD", "ADD", "SUB"), scaled, net.constant(y.dims[-1:]))
    return activated(net, shifted, net.pick("relu", "none", "relu6"))


@block("MUL ADD CONV_2D")
def normalized_input(net: Net) -> Operand:
    """A shift before a padded convolution does not reach the padding, so it cannot be folded."""
    x, shape = image(net, 3), net.pick((3,), (1,))
    scaled = net.mul(x, net.constant(shape, 0.5, 1.5))
    return net.conv(net.add(scaled, net.constant(shape, 0.5, 2)), 8, 3, stride=net.pick(1, 2))


@block("", cases=12)
def padded_window(net: Net) -> Operand:
    """Padding that a window's own cannot stand in for: of channels, of a value, or beside more."""
    x = net.input_holding(net.arrays.uniform(-3, 0.5, (1, 7, 8, 4)))
    spatial = [[net.between(0, 2), net.between(1, 2)] for _ in "hw"]
    paddings = [[0, 0], *spatial, net.pick([0, 0], [0, 0], [0, 0], [1, 3])]
    match net.pick("zeros", "value", "zeros", "mirror"):
        case "zeros":
            padded = net.apply("PAD", x=x, paddings=paddings)
        case "value":
            value = x.data.min().item()
            padded = net.apply("PAD_V2", x=x, paddings=paddings, value=value)
        case _:
            padded = net.apply("MIRROR_PAD", x=x, paddings=paddings, mode=net.pick(0, 1))
    padding, stride = net.pick("VALID", "VALID", "SAME"), net.pick(1, 2)
    match net.pick("conv", "MAX", "depthwise", "AVERAGE", "conv"):
        case "conv":
            return net.conv(padded, 8, 3, padding=padding, stride=stride)
        case "depthwise":
            return net.depthwise(padded, 3, padding=padding, stride=stride)
        case pool:
            return net.pool(pool, padded, 3, stride, padding)


@block("CONV_2D CONCATENATION", cases=5)
def inception(net: Net) -> Operand:
    """Layers that read one tensor may be merged, and may write straight into the joined one."""
    x = image(net, 8)
    branches = [
        net.conv(x, units, kernel, net.random.choice(("relu", "none", "relu6")))
        for units, kernel in ((8, 1), (net.pick(3, 8, 6), 1), (4, 3))
    ]
    joined = net.join([*branches, x] if net.flag() else branches)
    return net.conv(joined, 8) if net.flag() else net.apply("RELU", x=joined)


@block("CONV_2D", cases=2)
def cascade(net: Net) -> Operand:
    """Too large for a chip's own memory, so it is run in stripes, which overlap at each layer."""
    first = net.conv(net.input(1, 131, 90, 3), 24, 3, "relu")
    second = net.conv(first, 8, 3, "relu6", stride=net.pick(2, 1))
    third = net.conv(second, 8, net.pick(5, 3))
    with suppress(Refused):
        third = net.add(net.depthwise(third), second)
        third = net.pool("MAX", third, 3, 2)
    return third


@block("CONV_2D MAX_POOL_2D CONCATENATION")
def u_net(net: Net) -> Operand:
    """Tensors that live long, beside later ones of the same size."""
    top = net.conv(net.input(1, 8, 12, 4), 4, 3, "relu")
    middle = net.conv(net.pool("MAX", top, 2, 2), 8, 1)
    bottom = net.conv(net.pool("MAX", middle, 2, 2), 8, 1)
    resize = net.pick("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR")
    for skipped in (middle, top):
        enlarged = net.apply(resize, x=bottom, size=skipped.dims[1:3])
        bottom = net.conv(net.join([enlarged, skipped]), 4, 1)
    return bottom


@block("CONV_2D FULLY_CONNECTED", cases=5)
def classifier(net: Net) -> Operand:
    """A driver that keeps images in a layout of its own has to flatten them in the model's."""
    x = net.conv(net.input(net.pick(1, 2), 3, 4, 4), net.pick(5, 8), 3, "relu")
    batches = x.dims[0]
    match net.pick("flatten", "mean", "implicit", "channels first"):
        case "mean":
            x = net.apply("MEAN", x=x, axes=(1, 2))
        case "flatten":
            x = net.reshape(x, batches, -1)
        case "channels first":
            x = net.reshape(net.transpose(x, 0, 3, 1, 2), batches, -1)
    weights, bias = net.weights(x, (10, x.size // batches))
    logits = net.apply("FULLY_CONNECTED", x=x, weights=weights, bias=bias)
    return net.apply("SOFTMAX", x=logits) if net.flag() else logits


@block("CONV_2D RESHAPE CONCATENATION")
def detection_head(net: Net) -> list[Operand]:
    maps = [net.input(1, side, side, 8) for side in (5, 3, 1)]
    boxes, scores = ([net.reshape(net.conv(x, 3 * n), 1, -1, n) for x in maps] for n in (4, 5))
    return [net.join(scores, 1), net.join(boxes, 1)]


@block("RESHAPE TRANSPOSE")
def shuffle(net: Net) -> Operand:
    x = image(net, 12)
    groups = net.pick(2, 3, 4)
    if net.flag():
        split = net.transpose(net.reshape(x, x.dims[0], -1, groups, 12 // groups), 0, 1, 3, 2)
    else:
        # The same operations, which are no shuffle of channels.
        split = net.transpose(net.reshape(x, x.dims[0], -1, groups, 12 // groups), 0, 2, 1, 3)
    return net.reshape(split, *x.dims)


@block("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def atrous(net: Net) -> Operand:
    """How TensorFlow writes a dilated convolution."""
    x, block_shape = net.input(1, 6, 12, 4), net.pick((2, 2), (2, 3), (3, 3))
    paddings = [[size, size] for size in block_shape]
    spread = net.apply("SPACE_TO_BATCH_ND", x=x, block_shape=block_shape, paddings=paddings)
    layer = net.depthwise if net.flag() else lambda x, *rest, **more: net.conv(x, 4, *rest, **more)
    filtered = layer(spread, 3, net.pick("none", "relu"), padding=net.pick("VALID", "SAME"))
    return net.apply("BATCH_TO_SPACE_ND", x=filtered, block_shape=block_shape)


@block("CONV_2D", cases=10)
def layer_then_any(net: Net) -> Operand:
    """What follows a convolution may be done in the layout and the buffer that it left."""
    y = net.conv(image(net, 4), 12, net.pick(1, 3), net.pick("none", "none", "relu"))
    match net.pick(*range(10)):
        case 0:
            y = net.apply("DEPTH_TO_SPACE", x=y, block_size=2)
        case 1:
            y = net.apply("SOFTMAX", x=y, axis=net.pick(-1, 1, 2))
        case 2:
            y = net.apply("SLICE", x=y, begin=(0, 1, 2, 3), size=(-1, 4, 3, 6))
        case 3:
            y = net.apply_for_all("SPLIT", x=y, axis=3, num_splits=2)[1]
        case 4:
            y = net.apply("PAD", x=y, paddings=((0, 0), (1, 0), (0, 2), (1, 3)))
        case 5:
            y = net.apply("PRELU", x=y, alpha=net.constant(net.pick((12,), (1,)), -1, 2))
        case 6:
            y = net.apply("HARD_SWISH", x=y)
        case 7:
            y = net.apply("TANH", x=y)
        case 8:
            y = net.pool(net.pick("MAX", "AVERAGE"), net.apply("RELU", x=y), 2, 2)
        case _:
            y = net.transpose(y, 0, 2, 1, 3)
    return net.conv(y, 4)
