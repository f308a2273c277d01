"""Recipes for operations that combine or rank the elements along axes."""

from __future__ import annotations

import math

import numpy as np

from drivers.kit.generation.draw import Draw, in_layout, real
from drivers.kit.generation.recipes import Arguments, Stress, quantized_stress_of, recipe
from hal.model import Shape
from hal.operations import OutputRequest


def some_axes(draw: Draw, shape: Shape) -> tuple[list[int], int]:
    """Some axes, in any order and perhaps repeated, and how many elements they span."""
    rank = len(shape)
    most = max(rank - 1, 1) if draw.chance(0.8) else rank
    axes = draw.random.sample(range(rank), draw.between(1, most))
    if draw.plain:
        axes = [1, 2] if rank == 4 else sorted(axes)
    count = math.prod(shape[axis] for axis in axes)
    if not draw.plain:
        if draw.chance(0.3):
            axes.append(axes[0])
        axes = [axis - rank if draw.chance(0.4) else axis for axis in axes]
    return axes, count


@recipe("MEAN", "REDUCE_SUM", cases=12, stresses=(Stress.DEEP,))
def summing(draw: Draw) -> Arguments:
    if quantized_stress_of(draw) is Stress.DEEP:
        # A whole image, whose 8-bit sum needs more than 16 bits.
        height, width = draw.between(23, 26), draw.between(23, 26)
        x = draw.main_near_limits((1, height, width, draw.between(3, 9)), channel_axis=3)
        axes, count = [1, 2], height * width
    else:
        shape = draw.shape()
        axes, count = some_axes(draw, shape)
        x = draw.main(shape, coarse=draw.half or count > 32, bits=12)
    if draw.quantized and draw.declaration.name.endswith("SUM"):
        draw.outputs = OutputRequest(scale=x.scale * count, zero_point=x.zero_point)
    return {"x": x, "axes": axes, "keep_dims": draw.flag()}


@recipe("REDUCE_MAX", "REDUCE_MIN", cases=12)
def extreme(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(), lopsided=True)
    return {"x": x, "axes": some_axes(draw, x.dims)[0], "keep_dims": draw.flag()}


@recipe("REDUCE_PROD", cases=12)
def product(draw: Draw) -> Arguments:
    shape = draw.shape()
    axes, count = some_axes(draw, shape)
    # Mostly ones, so that no order of multiplying overflows.
    factors = draw.arrays.choice([-1.5, -1, 0.5, 1.25, 2] if draw.is_float else [-1, 2], shape)
    values = np.where(draw.arrays.random(shape) < (4 if draw.is_float else 1) / count, factors, 1)
    return {"x": draw.main_holding(values), "axes": axes, "keep_dims": draw.flag()}


@recipe("REDUCE_ANY", "REDUCE_ALL", cases=12)
def logical(draw: Draw) -> Arguments:
    shape = draw.shape()
    axes, count = some_axes(draw, shape)
    # So few that about half of the results have one.
    deciding = draw.arrays.random(shape) < 1 - 0.5 ** (1 / count)
    x = draw.main_holding(deciding ^ draw.declaration.name.endswith("ALL"))
    return {"x": x, "axes": axes, "keep_dims": draw.flag()}


@recipe("ARGMAX", "ARGMIN", "TENSORFLOW_MAX_EX")
def position(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(), coarse=draw.flag(), lopsided=True)
    return {"x": x, "axis": draw.axis(len(x.dims))}


@recipe("litert.CUMSUM")
def running_sum(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(), coarse=True, bits=12)
    flags = {"exclusive": draw.flag(), "reverse": draw.flag()}
    return {"x": x, "axis": draw.axis(len(x.dims))} | flags


@recipe("litert.ADD_N")
def many_terms(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(), coarse=True, bits=12)
    others = [draw.partner(x.dims, coarse=True, bits=12) for _ in range(draw.between(1, 3))]
    return {"tensors": [x, *others]}


@recipe("TOPK_V2", "TOPK_V2_EX", "litert.TOPK_V2")
def top_k(draw: Draw) -> Arguments:
    *rows, length = draw.shape()
    length = min(length, 100)
    # NNAPI leaves the order of equal elements open, so there are none.
    ranks = draw.arrays.permuted(np.broadcast_to(np.arange(length), (*rows, length)), axis=-1)
    shift = 0 if draw.dtype.kind == "u" else draw.pick(length // 2, length)
    x = draw.main_holding((ranks - shift) * (0.25 if draw.is_float else 1))
    return {"x": x, "k": draw.pick(1, length, draw.between(1, length))}


def _along_axis(draw: Draw, rank: int) -> Arguments:
    """The optional `axis`, which a plain case leaves out."""
    return {} if draw.plain else {"axis": draw.axis(rank)}


@recipe("SOFTMAX", "LOG_SOFTMAX", cases=12)
def softmax(draw: Draw) -> Arguments:
    shape = draw.shape()
    beta = draw.pick(1.0, 0.5, 1.0, 2.0)
    if draw.quantized and "LOG" in draw.declaration.name:
        beta = 1.0
    if draw.is_float and not draw.given and draw.pick(False, False, True):
        # Rows this far from zero, and from each other, need their own maximum taken off first.
        rows = shape[0] if len(shape) > 1 else 1
        far = draw.arrays.choice([-120, 100], rows).reshape(rows, *[1] * (len(shape) - 1))
        x = draw.main_holding(draw.arrays.integers(-12, 13, shape) / 4 + far)
    else:
        x = draw.main(shape, draw.pick(2, 4), coarse=draw.half)
    arguments: Arguments = {"x": x, "beta": beta} | _along_axis(draw, len(shape))
    # The rounding errors of a longer sum pass float32's tolerance for a logarithm.
    draw.require("LOG" not in draw.declaration.name or shape[arguments.get("axis", -1)] < 300)
    return arguments


@recipe("L2_NORMALIZATION", cases=9)
def l2_normalization(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(), draw.pick(2, 0.5))
    arguments: Arguments = {"x": x} | _along_axis(draw, len(x.dims))
    draw.require(np.linalg.norm(real(x), axis=arguments.get("axis", -1)).min() > 0.02)
    return arguments


@recipe("LOCAL_RESPONSE_NORMALIZATION", cases=9)
def local_response_normalization(draw: Draw) -> Arguments:
    x = draw.main(draw.shape())
    settings = {
        "radius": draw.pick(1, 2, 5, 0),
        "bias": draw.pick(1.0, 2.0, 0.5),
        "alpha": draw.pick(1.0, 0.25, 2.0),
        "beta": draw.pick(0.5, 0.75, 1.0),
    }
    return {"x": x} | settings | _along_axis(draw, len(x.dims))


@recipe("INSTANCE_NORMALIZATION", cases=9)
def instance_normalization(draw: Draw) -> Arguments:
    layout = draw.layout()
    x = draw.main(in_layout(draw.image(3), layout), coarse=draw.half or draw.large)
    settings = {
        "gamma": draw.pick(1.0, 0.5, -1.5),
        "beta": draw.pick(0.0, 0.75, -1.0),
        "epsilon": draw.pick(2**-10, 0.5),
    }
    return {"x": x, "layout": layout} | settings
