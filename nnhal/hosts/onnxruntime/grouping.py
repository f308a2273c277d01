"""Which of a graph's nodes a device takes, and in which groups.

The reader fuses nodes, so what a node becomes depends on its neighbours. Each group is therefore
lowered as it would run, and loses the nodes that the device declines, until none is declined.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hal import InvalidModel, Model, Operation
from hal.formats.onnx.reading import model_from_onnx
from nnhal.hosts.accelerator import Accelerator
from nnhal.hosts.onnxruntime.graph import Graph, Node

_MOVING_OPERATIONS = ("TRANSPOSE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_MOVING_NODES = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_FOLLOWS = "it belongs to a node that was declined"


@dataclass(frozen=True)
class Group:
    nodes: Sequence[Node]
    model: Model
    inputs: Sequence[str]
    outputs: Sequence[str]
    chores: frozenset[int]
    """The operations that only put tensors into the device's layout or back, by index."""


class Grouping:
    def __init__(self, accelerator: Accelerator, graph: Graph) -> None:
        self._accelerator = accelerator
        self._graph = graph
        self._free = [node for node in graph.nodes if not node.provider]
        self.declined = {node: node.unread for node in self._free if node.unread}
        self._feeders = self._find_feeders()
        accepted: dict[tuple[Node, ...], Group | None] = {}
        while True:
            self._keep_units_together()
            proposed = self._proposed()
            accepted = {nodes: accepted.get(nodes) or self._tried(nodes) for nodes in proposed}
            if all(accepted.values()):
                break
        self.groups = list(filter(None, accepted.values()))

    def _is_taken(self, node: Node) -> bool:
        return not node.provider and node not in self.declined

    def _find_feeders(self) -> set[Node]:
        """The nodes that belong with their readers: dequantisation, and the making of weights."""
        constant: set[Node | None] = set()
        for node in self._free:
            if constant.issuperset(map(self._graph.writers.get, node.reads)):
                constant.add(node)
        return {n for n in self._free if n in constant or n.proto.op_type == "DequantizeLinear"}

    def _keep_units_together(self) -> None:
        """ONNX Runtime fuses a quantised layer for its CPU only if it is left all of its nodes."""
        graph = self._graph
        for node in reversed(self._free):
            if node in self._feeders and not all(map(self._is_taken, graph.after(node))):
                self.declined.setdefault(node, _FOLLOWS)
        for node in self._free:
            is_quantizer = node.proto.op_type == "QuantizeLinear"
            if is_quantizer and any(map(self._is_quantized_and_left, graph.before(node))):
                self.declined.setdefault(node, _FOLLOWS)

    def _is_quantized_and_left(self, node: Node) -> bool:
        if self._is_taken(node):
            return False
        makers = self._graph.before(node)
        if node.proto.op_type in ("Relu", "Clip"):
            return any(map(self._is_quantized_and_left, makers))
        return any(maker.proto.op_type == "DequantizeLinear" for maker in makers)

    def _proposed(self) -> list[tuple[Node, ...]]:
        """The largest groups that no path leaves and enters again."""
        graph = self._graph
        rounds: dict[Node, int] = {}
        for node in graph.nodes:
            # A round is the host's nodes, and then the device's.
            waits = not self._is_taken(node)
            earliest = (rounds[m] + (waits and self._is_taken(m)) for m in graph.before(node))
            rounds[node] = max(earliest, default=0)
        taken = list(filter(self._is_taken, graph.nodes))
        for node in reversed(taken):
            if node in self._feeders and (readers := graph.after(node)):
                rounds[node] = min(rounds[reader] for reader in readers)
        groups = defaultdict(list)
        for node in taken:
            groups[rounds[node]].append(node)
        return [tuple(nodes) for nodes in groups.values()]

    def _tried(self, nodes: Sequence[Node]) -> Group | None:
        """The group, unless the device declines some of it."""
        proto = self._graph.part(nodes)
        try:
            with self._accelerator.reading():
                model = model_from_onnx(proto, allow_unknown=True)
        except InvalidModel as error:
            self.declined |= dict.fromkeys(nodes, f"nnhal cannot read it: {error}")
            return None
        chores = frozenset(op.index for op in model.operations if _is_chore(op, nodes))
        refusals = self._accelerator.refusals(model)
        blamed = {}
        for op in reversed(model.operations):
            if op.source and op.index in refusals and op.index not in chores:
                blamed[nodes[op.source.position]] = refusals[op.index]
        if not blamed and len(refusals) == len(model.operations):
            blamed = dict.fromkeys(nodes, refusals[0])
        if blamed:
            self.declined |= blamed
            return None
        inputs, outputs = ([v.name for v in s] for s in (proto.graph.input, proto.graph.output))
        return Group(nodes, model, inputs, outputs, chores)


def _is_chore(op: Operation, nodes: Sequence[Node]) -> bool:
    if op.source is None:
        return True
    moves = op.base_type.name in _MOVING_OPERATIONS
    return moves and nodes[op.source.position].proto.op_type not in _MOVING_NODES
