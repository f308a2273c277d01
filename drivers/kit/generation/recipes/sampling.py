"""Recipes for hashing and sampling."""

from __future__ import annotations

from drivers.kit.generation.draw import Draw
from drivers.kit.generation.recipes import Arguments, recipe
from hal import OperandType

_SAMPLES = 15_000
"""So many that the tolerance on a class's share is six standard deviations."""


@recipe("LSH_PROJECTION")
def lsh_projection(draw: Draw) -> Arguments:
    rows = draw.between(3, 6)
    x = draw.holding(draw.arrays.integers(0, 99_999, (rows, 2)), OperandType.TENSOR_INT32)
    weights = draw.holding(draw.arrays.uniform(0.1, 1, rows))
    return {
        "seeds": draw.holding(draw.arrays.uniform(-1, 1, (draw.between(3, 5), draw.between(2, 6)))),
        "x": draw.feed(x),
        "weights": draw.pick(weights, None),
        "projection": draw.pick("dense", "sparse", "sparse_deprecated"),
    }


@recipe("RANDOM_MULTINOMIAL", cases=2)
def multinomial(draw: Draw) -> Arguments:
    logits = draw.main_holding(draw.arrays.uniform(-2, 2, (2, draw.between(3, 6))))
    seeds = draw.holding(draw.arrays.integers(1, 1000, 2), OperandType.TENSOR_INT32)
    return {"logits": logits, "samples": _SAMPLES, "seeds": seeds}
