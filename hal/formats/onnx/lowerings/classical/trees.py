"""Ensembles of decision trees. All rows go down all trees together, by a lookup for each level."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hal.formats.onnx.drafting import Tensor, concatenate, elementwise, gather, reduce, require
from hal.formats.onnx.lowerings.classical.scores import (
    ML,
    best_label,
    for_both_classes,
    labels_of,
    numbers,
    rows_of,
    transformed,
)
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.shapes import positions
from hal.model import Array

_HOLDS = {
    "BRANCH_LEQ": (True, True, False, False),
    "BRANCH_LT": (True, False, False, False),
    "BRANCH_GTE": (False, True, True, False),
    "BRANCH_GT": (False, False, True, False),
    "BRANCH_EQ": (False, True, False, False),
    "BRANCH_NEQ": (True, False, True, True),
}
"""For a feature that is below the threshold, at it, above it, or NaN."""
_OUTCOMES = 4
_LEAF = "LEAF"
_MAX_DEPTH = 1_000
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_AGGREGATES = {"AVERAGE": "MEAN", "SUM": "REDUCE_SUM", "MIN": "REDUCE_MIN", "MAX": "REDUCE_MAX"}


@dataclass(frozen=True)
class _Forest:
    """All but `roots` have a row for each node."""

    roots: Array
    features: Array
    thresholds: Array
    children: Array
    """The next node for each outcome. That of a leaf is itself."""
    weights: Array
    """What a leaf gives to each target."""

    @property
    def depth(self) -> int:
        reached = self.roots
        for level in range(_MAX_DEPTH):
            following = self.children[reached]
            if (following == reached[:, None]).all():
                return level
            reached = np.unique(following)
        raise ValueError(f"a tree has a cycle, or over {_MAX_DEPTH:,} levels")

    def scores(self, x: Tensor, aggregate: str = "SUM") -> Tensor:
        count, width = x.dims
        is_inside = (self.features >= 0) & (self.features < width)
        require(is_inside.all(), f"it reads a feature that is not among its input's {width}")
        features, children, at = (
            Tensor.constant(x.draft, table, np.int32)
            for table in (self.features, self.children.ravel(), self.roots[None])
        )
        flat, starts = x.reshaped([-1]), positions(count)[:, None] * width
        thresholds = x.like(self.thresholds)
        for _ in range(max(self.depth, 1)):
            value, limit = (
                gather(flat, gather(features, at, 0) + starts, 0),
                gather(thresholds, at, 0),
            )
            is_below, is_at_most, is_number = (
                elementwise(name, value, other).cast(np.int32)
                for name, other in (("LESS", limit), ("LESS_EQUAL", limit), ("EQUAL", value))
            )
            outcome = (_OUTCOMES - 1) - is_below - is_at_most - is_number
            at = gather(children, at * _OUTCOMES + outcome, 0)
        return reduce(_AGGREGATES[aggregate], gather(x.like(self.weights), at, 0), [1], keep=False)


def _children(node: Node, modes: list[str], if_true: Array, if_false: Array) -> Array:
    for mode in set(modes) - _HOLDS.keys():
        require(mode == _LEAF, f"the mode {mode} is not implemented")
    holds = np.array([_HOLDS.get(mode, (False,) * _OUTCOMES) for mode in modes])
    if node.get("nodes_missing_value_tracks_true"):
        holds[:, -1] |= numbers(node, "nodes_missing_value_tracks_true", bool)
    node.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    return np.where(holds, if_true[:, None], if_false[:, None])


def _weights(
    node: Node, shape: tuple[int, int], leaves: Any, targets: Array, given: Array
) -> Array:
    require(((targets >= 0) & (targets < shape[1])).all(), "a weight is for no class or target")
    node.draft.count_bytes(8 * shape[0] * shape[1])
    weights = np.zeros(shape)
    np.add.at(weights, (leaves, targets), given)
    return weights


def _numbered_forest(node: Node, prefix: str, count: int) -> _Forest:
    """The older form, in which a node is known by its tree's number and its own."""
    trees, modes = node["nodes_treeids"], node["nodes_modes"]
    keys = list(zip(trees, node["nodes_nodeids"], strict=True))
    rows = {key: row for row, key in enumerate(keys)}
    require(len(rows) == len(keys) == len(modes), "its nodes' numbers and modes do not match")
    is_leaf = np.array(modes) == _LEAF

    def found(tree_ids: list[int], node_ids: list[int]) -> Array:
        return np.array([rows.get(key, -1) for key in zip(tree_ids, node_ids, strict=True)], int)

    if_true, if_false = (
        np.where(is_leaf, range(len(keys)), found(trees, node[f"nodes_{side}nodeids"]))
        for side in ("true", "false")
    )
    leaves = found(node[f"{prefix}_treeids"], node[f"{prefix}_nodeids"])
    require(min(*map(min, (if_true, if_false, leaves))) >= 0, "it refers to a node that it lacks")
    targets, given = numbers(node, f"{prefix}_ids", int), numbers(node, f"{prefix}_weights", float)
    return _Forest(
        np.unique(trees, return_index=True)[1],
        np.where(is_leaf, 0, node["nodes_featureids"]),
        numbers(node, "nodes_values", float).reshape(len(keys)),
        _children(node, modes, if_true, if_false),
        _weights(node, (len(keys), count), leaves, targets, given),
    )


