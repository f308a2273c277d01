"""Running a model one operation at a time from a table of kernels."""

from __future__ import annotations

import operator
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hal.driver import ExecuteOptions, Observer, PreparedModel
from hal.enums import Arithmetic, ErrorStatus, OperandLifeTime, OperationType
from hal.errors import DeviceError, HalError, LoopTimeout
from hal.fusions import Fusion, find_fusions, fusable_types, with_fusions
from hal.model import Array, Graph, Model, Operand, Operation, format_shape
from hal.operations import AnyOperationType, Parameter, Role, declaration_of

Run = Callable[..., Any]
"""Computes an operation's output, or a sequence of outputs."""

Values = Sequence[Array | None]

CONTROL_FLOW = (OperationType.IF, OperationType.WHILE)


@dataclass(frozen=True)
class Configurable:
    """A kernel in two stages: `configure` does once what need not be repeated at each execution.

    It sees an operation whose input shapes, attributes and weights are all known; where only the
    execution supplies those, it is called then. The function it returns gets the data tensors.
    """

    configure: Callable[[Operation, Arithmetic], Run]


Kernel = Run | Configurable
"""A plain function gets every parameter of the declaration in order, with tensors as arrays."""


def interpret(
    model: Model,
    kernels: Mapping[Any, Kernel],
    *,
    observer: Observer | None = None,
) -> PreparedModel:
    """Prepare `model` to run on `kernels`, by operation type or name. IF and WHILE need none.

    `observer` is told of each operation as it is prepared.
    """
    model.require_weights()
    # Copying the reference driver's table would take longer than preparing a small model.
    if any(issubclass(kind, str) for kind in set(map(type, kernels))):
        kernels = {
            declaration_of(key).type if isinstance(key, str) else key: kernel
            for key, kernel in kernels.items()
        }
    return _Interpreter(_with_needed_fusions(model, kernels), kernels, observer)


def _with_needed_fusions(model: Model, kernels: Mapping[AnyOperationType, Kernel]) -> Model:
    """A fused operation's kernel stands in for parts that have none."""
    lacking = {op for op in model.operations if op.type not in kernels}
    if not lacking:
        return model

    def is_needed(fusion: Fusion) -> bool:
        return not lacking.isdisjoint(fusion.parts)

    types = fusable_types(kernels, strict=False)
    return with_fusions(model, find_fusions(model.operations, model.main.outputs, types, is_needed))


class _Interpreter(PreparedModel):
    def __init__(
        self, model: Model, kernels: Mapping[AnyOperationType, Kernel], observer: Observer | None
    ) -> None:
        programs: dict[Graph, _Program] = {}
        with np.errstate(all="ignore"):
            for graph in model.main.referenced:
                programs[graph] = _Program(graph, kernels, model.arithmetic, programs, None)
            self._main = _Program(model.main, kernels, model.arithmetic, programs, observer)

    def execute(self, inputs: Values) -> list[Array]:
        return self.execute_with(inputs, ExecuteOptions())

    def execute_with(self, inputs: Values, options: ExecuteOptions) -> list[Array]:
        # Overflow and division by zero have defined results in the HAL.
        with np.errstate(all="ignore"):
            outputs = self._main.run(inputs, _Loops(options.loop_timeout_ns), options.observer)
        # A kernel may return a view of an input or a constant, which the caller must not share.
        return [np.array(output, order="C") for output in outputs]


class _Loops:
    """The time limit on WHILE, counted from the start of the outermost loop."""

    def __init__(self, timeout_ns: int, deadline_ns: int | None = None) -> None:
        self._timeout_ns = timeout_ns
        self._deadline_ns = deadline_ns

    def started(self) -> _Loops:
        return _Loops(self._timeout_ns, self._deadline_ns or time.monotonic_ns() + self._timeout_ns)

    def check(self, op: Operation) -> None:
        if self._deadline_ns is not None and time.monotonic_ns() > self._deadline_ns:
            raise LoopTimeout(f"the loop did not end within {self._timeout_ns / 1e9:g} s", where=op)


