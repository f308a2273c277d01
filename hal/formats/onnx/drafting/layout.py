"""How a tensor of the file is stored in an operand.

ONNX puts channels first, and drivers take them last. So that no layer needs transposes around it,
each tensor keeps whatever order its producer gave it, and a transpose in the file only changes
what the stored axes are called.
"""

from collections.abc import Sequence

Axes = tuple[int | None, ...]
"""For each stored axis, the tensor's axis that it holds, or None for an added one of size 1."""
Sizes = Sequence[int | None]


def natural(rank: int) -> Axes:
    return tuple(range(rank))


def channels_last(rank: int) -> Axes:
    """How convolutions and pools take a tensor. One spatial axis is an image of one row."""
    return (0, None, 2, 1) if rank == 3 else (0, *range(2, rank), 1)


def stored_shape(sizes: Sizes, axes: Axes) -> tuple[int | None, ...]:
    return tuple(1 if axis is None else sizes[axis] for axis in axes)


def significant(sizes: Sizes, axes: Axes) -> list[int]:
    """The axes whose order shows in the order of the elements."""
    return [axis for axis in axes if axis is not None and sizes[axis] != 1]


def permutation(sizes: Sizes, axes: Axes, target: Axes) -> tuple[int, ...]:
    """The transpose between two layouts of one rank. Axes of size 1 stand in for each other."""
    spare = iter(i for i, axis in enumerate(axes) if axis is None or axis not in target)
    return tuple(axes.index(a) if a is not None and a in axes else next(spare) for a in target)


def around_reshape(old: Sequence[int], axes: Axes, new: Sequence[int]) -> tuple[Axes, Axes]:
    """Layouts for the shapes `old` and `new` that store the elements in the same order."""
    candidates = [] if 0 in old else [axes]
    # A channel shuffle regroups only the channels, which can then stay last.
    if candidates and (len(old), len(new)) == (5, 4) and axes[:3] == (0, 3, 4):
        candidates.append((0, 3, 4, 1, 2))
    for before in candidates:
        if (after := _after_reshape(old, before, new)) is not None:
            return before, after
    return natural(len(old)), natural(len(new))


def _after_reshape(old: Sequence[int], axes: Axes, new: Sequence[int]) -> Axes | None:
    """The layout in which the same stored elements have the shape `new`, if there is one."""
    order = significant(old, axes)
    if order == sorted(order):
        return natural(len(new))
    placed = []
    for sources, targets in _groups(old, new):
        start = order.index(sources[0])
        if order[start : start + len(sources)] != sources:
            return None
        placed.append((start, targets))
    result = [axis for _, targets in sorted(placed) for axis in targets]
    for axis, size in enumerate(new):
        if size == 1:
            result.insert(axis, axis)
    return tuple(result)


def _groups(old: Sequence[int], new: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """The smallest runs of old axes that a reshape turns into runs of new ones."""
    sources, targets = (iter(significant(sizes, natural(len(sizes)))) for sizes in (old, new))
    found = []
    for first in sources:
        merged, made = [first], []
        taken, given = old[first], 1
        while taken != given:
            if given < taken:
                made.append(next(targets))
                given *= new[made[-1]]
            else:
                merged.append(next(sources))
                taken *= old[merged[-1]]
        found.append((merged, made))
    return found
