"""Preparing features."""

import numpy as np

from hal.formats.onnx.drafting import (
    Tensor,
    concatenate,
    elementwise,
    gather,
    reduce,
    require,
    select,
)
from hal.formats.onnx.lowerings.classical.scores import ML, NO_STRINGS, numbers, rows_of
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.reductions import norm


@lowering("Scaler", domain=ML)
def scaler(node: Node) -> Tensor:
    x = node.x if node.x.dtype == np.float64 else node.x.cast(np.float32)
    return ((x - x.like(node["offset"])) * x.like(node["scale"])).cast(np.float32)


@lowering("Normalizer", domain=ML)
def normalizer(node: Node) -> Tensor:
    x, kind = node.x.cast(np.float32), node.choice("norm", "MAX", "L1", "L2")
    if kind == "MAX":
        length = reduce("REDUCE_MAX", x, [-1])
    else:
        length = norm(x, int(kind[1]), lambda powers: reduce("REDUCE_SUM", powers, [-1]))
    return x / select(elementwise("EQUAL", length, x.like(0)), x.like(1), length)


@lowering("Binarizer", domain=ML)
def binarizer(node: Node) -> Tensor:
    x = node.x
    return (x.cast(np.result_type(x.dtype, np.float32)) > float(node["threshold"])).cast(x.dtype)


@lowering("Imputer", domain=ML)
def imputer(node: Node) -> Tensor:
    x, kind = node.x, "float" if node.x.dtype.kind == "f" else "int64"
    node.ignore("replaced_value_float", "replaced_value_int64")
    is_missing = _matches(x, x.like(node[f"replaced_value_{kind}"]))
    return select(is_missing, x.like(node[f"imputed_value_{kind}s"]), x)


def _matches(x: Tensor, keys: Tensor) -> Tensor:
    """NaN matches NaN."""
    is_equal = elementwise("EQUAL", x, keys)
    if x.dtype.kind != "f" or not np.isnan(keys.array).any():
        return is_equal
    both = elementwise("LOGICAL_AND", *(elementwise("NOT_EQUAL", t, t) for t in (x, keys)))
    return elementwise("LOGICAL_OR", is_equal, both)


@lowering("ArrayFeatureExtractor", domain=ML)
def extractor(node: Node) -> Tensor:
    x, indices = node.inputs()
    return gather(x if x.rank > 1 else x.unsqueezed(0), indices.reshaped([-1]), -1)


@lowering("FeatureVectorizer", domain=ML)
def vectorizer(node: Node) -> Tensor:
    parts = [rows_of(x) for x in node.inputs()]
    widths = [part.length(1) for part in parts]
    require(node["inputdimensions"] == widths, f"`inputdimensions` is not its inputs' {widths}")
    return concatenate(parts, 1)


@lowering("OneHotEncoder", domain=ML)
def one_hot_encoder(node: Node) -> Tensor:
    require(not node.get("cats_strings"), NO_STRINGS)
    is_hot = _matches(node.x.cast(np.int64).unsqueezed(-1), node.constant(node["cats_int64s"]))
    if not node["zeros"]:
        # A row without a category asks for an element that there is not, and so fails.
        is_unknown = 1 - reduce("REDUCE_ANY", is_hot, [-1]).cast(np.int32)
        return is_hot.cast(np.float32) * gather(node.constant([1], np.float32), is_unknown, 0)
    return is_hot.cast(np.float32)


@lowering("LabelEncoder", domain=ML)
def label_encoder(node: Node) -> Tensor:
    keys, values = _listed(node, "keys"), _listed(node, "values")
    require(keys.dims == values.dims, "its keys and values differ in number")
    node.ignore("default_string", "default_int64", "default_float")
    name = "default_float" if values.dtype.kind == "f" else "default_int64"
    default = node.get("default_tensor") or values.like([node[name]])
    is_key = _matches(node.x.unsqueezed(-1), keys).cast(np.int32)
    # The last of equal keys wins, and position 0 is the default's.
    position = reduce("REDUCE_MAX", is_key * np.arange(1, keys.size + 1), [-1], keep=False)
    return gather(concatenate([default.reshaped([1]), values], 0), position, 0)


def _listed(node: Node, what: str) -> Tensor:
    for suffix, dtype in (("int64s", np.int64), ("floats", np.float32)):
        if node.get(f"{what}_{suffix}"):
            return node.constant(numbers(node, f"{what}_{suffix}", dtype))
    tensor: Tensor = node.get(f"{what}_tensor")
    require(tensor, NO_STRINGS)
    return tensor
