"""Finding where a driver leaves the oracle in a real model."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from drivers.kit.agreement import Agreement
from drivers.kit.cases import ORACLE, Case, exact_case
from drivers.kit.outcomes import PASSED, Outcome, Verdict, unsupported
from drivers.kit.propagation import judged_together
from drivers.kit.running import (
    Fault,
    beside,
    judge,
    outcome_of,
    outputs_for,
    refusals,
)
from drivers.kit.tolerances import absolute_error
from drivers.kit.traces import Tensors, Trace
from hal.driver import Driver, PreparedModel, Support, Supported, Unsupported
from hal.enums import Arithmetic
from hal.errors import DeviceError
from hal.graph import Operation
from hal.model import Model
from hal.operand import Array
from hal.runtime.runtime import Runtime, sized_for

Inputs = Sequence[Array]

_INPUTS_AT_ONCE = 8
"""How many executions' tensors are held in memory; each part is prepared once for them all."""


@dataclass(eq=False)
class Part:
    """Operations that the driver ran together, on the oracle's inputs. Errors are in raw units."""

    operations: tuple[int, ...]
    outcome: Outcome = PASSED
    max_error: float = 0
    tolerance: float = 0
    error_sum: float = 0
    elements: int = 0

    @property
    def failed(self) -> bool:
        return self.outcome.verdict is Verdict.FAILED

    @property
    def mean_error(self) -> float:
        """Signed, so that it shows a bias."""
        return self.error_sum / max(self.elements, 1)

    def add(self, case: Case, outputs: Sequence[Array]) -> None:
        for expected, actual in zip(case.outputs, outputs, strict=False):
            if expected and expected.value is not None and expected.shape == actual.shape:
                error = absolute_error(expected.value, actual)
                self.max_error = max(self.max_error, float(error.max(initial=0)))
                self.tolerance = max(self.tolerance, expected.tolerance.atol)
                self.error_sum += float(np.where(actual < expected.value, -error, error).sum())
                self.elements += error.size


@dataclass
class Comparison:
    model: Model
    layers: list[Part]
    pairs: list[Part]
    """Each operation with one that reads its result, where both are right alone."""
    partitions: list[Part]
    agreement: Agreement
    executions: int = 0
    end_to_end: Outcome = PASSED

    @property
    def taken(self) -> list[Part]:
        return [part for part in self.layers if part.outcome.verdict is not Verdict.UNSUPPORTED]

    @property
    def ran_whole(self) -> bool:
        """Whether `agreement` has its figures."""
        return bool(self.taken) and self.end_to_end is PASSED

    @property
    def first_failure(self) -> Part | None:
        """The earliest of the smallest parts that are out of tolerance."""
        parts = (*self.layers, *self.pairs, *self.partitions)
        return next((part for part in parts if part.failed), None)

    @property
    def problem(self) -> str | None:
        """Why the driver does not pass, if it does not."""
        if not self.taken:
            return "the driver takes none of the model's operations"
        if part := self.first_failure:
            names = ", ".join(repr(self.model.operations[index]) for index in part.operations[:2])
            if len(part.operations) == 1:
                return f"the first layer to fail is {names}"
            more = f" and {len(part.operations) - 2} more" * (len(part.operations) > 2)
            return f"each layer is right alone, but not together: {names}{more}"
        return self.end_to_end.message or None


