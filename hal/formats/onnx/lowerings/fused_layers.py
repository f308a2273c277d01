"""The layers that ONNX Runtime's optimiser fuses, taken apart into the standard operations."""

from typing import Any

import numpy as np

from hal.formats.onnx.drafting import Tensor, elementwise, matmul, reduce, require
from hal.formats.onnx.lowerings.convolution import convolved
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.normalization import standardized
from hal.formats.onnx.lowerings.quantization import MICROSOFT
from hal.formats.onnx.lowerings.reductions import widened
from hal.formats.onnx.lowerings.windows import Window

_EPSILON = 1e-12
_ACTIVATIONS = {
    "Relu": (),
    "Tanh": (),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Elu": ("alpha",),
    "LeakyRelu": ("alpha",),
    "ThresholdedRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
}


def plus(x: Tensor, *others: Tensor | None) -> Tensor:
    """The sum of those that are given."""
    return sum(filter(None, others), x)


@lowering("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT)
def gelu(node: Node) -> Tensor:
    x = plus(node.x, node.optional(1))
    return elementwise("litert.GELU", x, approximate=node.op_type == "FastGelu")


@lowering("QuickGelu", domain=MICROSOFT)
def quick_gelu(node: Node) -> Tensor:
    return node.op("Swish", node.x, alpha=float(node.get("alpha", 1.702)))


@lowering("BiasSplitGelu", domain=MICROSOFT)
def bias_split_gelu(node: Node) -> Tensor:
    kept, gate = node.ops("Split", 2, node.x + node.input(1), axis=-1, num_outputs=2)
    return kept * elementwise("litert.GELU", gate)


@lowering("BiasAdd", domain=MICROSOFT)
def bias_add(node: Node) -> Tensor:
    return plus(*node.inputs())


def _normalized(node: Node, x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    return node.op("LayerNormalization", x, scale, bias, epsilon=node.get("epsilon", _EPSILON))


@lowering("SimplifiedLayerNormalization")
def simplified_layer_normalization(node: Node) -> Tensor:
    defaults = {"axis": -1, "epsilon": 1e-5, "stash_type": 1}
    settings: dict[str, Any] = {name: node.get(name, value) for name, value in defaults.items()}
    return node.op("RMSNormalization", *node.inputs(), **settings)


@lowering("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(node: Node) -> list[Tensor | None]:
    require(not (node.wants(1) or node.wants(2)), "its statistics are only for training")
    is_simplified, scale = "Simplified" in node.op_type, node.input(2)
    total = plus(node.x, node.optional(3 if is_simplified else 4), node.input(1))
    if is_simplified:
        result = node.op("RMSNormalization", total, scale, epsilon=node.get("epsilon", _EPSILON))
    else:
        result = _normalized(node, total, scale, node.optional(3))
    return [result, None, None, total]


@lowering("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(node: Node) -> list[Tensor]:
    # It says whether the mask is to be checked.
    node.ignore("mask_index_type")
    words, segments, mask, positions = node.x, node.optional(1), node.optional(7), node.optional(8)
    if positions is None:
        places = node.op("Slice", node.input(3), [0], node.op("Shape", words, start=1), [0])
    else:
        places = node.op("Gather", node.input(3), positions)
    total = node.op("Add", node.op("Gather", node.input(2), words), places)
    if segments is not None:
        total = node.op("Add", total, node.op("Gather", node.input(4), segments))
    counted = node.op("Equal", mask, mask.like(1)) if mask else words < words
    lengths = reduce("REDUCE_SUM", counted.cast(np.int32), [1], keep=False)
    return [_normalized(node, total, node.input(5), node.input(6)), lengths, total]


@lowering("GroupNorm", domain=MICROSOFT)
def group_norm(node: Node) -> Tensor:
    (x, scale, bias), groups = node.inputs(), node["groups"]
    is_last = node.get("channels_last", 1)
    x = x if is_last else x.moved(1, -1)
    require(groups > 0, f"`groups` cannot be {groups}")
    grouped = widened(x).reshaped((x.length(0), -1, groups, x.length(-1) // groups))
    normal = standardized(grouped, (1, 3), node.get("epsilon", 1e-5))[0].reshaped(x.dims)
    result = normal * scale.cast(normal.dtype) + bias.cast(normal.dtype)
    result = (node.op("Swish", result) if node["activation"] else result).cast(x.dtype)
    return result if is_last else result.moved(-1, 1)


def _activated(node: Node, x: Tensor, parameters: list[float]) -> Tensor:
    name = node.get("activation", "")
    if name == "Clip" and len(parameters) == 2:
        return node.op("Clip", x, *map(x.like, parameters))
    require(name in ("", *_ACTIVATIONS), f"the activation `{name}` is not supported")
    return (
        node.op(name, x, **dict(zip(_ACTIVATIONS[name], parameters, strict=False))) if name else x
    )


@lowering("FusedConv", domain=MICROSOFT)
def fused_conv(node: Node) -> Tensor:
    x, weights = node.x, node.input(1)
    window, groups = Window.of(node, x, weights.dims[2:]), node.get("group", 1)
    result = convolved(x, weights, node.optional(2), window, window.pads(node, x), groups)
    return _activated(node, plus(result, node.optional(3)), node.get("activation_params") or [])


@lowering("FusedGemm", domain=MICROSOFT)
def fused_gemm(node: Node) -> Tensor:
    defaults = {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0}
    settings: dict[str, Any] = {name: node.get(name, value) for name, value in defaults.items()}
    result = node.op("Gemm", node.x, node.input(1), node.optional(2), **settings)
    given = (node.get(f"activation_{name}") for name in ("alpha", "beta"))
    return _activated(node, result, [number for number in given if number is not None])


@lowering("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def fused_matmul(node: Node) -> Tensor:
    def operand(x: Tensor, name: str) -> Tensor:
        if node.get(f"transBatch{name}", 0):
            x = x.moved(0, -2)
        return x.moved(-1, -2) if node.get(f"trans{name}", 0) and x.rank > 1 else x

    result, alpha = matmul(*map(operand, node.inputs(), "AB")), node.get("alpha", 1.0)
    return result if alpha == 1 else result * alpha
