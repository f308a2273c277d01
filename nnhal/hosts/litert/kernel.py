"""The node that stands in LiteRT's graph for those of one partition."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hal import HalError
from hal.model import Array, PartialShape, Shape, format_shape
from nnhal.hosts.accelerator import Accelerator
from nnhal.hosts.buffers import tensor_at
from nnhal.hosts.litert import abi
from nnhal.hosts.litert.graph import Graph, Node
from nnhal.hosts.partition import Partition


class Kernel:
    _partition: Partition

    def __init__(
        self, accelerator: Accelerator, graph: Graph, nodes: Sequence[Node], outputs: Sequence[int]
    ) -> None:
        self.accelerator = accelerator
        self._graph = graph
        self._nodes = nodes
        self._inputs = graph.inputs_of(nodes)
        self._outputs = list(outputs)
        self._variables = [index for index in self._inputs if graph.tensor(index).is_variable]

    def compile(self, shapes: Mapping[int, PartialShape]) -> None:
        # A model needs an output even if nothing reads what it computes.
        outputs = [*self._outputs, *self._variables] or self._nodes[-1].outputs
        with self.accelerator.reading():
            model, reasons = self._graph.lowered(self._nodes, outputs, shapes)
        for position, reason in reasons.items():
            raise HalError(reason, where=self._nodes[position].name)
        copies = {op.index for op in model.operations if op.source is None}
        self._partition = Partition(self.accelerator, model, chores=copies)

    def prepare(self) -> None:
        """LiteRT asks several times. The device prepares again only for other shapes."""
        graph = self._graph
        given = {index: graph.shape(index) for index in self._inputs}
        operands = zip(self._partition.model.inputs, given.values(), strict=True)
        if not all(operand.accepts_shape(shape) for operand, shape in operands):
            self.compile({i: graph.signature(i) for n in self._nodes for i in n.outputs} | given)
        for index, operand in zip(self._outputs, self._partition.model.outputs, strict=False):
            tensor = graph.tensor(index)
            # LiteRT's own kernel may have folded it, and its readers would take it for a constant.
            if tensor.allocation_type == abi.PERSISTENT_READ_ONLY:
                tensor.allocation_type = abi.DYNAMIC
            if operand.is_sized:
                self._resize(tensor, operand.dims)
            elif tensor.allocation_type not in (abi.DYNAMIC, abi.APPLICATIONS_OWN):
                tensor.allocation_type, tensor.data = abi.DYNAMIC, None

    def invoke(self) -> None:
        operands = zip(self._inputs, self._partition.model.inputs, strict=True)
        results = self._partition.run([self._view(index, o.dtype) for index, o in operands])
        for index, result in zip((*self._outputs, *self._variables), results, strict=False):
            tensor = self._graph.tensor(index)
            if tensor.allocation_type == abi.DYNAMIC:
                self._resize(tensor, result.shape)
            target = self._view(index, result.dtype)
            if target.size != result.size:
                shapes = f"{format_shape(result.shape)}, not {format_shape(target.shape)}"
                raise HalError(f"has shape {shapes}", where=self._graph.label(index))
            target[...] = result.reshape(target.shape)

    def _resize(self, tensor: abi.Tensor, shape: Shape) -> None:
        self._graph.call("ResizeTensor", tensor, abi.given_int_array(shape))

    def _view(self, index: int, dtype: np.dtype[np.generic]) -> Array:
        tensor = self._graph.tensor(index)
        shape = abi.items(tensor.dims)
        needed = math.prod(shape) * dtype.itemsize
        if needed and (not tensor.data or tensor.bytes < needed):
            raise HalError("LiteRT has given it no memory", where=self._graph.label(index))
        return tensor_at(tensor.data, shape, dtype)
