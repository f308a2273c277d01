"""Operations that are checked as they are added, and can still be rewritten or dropped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hal.enums import OperandLifeTime, OperandType
from hal.errors import InvalidModel
from hal.formats.onnx.drafting.checking import Checker, Outputs
from hal.formats.onnx.drafting.folding import FOLDS, VIEWS, folded
from hal.formats.onnx.drafting.weights import rearranged
from hal.formats.onnx.element_types import operand_type_of
from hal.model import Array, Operand, Source, limits
from hal.operations import Declaration, OutputRequest, declaration_of

MAX_FOLDED_BYTES = 1 << 27
"""A larger constant is computed at each execution."""
_MAX_FOLDED_IN_ALL = 1 << 30
_MAX_MADE_IN_ALL = 1 << 30
_MADE_FROM_A_STORED_BYTE = 8


class OverLimit(InvalidModel):
    """Ends the reading, where another fault would only mark one node as unsupported."""


@dataclass(eq=False)
class Step:
    """An operation in a draft. `name` is the one that was asked for, even if its twin was taken."""

    name: str
    arguments: dict[str, Any]
    declaration: Declaration
    inputs: Sequence[Operand]
    outputs: tuple[Operand, ...]
    source: Source | None

    @property
    def output(self) -> Operand:
        return self.outputs[0]

    def __getitem__(self, parameter: str) -> Any:
        return self.arguments[parameter]


class GraphDraft:
    """The steps of one graph: the model's own, or one that IF or WHILE runs."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.inputs: set[Operand] = set()
        self.producers: dict[Operand, Step] = {}
        self.captured: dict[Operand, Operand] = {}
        """For each operand of an enclosing graph that is read here, the input that brings it."""
        self.arranged: dict[tuple[object, ...], Operand] = {}
        """The layouts that were already made of each operand."""
        self.uses: Counter[Operand] = Counter()
        """How often each operand is read. It is only kept while the graph is being finished."""

    def add_input(self, like: Operand) -> Operand:
        operand = blank(like, lifetime=OperandLifeTime.SUBGRAPH_INPUT)
        self.inputs.add(operand)
        return operand

    def own(self, operand: Operand) -> Operand:
        """`operand`, or if it is another graph's, the input that stands for it."""
        if not operand.is_variable or operand in self.producers or operand in self.inputs:
            return operand
        if operand not in self.captured:
            self.captured[operand] = self.add_input(operand)
        return self.captured[operand]

    def sole_producer(self, operand: Operand, *names: str) -> Step | None:
        """The step that writes `operand`, if it is one of `names` and `operand` is read once."""
        step = self.producers.get(operand)
        return step if step and step.name in names and self.uses[operand] == 1 else None


