"""Which of a graph's nodes a device takes."""

from collections.abc import Iterable

from hal.model import PartialShape
from nnhal.hosts.accelerator import Accelerator
from nnhal.hosts.litert.graph import Graph, Node


class Survey:
    def __init__(self, accelerator: Accelerator, graph: Graph) -> None:
        self.nodes = {node.index: node for node in graph.nodes()}
        self.declined = {node: node.unread for node in self.nodes.values() if node.unread}
        self.shapes: dict[int, PartialShape] = {}
        """What the inputs' present shapes make of each tensor's. LiteRT has yet to infer them."""
        self._expanders: dict[int, Node] = {}
        """By its output, each node that only expands stored weights, as the reader does too."""
        if readable := [node for node in self.nodes.values() if not node.unread]:
            self._ask(accelerator, graph, readable)
        left = {*self._expanders.values(), *self.declined}
        self.taken = [node for node in self.nodes.values() if node not in left]

    def with_expanders(self, nodes: Iterable[Node]) -> list[Node]:
        """The nodes, each after those that make its weights. These also stay with LiteRT."""
        ordered: dict[Node, None] = {}
        for node in nodes:
            makers = [self._expanders[i] for i in node.inputs if i in self._expanders]
            ordered |= dict.fromkeys([*self.with_expanders(makers), node])
        return list(ordered)

    def _ask(self, accelerator: Accelerator, graph: Graph, nodes: list[Node]) -> None:
        written = {index for node in self.nodes.values() for index in node.outputs}
        given = {i: graph.shape(i) for i in graph.inputs_of(nodes) if i not in written}
        passed_on = {index for node in nodes for index in node.inputs}
        passed_on -= {index for node in self.declined for index in node.inputs}
        ends = [index for node in nodes for index in node.outputs if index not in passed_on]
        with accelerator.reading():
            model, reasons = graph.lowered(nodes, ends, given)

        for index, reason in accelerator.refusals(model).items():
            if source := model.operations[index].source:
                self.declined.setdefault(
                    nodes[source.position], reasons.get(source.position, reason)
                )
        working = {op.source.position for op in model.operations if op.source}
        for position, node in enumerate(nodes):
            if position not in working and self._expanders.keys() >= set(graph.inputs_of([node])):
                self._expanders |= dict.fromkeys(node.outputs, node)
        by_label = {o.name: o.shape for o in model.operands if o.is_variable}
        for index in {*written, *graph.inputs_of(nodes)}:
            if index >= 0 and (label := graph.label(index)) in by_label:
                self.shapes[index] = by_label[label]
