"""Generated models of one kind of operation each, which between them exercise every term."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hal import Model, ModelBuilder, OperandType
from sim.calibration.layer_lists import layer_model
from sim.calibration.layers import Layer, add_input, add_layer

_TYPES = {
    "float32": OperandType.TENSOR_FLOAT32,
    "uint8": OperandType.TENSOR_QUANT8_ASYMM,
    "int8": OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
}
# Sides and channel counts, from a keyword spotter's to a classifier's, and not all of them round.
_IMAGES = ((4, 8), (12, 24), (8, 256), (28, 72), (64, 16), (56, 128))
_REPEATS = 32
_MAX_REPEATED = 4096
_MATRICES = ((1, 32, 32), (1, 640, 128), (1, 1280, 1000), (64, 256, 256))
_PRODUCTS = ((16, 16, 16), (48, 48, 48), (4, 192, 192))


def probe_loaders() -> dict[str, Callable[[], Model]]:
    """Functions that build the models, by names that say what each is."""
    loaders: dict[str, Callable[[], Model]] = {}
    for type_name, dtype in _TYPES.items():
        for layer in _layers(dtype):
            sizes = (layer.input_shape, layer.kernel, layer.output_shape)
            shapes = " ".join("x".join(map(str, shape)) for shape in sizes)
            name = f"{layer.type} {type_name} {shapes}"
            input_shapes = [layer.input_shape] * len(layer.inputs)
            loaders[name] = partial(layer_model, layer, input_shapes, dtype)
            is_small = math.prod(layer.input_shape) <= _MAX_REPEATED
            if is_small and layer.input_shape == layer.output_shape:
                loaders[f"{name}, {_REPEATS} times"] = partial(_repeated, layer, dtype)
    return loaders


def _repeated(layer: Layer, dtype: OperandType) -> Model:
    """Only such a chain tells the overhead of an operation from that of an invocation."""
    builder = ModelBuilder(layer.type)
    x = add_input(builder, layer.input_shape, dtype)
    for _ in range(_REPEATS):
        x = add_layer(builder, layer, [x] * len(layer.inputs))
    return builder.build(x)


def _layers(dtype: OperandType) -> Iterator[Layer]:
    for side, channels in _IMAGES:
        yield from _image_layers(side, channels)
    for side in (32, 128):
        yield _layer("CONV_2D", (1, side, side, 3), (1, side, side, 16), kernel=(3, 3))
    for rows, inputs, units in _MATRICES:
        yield _layer("FULLY_CONNECTED", (rows, inputs), (rows, units))
        yield _layer("SOFTMAX", (rows, units), (rows, units))
    if dtype is not OperandType.TENSOR_QUANT8_ASYMM:
        for shape in _PRODUCTS:
            yield _layer("BATCH_MATMUL", shape, shape, inputs=(-1, -1))


def _image_layers(side: int, channels: int) -> list[Layer]:
    image = (1, side, side, channels)
    halved = (1, side // 2, side // 2, channels)
    doubled = (1, side, side, 2 * channels)
    return [
        _layer("CONV_2D", image, image, kernel=(3, 3)),
        _layer("CONV_2D", image, doubled),
        _layer("CONV_2D", doubled, image),
        _layer("GROUPED_CONV_2D", image, image, kernel=(3, 3), groups=2),
        _layer("DEPTHWISE_CONV_2D", image, image, kernel=(3, 3)),
        _layer("DEPTHWISE_CONV_2D", image, halved, kernel=(3, 3), stride=(2, 2)),
        _layer("MAX_POOL_2D", image, halved, kernel=(3, 3), stride=(2, 2)),
        _layer("AVERAGE_POOL_2D", image, halved, kernel=(2, 2), stride=(2, 2)),
        _layer("RESIZE_BILINEAR", halved, image),
        _layer("ADD", image, image, inputs=(-1, -1)),
        _layer("MUL", image, image),
        _layer("LOGISTIC", image, image),
        _layer("HARD_SWISH", image, image),
        _layer("MEAN", image, (1, 1, 1, channels)),
        _layer("CONCATENATION", image, doubled, inputs=(-1, -1)),
        _layer("TRANSPOSE", image, (1, channels, side, side)),
        _layer("PAD", image, (1, side + 2, side + 2, channels)),
    ]


def _layer(type: str, before: tuple[int, ...], after: tuple[int, ...], **fields: Any) -> Layer:
    return Layer(type=type, input_shape=before, output_shape=after, **fields)
