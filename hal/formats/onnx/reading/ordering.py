"""Which of a graph's nodes are lowered, and in what order."""

from collections.abc import Container, Mapping, Sequence

from onnx import NodeProto

from hal.errors import InvalidModel
from hal.formats.onnx.reading.definitions import names_read


class Damaged(InvalidModel):
    """The file itself is wrong, and not just one node beyond what nnhal computes."""


def needed_in_order(
    nodes: Sequence[NodeProto], outputs: Sequence[str], given: Container[str]
) -> list[int]:
    """The positions of the nodes that `outputs` need, in the file's order wherever that is valid.

    `given` are the names of the inputs and the constants.
    """
    writers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in writers or name in given:
                raise Damaged(f"`{name}` is written twice")
            writers[name] = position
    reads: dict[int, list[int]] = {}
    waiting = [writers[name] for name in outputs if name in writers]
    while waiting:
        position = waiting.pop()
        if position not in reads:
            reads[position] = [writers[n] for n in names_read(nodes[position]) if n in writers]
            waiting += reads[position]
    return _sorted_by_need(reads)


def _sorted_by_need(reads: Mapping[int, Sequence[int]]) -> list[int]:
    """Positions in rising order, except that each comes after those that it reads."""
    order: dict[int, None] = {}
    entered = set()
    waiting = sorted(reads, reverse=True)
    while waiting:
        position = waiting[-1]
        missing = [other for other in reads[position] if other not in order]
        if not missing:
            order[waiting.pop()] = None
        elif position in entered:
            raise Damaged(f"the node at {position} depends on its own output")
        else:
            entered.add(position)
            waiting += missing
    return list(order)
