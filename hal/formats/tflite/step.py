"""Adding the HAL operations for one of a file's operators."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from hal.enums import OperandLifeTime, OperandType
from hal.errors import InvalidModel
from hal.formats.tflite.builtins import forms_of_builtin
from hal.formats.tflite.contents import FileOperator, FileTensor
from hal.formats.tflite.forms import Form
from hal.formats.tflite.tensors import operand_of
from hal.model import ModelBuilder, Operand, PartialShape, Source
from hal.operations import Role, declaration_of, twin_of
from hal.operations.type_sets import FLOAT, FLOAT32, QUANT8, QUANT8_SIGNED

Results = Sequence[Operand]
Rewrite = Callable[["Step"], Results]
"""Adds a builtin's operations, and returns its outputs."""

_NNAPI_MAX_RANK = 4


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
        """An input that the operator must have. A negative position counts from the end."""
        count = len(self.inputs)
        operand = self.inputs[position] if -count <= position < count else None
        if operand is None:
            raise InvalidModel(f"input {position} is missing")
        return operand

    def output(self, shape: PartialShape = None, position: int = 0) -> Operand:
        """What the file says of an output, but for its shape."""
        if position >= len(self.operator.outputs):
            raise InvalidModel(f"output {position} is missing")
        return operand_of(self.operator.outputs[position], shape)

    def correct_old_hybrid_weights(self) -> None:
        """Early converters marked the signed weights of a float layer as unsigned."""
        for position, weights in enumerate(self.inputs if self.x.type in FLOAT32 else []):
            if weights and weights.type in QUANT8 and weights.value is not None:
                self.inputs[position] = Operand(
                    OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
                    value=weights.value.view(np.int8),
                    scale=weights.scale,
                    name=weights.name,
                )

    def form(self, operation: str | None = None) -> Form:
        """The builtin's first form, or the one with this operation."""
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
        """Add the operation, or its twin, that writes the operator's outputs."""
        wider = twin_of(declaration_of(operation))
        names = [operation]
        if wider is not None:
            names = [wider.name] if twin else [operation, wider.name]
        return self._first_to_fit([(name, arguments) for name in names])

    def as_extension(self) -> Results:
        """Add the builtin's last form, which has no restrictions of NNAPI's."""
        form = forms_of_builtin(self.operator.name)[-1]
        return self.finish(form.operation, form.arguments(self.inputs, self.options), twin=True)

    def as_listed(self) -> Results:
        """Add the first of the builtin's forms that fits."""
        *preferred, last = forms_of_builtin(self.operator.name)
        if not preferred:
            return self.finish(last.operation, last.arguments(self.inputs, self.options))
        choices = []
        for form in preferred:
            with suppress(InvalidModel):
                choices.append((form.operation, form.arguments(self.inputs, self.options)))
        choices.append((last.operation, last.arguments(self.inputs, self.options)))
        return self._first_to_fit(choices)

    def _first_to_fit(self, choices: Sequence[tuple[str, Mapping[str, Any]]]) -> Results:
        """Add one of these operations, of which the last means exactly what the builtin does.

        The file's shapes fill in what cannot be inferred. LiteRT computes every shape afresh, so
        files get away with wrong ones, and where they contradict the inputs they are dropped.
        """
        tensors = self.operator.outputs
        rank_is_known = self._rank_is_inferable(*choices[-1])
        if not rank_is_known:
            # Whether NNAPI allows this form would only show at execution.
            choices = choices[-1:]
        stated = [operand_of(t, self._stated_shape(t, rank_is_known)) for t in tensors]
        unshaped = [operand_of(tensor, None) for tensor in tensors]
        attempts = itertools.product((stated, unshaped), choices)
        for outputs, (operation, arguments) in list(attempts)[:-1]:
            with suppress(InvalidModel):
                return self.add(operation, arguments, *outputs)
        # The most general attempt is the one whose error says what is wrong.
        operation, arguments = choices[-1]
        return self.add(operation, arguments, *unshaped)

    def _stated_shape(self, tensor: FileTensor, rank_is_known: bool) -> PartialShape:
        """The file's shape for an output, unless it may be a mere placeholder."""
        if tensor.signature is not None:
            return tensor.signature
        if not tensor.shape:
            # This is how files write both a scalar and a shape that they do not know.
            return () if rank_is_known else None
        fixed = all(o.is_sized and not _may_steer_shapes(o) for o in self.inputs if o)
        return tensor.shape if fixed and self.in_static_graph else None

    def _rank_is_inferable(self, operation: str, arguments: Mapping[str, Any]) -> bool:
        """Whether the inputs' ranks are known, and no attribute is computed at execution."""
        parameters = declaration_of(operation).signature.parameters
        settings = [arguments.get(p.name) for p in parameters if p.codec.role is Role.ATTRIBUTE]
        parts = [p for value in settings for p in (value if isinstance(value, tuple) else [value])]
        computed = any(isinstance(part, Operand) and part.is_variable for part in parts)
        return not computed and all(operand.rank is not None for operand in self.inputs if operand)


def is_plain(operand: Operand) -> bool:
    """Whether most of NNAPI's operations take it."""
    return (
        operand.type in FLOAT | QUANT8 | QUANT8_SIGNED
        and 1 <= (operand.rank or 0) <= _NNAPI_MAX_RANK
    )


def _may_steer_shapes(operand: Operand) -> bool:
    """Whether it is an input of plain integers, such as a shape that the caller gives."""
    is_input = operand.lifetime is OperandLifeTime.SUBGRAPH_INPUT
    return is_input and operand.dtype.kind != "f" and not operand.is_quantized
