"""Random operands for one-layer `.tflite` files, in each number format."""

import math

import numpy as np

from tests.support.litert import Tensor, random_tensor

EIGHT_BIT = ["uint8", "int8", "int8 per channel"]
FORMATS = ["float32", *EIGHT_BIT, "int16 per channel", "hybrid", "hybrid per channel"]
ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]


def random_image(rng, shape, dtype):
    """An input whose real values reach about ±2."""
    if dtype == "float32":
        return random_tensor(rng, shape)
    return random_tensor(rng, shape, dtype, **_quantization(rng, dtype, reach=2))


def layer_tensors(rng, format, x_shape, weights_shape, output_shape, *, axis=0, bias_dtype=None):
    """`[x, weights, bias]` and the output, scaled so that few results saturate."""
    kind = format.split()[0]
    x = random_image(rng, x_shape, "float32" if kind == "hybrid" else kind)
    channels = weights_shape[axis]
    weights = _weights(rng, format, weights_shape, axis)
    if x.scale is None:
        bias = random_tensor(rng, (channels,), constant=True)
        return [x, weights, bias], Tensor("float32", output_shape)

    scale = np.float32(x.scale) * np.float32(weights.scale)
    bias_dtype = bias_dtype or ("int64" if kind == "int16" else "int32")
    bias = random_tensor(rng, (channels,), bias_dtype, scale=scale, constant=True)
    return [x, weights, bias], Tensor(kind, output_shape, **_quantization(rng, kind, reach=4))


def _weights(rng, format, shape, axis):
    reach = 2 / math.sqrt(math.prod(shape) / shape[axis])
    if format == "float32":
        return random_tensor(rng, shape, low=-reach, high=reach, constant=True)
    if format == "uint8":
        return random_tensor(rng, shape, format, constant=True, **_quantization(rng, format, reach))
    scale = reach / 127 * rng.uniform(0.5, 1.5, shape[axis] if "per channel" in format else None)
    return random_tensor(rng, shape, "int8", low=-127, scale=scale, axis=axis, constant=True)


def _quantization(rng, dtype, reach):
    limits = np.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    return {
        "scale": 2 * reach / (limits.max - limits.min) * rng.uniform(0.8, 1.2),
        "zero_point": 0 if dtype == "int16" else middle + int(rng.integers(-30, 30)),
    }


def output_length(length, extent, stride, padding):
    return math.ceil((length if padding == "SAME" else length - extent + 1) / stride)
