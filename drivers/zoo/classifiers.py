"""The classifiers. Each gives a probability for each class."""

from collections.abc import Callable, Sequence

from drivers.zoo.layers import LINEAR, RELU, RELU6, RESIDUAL, Network, Response, Tensor
from drivers.zoo.moments import Moments
from hal import FusedActivation, Operand

IMAGENET_CLASSES = 1000
# Wide enough for a few classes to stand out after the softmax, even in 8 bits.
LOGITS = Response(Moments(0, 9))


def mobilenet_v1(net: Network) -> list[Operand]:
    """Howard et al. (2017), with a width multiplier of 1."""
    features = mobilenet_v1_features(net, net.input(224, 224, 3))
    return _convolutional_head(net, features[-1])


def mobilenet_v1_features(net: Network, image: Tensor) -> list[Tensor]:
    """The output of each of the five stages."""
    x = net.conv(image, 32, RELU6, size=3, stride=2)
    features = []
    stages = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
    for channels, blocks, first_stride in stages:
        for stride in _strides(blocks, first_stride):
            x = net.conv(net.depthwise(x, RELU6, stride), channels, RELU6)
        features.append(x)
    return features


def mobilenet_v2(net: Network) -> list[Operand]:
    """Sandler et al. (2018), with a width multiplier of 1."""
    x = net.conv(net.input(224, 224, 3), 32, RELU6, size=3, stride=2)
    x = net.conv(net.depthwise(x, RELU6), 16, LINEAR)
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for channels, blocks, first_stride in stages:
        for stride in _strides(blocks, first_stride):
            expanded = net.depthwise(net.conv(x, 6 * x.channels, RELU6), RELU6, stride)
            if channels == x.channels:
                x = net.add(x, net.conv(expanded, channels, RESIDUAL))
            else:
                x = net.conv(expanded, channels, LINEAR)
    return _convolutional_head(net, net.conv(x, 1280, RELU6))


def resnet18(net: Network) -> list[Operand]:
    """He et al. (2015)."""

    def branch(x: Tensor, width: int, stride: int) -> Tensor:
        return net.conv(net.conv(x, width, RELU, size=3, stride=stride), width, RESIDUAL, size=3)

    return _resnet(net, branch, [2, 2, 2, 2])


def resnet50(net: Network) -> list[Operand]:
    """He et al. (2015), as "v1.5": a bottleneck's stride is in its 3 x 3 convolution."""

    def branch(x: Tensor, width: int, stride: int) -> Tensor:
        narrowed = net.conv(net.conv(x, width, RELU), width, RELU, size=3, stride=stride)
        return net.conv(narrowed, 4 * width, RESIDUAL)

    return _resnet(net, branch, [3, 4, 6, 3])


def kws(net: Network) -> list[Operand]:
    """MLPerf Tiny's keyword spotter, a DS-CNN on 49 frames of 10 coefficients."""
    x = net.conv(net.input(49, 10, 1), 64, RELU, size=(10, 4), stride=2)
    for _ in range(4):
        x = net.conv(net.depthwise(x, RELU), 64, RELU)
    return _dense_head(net, x, 12)


def _resnet(
    net: Network, branch: Callable[[Tensor, int, int], Tensor], blocks_by_stage: Sequence[int]
) -> list[Operand]:
    x = net.max_pool(net.conv(net.input(224, 224, 3), 64, RELU, size=7, stride=2))
    for stage, blocks in enumerate(blocks_by_stage):
        for stride in _strides(blocks, 2 if stage else 1):
            residual = branch(x, 64 * 2**stage, stride)
            if residual.dims != x.dims:
                x = net.conv(x, residual.channels, Response(RELU.sums), stride=stride)
            x = net.add(x, residual, FusedActivation.RELU)
    return _dense_head(net, x, IMAGENET_CLASSES)


def _strides(blocks: int, first: int) -> list[int]:
    return [first] + [1] * (blocks - 1)


def _convolutional_head(net: Network, x: Tensor) -> list[Operand]:
    logits = net.conv(net.global_average(x), IMAGENET_CLASSES, LOGITS)
    return [net.builder.softmax(net.reshape(logits, 1, -1).operand)]


def _dense_head(net: Network, x: Tensor, classes: int) -> list[Operand]:
    logits = net.dense(net.reshape(net.global_average(x), 1, -1), classes, LOGITS)
    return [net.builder.softmax(logits.operand)]
