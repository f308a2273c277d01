"""`ANeuralNetworksModel`."""

from __future__ import annotations

import graphlib
import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from hal import (
    BadInput,
    Graph,
    InvalidModel,
    Model,
    Operand,
    OperandLifeTime,
    OperandType,
    OperationType,
    declaration_of,
)
from hal.enums import CPU
from hal.io.files import errors_inside
from hal.model import Array, Node, describe_operation, limits
from hal.runtime.device import GuardedDriver
from hal.runtime.execution import Side
from nnhal.hosts import as_tensor, fitted, report, snapshot
from nnhal.hosts.ndk import abi
from nnhal.hosts.ndk.abi import item_at
from nnhal.hosts.ndk.devices import distinct_names
from nnhal.hosts.ndk.finishing import Builder
from nnhal.hosts.ndk.memory import Memory
from nnhal.hosts.ndk.operation_check import check_signature
from nnhal.hosts.session import relaxes_every_model

_PER_CHANNEL = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL


class ModelBuilder(Builder[Model]):
    """The finished model is in run order; an operation's `origin` is the program's index."""

    noun = "model"
    flaw: str | None = None
    """A rule that the model breaks, and that Android finds only at execution.

    The runtime holds no such model, so `finished` is then a stand-in with its inputs and outputs.
    """

    def __init__(self) -> None:
        self._operands: list[Operand] = []
        self._nodes: list[Node] = []
        self._boundary: dict[Side, Sequence[int]] = {"input": (), "output": ()}
        self._relaxed = False

    def declared(self) -> dict[Side, Sequence[Operand]]:
        """The inputs and outputs as the program gave them, without inferred dimensions."""
        return {side: self._listed(indices) for side, indices in self._boundary.items()}

    def add_operand(self, description: abi.ANeuralNetworksOperandType) -> None:
        self._require_open()
        _check_room("operands", self._operands, limits.MAX_OPERANDS)
        self._operands.append(description.operand())

    def set_value(self, index: int, buffer: Array | None) -> None:
        operand = self._editable(index)
        if buffer is None:
            self._change(index, lifetime=OperandLifeTime.NO_VALUE, value=None, subgraph=None)
        elif buffer.size <= abi.MAX_COPIED_BYTES:
            self._set_constant(index, fitted(operand, buffer).copy(), OperandLifeTime.CONSTANT_COPY)
        else:
            self._set_constant(index, fitted(operand, buffer), OperandLifeTime.CONSTANT_REFERENCE)

    def set_value_from_memory(self, index: int, memory: Memory, offset: int, length: int) -> None:
        buffer = fitted(self._editable(index), memory.region(offset, length))
        self._set_constant(index, buffer, OperandLifeTime.CONSTANT_REFERENCE)

    def set_value_from_model(self, index: int, other: ModelBuilder) -> None:
        self._require_open()
        subgraph = other.finished.main
        self._editable(index, OperandType.SUBGRAPH)
        self._change(index, lifetime=OperandLifeTime.SUBGRAPH, subgraph=subgraph)
        self.flaw = self.flaw or other.flaw

    def set_channel_scales(
        self, index: int, given: abi.ANeuralNetworksSymmPerChannelQuantParams
    ) -> None:
        operand = self._editable(index, _PER_CHANNEL)
        size = item_at("dimension", given.channelDim, operand.shape or ())
        if not given.scales or given.scaleCount != size:
            raise BadInput(f"needs a scale for each index of axis {given.channelDim} of {operand}")
        scales = tuple(given.scales[: given.scaleCount])
        # Making the operand checks the scales.
        Operand(_PER_CHANNEL, operand.shape, channel_scales=scales, channel_dim=given.channelDim)
        self._change(index, channel_scales=scales, channel_dim=given.channelDim)

    def add_operation(
        self,
        code: int,
        inputs: Sequence[int],
        outputs: Sequence[int],
        known: Collection[OperationType] = abi.OPERATION_TYPES,
    ) -> None:
        self._require_open()
        _check_room("operations", self._nodes, limits.MAX_OPERATIONS)
        declaration = declaration_of(code)
        with errors_inside(describe_operation(len(self._nodes), declaration.type, None)):
            if code not in known:
                other = "addOperation" if code in abi.OPERATION_TYPES else "addOperationEx"
                raise BadInput(f"is added with ANeuralNetworksModel_{other}")
            check_signature(declaration, self._listed(inputs), self._listed(outputs))
        self._nodes.append(Node(declaration.type, inputs, outputs, origin=len(self._nodes)))

    def identify_boundary(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self._require_open()
        taken = {*self._boundary["input"], *self._boundary["output"]}
        for index in (*inputs, *outputs):
            if index in taken or not self._editable(index).is_variable:
                raise BadInput(f"operand {index} already has a value, or is an input or an output")
            taken.add(index)
        self._boundary = {"input": inputs, "output": outputs}

    def relax(self, allow: bool) -> None:
        self._require_open()
        self._relaxed = allow

    def finish(self) -> None:
        self._finish_with(self._build)

    def supported_operations(self, listed: Sequence[GuardedDriver]) -> list[bool]:
        """For each operation, in the order of adding, whether one of the devices can run it."""
        names = distinct_names(listed)
        model = self.finished
        if self.flaw:
            return [CPU in names and n.type is not OperationType.OEM_OPERATION for n in self._nodes]
        answers = [device.support(model) for device in listed]
        as_added = sorted(model.operations, key=lambda op: op.origin)
        return [any(answer[op.index] for answer in answers) for op in as_added]

    def _editable(self, index: int, required: OperandType | None = None) -> Operand:
        self._require_open()
        operand = item_at("operand", index, self._operands)
        if required is not None and operand.type is not required:
            raise BadInput(f"operand {index} is {operand.type.name}, not {required.name}")
        return operand

    def _listed(self, indices: Sequence[int]) -> list[Operand]:
        return [item_at("operand", index, self._operands) for index in indices]

    def _change(self, index: int, **changes: object) -> None:
        self._operands[index] = self._operands[index].evolved(**changes)

    def _set_constant(self, index: int, buffer: Array, lifetime: OperandLifeTime) -> None:
        if self._operands[index].type is OperandType.SUBGRAPH:
            raise BadInput(f"operand {index} takes its value from a model")
        self._change(index, lifetime=lifetime, value=as_tensor(self._operands[index], buffer))

    def _build(self) -> Model:
        self._operands = operands = [_completed(*entry) for entry in enumerate(self._operands)]
        inputs, outputs = self._boundary["input"], self._boundary["output"]
        _check_written_once(operands, self._nodes, inputs)
        try:
            graph = Graph(operands, _in_run_order(self._nodes), inputs, outputs)
        except InvalidModel as error:
            if "operations" not in error.part:
                raise
            stand_in = Node(OperationType.OEM_OPERATION, inputs, outputs)
            graph = Graph(operands, [stand_in], inputs, outputs)
            self.flaw = str(error)
            report(f"warning: every execution of this model will fail: {error}")
        return Model(graph, relaxed=self._relaxed or relaxes_every_model())


def _completed(index: int, operand: Operand) -> Operand:
    """The operand with its value as that is now, and checked in full."""
    with errors_inside(f"operand {index}"):
        if operand.type is OperandType.TENSOR_INT32 and operand.zero_point:
            raise InvalidModel(f"{operand.type.name} cannot have a zero point")
        return replace(operand, value=None if operand.value is None else snapshot(operand.value))


def _check_written_once(
    operands: Sequence[Operand], nodes: Sequence[Node], inputs: Sequence[int]
) -> None:
    writes = Counter([*inputs, *(index for node in nodes for index in node.outputs)])
    for index, operand in enumerate(operands):
        if operand.is_variable and not writes[index]:
            raise InvalidModel(
                f"operand {index} is never written",
                hint="give it a value, or make it an input or an operation's output",
            )
        if writes[index] > (1 if operand.is_variable else 0):
            raise InvalidModel(
                f"operand {index} is written when it already has a value",
                hint="give each output an operand of its own",
            )


def _check_room(what: str, items: Collection[object], limit: int) -> None:
    if len(items) >= limit:
        raise BadInput(f"the model has reached the limit of {limit:,} {what}")


def _in_run_order(nodes: Sequence[Node]) -> list[Node]:
    """Writers before their readers, and otherwise as they were added."""
    writers = {index: position for position, node in enumerate(nodes) for index in node.outputs}
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for position, node in enumerate(nodes):
        sorter.add(position, *(writers[index] for index in node.inputs if index in writers))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        first = min(error.args[1])
        where = describe_operation(first, nodes[first].type, None)
        raise InvalidModel("is part of a cycle of operations", where=where) from None

    ready: list[int] = []
    order = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        earliest = heapq.heappop(ready)
        order.append(nodes[earliest])
        sorter.done(earliest)
    return order