class _Program:
    """One graph's operations, ready to run."""

    def __init__(
        self,
        graph: Graph,
        kernels: Mapping[AnyOperationType, Kernel],
        arithmetic: Arithmetic,
        programs: Mapping[Graph, _Program],
        observer: Observer | None,
    ) -> None:
        self._graph = graph
        self._constants = [operand.value for operand in graph.operands]
        self._workloads: list[_Workload | _ControlFlow] = []
        for op in graph.operations:
            started_ns = time.perf_counter_ns()
            if op.type in kernels:
                self._workloads.append(_Workload(op, kernels[op.type], arithmetic))
            elif op.base_type in CONTROL_FLOW:
                self._workloads.append(_ControlFlow(op, programs))
            else:
                raise DeviceError(
                    "the driver has no kernel for it", where=op, code=ErrorStatus.INVALID_ARGUMENT
                )
            if observer:
                observer(op, time.perf_counter_ns() - started_ns, ())

        self._last_used: list[list[int]] = [[] for _ in graph.operations]
        for index, producer in graph.producers.items():
            if graph.operands[index].lifetime is OperandLifeTime.TEMPORARY_VARIABLE:
                self._last_used[max(graph.consumers[index], default=producer)].append(index)

    def run(self, inputs: Values, loops: _Loops, observer: Observer | None = None) -> list[Array]:
        if len(inputs) != len(self._graph.inputs):
            raise DeviceError(
                f"the model takes {len(self._graph.inputs)} inputs, not {len(inputs)}",
                code=ErrorStatus.INVALID_ARGUMENT,
            )
        values: list[Any] = self._constants.copy()
        for operand, value in zip(self._graph.inputs, inputs, strict=True):
            values[operand.index] = value
        steps = zip(self._graph.operations, self._workloads, self._last_used, strict=True)
        for op, workload, last_used in steps:
            started_ns = time.perf_counter_ns() if observer else 0
            results = workload.run([values[operand.index] for operand in op.inputs], loops)
            if observer:
                observer(op, time.perf_counter_ns() - started_ns, results)
            for operand, result in zip(op.outputs, results, strict=True):
                values[operand.index] = result
            for index in last_used:
                values[index] = None
        return [values[operand.index] for operand in self._graph.outputs]


class _Workload:
    """One operation and its kernel, configured as early as the model allows."""

    def __init__(self, op: Operation, kernel: Kernel, arithmetic: Arithmetic) -> None:
        self._op = op
        self._kernel = kernel
        self._arithmetic = arithmetic
        self._variables = [i for i, operand in enumerate(op.inputs) if operand.is_variable]
        self._late_settings = set(self._variables)
        for parameter in op.declaration.signature.data:
            if span := op.spans.get(parameter.name):
                self._late_settings.difference_update(range(span.start, span.stop))

        # One tuple, replaced whole, so that threads never see a key with another key's kernel.
        self._latest: tuple[object, Callable[[Values], list[Array]]] | None = None
        sized = all(op.inputs[position].is_sized for position in self._variables)
        if op.complete and sized and not self._late_settings:
            self._latest = ([op.inputs[i].shape for i in self._variables], self._configured(op))

    def run(self, values: Values, loops: _Loops) -> list[Array]:
        key = [self._key(position, values[position]) for position in self._variables]
        latest = self._latest
        if latest is None or latest[0] != key:
            latest = self._latest = (key, self._configured(self._specialized(values)))
        return latest[1](values)

    def _key(self, position: int, value: Array | None) -> object:
        if value is None:
            return None
        return (value.shape, value.tobytes()) if position in self._late_settings else value.shape

    def _specialized(self, values: Values) -> Operation:
        """The operation as it would be had this execution's shapes and settings been constant."""
        inputs = list(self._op.inputs)
        for position in self._variables:
            value = values[position]
            changes: dict[str, Any]
            if value is None:
                changes = {"lifetime": OperandLifeTime.NO_VALUE}
            elif position in self._late_settings:
                changes = {"lifetime": OperandLifeTime.CONSTANT_COPY, "value": value.copy()}
            else:
                changes = {"lifetime": OperandLifeTime.TEMPORARY_VARIABLE}
            shape = None if value is None else value.shape
            inputs[position] = inputs[position].evolved(shape=shape, **changes)
        return self._op.with_inputs(inputs)

    def _configured(self, op: Operation) -> Callable[[Values], list[Array]]:
        parameters = op.declaration.signature.parameters
        if isinstance(self._kernel, Configurable):
            run = self._kernel.configure(op, self._arithmetic)
            parameters = op.declaration.signature.data
        else:
            run = self._kernel
        getters = [_argument_getter(op, parameter) for parameter in parameters]

        usual = (op.output.dtype, op.output.shape) if len(op.outputs) == 1 else None

        def compute(values: Values) -> list[Array]:
            try:
                result = run(*[get(values) for get in getters])
                if type(result) is np.ndarray and (result.dtype, result.shape) == usual:
                    return [result]
                return _as_outputs(op, result)
            except HalError:
                raise
            except Exception as error:
                if _failed_at_the_call(error):
                    names = ", ".join(parameter.name for parameter in parameters)
                    message = f"the kernel must be a function of ({names}), by position: {error}"
                    raise DeviceError(message, where=op) from error
                error.add_note(f"in {op}")
                raise

        return compute


