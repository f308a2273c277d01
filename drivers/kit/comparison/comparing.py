"""Finding where a driver leaves the oracle in a real model."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from drivers.kit.arguments import Progress, arithmetic_mode, require_driver
from drivers.kit.cases import (
    ORACLE,
    Case,
    Recording,
    Tensors,
    absolute_error,
    decides,
    exact_case,
)
from drivers.kit.comparison.agreement import Agreement, OutputAgreement, Share
from drivers.kit.comparison.executions import Inputs, executions_of
from drivers.kit.judging import (
    PASSED,
    Judgement,
    Outcome,
    Verdict,
    Violation,
    call_beside,
    is_lean,
    outcome_of,
    outcome_of_outputs,
    outputs_for,
    refusals,
)
from hal import (
    Arithmetic,
    BadInput,
    DeviceError,
    Driver,
    HalWarning,
    Model,
    Operand,
    Operation,
    PreparedModel,
    Runtime,
    Support,
    Supported,
    Unsupported,
)
from hal.io.files import StrPath
from hal.model import Array, Shape

_INPUTS_AT_ONCE = 8
"""How many executions' tensors are held in memory; each part is prepared once for them all."""


@dataclass(eq=False)
class Part:
    """One operation or several that the driver ran together, on the reference driver's inputs."""

    operations: tuple[int, ...]
    """Their indices in the model."""
    outcome: Outcome = PASSED
    """The verdict; of a failure, the first."""
    max_error: float = 0
    """The largest error of any element, in stored units: steps, for a quantised tensor."""
    atol: float = 0
    """The absolute part of the tolerance, in the same units."""
    error_sum: float = field(default=0, repr=False)
    """Internal: the sum of the signed errors."""
    elements: int = field(default=0, repr=False)
    """Internal: how many elements have been compared."""

    @property
    def failed(self) -> bool:
        """Whether the verdict is a failure."""
        return self.outcome.verdict is Verdict.FAILED

    @property
    def mean_error(self) -> float:
        """The mean of the signed errors, which shows a bias."""
        return self.error_sum / max(self.elements, 1)


@dataclass(repr=False)
class Comparison(Judgement):
    """What `compare` found."""

    model: Model
    """The model, which the parts' indices refer to."""
    layers: list[Part]
    """Each operation alone, in model order."""
    pairs: list[Part]
    """Each operation with the only one that reads its result. Not run if one fails alone."""
    partitions: list[Part]
    """The steps that the runtime would hand to the driver."""
    agreement: Agreement
    """Internal: the figures of the run from end to end."""
    executions: int = 0
    """How many sets of inputs were tried."""
    end_to_end: Outcome = PASSED
    """Internal: whether the whole model could be run."""

    @property
    def problems(self) -> list[str]:
        """Why the driver does not pass; none if it does."""
        if not self.taken:
            return ["the driver takes none of the model's operations"]
        if part := self.first_failure:
            names = ", ".join(repr(self.model.operations[index]) for index in part.operations[:2])
            if len(part.operations) == 1:
                return [f"the first layer to fail is {names}"]
            if len(part.operations) > 2:
                names += f" and {len(part.operations) - 2} more"
            return [f"each layer is right alone, but not together: {names}"]
        return [] if self.ran_whole else [self.end_to_end.message]

    @property
    def taken(self) -> list[Part]:
        """The layers that the driver supports."""
        return [part for part in self.layers if part.outcome.verdict is not Verdict.UNSUPPORTED]

    @property
    def first_failure(self) -> Part | None:
        """The earliest of the smallest parts that are out of tolerance."""
        parts = (*self.layers, *self.pairs, *self.partitions)
        return next((part for part in parts if part.failed), None)

    @property
    def leaning(self) -> list[Part]:
        """Internal: the quantised layers that are in tolerance, but mostly err to one side."""
        return [
            part
            for op, part in zip(self.model.operations, self.layers, strict=True)
            if op.output.is_quantized
            and not part.failed
            and is_lean(part.mean_error, part.elements)
        ]

    @property
    def outputs(self) -> list[OutputAgreement] | None:
        """How each output differs from end to end, or None if the whole model did not run."""
        return self.agreement.outputs if self.ran_whole else None

    @property
    def matched_boxes(self) -> Share | None:
        """For a detector that ran from end to end, how many of its boxes match."""
        return self.agreement.boxes if self.ran_whole else None

    @property
    def ran_whole(self) -> bool:
        """Internal: whether `agreement` has its figures."""
        return bool(self.taken) and self.end_to_end.verdict is Verdict.PASSED

    def __repr__(self) -> str:
        summary = "; ".join(self.problems) or f"{len(self.taken):,} layers passed"
        return f"<Comparison: {summary}>"