def compare(
    model: Model,
    driver: Driver,
    inputs: Iterable[Inputs],
    *,
    exact: Arithmetic | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run each layer, pair and partition that the driver takes on each set of `inputs`."""
    comparison = None
    for sized, batch in _batches(model, inputs):
        sized = replace(sized, arithmetic=exact or sized.arithmetic)
        traces = [Trace(sized, values, real_data=True) for values in batch]
        steps, reasons = _partition(sized, driver)
        comparison = comparison or _blank_comparison(model, sized, steps, reasons)
        parts = [*comparison.taken, *comparison.pairs, *comparison.partitions]
        for done, part in enumerate(parts, 1):
            explained = any(comparison.layers[index].failed for index in part.operations)
            if not (explained and part in comparison.pairs):
                _measure(part, traces, driver, exact)
            if progress:
                progress(done, len(parts))
        if comparison.ran_whole:
            _run_whole(comparison, steps, traces, driver)
        comparison.executions += len(batch)
    assert comparison, "there must be at least one set of inputs"
    return comparison


def _batches(model: Model, inputs: Iterable[Inputs]) -> Iterator[tuple[Model, list[Inputs]]]:
    """Inputs of the same shapes, with the model for those. State becomes inputs and outputs."""
    for _, group in itertools.groupby(inputs, key=lambda values: [x.shape for x in values]):
        while batch := list(itertools.islice(group, _INPUTS_AT_ONCE)):
            sized = replace(sized_for(model, batch[0]), state=())
            yield sized, [[*values, *model.state] for values in batch]


class _StandIn(Driver):
    """Gives the runtime a driver's answers, under a name that cannot be the oracle's."""

    name = "tested"

    def __init__(self, reasons: Sequence[str | None]) -> None:
        self._reasons = reasons

    def supports(self, op: Operation) -> Support:
        reason = self._reasons[op.index]
        return Unsupported(reason) if reason else Supported()

    def prepare(self, model: Model) -> PreparedModel:
        raise DeviceError("only plans")


Steps = list[tuple[bool, tuple[int, ...]]]
"""The runtime's steps in order: whether the driver has it, and its operations."""


def _partition(model: Model, driver: Driver) -> tuple[Steps, list[str | None]]:
    try:
        reasons = beside(driver, refusals, model)
    except Fault as fault:
        raise DeviceError(str(fault), where=driver.name) from None
    stand_in = _StandIn(reasons)
    plan = Runtime([stand_in, ORACLE]).plan(model, devices=[stand_in.name, ORACLE.name])
    steps = [(step.device == stand_in.name, tuple(step.operations)) for step in plan.steps]
    return [step for step in steps if step[1]], reasons


def _blank_comparison(
    model: Model, sized: Model, steps: Steps, reasons: Sequence[str | None]
) -> Comparison:
    layers = [Part((i,), unsupported(why) if why else PASSED) for i, why in enumerate(reasons)]
    partitions = [Part(judged_together(sized, part)) for on_driver, part in steps if on_driver]
    pairs = [
        Part((index, readers[0]))
        for partition in partitions
        for index in sorted(partition.operations)
        # Only a result with one reader can be fused away.
        if len(readers := sized.main.consumers[sized.operations[index].output.index]) == 1
        and readers[0] in partition.operations
        and len(sized.operations[index].outputs) == 1
    ]
    return Comparison(model, layers, pairs, partitions, Agreement(model))


def _measure(part: Part, traces: Sequence[Trace], driver: Driver, exact: Arithmetic | None) -> None:
    if part.outcome.fatal:
        return
    name = f"{traces[0].model.name}/{'+'.join(map(str, part.operations[:2]))}"
    cases = [trace.case(name, part.operations) for trace in traces]
    cases = [exact_case(case, exact) for case in cases] if exact else cases
    assert cases[0].model
    outcome, results = _executed(cases[0].model, [case.inputs for case in cases], driver)
    failing = cases[0]
    for case, outputs in zip(cases, results, strict=False):
        part.add(case, outputs)
        if outcome is PASSED:
            outcome, failing = outcome_of(functools.partial(judge, case, outputs)), case
    if part.outcome is PASSED and outcome is not PASSED:
        part.outcome = replace(outcome, case=failing)


def _executed(
    model: Model, inputs: Sequence[Sequence[Array | None]], driver: Driver
) -> tuple[Outcome, list[list[Array]]]:
    results: list[list[Array]] = []
    outcome = outcome_of(lambda: results.extend(beside(driver, outputs_for, model, inputs)))
    return outcome, results


def _run_whole(
    comparison: Comparison, steps: Steps, traces: Sequence[Trace], driver: Driver
) -> None:
    """The model from end to end, each step reading what the steps before it gave."""
    if any(part.failed and not part.elements for part in comparison.partitions):
        comparison.end_to_end = Outcome(Verdict.NOT_RUN, "a partition gives no usable outputs")
        return
    model = traces[0].model
    runs: list[Tensors] = [
        {o.index: trace.tensors[o.index] for o in model.inputs} for trace in traces
    ]
    for on_driver, operations in steps:
        fragment = model.extract(operations)
        inputs = [[run[operand.index] for operand in fragment.inputs] for run in runs]
        outcome, results = _executed(fragment.model, inputs, driver if on_driver else ORACLE)
        if outcome is not PASSED:
            message = f"the whole model does not run: {outcome.message}"
            comparison.end_to_end = replace(outcome, message=message)
            return
        for run, outputs in zip(runs, results, strict=True):
            run.update(zip((o.index for o in fragment.outputs), outputs, strict=False))
    for trace, run in zip(traces, runs, strict=True):
        comparison.agreement.add(trace.tensors, run)
