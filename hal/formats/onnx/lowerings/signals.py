"""Fourier transforms and noise."""

import zlib

import numpy as np

from hal.formats.onnx.drafting import Tensor, gather, require
from hal.formats.onnx.element_types import dtype_of
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.shapes import positions, require_room

_COMPARISONS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})


@lowering("DFT")
def fourier_transform(node: Node) -> Tensor:
    x, length, given_axis = node.x, node.optional(1), node.optional(2)
    axis = x.axis(given_axis.item() if given_axis else node.get("axis", -2))
    require(axis < x.rank - 1, "its axis cannot be that of the real and imaginary parts")
    inverse, one_sided = node["inverse"], node["onesided"]
    own = 2 * (x.length(axis) - 1) if inverse and one_sided else x.length(axis)
    result = _transformed(x.moved(axis, -2), length.item() if length else own, inverse, one_sided)
    return result.moved(-2, axis)


@lowering("STFT")
def short_time_fourier_transform(node: Node) -> Tensor:
    x, step, window, given = node.x, node.input(1).item(), node.optional(2), node.optional(3)
    length = given.item() if given else window.size if window else x.length(1)
    require(step > 0 and 0 < length <= x.length(1), "its frames do not fit its signal")
    starts = positions((x.length(1) - length) // step + 1) * step
    require_room(starts.size * length)
    signal = x.unsqueezed(2) if x.rank == 2 else x
    frames = gather(signal, node.constant(starts[:, np.newaxis] + positions(length)), 1)
    windowed = frames if window is None else frames * window.unsqueezed(1)
    return _transformed(windowed, length, inverse=False, one_sided=node["onesided"])


def _transformed(x: Tensor, length: int, inverse: bool, one_sided: bool) -> Tensor:
    settings = (length, bool(inverse), bool(one_sided))
    return Tensor(x.draft, x.draft.add("onnx.DFT", x.natural, *settings))


@lowering("MelWeightMatrix")
def mel_weights(node: Node) -> Tensor:
    bands, length, rate, lowest, highest = (each.item() for each in node.inputs())
    require(bands > 0 and length > 0 and rate > 0, "its sizes must be positive")
    require_room(bands * length)
    low, high = 2595 * np.log10(1 + np.array([lowest, highest]) / 700)
    hertz = 700 * (10 ** ((low + positions(bands + 2) * (high - low) / (bands + 2)) / 2595) - 1)
    edges, bins = (length + 1) * hertz // rate, positions(length // 2 + 1)[:, np.newaxis]
    start, peak, end = edges[:-2], edges[1:-1], edges[2:]
    rising, falling = (
        (bins - start) / np.maximum(peak - start, 1),
        (end - bins) / np.maximum(end - peak, 1),
    )
    weights = np.where(bins == peak, 1, np.where(bins < peak, rising, falling))
    return node.constant(weights.clip(0), dtype_of(node["output_datatype"]))


@lowering("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def noise(node: Node) -> Tensor:
    """Every device must give the same results, so the noise is drawn once, from a fixed seed."""
    decides = any(reader and reader.op_type in _COMPARISONS for reader in node.consumers())
    require(not decides, "nnhal makes no random choices")
    node.scope.warn("its random nodes give the same noise each time, and not that of any runtime")
    like = node.optional(0)
    shape = like.dims if like else node["shape"]
    dtype = like.dtype if like and node.get("dtype") is None else dtype_of(node["dtype"])
    require(dtype.kind == "f" and min(shape, default=0) >= 0, "it cannot have this type or shape")
    require_room(*shape)
    seed = zlib.crc32(f"{node.get('seed')} {node.proto.output[0]}".encode())
    generator = np.random.default_rng(seed)
    if "Normal" in node.op_type:
        return node.constant(generator.normal(node["mean"], node["scale"], shape), dtype)
    return node.constant(generator.uniform(node["low"], node["high"], shape), dtype)
