"""Experimental operations that ONNX withdrew, which files of opsets 7 to 9 still hold."""

from hal.formats.onnx.drafting import Tensor, require, take_slices
from hal.formats.onnx.lowerings.node import Node, lowering

_SCALED = {"ScaledTanh": "Tanh", "ParametricSoftplus": "Softplus"}

OUTSIDE_THE_STANDARD = frozenset(
    {"Affine", "Crop", "ImageScaler", "Scale", *_SCALED, "SimplifiedLayerNormalization"}
)
"""Their domain is ONNX's, but only ONNX Runtime defines them."""


@lowering("Affine")
def affine(node: Node) -> Tensor:
    return node.x * float(node.get("alpha", 1.0)) + float(node.get("beta", 0.0))


@lowering("Scale", "ImageScaler")
def scale(node: Node) -> Tensor:
    scaled, bias = node.x * float(node.get("scale", 1.0)), node.get("bias")
    return scaled + scaled.like(bias).reshaped((-1, 1, 1)) if bias else scaled


@lowering(*_SCALED)
def scaled_activation(node: Node) -> Tensor:
    alpha, beta = (float(node.get(name, 1.0)) for name in ("alpha", "beta"))
    return node.op(_SCALED[node.op_type], node.x * beta) * alpha


@lowering("Crop")
def crop(node: Node) -> Tensor:
    x, border, sizes = node.x, node["border"], node.get("scale")
    require(isinstance(border, list) and min(border) >= 0, f"`border` cannot be {border}")
    left, top, right, bottom = border
    height, width = sizes or (x.length(2) - top - bottom, x.length(3) - left - right)
    fits = 0 <= height <= x.length(2) - top and 0 <= width <= x.length(3) - left
    require(fits, "it cuts outside its input")
    return take_slices(x, {2: slice(top, top + height), 3: slice(left, left + width)})
