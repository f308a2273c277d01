"""Recipes for operations that take indices, and for those that make tensors from a description."""

from __future__ import annotations

import numpy as np

from drivers.kit.generation.draw import Draw
from drivers.kit.generation.recipes import Arguments, recipe
from hal import Operand, OperandType
from hal.model import Array, Shape


def _positions(draw: Draw, size: int, shape: Shape) -> Operand:
    """Indices in any order, with repeats, and with the last position among them."""
    values = draw.arrays.integers(0, size, shape)
    values.flat[draw.between(0, values.size - 1)] = size - 1
    return draw.indices(values)


def _coordinates(draw: Draw, shape: Shape, count: int) -> Array:
    """Up to `count` different places in a tensor of `shape`, one in each row."""
    places = draw.arrays.permutation(int(np.prod(shape)))[:count]
    return np.stack(np.unravel_index(places, shape), axis=-1)


@recipe("GATHER", "GATHER_EX", "litert.GATHER", cases=9)
def gather(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(1, max(draw.setting("varied", 3), 3)))
    axis = draw.axis(len(x.dims))
    shape = draw.unless_plain((draw.between(2, 6),), (3,), (2, 3), (1,))
    axis, shape = draw.setting("axis", axis), draw.setting("indices", shape)
    draw.require(axis < len(x.dims))
    return {"x": x, "axis": axis, "indices": _positions(draw, x.dims[axis], shape)}


@recipe("litert.GATHER_ND")
def gather_nd(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    leading = x.dims[: draw.between(1, len(x.dims))]
    return {"x": x, "indices": draw.indices(_coordinates(draw, leading, 5))}


@recipe("EMBEDDING_LOOKUP")
def embedding_lookup(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(2))
    shape = draw.setting("indices", (draw.between(2, 9),))
    return {"indices": _positions(draw, x.dims[0], shape), "x": x}


@recipe("HASHTABLE_LOOKUP")
def hashtable_lookup(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(2))
    keys = np.cumsum(draw.arrays.integers(2, 9, x.dims[0])) - 10
    hits = [keys[0], keys[-1], *draw.arrays.choice(keys, 3)]
    lookups = draw.arrays.permutation([*hits, keys[0] - 1, keys[0] + 1, keys[-1] + 1])
    return {"lookups": draw.indices(lookups), "keys": draw.indices(keys), "x": x}


@recipe("litert.SCATTER_ND")
def scatter_nd(draw: Draw) -> Arguments:
    shape = draw.setting("shape", draw.sizes(draw.between(1, 3)))
    indexed = draw.between(1, len(shape))
    places = _coordinates(draw, shape[:indexed], 4)
    updates = draw.main((len(places), *shape[indexed:]))
    return {"indices": draw.indices(places), "updates": updates, "shape": shape}


@recipe("litert.SPARSE_TO_DENSE")
def sparse_to_dense(draw: Draw) -> Arguments:
    shape = draw.setting("shape", draw.sizes(draw.between(1, 3)))
    places = _coordinates(draw, shape, 4)
    values = draw.main((len(places),))
    arguments = {"indices": draw.indices(places), "shape": shape, "values": values}
    return arguments | {"default_value": draw.tensor((), like=values)}


@recipe("litert.ONE_HOT")
def one_hot(draw: Draw) -> Arguments:
    depth, on_value = draw.setting("depth", draw.between(2, 9)), draw.main(())
    indices = _positions(draw, depth, (2, draw.between(3, 5)))
    values = {"on_value": on_value, "off_value": draw.tensor((), like=on_value)}
    return {"indices": indices, "depth": depth, "axis": draw.pick(-1, 0, 1)} | values


@recipe("litert.SEGMENT_SUM")
def segment_sum(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(), coarse=True, bits=12)
    ids = np.cumsum(draw.arrays.integers(0, 2, x.dims[0]))
    return {"x": x, "segment_ids": Operand(OperandType.TENSOR_INT32, value=ids - ids[0])}


@recipe("FILL", "litert.FILL")
def fill(draw: Draw) -> Arguments:
    shape, value = draw.setting("shape", draw.sizes(draw.pick(1, 2, 3, 4))), draw.main((), 8)
    if not draw.wide:
        scalar_type = OperandType[draw.type.name.removeprefix("TENSOR_")]
        value = draw.maybe_feed(Operand(scalar_type, value=value.data), 0 if draw.plain else 0.5)
    return {"shape": shape, "value": value}


@recipe("litert.RANGE")
def count(draw: Draw) -> Arguments:
    start, step = draw.between(-5, 5), draw.pick(2, -3) / (2 if draw.is_float else 1)
    limit = start + step * draw.setting("count", 6) + np.sign(step)
    numbers = {"start": start, "limit": limit, "delta": step}
    draw.require(draw.given is None)
    return {name: draw.holding(number) for name, number in numbers.items()}


@recipe("litert.BROADCAST_ARGS")
def broadcast_args(draw: Draw) -> Arguments:
    shape = draw.sizes(4)
    other = draw.feed(draw.holding([shape[1], 1, shape[3]]))
    return {"shape": draw.main_holding([shape[0], 1, shape[2], 1]), "other_shape": other}


@recipe("litert.WHERE")
def where(draw: Draw) -> Arguments:
    values = draw.arrays.integers(0, 2, draw.shape())
    return {"x": draw.main_holding(values, (1.0, 0) if draw.quantized else None)}
