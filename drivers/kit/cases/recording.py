"""The oracle's value of every tensor in a model, from which any part of it becomes a case."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from drivers.kit.cases.case import ORACLE, Case, case_expecting, for_real_data
from hal import ExecuteOptions, Model, Operation
from hal.model import Array, Fragment

Tensors = dict[int, Array]
"""Values, by the index of their operand. An omitted input has none."""


class Recording:
    """One execution of a model without state. `real_data` says that the kit did not choose it."""

    def __init__(
        self, model: Model, inputs: Sequence[Array | None], *, real_data: bool = False
    ) -> None:
        self.model = model
        self._real_data = real_data
        self.tensors: Tensors = {
            operand.index: value
            for operand, value in zip(model.inputs, inputs, strict=True)
            if value is not None
        }
        options = ExecuteOptions(observer=self._record)
        ORACLE.prepare(model).execute_with(inputs, options)

    def case(self, name: str, operations: Iterable[int]) -> Case:
        """Some operations, fed with what the oracle computed before them."""
        return self._case(name, self.model.extract(operations))

    def whole(self, name: str) -> Case:
        return self._case(name, Fragment(self.model, self.model.inputs, self.model.outputs))

    def _case(self, name: str, fragment: Fragment) -> Case:
        inputs = [self.tensors.get(operand.index) for operand in fragment.inputs]
        results = [self.tensors[operand.index] for operand in fragment.outputs]
        case = case_expecting(name, replace(fragment.model, name=name), inputs, results)
        return for_real_data(case) if self._real_data else case

    def _record(self, op: Operation, _elapsed_ns: int, results: Sequence[Array]) -> None:
        for operand, result in zip(op.outputs, results, strict=True):
            self.tensors[operand.index] = result
