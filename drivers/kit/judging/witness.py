"""Showing that a deep graph's outputs are right, however far rounding has carried them.

The driver runs the graph again with every tensor as an output. If each operation is then right on
the results before it, and they end in the same outputs, nothing but rounding led there.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from drivers.kit.cases import Case, Recording
from drivers.kit.judging.calls import call_beside, outputs_for
from drivers.kit.judging.outcomes import Declined, Outcome, Verdict, Violation
from drivers.kit.judging.outputs import (
    Finding,
    Measure,
    hidden_tensors,
    judge,
    judge_steps,
    out_of_tolerance,
)
from drivers.kit.judging.unwritten import with_zeros_where_unwritten
from hal import DeadObject, Driver, Graph, Hung, InvalidModel, Model
from hal.model import Array


class Witness:
    """The driver's own account of each step, for cases of one model. It is asked for if needed."""

    def __init__(self, cases: Sequence[Case], driver: Driver) -> None:
        self._cases = cases
        self._driver = driver
        self._accounts: dict[int, tuple[Case, Finding | Violation]] = {}

    def judge(self, number: int, outputs: Sequence[Array], *, first: bool = False) -> Finding:
        """`judge` for one of the cases, which its steps can overrule.

        Asking for them `first` costs the driver a preparation, and may save many of the oracle's.
        """
        case, by_steps = self._cases[number], Finding(Measure.STEPS)
        outputs = with_zeros_where_unwritten(case.model, outputs)
        with suppress(Violation):
            if not out_of_tolerance(case, outputs):
                return Finding()
        if first and self._leads_to(number, outputs):
            return by_steps
        try:
            finding = judge(case, outputs)
        except Violation:
            if first or not self._leads_to(number, outputs):
                raise
            return by_steps
        return (
            by_steps if finding.doubt and not first and self._leads_to(number, outputs) else finding
        )

    def wrong_step(self, number: int) -> Outcome | None:
        """The failure of an operation in the driver's account, if there is one."""
        if self._shown:
            case, finding = self._account(number, *self._shown)
            if isinstance(finding, Violation):
                return Outcome(Verdict.FAILED, str(finding), case.operation_names, case)
        return None

    def is_exact(self, number: int) -> bool:
        """Whether the steps are the oracle's own, bit for bit."""
        if not self._shown:
            return False
        case, _ = self._account(number, *self._shown)
        pairs = zip(case.outputs, self._shown[1][number], strict=False)
        return all(e is None or e.value is None or np.array_equal(e.value, x) for e, x in pairs)

    def ends_in(self, number: int, outputs: Sequence[Array]) -> bool:
        """Whether showing its steps made no difference at all to the driver's outputs."""
        steps = self._shown[1][number] if self._shown else ()
        return bool(steps) and all(map(np.array_equal, outputs, steps))

    @functools.cached_property
    def _shown(self) -> tuple[Model, list[list[Array]]] | None:
        """The model with every step as an output, and the driver's results.

        A driver need not be able to give so many outputs.
        """
        case = self._cases[0]
        if case.fair_rounding and hidden_tensors(case.model):
            with suppress(InvalidModel, Declined, Violation, DeadObject, Hung):
                model, inputs = showing_every_step(case.model), [c.inputs for c in self._cases]
                results = call_beside(self._driver, outputs_for, model, inputs)
                return model, [list(with_zeros_where_unwritten(model, each)) for each in results]
        return None

    def _account(
        self, number: int, model: Model, results: Sequence[Sequence[Array]]
    ) -> tuple[Case, Finding | Violation]:
        if number not in self._accounts:
            recording = Recording(model, self._cases[number].inputs, real_data=True)
            case = recording.whole(self._cases[number].name)
            try:
                self._accounts[number] = case, judge(case, results[number])
            except Violation as violation:
                self._accounts[number] = case, violation
        return self._accounts[number]

    def _leads_to(self, number: int, outputs: Sequence[Array]) -> bool:
        """Whether the steps are right, and end in these outputs."""
        case = self._cases[number]
        if not self._shown or len(outputs) != len(case.model.outputs):
            return False
        shown, finding = self._account(number, *self._shown)
        if isinstance(finding, Violation) or finding.doubt:
            return False
        steps, differing = self._shown[1][number], {}
        for position, (expected, actual) in enumerate(zip(case.outputs, outputs, strict=True)):
            if expected is None:
                continue
            if expected.value is not None and _has_overflowed(expected.value, actual):
                return False
            if actual.dtype != steps[position].dtype or not np.array_equal(actual, steps[position]):
                differing[case.model.outputs[position].index] = actual
        try:
            return not differing or not judge_steps(shown, steps, differing).doubt
        except Violation:
            return False


def showing_every_step(model: Model) -> Model:
    """The model with its hidden tensors as further outputs."""
    outputs = [operand.index for operand in (*model.outputs, *hidden_tensors(model))]
    inputs = [operand.index for operand in model.inputs]
    graph = Graph(model.operands, model.main.nodes(), inputs, outputs, allow_internal=True)
    return replace(model, main=graph)


def _has_overflowed(right: Array, actual: Array) -> bool:
    """Steps that are each right in float16 can still lose a result that it could hold."""
    if not right.dtype.kind == actual.dtype.kind == "f" or actual.shape != right.shape:
        return False
    return bool((~np.isfinite(actual) & (abs(right) < np.finfo(np.float16).max)).any())
