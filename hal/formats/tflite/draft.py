"""A subgraph that is being written, and an operation on its way into it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hal.enums import Layout, OperandType
from hal.errors import InvalidModel
from hal.formats.tflite.builtins import form_of_operation
from hal.formats.tflite.contents import FileOperator, FileSubgraph, FileTensor
from hal.formats.tflite.schema import option_fields, option_table
from hal.formats.tflite.stored import bytes_of
from hal.formats.tflite.tensors import blank_like, tensor_of
from hal.model import UNKNOWN, Operand, Operation
from hal.operations import Role

_OUTPUT_TYPE_OPTIONS = frozenset({"output_type", "out_type", "idx_out_type"})


class Draft:
    """The operators written so far. Each operand becomes one tensor."""

    def __init__(self) -> None:
        self.operators: list[FileOperator] = []
        self._tensors: dict[Operand, FileTensor] = {}
        self._packed: dict[tuple[Operand, int], FileTensor] = {}

    def tensor(self, operand: Operand | FileTensor) -> FileTensor:
        if isinstance(operand, FileTensor):
            return operand
        if operand not in self._tensors:
            self._tensors[operand] = tensor_of(operand)
        return self._tensors[operand]

    def packed(self, weights: Operand, widths: tuple[int, ...]) -> FileTensor:
        """The tensor for weights, in the narrowest of a kernel's `widths` that holds them, or 8."""
        bits = min((width for width in widths if 0 < weights.bits <= width), default=0)
        if weights.value is None or not bits:
            return self.tensor(weights)
        if (weights, bits) not in self._packed:
            data = bytes_of(weights.value, bits)
            self._packed[weights, bits] = replace(tensor_of(weights), type=f"INT{bits}", data=data)
        return self._packed[weights, bits]

    def amend(self, operand: Operand, **changes: Any) -> None:
        """Change the tensor for an operand, unless an operator already uses it."""
        if operand not in self._tensors:
            self._tensors[operand] = replace(tensor_of(operand), **changes)

    def add(
        self,
        builtin: str,
        inputs: Sequence[Operand | FileTensor | None],
        outputs: Sequence[Operand | FileTensor],
        /,
        *,
        intermediates: Sequence[FileTensor] = (),
        **options: Any,
    ) -> None:
        """Add an operator. An omitted input is None."""
        reads = [self.tensor(item) if item else None for item in inputs]
        writes = [self.tensor(item) for item in outputs]
        self.operators.append(FileOperator(builtin, reads, writes, options, intermediates))

    def copy(self, source: Operand | FileTensor, target: Operand | FileTensor) -> None:
        shape = self.tensor(target).signature or self.tensor(target).shape
        if shape.count(None) > 1:
            raise InvalidModel("a tensor that has to be copied can have only one unknown size")
        self.add("RESHAPE", [source, ints([-1 if s is None else s for s in shape])], [target])

    def finished(self, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> FileSubgraph:
        return FileSubgraph(
            self.operators, [self.tensor(o) for o in inputs], [self.tensor(o) for o in outputs]
        )

    def transposed(self, x: Operand, permutation: tuple[int, ...]) -> Operand:
        result = blank_like(x, permuted(x, permutation))
        self.add("TRANSPOSE", [x, ints(permutation)], [result])
        return result


@dataclass
class Call:
    """An operation, with arguments and outputs that can be changed to suit LiteRT."""

    draft: Draft
    operation: str
    """The name of the operation, or if it is a twin, of the NNAPI operation."""
    is_twin: bool
    layout: Layout
    """The layout in the model. The one in `arguments` becomes NHWC."""
    arguments: dict[str, Any]
    outputs: list[Operand]

    def __getitem__(self, name: str) -> Operand:
        """The argument of a parameter that is a tensor."""
        operand: Operand = self.arguments[name]
        return operand

    @property
    def x(self) -> Operand:
        return self["x"]

    @property
    def output(self) -> Operand:
        return self.outputs[0]

    def spelling(self) -> tuple[str, list[Operand | None], dict[str, Any]]:
        """The builtin, its inputs and its options, as the table gives them."""
        form = form_of_operation(self.operation)
        if form is None:
            raise InvalidModel("LiteRT has no such operation")
        return form.builtin, *form.spelling(self.arguments)

    def as_listed(self, **further_options: Any) -> None:
        """Add the builtin that the table gives for the operation."""
        builtin, inputs, options = self.spelling()
        table = option_table(builtin)
        for name in _OUTPUT_TYPE_OPTIONS.intersection(option_fields(table) if table else ()):
            options[name] = tensor_of(self.outputs[-1]).type
        self.draft.add(builtin, inputs, self.outputs, **options | further_options)


def call_of(draft: Draft, op: Operation) -> Call:
    arguments = dict(vars(op.args))
    for parameter in op.declaration.signature.parameters:
        if parameter.codec.role is Role.ATTRIBUTE and arguments[parameter.name] is UNKNOWN:
            first, *others = op.inputs[op.spans[parameter.name]]
            if not (first.is_tensor and first.is_sized) or any(o.is_variable for o in others):
                raise InvalidModel(f"LiteRT needs `{parameter.name}` to be a constant")
            arguments[parameter.name] = (first, *others) if others else first
    is_twin, layout = op.type is not op.base_type, arguments.get("layout", Layout.NHWC)
    return Call(draft, op.base_type.name, is_twin, layout, arguments, list(op.outputs))


def ints(values: ArrayLike) -> Operand:
    return Operand(OperandType.TENSOR_INT32, value=np.asarray(values, np.int64))


def permuted(x: Operand, permutation: tuple[int, ...]) -> tuple[int | None, ...]:
    return tuple(x.shape[axis] if x.shape else None for axis in permutation)
