"""Linear models and support vector machines."""

from collections.abc import Sequence

import numpy as np

from hal.formats.onnx.drafting import (
    Tensor,
    broadcast_to,
    elementwise,
    gather,
    matmul,
    reduce,
    require,
    select,
)
from hal.formats.onnx.lowerings.activations import clamped
from hal.formats.onnx.lowerings.classical.scores import (
    ML,
    best_label,
    for_both_classes,
    labels_of,
    numbers,
    rows_of,
    transformed,
)
from hal.formats.onnx.lowerings.loops import Loop, Turn, tensors
from hal.formats.onnx.lowerings.node import Node, Value, lowering
from hal.model import Array

_MAX_CLASSES = 256
"""For a machine that compares each pair of classes."""

# The constants of LIBSVM's probabilities.
_LEAST_PROBABILITY = 1e-7
_TOLERANCE = 0.005
_MAX_ROUNDS = 100


def _dense(x: Tensor, weights: Array, count: int, bias: Array) -> Tensor:
    """`weights` has `count` rows."""
    sums = matmul(x, x.like(weights.reshape(count, -1).T))
    require(bias.size in (0, 1, count), f"it has {bias.size} intercepts for {count} scores")
    return sums + bias if bias.size else sums


@lowering("LinearRegressor", domain=ML)
def linear_regressor(node: Node) -> Tensor:
    weights, count = numbers(node, "coefficients"), node["targets"]
    scores = _dense(rows_of(node.x), weights, count, numbers(node, "intercepts"))
    return _regressed(node, scores)


def _regressed(node: Node, scores: Tensor) -> Tensor:
    if scores.length(1) == 1:
        node.choice("post_transform", "NONE")
    return transformed(scores, node["post_transform"])


@lowering("LinearClassifier", domain=ML)
def linear_classifier(node: Node) -> list[Tensor]:
    node.ignore("multi_class")
    labels, bias = labels_of(node, "classlabels_ints"), numbers(node, "intercepts")
    require(bias.size > 1, "ONNX leaves open what one score for two classes gives")
    scores = _dense(rows_of(node.x), numbers(node, "coefficients"), bias.size, bias)
    return [best_label(node, labels, scores), transformed(scores, node["post_transform"])]


def _kernel(node: Node, count: int) -> Tensor:
    """How like each of `count` support vectors each row is."""
    x, vectors = rows_of(node.x), numbers(node, "support_vectors")
    gamma, offset, degree = node.get("kernel_params") or (0, 0, 0)
    kind = node.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")
    if kind == "RBF":
        apart = x.unsqueezed(1) - vectors.reshape(count, -1)
        return elementwise("EXP", reduce("REDUCE_SUM", apart * apart, [2], keep=False) * -gamma)
    products = _dense(x, vectors, count, np.zeros(0))
    if kind == "POLY":
        return node.op("Pow", products * gamma + offset, x.like(degree))
    return elementwise("TANH", products * gamma + offset) if kind == "SIGMOID" else products


@lowering("SVMRegressor", domain=ML)
def svm_regressor(node: Node) -> Tensor:
    count = node["n_supports"]
    if not count:
        node.ignore("kernel_type", "kernel_params")
    likeness = _kernel(node, count) if count else rows_of(node.x)
    scores = _regressed(
        node, _dense(likeness, numbers(node, "coefficients"), 1, numbers(node, "rho"))
    )
    return select(scores > 0, scores.like(1), scores.like(-1)) if node["one_class"] else scores


@lowering("SVMClassifier", domain=ML)
def svm_classifier(node: Node) -> list[Tensor]:
    """Each pair of classes has a margin, which is a vote for the first if it is positive."""
    node.choice("post_transform", "NONE")
    labels, counts = labels_of(node, "classlabels_ints"), node["vectors_per_class"]
    require(1 < len(counts) <= _MAX_CLASSES, f"it needs 2 to {_MAX_CLASSES} classes")
    coefficients = numbers(node, "coefficients").reshape(len(counts) - 1, sum(counts))
    owners = np.repeat(np.arange(len(counts)), counts)
    first, second = np.triu_indices(len(counts), 1)
    node.draft.count_bytes(8 * first.size * owners.size)
    # A vector has a coefficient against each class but its own.
    weights = (owners == first[:, None]) * coefficients[second - 1]
    weights += (owners == second[:, None]) * coefficients[first]
    margins = _dense(_kernel(node, owners.size), weights, first.size, numbers(node, "rho"))

    sides = np.eye(len(counts), dtype=np.float32)
    wins = (margins > 0).cast(np.float32)
    votes = matmul(wins, wins.like(sides[first] - sides[second])) + sides[second].sum(0)
    slopes, offsets = numbers(node, "prob_a"), numbers(node, "prob_b")
    if slopes.size:
        scores = _coupled(node, elementwise("LOGISTIC", margins * -slopes - offsets), len(counts))
    else:
        scores = for_both_classes(margins) if first.size == 1 else margins
    return [best_label(node, labels, votes), scores]


def _coupled(node: Node, pairwise: Tensor, classes: int) -> Tensor:
    """Probabilities from those of each pair, by the second method of Wu, Lin and Weng (2004).

    The method stops well short of converging, so its rounds are taken as they stand.
    """
    pairwise = clamped(pairwise, *map(pairwise.like, (_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))
    pair_of = np.zeros((classes, classes), np.int32)
    pair_of[np.triu_indices(classes, 1)] = range(pairwise.length(1))
    spread = gather(pairwise, node.constant(pair_of + pair_of.T), 1)
    identity, below = np.eye(classes), np.tri(classes, k=-1)
    beats = spread * (below.T - below) + below
    loses = beats.moved(1, 2)
    q = reduce("REDUCE_SUM", loses * loses, [2]) * identity - beats * loses

    def residuals(p: Tensor) -> Tensor:
        qp = reduce("REDUCE_SUM", q * p.unsqueezed(1), [2], keep=False)
        return reduce("REDUCE_SUM", p * qp, [1]) - qp

    def one_round(_: Tensor, __: Tensor, states: Sequence[Value]) -> Turn:
        (p,) = (before,) = tensors(states)
        worst = reduce("REDUCE_MAX", elementwise("ABS", residuals(p)), [1])
        is_open = worst > _TOLERANCE / classes
        for own in identity:
            step = residuals(p) * own / diagonal
            p = (p + step) / (reduce("REDUCE_SUM", step, [1]) + 1)
        goes_on = reduce("REDUCE_ANY", is_open, [0, 1])
        return Turn([select(is_open, p, before)], goes_on=goes_on)

    diagonal = reduce("REDUCE_SUM", q * identity, [2], keep=False)
    start = broadcast_to(q.like(1 / classes), diagonal.dims)
    rounds = Loop(node, one_round, 20 * classes, node.constant(_MAX_ROUNDS), node.constant(True))
    return tensors(rounds.run([start]))[0]
