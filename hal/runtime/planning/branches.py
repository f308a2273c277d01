"""Finding the parts of a graph that could run at the same time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hal.model import Graph

Group = tuple[str, Sequence[int]]
"""A device, and the operations of one step in an order in which they can run."""


def pieces_of(groups: Sequence[Group], followers: Sequence[Sequence[int]]) -> list[list[Group]]:
    """Each group, cut where its operations wait for, or hold up, different steps elsewhere.

    Android's steps are as large as can be, so a branch on another device waits for all of one.
    """
    number = {index: n for n, (_, operations) in enumerate(groups) for index in operations}
    edges = [(index, after) for index in number for after in followers[index] if after in number]

    def foreign(index: int, other: int) -> int:
        return (groups[number[index]][0] != groups[number[other]][0]) << number[other]

    # Sets of groups, as bits.
    needs, feeds = dict.fromkeys(number, 0), dict.fromkeys(number, 0)
    for index, after in edges:
        needs[after] |= needs[index] | foreign(after, index)
    for index, after in reversed(edges):
        feeds[index] |= feeds[after] | foreign(index, after)

    result: list[list[Group]] = []
    for device, operations in groups:
        pieces: dict[tuple[int, int], list[int]] = defaultdict(list)
        for index in operations:
            pieces[feeds[index], needs[index]].append(index)
        # Along any path, what is fed only shrinks and what is needed only grows.
        order = sorted(pieces, key=lambda key: (-key[0].bit_count(), key[1].bit_count()))
        result.append([(device, pieces[key]) for key in order])
    return result


def branches_of(graph: Graph) -> Iterator[list[int]]:
    """At each join, and at the graph's end, the operations that lead to one input and no other."""
    ancestors: list[int] = []
    joins = []
    for op in graph.operations:
        writers = {graph.producers[o.index] for o in op.inputs if o.index in graph.producers}
        ancestors.append(_union(ancestors, writers) | 1 << op.index)
        joins.append(writers)
    joins.append({graph.producers[o.index] for o in graph.outputs if o.index in graph.producers})
    for writers in joins:
        for writer in sorted(writers) if len(writers) > 1 else ():
            if own := ancestors[writer] & ~_union(ancestors, writers - {writer}):
                yield list(_members(own))


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _union(sets: Sequence[int], chosen: set[int]) -> int:
    bits = 0
    for index in chosen:
        bits |= sets[index]
    return bits