def _input(node: Node) -> Tensor:
    return rows_of(node.x, np.float64 if node.x.dtype == np.float64 else np.float32)


def _plus_base(node: Node, scores: Tensor) -> Tensor:
    base = numbers(node, "base_values", float)
    require(base.size in (0, scores.length(1)), f"it cannot have {base.size} base values")
    return scores + base if base.size else scores


def _aggregate(name: str, count: int) -> str:
    require(name in ("SUM", "AVERAGE") or count == 1, f"{name} is implemented for one target only")
    return name


@lowering("TreeEnsembleRegressor", domain=ML)
def regressor(node: Node) -> Tensor:
    count = node["n_targets"]
    aggregate = _aggregate(node.choice("aggregate_function", "SUM", *_AGGREGATES), count)
    scores = _plus_base(
        node, _numbered_forest(node, "target", count).scores(_input(node), aggregate)
    )
    if count == 1:
        node.choice("post_transform", "NONE")
    return transformed(scores, node["post_transform"]).cast(np.float32)


@lowering("TreeEnsembleClassifier", domain=ML)
def classifier(node: Node) -> list[Tensor]:
    labels, transform = labels_of(node, "classlabels_int64s"), node["post_transform"]
    is_binary = labels.size == 2
    require(not is_binary or not any(node["class_ids"]), _TWO_CLASSES)
    forest = _numbered_forest(node, "class", 1 if is_binary else labels.size)
    scores = _plus_base(node, forest.scores(_input(node)))
    if is_binary and (forest.weights >= 0).all():
        require(transform == "NONE", _TWO_CLASSES)
        scores = concatenate([1 - scores, scores], 1)
    elif is_binary:
        require(transform in ("NONE", "LOGISTIC"), _TWO_CLASSES)
        scores = for_both_classes(scores)
    return [best_label(node, labels, scores), transformed(scores, transform).cast(np.float32)]


_TWO_CLASSES = "ONNX leaves open what this form gives for two classes"


@lowering("TreeEnsemble", domain=ML)
def ensemble(node: Node) -> Tensor:
    """The leaves are listed apart from the branches, and here follow them."""
    known = dict(enumerate((*_HOLDS, "BRANCH_MEMBER")))
    modes = [known.get(mode, str(mode)) for mode in node["nodes_modes"].array.tolist()]
    given, count = numbers(node, "leaf_weights", float), node["n_targets"]
    leaves = len(modes) + np.arange(given.size)
    if_true, if_false = (
        numbers(node, f"nodes_{side}nodeids", int)
        + len(modes) * numbers(node, f"nodes_{side}leafs", bool)
        for side in ("true", "false")
    )
    roots, total = numbers(node, "tree_roots", int), len(modes) + given.size
    links = np.concatenate([roots, if_true, if_false])
    require(((links >= 0) & (links < total)).all(), "it refers to a node that it lacks")
    forest = _Forest(
        roots,
        np.pad(numbers(node, "nodes_featureids", int).reshape(len(modes)), (0, given.size)),
        np.pad(numbers(node, "nodes_splits", float).reshape(len(modes)), (0, given.size)),
        np.vstack([_children(node, modes, if_true, if_false), np.tile(leaves, (_OUTCOMES, 1)).T]),
        _weights(node, (total, count), leaves, numbers(node, "leaf_targetids", int), given),
    )
    aggregate = _aggregate(dict(enumerate(_AGGREGATES)).get(node["aggregate_function"], "?"), count)
    require(aggregate in _AGGREGATES, "its `aggregate_function` is unknown")
    require(count > 1 or not node["post_transform"], "it has a transform for its one target")
    require(node["post_transform"] in range(len(_TRANSFORMS)), "its `post_transform` is unknown")
    scores = forest.scores(_input(node), aggregate)
    return transformed(scores, _TRANSFORMS[node["post_transform"]]).cast(node.x.dtype)
