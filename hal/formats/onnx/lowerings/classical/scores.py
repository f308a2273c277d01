"""What the predictors share: rows of features go in, and scores and labels come out."""

from typing import Any

import numpy as np

from hal.formats.onnx.drafting import Tensor, along, concatenate, elementwise, gather, require
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.model import Array

ML = "ai.onnx.ml"
NO_STRINGS = "nnhal has no tensors of type string"


def rows_of(x: Tensor, dtype: Any = np.float32) -> Tensor:
    """A vector is one row."""
    require(x.rank in (1, 2), f"its input must be a matrix, and not of rank {x.rank}")
    return (x if x.rank == 2 else x.unsqueezed(0)).cast(dtype)


def numbers(node: Node, name: str, dtype: Any = np.float32) -> Array:
    """A list that may be absent, or be given as a tensor under another name."""
    listed, tensor = node.get(name), node.get(f"{name}_as_tensor")
    require(listed is None or tensor is None, f"it has `{name}` twice")
    given = tensor or listed
    return np.ravel(given.array if isinstance(given, Tensor) else given or []).astype(dtype)


def transformed(scores: Tensor, transform: str) -> Tensor:
    if transform == "LOGISTIC":
        return elementwise("LOGISTIC", scores)
    if transform == "SOFTMAX":
        return along("SOFTMAX", scores, 1)
    require(transform == "NONE", f"the transform {transform} is not implemented")
    return scores


def for_both_classes(margin: Tensor) -> Tensor:
    """The scores of two classes, of which the file computes only the second's."""
    return concatenate([-margin, margin], 1)


def labels_of(node: Node, attribute: str) -> Tensor:
    require(not node.get("classlabels_strings"), f"its labels are text, and {NO_STRINGS}")
    return node.constant(node[attribute], np.int64)


def best_label(node: Node, labels: Tensor, scores: Tensor) -> Tensor:
    """Of equal scores the first wins."""
    misfit = f"it has {labels.size} labels for {scores.length(1)} classes"
    require(labels.size == scores.length(1), misfit)
    return gather(labels, node.op("ArgMax", scores, axis=1, keepdims=0), 0)


@lowering("ZipMap", domain=ML)
def zip_map(node: Node) -> Tensor:
    """Maps are no tensors, and these only put a label to each column."""
    node.ignore("classlabels_int64s", "classlabels_strings")
    node.scope.warn(
        f"`{node.proto.output[0]}` is a matrix with a column for each class, "
        "where the file has a list of maps"
    )
    return node.x
