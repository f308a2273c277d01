"""Reading a `.tflite` file as a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hal.enums import Arithmetic, OperandLifeTime
from hal.errors import InvalidModel
from hal.formats.tflite.bfloat16 import rounded
from hal.formats.tflite.complex_numbers import in_real_numbers
from hal.formats.tflite.composites import in_place_of
from hal.formats.tflite.contents import (
    FileContents,
    FileOperator,
    FileSignature,
    FileSubgraph,
    FileTensor,
)
from hal.formats.tflite.mismatches import warn_of_mismatches
from hal.formats.tflite.parsing import parse_tflite
from hal.formats.tflite.recurrent import RECURRENCES
from hal.formats.tflite.recurrent_rewrites import lowered_recurrent
from hal.formats.tflite.refusals import Refusals
from hal.formats.tflite.rewrites import is_known, lowered
from hal.formats.tflite.schema import BUILTIN_CODES
from hal.formats.tflite.signatures import NO_SIGNATURE, aliases_of, chosen_signature
from hal.formats.tflite.step import Results, Step
from hal.formats.tflite.tensors import (
    blank_like,
    byte_count,
    check_types,
    constant_of,
    has_constant_value,
    operand_of,
    stated_shape,
)
from hal.formats.tflite.variables import Variable, Variables
from hal.io.files import errors_inside
from hal.model import Graph, Model, ModelBuilder, Operand, PartialShape, Source, limits
from hal.operations import UNKNOWN_OPERATION

_VARIABLE_OPERATORS = ("VAR_HANDLE", "CALL_ONCE", "READ_VARIABLE", "ASSIGN_VARIABLE")

# Weights and variables may take this many times the file's size in memory, and this much more.
_MAX_EXPANSION = 64
_SPARE_BYTES = 1 << 27


def model_from_tflite(
    contents: bytes,
    name: str = "",
    *,
    allow_unknown: bool = False,
    signature: str | None = None,
    path: Path | None = None,
) -> Model:
    """The model in a file. With `allow_unknown`, what cannot be computed becomes a placeholder.

    `path` is the file's own, beside which any files of weights are.
    """
    parsed = parse_tflite(contents, path)
    file, called = _File(parsed), chosen_signature(parsed.signatures, signature, name)
    main = file.subgraph(called.subgraph)
    shapes = [stated_shape(tensor) for tensor in main.inputs]
    model = _GraphReader(file, name, depth=0).read(main, shapes, called)
    if allow_unknown:
        file.refusals.warn(name)
    else:
        file.refusals.refuse()
    warn_of_mismatches(model)
    return replace(model, signature=called.name)


def model_from_subgraph(subgraph: FileSubgraph, byte_count: int) -> tuple[Model, dict[int, str]]:
    """The model for a graph that LiteRT has loaded, and by position, why any is a placeholder."""
    file = _File(FileContents([subgraph], [], [], byte_count))
    shapes = [stated_shape(tensor) for tensor in subgraph.inputs]
    return _GraphReader(file, "", depth=0).read(subgraph, shapes), file.refusals.reasons


class _File:
    """What the readers of a file's graphs share."""

    def __init__(self, contents: FileContents) -> None:
        self.refusals = Refusals(contents.unread)
        self._subgraphs = contents.subgraphs
        self._graphs: dict[tuple[int, tuple[PartialShape, ...]], Graph] = {}
        self._operators_read = 0
        self._bytes_taken = 0
        self._max_bytes = _SPARE_BYTES + _MAX_EXPANSION * contents.byte_count

    def subgraph(self, index: int) -> FileSubgraph:
        if not 0 <= index < len(self._subgraphs):
            raise InvalidModel(f"there is no subgraph {index}; the file has {len(self._subgraphs)}")
        return self._subgraphs[index]

    def graph(self, index: int, operands: Sequence[Operand], depth: int) -> Graph:
        """A subgraph that IF or WHILE runs on `operands`."""
        subgraph = self.subgraph(index)
        if len(subgraph.inputs) != len(operands):
            raise InvalidModel(f"subgraph {index} does not take {len(operands)} inputs")
        shapes = tuple(map(_shape_for_both, subgraph.inputs, operands))
        if (index, shapes) not in self._graphs:
            self._graphs[index, shapes] = _GraphReader(self, "", depth).read(subgraph, shapes).main
        return self._graphs[index, shapes]

    def count_operators(self, count: int) -> None:
        """A subgraph can be used many times, so the file's own count is no bound."""
        self._operators_read += count
        if self._operators_read > limits.MAX_OPERATIONS:
            raise _OverLimit(f"the model has over {limits.MAX_OPERATIONS:,} operations")

    def count_bytes(self, count: int) -> None:
        """Variables, and sparse or shared weights, can take far more memory than the file."""
        self._bytes_taken += count
        if self._bytes_taken > self._max_bytes:
            raise _OverLimit(
                f"the weights and variables are over the limit of {self._max_bytes:,} bytes "
                "for a file of this size"
            )