def _failed_at_the_call(error: Exception) -> bool:
    """Whether the arguments were refused, so that no frame of the kernel's own was entered."""
    return isinstance(error, TypeError) and len(traceback.extract_tb(error.__traceback__)) == 1


def _argument_getter(op: Operation, parameter: Parameter) -> Callable[[Values], Any]:
    """A function from the values of the operation's inputs to one argument of its kernel."""
    span = op.spans.get(parameter.name)
    if parameter.codec.role is Role.ATTRIBUTE or span is None:
        attribute = getattr(op.args, parameter.name)
        return lambda values: attribute
    is_several = parameter.codec.variadic or span.stop - span.start > 1
    return operator.itemgetter(span if is_several else span.start)


def _as_outputs(op: Operation, result: Any) -> list[Array]:
    results = result if isinstance(result, list | tuple) else [result]
    if len(results) != len(op.outputs):
        raise DeviceError(f"the kernel gave {len(results)} of {len(op.outputs)} outputs", where=op)
    return [_as_output(op, *pair) for pair in zip(op.outputs, results, strict=True)]


def _as_output(op: Operation, operand: Operand, result: Any) -> Array:
    array = np.asarray(result)
    if array.dtype != operand.dtype:
        # Computing in a wider float is normal; any other change of type is the kernel's fault.
        if not array.dtype.kind == operand.dtype.kind == "f":
            raise DeviceError(f"the kernel gave {array.dtype} for {operand}", where=op)
        array = array.astype(operand.dtype)
    if not operand.accepts_shape(array.shape):
        shape = format_shape(array.shape)
        raise DeviceError(f"the kernel gave shape {shape} for {operand}", where=op)
    return array


class _ControlFlow:
    def __init__(self, op: Operation, programs: Mapping[Graph, _Program]) -> None:
        self._op = op
        self._programs = [programs[o.subgraph] for o in op.inputs if o.subgraph is not None]

    def run(self, values: Values, loops: _Loops) -> list[Array]:
        op = self._op
        operands = values[op.spans["operands"]]
        if op.base_type is OperationType.WHILE:
            return _as_outputs(op, self._loop(list(operands), loops.started()))
        condition = values[0]
        if condition is None:
            raise DeviceError(
                "the condition is omitted", where=op, code=ErrorStatus.INVALID_ARGUMENT
            )
        then_branch, else_branch = self._programs
        branch = then_branch if condition.item() else else_branch
        return _as_outputs(op, branch.run(operands, loops))

    def _loop(self, carried: list[Any], loops: _Loops) -> list[Array]:
        condition, body = self._programs
        while condition.run(carried, loops)[0].item():
            loops.check(self._op)
            updated = body.run(carried, loops)
            carried[: len(updated)] = updated
        return carried[: len(self._op.outputs)]
