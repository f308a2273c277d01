"""Keeping a node as it is, to be lowered at execution, when its inputs are at hand.

A model holds only tensors. So a node that reads a sequence takes with it the nodes that make it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import FunctionProto, NodeProto, TypeProto, helper

from hal.formats.onnx.drafting import Draft, Tensor, constant_operand, require
from hal.formats.onnx.element_types import OPERAND_TYPES
from hal.formats.onnx.reading.definitions import Opsets, function_key, names_read, subgraphs_of
from hal.formats.onnx.reading.stand_ins import IR_VERSION, Held, Lookup, imports_of, operand_for
from hal.model import Operand
from hal.model.unknown import NotYetKnown

DEFERRED = "onnx.DEFERRED"
_KEEP_RANK = ("Pool", "ConvTranspose", "Resize", "Upsample", "Slice", "Pad", "Tile", "TopK")
_UNKNOWN = "it needs sizes or values that are not yet known; `--dim` or `--shape` may give them"


@dataclass
class Region:
    """Nodes that are deferred as one, and the tensors that they take from the others."""

    nodes: list[NodeProto] = field(default_factory=list)
    """The first is the one whose outputs are wanted."""
    tensors: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def ending_in(
        cls, last: NodeProto, lookup: Lookup, producers: Mapping[str, NodeProto]
    ) -> Region:
        """A sequence from another graph raises `NotYetKnown`, which defers the enclosing node."""
        region, waiting, written = cls(), [last], set(last.output)
        while waiting:
            node = waiting.pop()
            values = {name: lookup(name) for name in names_read(node)}
            region.nodes.append(_without_absent_inputs(node, values))
            for name, value in values.items():
                if isinstance(value, Tensor):
                    region.tensors[name] = value
                elif name not in written and not (value is None and name in node.input):
                    if name not in producers:
                        raise NotYetKnown
                    waiting.append(producers[name])
                    written.update(producers[name].output)
        region.tensors = {name: t for name, t in region.tensors.items() if name not in written}
        return region

    def deferred(
        self,
        draft: Draft,
        types: Mapping[str, TypeProto],
        opsets: Opsets,
        functions: Iterable[FunctionProto],
    ) -> dict[str, Held]:
        """Add the operation that computes the outputs named in `types`."""
        require(not any(tensor.narrow_type for tensor in self.tensors.values()), _UNKNOWN)
        require(all(t.tensor_type.elem_type in OPERAND_TYPES for t in types.values()), _UNKNOWN)
        definition = self._definition(list(types), opsets, list(functions))
        operands = [tensor.natural for tensor in self.tensors.values()]
        outputs = [self._output(declared) for declared in types.values()]
        results = draft.add_several(DEFERRED, definition, operands, outputs=outputs)
        return {name: Tensor(draft, result) for name, result in zip(types, results, strict=True)}

    def _definition(
        self, outputs: Sequence[str], opsets: Opsets, functions: Sequence[FunctionProto]
    ) -> Operand:
        takes, gives = (
            [helper.make_value_info(name, TypeProto()) for name in names]
            for names in (self.tensors, outputs)
        )
        keys = {(f.domain, f.name, f.overload) for f in functions}
        may_call = any(function_key(node) in keys or any(subgraphs_of(node)) for node in self.nodes)
        model = helper.make_model(
            helper.make_graph(self.nodes, "deferred", takes, gives),
            opset_imports=imports_of(opsets),
            functions=functions if may_call else [],
            ir_version=IR_VERSION,
        )
        return constant_operand(np.frombuffer(model.SerializeToString(), np.uint8))

    def _output(self, declared: TypeProto) -> Operand:
        node, output = self.nodes[0], operand_for(declared)
        x = self.tensors.get(node.input[0]) if node.op_type.endswith(_KEEP_RANK) else None
        if x and x.operand.shape is not None:
            # ONNX infers no rank for some of their forms, and for others the wrong sizes.
            return output.evolved(shape=(None,) * x.rank)
        # It infers a size of 0 for some nodes that are wrong, and an empty result is never run.
        return output.evolved(shape=output.shape and tuple(size or None for size in output.shape))


def _without_absent_inputs(node: NodeProto, values: Mapping[str, Held]) -> NodeProto:
    """A function's inputs that its caller left out are left out of its nodes too."""
    present = NodeProto()
    present.CopyFrom(node)
    present.input[:] = [name if values.get(name) is not None else "" for name in node.input]
    return present