class Draft:
    """Adds steps to the innermost of the graphs that are being made."""

    def __init__(self) -> None:
        self.graph = GraphDraft()
        self.source: Source | None = None
        """The file's node that new steps stand for."""
        self.names: dict[Operand, str] = {}
        """What the file calls each tensor."""
        self.stored_bytes = 0
        """The weights read so far. Those that are packed grow as they are unpacked."""
        self._fixed: set[Operand] = set()
        self._checker = Checker()
        self._folded_bytes = 0
        self._made_bytes = 0
        self._step_count = 0

    @contextmanager
    def inside(self, graph: GraphDraft) -> Iterator[GraphDraft]:
        """Send the block's steps to `graph`."""
        outer, source, self.graph = self.graph, self.source, graph
        try:
            yield graph
        finally:
            self.graph, self.source = outer, source

    def is_fixed(self, operand: Operand) -> bool:
        """Whether it depends on constants alone, as dequantised weights do."""
        return not operand.is_variable or operand in self._fixed

    def add(
        self, name: str, *args: Any, type: OperandType | None = None, twin: bool = False, **kw: Any
    ) -> Operand:
        """Add an operation with one output, of `type` if that is a choice. See `add_several`."""
        return self.add_several(name, *args, outputs=OutputRequest(type), twin=twin, **kw)[0]

    def add_several(
        self, name: str, *args: Any, outputs: Outputs, twin: bool = False, **kwargs: Any
    ) -> tuple[Operand, ...]:
        """Add an operation, with the arguments of its declaration, and give its outputs.

        It is NNAPI's if NNAPI allows this form, and otherwise, or with `twin`, the `litert.` twin.
        Outputs that are empty, or can be computed now, come back as constants.
        """
        declaration = declaration_of(name)
        names = (parameter.name for parameter in declaration.signature.parameters)
        arguments = dict(zip(names, args, strict=False)) | kwargs
        arguments = {key: self._owned(argument) for key, argument in arguments.items()}
        if name in ("RESHAPE", "TRANSPOSE") and (view := _view(name, *arguments.values())):
            return (view,)
        step = self.checked(name, arguments, outputs, twin=twin)
        if constants := self._constants_for(step):
            return constants
        self.append(step)
        return step.outputs

    def checked(
        self, name: str, arguments: dict[str, Any], outputs: Outputs, *, twin: bool = False
    ) -> Step:
        """A valid step, which is not yet in any graph."""
        declaration, inputs, results = self._checker.form(name, arguments, outputs, twin)
        return Step(name, arguments, declaration, inputs, tuple(map(blank, results)), self.source)

    def append(self, step: Step) -> None:
        self._step_count += 1
        if self._step_count > limits.MAX_OPERATIONS:
            raise OverLimit(f"the model has over {limits.MAX_OPERATIONS:,} operations")
        self.graph.steps.append(step)
        self.graph.producers.update(dict.fromkeys(step.outputs, step))
        if all(map(self.is_fixed, step.inputs)):
            self._fixed.update(step.outputs)

    def may_fold(self, size: int) -> bool:
        """Whether there is room for a new constant of `size` bytes, which is then taken."""
        if size > MAX_FOLDED_BYTES or self._folded_bytes + size > _MAX_FOLDED_IN_ALL:
            return False
        self._folded_bytes += size
        return True

    def count_bytes(self, size: int) -> None:
        """For what has to be made in memory, of which a small file could ask for any amount."""
        self._made_bytes += size
        if self._made_bytes > _MAX_MADE_IN_ALL + _MADE_FROM_A_STORED_BYTE * self.stored_bytes:
            raise OverLimit(
                f"the tables that its nodes need are over the limit of {_MAX_MADE_IN_ALL:,} bytes"
            )

    def _owned(self, argument: Any) -> Any:
        if isinstance(argument, Operand):
            return self.graph.own(argument)
        if isinstance(argument, list) and argument and isinstance(argument[0], Operand):
            return [self.graph.own(operand) for operand in argument]
        return argument

    def _constants_for(self, step: Step) -> tuple[Operand, ...] | None:
        outputs = step.outputs
        if not all(output.is_sized for output in outputs):
            return None
        if not any(output.size for output in outputs):
            return tuple(_holding(o, np.zeros(o.dims, o.dtype)) for o in outputs)
        if step.name not in FOLDS or any(operand.is_variable for operand in step.inputs):
            return None
        if step.name not in VIEWS and any(operand.is_quantized for operand in step.inputs):
            return None
        if missing := next((o.missing_file for o in step.inputs if o.missing_file), None):
            lifetime = OperandLifeTime.CONSTANT_REFERENCE
            return tuple(o.evolved(missing_file=missing, lifetime=lifetime) for o in outputs)
        if not self.may_fold(sum(output.nbytes for output in outputs)):
            return None
        values = {name: _arrays(argument) for name, argument in step.arguments.items()}
        results = folded(step.name, values, [output.dtype for output in outputs])
        if results is None:
            return None
        return tuple(_holding(o, r.reshape(o.dims)) for o, r in zip(outputs, results, strict=True))


def constant_operand(array: Array) -> Operand:
    """A constant of the array's own type. The array is not copied, and becomes read-only."""
    array.flags.writeable = False
    return Operand(operand_type_of(array.dtype), value=array)


def blank(like: Operand, **changes: Any) -> Operand:
    """A new variable with the type, shape and quantisation of `like`."""
    fresh = {
        "value": None,
        "missing_file": "",
        "lifetime": OperandLifeTime.TEMPORARY_VARIABLE,
        "name": "",
        "size_names": (),
    }
    return like.evolved(**fresh | changes)


def _holding(like: Operand, value: Array) -> Operand:
    value.flags.writeable = False
    lifetime = like.lifetime if like.is_constant else OperandLifeTime.CONSTANT_COPY
    return like.evolved(value=value, shape=value.shape, lifetime=lifetime)


def _view(name: str, x: Operand, setting: Any) -> Operand | None:
    """Weights in another layout. They may be over the limit on what operations give."""
    if not x.is_constant or isinstance(setting, Operand):
        return None
    if x.channel_scales or x.blocks:
        return rearranged(x, name, setting)
    if x.value is None:
        shape = VIEWS[name](np.broadcast_to(False, x.dims), setting).shape
        return x.evolved(shape=shape)
    if name == "RESHAPE" and not x.value.flags.c_contiguous:
        return None
    return _holding(x, VIEWS[name](x.value, setting))


def _arrays(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_arrays(item) for item in argument]
    return argument.value if isinstance(argument, Operand) else argument
