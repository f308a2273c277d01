"""Cutting, joining, padding and reordering."""

from collections.abc import Callable, Mapping

import numpy as np

from hal.formats.onnx.drafting import Tensor, concatenate, gather, pad, require, split, take_slices
from hal.formats.onnx.drafting.algebra import stored_paddings
from hal.formats.onnx.drafting.layout import channels_last, stored_shape
from hal.formats.onnx.lowerings.node import Node, Results, lowering
from hal.formats.onnx.lowerings.shapes import entries_of, positions, with_entries
from hal.model import Array


@lowering("Concat")
def concat(node: Node) -> Tensor:
    inputs = node.inputs()
    result = concatenate(inputs, node["axis"])
    parts = [entries_of(tensor) for tensor in inputs] if not result.is_known else [None]
    if None in parts:
        return result
    return with_entries(result, [entry for part in parts for entry in part or ()])


@lowering("Split")
def split_(node: Node) -> Results:
    x, axis, count = node.x, node.x.axis(node["axis"]), node.output_count
    sizes = node.ints("split", 1)
    require(node.get("num_outputs", count) == count, "`num_outputs` is not its number of outputs")
    if not sizes:
        total = x.length(axis)
        require(node.version >= 18 or total % count == 0, f"{total} does not divide by {count}")
        each = -(-total // count)
        sizes = [min(each, max(total - each * part, 0)) for part in range(count)]
    require(len(sizes) == count, f"it has {len(sizes)} sizes for {count} outputs")
    return split(x, axis, sizes)


@lowering("Slice")
def slice_(node: Node) -> Tensor:
    x, starts, ends = node.x, node.ints("starts", 1) or [], node.ints("ends", 2) or []
    axes = node.ints("axes", 3) or range(len(starts))
    steps = node.ints("steps", 4) or [1] * len(starts)
    require(len(starts) == len(ends) == len(axes) == len(steps), "its lists differ in length")
    require(0 not in steps, "a step cannot be 0")
    slices = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, ONNX still takes that one.
        first = max(start, -x.length(x.axis(axis))) if step < 0 and start < -1 else start
        slices[x.axis(axis)] = slice(first, end, step)
    require(len(slices) == len(axes), "it names an axis twice")
    entries = x.entries[slices[0]] if x.entries and x.rank == 1 and slices else None
    return with_entries(take_slices(x, slices), entries)


@lowering("Tile")
def tile(node: Node) -> Tensor:
    x, repeats = node.x, node.input(1).ints()
    require(len(repeats) == x.rank, f"it has {len(repeats)} repeats for {x.rank} axes")
    if all(count == 1 for count in repeats):
        return x
    return x.holding(node.draft.add("TILE", x.operand, stored_shape(repeats, x.axes)))


@lowering("Pad")
def pad_(node: Node) -> Tensor:
    x, pads = node.x, node.ints("pads", 1) or []
    listed = node.ints("axes", 3)
    axes = [x.axis(axis) for axis in (range(x.rank) if listed is None else listed)]
    require(len(pads) == 2 * len(axes), f"it has {len(pads)} pads for {len(axes)} axes")
    amounts = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    value = node.optional(2) or x.like(node.get("value", 0))
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    if mode == "constant":
        return padded_or_cut(x, amounts, value if value.operand.size else 0)
    x = _cut(x, amounts)
    added = {axis: (max(a, 0), max(b, 0)) for axis, (a, b) in amounts.items() if max(a, b) > 0}
    if mode == "reflect" and added and all(max(added[axis]) < x.length(axis) for axis in added):
        return x.holding(node.draft.add("MIRROR_PAD", x.operand, stored_paddings(x, added)))
    for axis, (before, after) in added.items():
        length = x.length(axis)
        require(length, f"axis {axis} has nothing to pad with")
        places = _SOURCES[mode](positions(before + length + after) - before, length)
        x = gather(x, node.constant(places), axis)
    return x


_SOURCES: dict[str, Callable[[Array, int], Array]] = {
    "edge": lambda places, length: np.clip(places, 0, length - 1),
    "wrap": np.mod,
    "reflect": lambda places, length: abs(
        (places + length - 1) % max(2 * length - 2, 1) - length + 1
    ),
}


def padded_or_cut(
    x: Tensor, amounts: Mapping[int, tuple[int, int]], value: Tensor | float = 0
) -> Tensor:
    """Negative amounts take elements away."""
    added = {axis: (max(before, 0), max(after, 0)) for axis, (before, after) in amounts.items()}
    return _cut(pad(x, added, value), amounts)


def _cut(x: Tensor, amounts: Mapping[int, tuple[int, int]]) -> Tensor:
    slices = {
        axis: slice(max(-before, 0), after if after < 0 else None)
        for axis, (before, after) in amounts.items()
        if min(before, after) < 0
    }
    return take_slices(x, slices)


@lowering("DepthToSpace", "SpaceToDepth")
def blocks(node: Node) -> Tensor:
    """With CRD, the channels are reordered, so that the blocks move as NNAPI moves them."""
    x, block = node.x, node["blocksize"]
    require(x.rank == 4 and block > 0, "it needs an image and a positive `blocksize`")
    is_crd, axes = node.choice("mode", "DCR", "CRD") == "CRD", channels_last(4)
    if node.op_type == "SpaceToDepth":
        result = x.holding(node.draft.add("SPACE_TO_DEPTH", x.arranged(axes), block), axes)
        return shuffled(result, block * block) if is_crd else result
    if is_crd:
        x = shuffled(x, x.length(1) // (block * block))
    return x.holding(node.draft.add("DEPTH_TO_SPACE", x.arranged(axes), block), axes)


def shuffled(x: Tensor, groups: int) -> Tensor:
    """Cut the channels into `groups`, and interleave those."""
    if groups in (1, x.length(1)):
        return x
    if x.dtype in (np.float32, np.float16):
        return x.holding(x.draft.add("CHANNEL_SHUFFLE", x.operand, groups, x.stored_axis(1)))
    order = positions(x.length(1)).reshape(groups, -1).T.ravel()
    return gather(x, Tensor.constant(x.draft, order), 1)


@lowering("ReverseSequence")
def reverse_sequence(node: Node) -> Tensor:
    x, lengths = node.inputs()
    stated = node["time_axis"], node["batch_axis"]
    require(set(stated) == {0, 1}, "one of `time_axis` and `batch_axis` must be 0, and the other 1")
    axes = map(x.stored_axis, stated)
    return x.holding(node.draft.add("litert.REVERSE_SEQUENCE", x.operand, lengths.natural, *axes))


def flipped(x: Tensor, *axes: int) -> Tensor:
    return take_slices(x, dict.fromkeys(axes, slice(None, None, -1)))
