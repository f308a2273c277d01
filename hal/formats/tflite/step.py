"""Adding the HAL operations for one of a file's operators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hal.builder import ModelBuilder
from hal.enums import OperandLifeTime
from hal.errors import InvalidModel
from hal.formats.tflite.builtins import forms_of_builtin
from hal.formats.tflite.contents import FileOperator, FileTensor
from hal.formats.tflite.forms import Form
from hal.formats.tflite.tensors import operand_of
from hal.graph import Source
from hal.operand import Operand, PartialShape
from hal.operations.parameters import Role
from hal.operations.table import Declaration, declaration_of, twin_of

Results = Sequence[Operand]


@dataclass
class Step:
    """An operator whose inputs have become operands."""

    builder: ModelBuilder
    operator: FileOperator
    source: Source
    inputs: list[Operand | None]
    options: dict[str, Any]
    in_static_graph: bool

    @property
    def x(self) -> Operand:
        return self.input(0)

    def input(self, position: int) -> Operand:
        operand = (
            self.inputs[position] if -len(self.inputs) <= position < len(self.inputs) else None
        )
        if operand is None:
            raise InvalidModel(f"input {position} is missing")
        return operand

    def output(self, shape: PartialShape = None, position: int = 0) -> Operand:
        """What the file says of an output, but for its shape."""
        if position >= len(self.operator.outputs):
            raise InvalidModel(f"output {position} is missing")
        return operand_of(self.operator.outputs[position], shape)

    def form(self, operation: str | None = None) -> Form:
        forms = forms_of_builtin(self.operator.name)
        return next(form for form in forms if operation in (None, form.operation))

    def arguments(self, operation: str | None = None) -> dict[str, Any]:
        """The arguments of the builtin's first form, or of the one with this operation."""
        return self.form(operation).arguments(self.inputs, self.options)

    def add(self, operation: str, arguments: Mapping[str, Any], *outputs: Operand) -> Results:
        """Add an operation, or its twin, with these outputs."""
        return self.builder.lower(operation, arguments, outputs, self.source)

    def finish(
        self, operation: str, arguments: Mapping[str, Any], *, twin: bool = False
    ) -> Results:
        """Add the operation that writes the operator's outputs.

        The file's shapes fill in what cannot be inferred. LiteRT computes every shape afresh, so
        files get away with wrong ones, and where they contradict the inputs they are dropped.
        """
        tensors = self.operator.outputs
        declaration = declaration_of(operation)
        rank_is_known = self._rank_is_inferable(declaration, arguments)
        shapes = [self._stated_shape(tensor, rank_is_known) for tensor in tensors]
        # Where LiteRT gives rank 0, NNAPI gives shape [1].
        may_be_scalar = not rank_is_known and not all(tensor.shape for tensor in tensors)
        if (twin or may_be_scalar) and (wider := twin_of(declaration)):
            operation = wider.name
        try:
            return self.add(operation, arguments, *map(operand_of, tensors, shapes))
        except InvalidModel:
            return self.add(operation, arguments, *(operand_of(t, None) for t in tensors))

    def as_listed(self) -> Results:
        """Add the first of the builtin's forms that fits."""
        *preferred, last = forms_of_builtin(self.operator.name)
        for form in preferred:
            try:
                return self.finish(form.operation, form.arguments(self.inputs, self.options))
            except InvalidModel:
                continue
        return self.finish(last.operation, last.arguments(self.inputs, self.options))

    def _stated_shape(self, tensor: FileTensor, rank_is_known: bool) -> PartialShape:
        """The file's shape for an output, unless it may be a mere placeholder."""
        if tensor.signature is not None:
            return tensor.signature
        if not tensor.shape:
            # This is how files write both a scalar and a shape that they do not know.
            return () if rank_is_known else None
        fixed = all(o.is_sized and not _may_steer_shapes(o) for o in self.inputs if o)
        return tensor.shape if fixed and self.in_static_graph else None

    def _rank_is_inferable(self, declaration: Declaration, arguments: Mapping[str, Any]) -> bool:
        parameters = declaration.signature.parameters
        settings = [arguments.get(p.name) for p in parameters if p.codec.role is Role.ATTRIBUTE]
        computed = any(isinstance(value, Operand) and value.is_variable for value in settings)
        return not computed and all(operand.rank is not None for operand in self.inputs if operand)


def _may_steer_shapes(operand: Operand) -> bool:
    is_input = operand.lifetime is OperandLifeTime.SUBGRAPH_INPUT
    return is_input and operand.dtype.kind != "f" and not operand.is_quantized