def compare(
    model: Model,
    driver: Driver,
    *,
    inputs: StrPath | Iterable[Inputs] | None = None,
    samples: int | None = None,
    seed: int = 0,
    relaxed: bool = False,
    exact: Arithmetic | str | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Find the layer at which a driver leaves the reference driver, as `nnhal compare` does.

    The keywords are that command's flags. `inputs` is a file or a folder, or has a list of arrays
    for each execution. `progress` is called with the number of parts that are done, and of all.
    """
    require_driver(driver)
    if not isinstance(model, Model):
        hint = "`drivers.load_model` reads one from a file or the zoo"
        raise BadInput(f"the model should be a `hal.Model`, not {type(model).__name__}", hint=hint)
    model.require_weights()
    mode = arithmetic_mode(exact)
    model = replace(model, relaxed=model.relaxed or relaxed, arithmetic=mode or model.arithmetic)
    comparison = None
    for sized, batch in _batches(model, executions_of(model, inputs, samples, seed)):
        recordings = [Recording(sized, values, real_data=True) for values in batch]
        steps, reasons = _partition(sized, driver)
        if comparison is None:
            comparison = _blank_comparison(model, sized, steps, reasons)
        parts = [*comparison.taken, *comparison.pairs, *comparison.partitions]
        for done, part in enumerate(parts, 1):
            is_explained = any(comparison.layers[index].failed for index in part.operations)
            if is_explained and part in comparison.pairs:
                part.outcome = Outcome(Verdict.NOT_RUN, "one of the two fails alone")
            else:
                _measure(part, recordings, driver, mode)
            if progress:
                progress(done, len(parts))
        if comparison.ran_whole:
            _run_whole(comparison, steps, recordings, driver)
        comparison.executions += len(batch)
    if comparison is None:
        raise BadInput("there are no inputs to compare on")
    _warn_of_leans(comparison)
    return comparison


def _warn_of_leans(comparison: Comparison) -> None:
    """No failure, as one model's data can make a fair rule for ties lean too."""
    if leaning := comparison.leaning:
        worst = max(leaning, key=lambda part: abs(part.mean_error))
        op = comparison.model.operations[worst.operations[0]]
        direction = "high" if worst.mean_error > 0 else "low"
        among = f", the most of {len(leaning)} layers that lean" if len(leaning) > 1 else ""
        message = (
            f"{op!r} is in tolerance, but on average {abs(worst.mean_error):.2f} steps too "
            f"{direction}{among}; check its rounding with `nnhal conform --only {op.type.name}`"
        )
        warnings.warn(message, HalWarning, stacklevel=3)


def _batches(model: Model, executions: Iterable[Inputs]) -> Iterator[tuple[Model, list[Inputs]]]:
    """Inputs of the same shapes, with the model for those. State becomes inputs and outputs."""

    def shapes_of(inputs: Inputs) -> list[Shape | None]:
        return [None if value is None else value.shape for value in inputs]

    for shapes, group in itertools.groupby(executions, key=shapes_of):
        sized = replace(model.with_input_shapes(shapes), state=())
        while batch := list(itertools.islice(group, _INPUTS_AT_ONCE)):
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
        reasons = call_beside(driver, refusals, model)
    except Violation as fault:
        raise DeviceError(str(fault), where=driver.name) from None
    stand_in = _StandIn(reasons)
    plan = Runtime([stand_in, ORACLE]).plan(model, devices=[stand_in.name, ORACLE.name])
    steps = [(step.device == stand_in.name, tuple(step.operations)) for step in plan.steps]
    return [step for step in steps if step[1]], reasons


def _blank_comparison(
    model: Model, sized: Model, steps: Steps, reasons: Sequence[str | None]
) -> Comparison:
    layers = [
        Part((i,), Outcome(Verdict.UNSUPPORTED, why) if why else PASSED)
        for i, why in enumerate(reasons)
    ]
    partitions = [Part(judged_together(sized, part)) for on_driver, part in steps if on_driver]
    pairs = [Part(pair) for part in partitions for pair in _fusable(sized, part.operations)]
    return Comparison(model, layers, pairs, partitions, Agreement(model))


def judged_together(model: Model, operations: Iterable[int]) -> tuple[int, ...]:
    """These operations, less those that decide on another's results, and all that follows."""
    computed: set[Operand] = set()
    decided: set[Operand] = set()
    kept = []
    for op in (model.operations[index] for index in sorted(operations)):
        if decided.intersection(op.inputs) or (decides(op) and computed.intersection(op.inputs)):
            decided.update(op.outputs)
        else:
            computed.update(op.outputs)
            kept.append(op.index)
    return tuple(kept)


def _fusable(model: Model, operations: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Each operation whose one result has one reader among `operations`, with that reader."""
    for op in (model.operations[index] for index in sorted(operations)):
        readers = model.main.consumers[op.output.index]
        if len(op.outputs) == len(readers) == 1 and readers[0] in operations:
            yield op.index, readers[0]


def _measure(
    part: Part, recordings: Sequence[Recording], driver: Driver, exact: Arithmetic | None
) -> None:
    if part.outcome.fatal:
        return
    name = f"{recordings[0].model.name}/{'+'.join(map(str, part.operations[:2]))}"
    cases = [exact_case(recording.case(name, part.operations), exact) for recording in recordings]
    outcome, results = _executed(cases[0].model, [case.inputs for case in cases], driver)
    failing = cases[0]
    for case, outputs in zip(cases, results, strict=False):
        _add_errors(part, case, outputs)
        if outcome is PASSED:
            outcome, failing = outcome_of_outputs(case, outputs), case
            if outcome.verdict is Verdict.INCONCLUSIVE:
                outcome = PASSED
    if part.outcome is PASSED and outcome is not PASSED:
        part.outcome = replace(outcome, blamed=failing.operation_names, case=failing)


def _add_errors(part: Part, case: Case, outputs: Sequence[Array]) -> None:
    for expected, actual in zip(case.outputs, outputs, strict=False):
        if expected and expected.value is not None and expected.shape == actual.shape:
            error = absolute_error(expected.value, actual)
            part.max_error = max(part.max_error, float(error.max(initial=0)))
            part.atol = max(part.atol, expected.tolerance.atol)
            part.error_sum += float(np.where(actual < expected.value, -error, error).sum())
            part.elements += error.size


def _executed(
    model: Model, inputs: Sequence[Inputs], driver: Driver
) -> tuple[Outcome, list[list[Array]]]:
    results: list[list[Array]] = []
    outcome = outcome_of(lambda: results.extend(call_beside(driver, outputs_for, model, inputs)))
    return outcome, results


def _run_whole(
    comparison: Comparison, steps: Steps, recordings: Sequence[Recording], driver: Driver
) -> None:
    """The model from end to end, each step reading what the steps before it gave."""
    if any(part.failed and not part.elements for part in comparison.partitions):
        comparison.end_to_end = Outcome(Verdict.NOT_RUN, "a partition gives no usable outputs")
        return
    model = recordings[0].model
    runs: list[Tensors] = [
        {o.index: recording.tensors[o.index] for o in model.inputs if o.index in recording.tensors}
        for recording in recordings
    ]
    for on_driver, operations in steps:
        fragment = model.extract(operations)
        inputs = [[run.get(operand.index) for operand in fragment.inputs] for run in runs]
        outcome, results = _executed(fragment.model, inputs, driver if on_driver else ORACLE)
        if outcome is not PASSED:
            message = f"the whole model does not run: {outcome.message}"
            comparison.end_to_end = replace(outcome, message=message)
            return
        for run, outputs in zip(runs, results, strict=True):
            run.update(zip((o.index for o in fragment.outputs), outputs, strict=False))
    for recording, run in zip(recordings, runs, strict=True):
        comparison.agreement.add(recording.tensors, run)