class _OverLimit(InvalidModel):
    """Ends the reading, where another fault would only mark one operator as unsupported."""


def _shape_for_both(tensor: FileTensor, operand: Operand) -> PartialShape:
    """The shape of a subgraph's input, which the file may let change from one call to the next."""
    stated = stated_shape(tensor)
    if operand.shape is None or len(stated) != len(operand.shape):
        return None
    return tuple(a if a == b else None for a, b in zip(stated, operand.shape, strict=True))


class _GraphReader:
    def __init__(self, file: _File, name: str, depth: int) -> None:
        self._file = file
        self._depth = depth
        self._builder = ModelBuilder(name)
        self._variables = Variables(self._builder)
        self._is_main = depth == 0
        self._values: dict[FileTensor, Operand] = {}
        self._is_static = True
        self._claimed: set[Operand] = set()

    def read(
        self,
        subgraph: FileSubgraph,
        shapes: Sequence[PartialShape],
        signature: FileSignature = NO_SIGNATURE,
    ) -> Model:
        aliases = aliases_of(signature.inputs, subgraph.inputs)
        for tensor, shape, alias in zip(subgraph.inputs, shapes, aliases, strict=True):
            with errors_inside(f"input `{tensor.name}`"):
                blank = operand_of(replace(tensor, data=None, missing_file=""), shape)
            fields = ("scale", "zero_point", "channel_scales", "channel_dim", "name")
            described = {field: getattr(blank, field) for field in fields}
            given = self._builder.aliased(
                self._builder.input(blank.shape, blank.type, **described), alias
            )
            self._values[tensor] = rounded(self._builder, given, tensor) if self._is_main else given
            self._is_static &= blank.is_sized
        self._read_operators(subgraph)
        outputs = [self._as_output(self._value(tensor), tensor.name) for tensor in subgraph.outputs]
        for state, value in self._variables.updates().items():
            self._builder.update(state, self._as_output(value, state.name))
        outputs = list(
            map(self._builder.aliased, outputs, aliases_of(signature.outputs, subgraph.outputs))
        )
        return self._builder.build(*outputs, arithmetic=Arithmetic.LITERT_REFERENCE)

    def _read_operators(self, subgraph: FileSubgraph, caller: Source | None = None) -> None:
        if self._depth >= limits.MAX_SUBGRAPH_DEPTH:
            raise _OverLimit(f"subgraphs nest deeper than {limits.MAX_SUBGRAPH_DEPTH} levels")
        self._file.count_operators(len(subgraph.operators) + len(subgraph.outputs))
        for position, parts in enumerate(in_real_numbers(subgraph)):
            name = subgraph.operators[position].name
            with errors_inside(f"{name} at {position} in the file"):
                for operator in parts:
                    self._read_operator(operator, caller or Source(position, name))

    def _read_operator(self, operator: FileOperator, source: Source) -> None:
        tensors = operator.inputs
        if operator.name not in BUILTIN_CODES and not is_known(operator.name):
            # A custom operation may be given empty tensors to work in.
            tensors = [
                t if t and (t.is_variable or t in self._values or has_constant_value(t)) else None
                for t in tensors
            ]
        inputs = [self._value(tensor) if tensor else None for tensor in tensors]
        options = dict(operator.options)
        step = Step(self._builder, operator, source, inputs, options, self._is_static)
        for tensor, value in self._results(step).items():
            if value.value is not None:
                self._file.count_bytes(value.nbytes)
            if tensor.is_variable and tensor not in self._values:
                self._variables.assign(tensor, value)
            else:
                self._values[tensor] = value

    def _value(self, tensor: FileTensor) -> Operand:
        if tensor in self._values:
            return self._values[tensor]
        with errors_inside(f"tensor `{tensor.name}`"):
            if tensor.is_variable:
                return self._read_variable(tensor, tensor)
            if not has_constant_value(tensor):
                raise InvalidModel("it has no data, and nothing before has written it")
            self._file.count_bytes(0 if tensor.missing_file else byte_count(tensor))
            self._values[tensor] = constant_of(tensor)
        return self._values[tensor]

    def _read_variable(self, variable: Variable, like: FileTensor) -> Operand:
        self._require_main_graph()
        if variable not in self._variables:
            self._file.count_bytes(byte_count(like))
        return self._variables.read(variable, like)

    def _require_main_graph(self) -> None:
        if not self._is_main:
            raise InvalidModel("variables are not supported inside IF and WHILE")

    def _results(self, step: Step) -> Mapping[FileTensor, Operand]:
        """The tensors that an operator writes. One that cannot be read becomes a placeholder."""
        operator = step.operator
        # A rewrite that fails may have changed the step's operator and inputs.
        placeholder = replace(step)
        reason = None
        try:
            if operator.unread:
                raise InvalidModel(operator.unread)
            if operator.name in RECURRENCES:
                check_types(operator)
                return lowered_recurrent(step)
            results = self._lowered(step)
            if results is not None:
                if len(results) != len(operator.outputs):
                    raise InvalidModel(f"it cannot have {len(operator.outputs)} outputs")
                return dict(zip(operator.outputs, results, strict=True))
        except _OverLimit:
            raise
        except InvalidModel as error:
            reason = error.message
        self._file.refusals.note(operator.name, step.source.position, reason)
        return dict(zip(operator.outputs, _unknown(placeholder), strict=True))

    def _lowered(self, step: Step) -> Results | None:
        name = step.operator.name
        if name in _VARIABLE_OPERATORS:
            return self._on_variable(step)
        if name in ("IF", "WHILE"):
            return self._control_flow(step)
        if name == "STABLEHLO_COMPOSITE":
            return self._inlined(step)
        if not is_known(name):
            return None
        check_types(step.operator)
        return lowered(step)

    def _on_variable(self, step: Step) -> Results:
        operator = step.operator
        self._require_main_graph()
        if operator.name == "VAR_HANDLE":
            self._variables.declare(operator)
            return [_no_data(tensor) for tensor in operator.outputs]
        if operator.name == "CALL_ONCE":
            initializer = self._file.subgraph(step.options["init_subgraph_index"])
            with self._variables.initializing():
                self._read_inline(initializer, step.source)
            return []
        variable = self._variables.named_by(next(iter(operator.inputs), None))
        if operator.name == "ASSIGN_VARIABLE":
            self._variables.assign(variable, step.input(1))
            return []
        return [self._read_variable(variable, tensor) for tensor in operator.outputs]

    def _control_flow(self, step: Step) -> Results:
        is_if = step.operator.name == "IF"
        first = 1 if is_if else 0
        operands = [step.input(position) for position in range(first, len(step.inputs))]

        def graph(option: str) -> Graph:
            return self._file.graph(step.options[option], operands, self._depth + 1)

        arguments: dict[str, object] = {"operands": operands}
        if is_if:
            arguments["condition"] = step.x
            arguments["then_graph"] = graph("then_subgraph_index")
            arguments["else_graph"] = graph("else_subgraph_index")
        else:
            arguments["condition_graph"] = graph("cond_subgraph_index")
            arguments["body_graph"] = graph("body_subgraph_index")
        outputs = [operand_of(tensor, None) for tensor in step.operator.outputs]
        return step.add(step.operator.name, arguments, *outputs)

    def _inlined(self, step: Step) -> Results:
        """A composite, such as an attention block, brings its own definition."""
        subgraph = self._file.subgraph(step.options["decomposition_subgraph_index"])
        definition = in_place_of(step.operator, subgraph)
        self._read_inline(definition, step.source)
        return [self._value(tensor) for tensor in definition.outputs]

    def _read_inline(self, subgraph: FileSubgraph, source: Source) -> None:
        self._depth += 1
        try:
            self._read_operators(subgraph, source)
        finally:
            self._depth -= 1

    def _as_output(self, value: Operand, name: str) -> Operand:
        """Each output needs an operand of its own that an operation writes, so some are copies."""
        if value in self._claimed or value.lifetime is not OperandLifeTime.TEMPORARY_VARIABLE:
            copy = blank_like(value, name=name)
            if value.is_sized and value.size:
                (value,) = self._builder.lower(
                    "RESHAPE", {"x": value, "shape": value.shape}, [copy]
                )
            else:
                (value,) = self._builder.lower("CAST", {"x": value}, [copy])
        self._claimed.add(value)
        return value


def _no_data(handle: FileTensor) -> Operand:
    return constant_of(FileTensor(handle.type, (0,), name=handle.name))


def _unknown(step: Step) -> Results:
    outputs = [operand_of(tensor, stated_shape(tensor)) for tensor in step.operator.outputs]
    if not outputs:
        return []
    return step.add(UNKNOWN_OPERATION.name, {"operands": step.inputs}, *outputs)
