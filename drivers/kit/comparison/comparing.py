"""Finding where a driver leaves the oracle in a real model."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from drivers.kit.arguments import Progress, arithmetic_mode, require_driver
from drivers.kit.cases import ORACLE, Recording, Tensors
from drivers.kit.comparison.agreement import Agreement
from drivers.kit.comparison.examining import Examiner
from drivers.kit.comparison.executions import Executions
from drivers.kit.comparison.made_up import Inputs, companion_of, differs
from drivers.kit.comparison.parts import (
    Operations,
    Steps,
    fusable_pairs,
    overlapping_runs,
    partitioned,
)
from drivers.kit.comparison.results import Comparison, Part
from drivers.kit.judging import PASSED, Measure, Outcome, Verdict, narrow_down, outputs_or_outcome
from hal import Arithmetic, BadInput, Driver, HalWarning, Model, Support, Unsupported
from hal.driver import answer_alone, wholes_in
from hal.io.files import StrPath
from hal.model import Shape

_INPUTS_AT_ONCE = 8
"""How many executions' tensors are held in memory; each part is prepared once for them all."""
_NO_EXCUSE = (
    "its outputs are out of tolerance\nrounding cannot explain that, as the driver gives the "
    "reference driver's very bits for each step and each shorter run"
)
_INDEPENDENT = "the model's outputs barely depend on its inputs"


def compare(
    model: Model,
    driver: Driver,
    *,
    inputs: StrPath | Iterable[Inputs] | None = None,
    samples: int | None = None,
    seed: int = 0,
    relaxed: bool = False,
    exact: Arithmetic | str | None = None,
    scaling: str | None = None,
    strict: bool = False,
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
    executions = Executions(model, inputs, samples, seed, scaling)
    comparison = None
    varying: set[int] = set()
    nan_note = None
    for sized, batch in _batches(model, executions):
        recordings = [Recording(sized, values, real_data=True) for values in batch]
        steps, answers = partitioned(sized, driver)
        companion = None
        if comparison is None:
            comparison = _blank_comparison(model, sized, steps, answers)
            companion = companion_of(recordings[0], len(model.state)) if comparison.taken else None
        _examine(comparison, Examiner(recordings, companion, driver, mode), progress)
        if comparison.ran_whole:
            _run_whole(comparison, steps, recordings, driver)
        comparison.executions += len(batch)
        nan_note = nan_note or _note_of_nan(recordings)
        varying |= _varying_outputs(model, [*recordings, *filter(None, [companion])])
    if comparison is None:
        raise BadInput("there are no inputs to compare on")
    comparison.notes, comparison.strict = [*executions.notes, *filter(None, [nan_note])], strict
    _doubt_constant_outputs(comparison, varying)
    _warn_of_leans(comparison)
    return comparison


def _examine(comparison: Comparison, examiner: Examiner, progress: Progress | None) -> None:
    def pair(part: Part) -> None:
        if any(comparison.layers[index].failed for index in part.operations):
            part.outcome = Outcome(Verdict.NOT_RUN, "one of the two fails alone")
        else:
            examiner.together(part)

    def partition(part: Part) -> None:
        is_explained = comparison.first_failure is not None
        examiner.partition(part)
        if not (is_explained or part.outcome.fatal):
            _look_closer(comparison, part, examiner)

    jobs = [
        *(
            (examiner.together if len(part.operations) > 1 else examiner.layer, part)
            for part in dict.fromkeys(comparison.taken)
        ),
        *((pair, part) for part in comparison.pairs),
        *((partition, part) for part in comparison.partitions),
    ]
    for done, (examine, part) in enumerate(jobs, 1):
        examine(part)
        if progress:
            progress(done, len(jobs))


def _look_closer(comparison: Comparison, partition: Part, examiner: Examiner) -> None:
    """Find where a partition fails, or what the spread of a long one could hide."""
    runs = {run.operations: run for run in comparison.runs}

    def fails(operations: Operations) -> bool:
        if operations not in runs:
            runs[operations] = Part(operations)
            comparison.runs.append(runs[operations])
        examiner.together(runs[operations])
        return runs[operations].failed

    failing = partition.operations if partition.failed else None
    if not failing and partition.may_hide:
        failing = next(filter(fails, overlapping_runs(partition.operations)), None)
    # Without a case, the failure is one that no single execution shows.
    if failing and (partition.outcome.case or not partition.failed):
        narrow_down(failing, fails)
    elif not failing:
        _fail_if_rounding_is_no_excuse(comparison, partition)


def _fail_if_rounding_is_no_excuse(comparison: Comparison, partition: Part) -> None:
    """However wide fair rounding spreads, a driver that rounds as the oracle does has none."""
    outcome = partition.outcome
    if outcome.verdict is not Verdict.INCONCLUSIVE or partition.measure is not Measure.SPREAD:
        return
    shorter = (*comparison.layers, *comparison.pairs, *comparison.runs)
    if outcome.case and partition.has_exact_steps and not any(p.max_error for p in shorter):
        case = replace(outcome.case, fair_rounding=False)
        partition.outcome = Outcome(Verdict.FAILED, _NO_EXCUSE, case.operation_names, case)


def _note_of_nan(recordings: Sequence[Recording]) -> str | None:
    for op, recording in itertools.product(recordings[0].model.operations, recordings):
        results = (recording.tensors.get(operand.index) for operand in op.outputs)
        if any(x is not None and x.dtype.kind == "f" and np.isnan(x).any() for x in results):
            return (
                f"The reference driver first gives NaN in {op!r}. Such elements are not judged, "
                "so try real data"
            )
    return None


def _varying_outputs(model: Model, recordings: Sequence[Recording]) -> set[int]:
    """The positions of the outputs that are seen to depend on the inputs."""
    first, *others = recordings
    outputs = first.model.outputs[: len(model.outputs)]
    return {p for p, o in enumerate(outputs) if any(differs(o, first, other) for other in others)}


def _doubt_constant_outputs(comparison: Comparison, varying: Collection[int]) -> None:
    """A driver that never read its inputs would get such outputs right."""
    if not comparison.taken or not comparison.model.inputs:
        return
    for position in range(len(comparison.model.outputs)):
        if position not in varying:
            note = (
                f"Output {position} barely depends on the inputs, so its agreement proves nothing"
            )
            comparison.notes.append(note)
    for part in comparison.partitions:
        if not varying and part.outcome is PASSED:
            part.outcome = Outcome(Verdict.INCONCLUSIVE, _INDEPENDENT)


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


def _blank_comparison(
    model: Model, sized: Model, steps: Steps, answers: Sequence[Support]
) -> Comparison:
    layers = [
        Part((i,), Outcome(Verdict.UNSUPPORTED, a.reason) if isinstance(a, Unsupported) else PASSED)
        for i, a in enumerate(answers)
    ]
    # What the driver takes only inside a fused operation can be tried only there.
    for whole in map(Part, wholes_in(answers)):
        for index in (index for index in whole.operations if not answer_alone(answers[index])):
            layers[index] = whole
    partitions = [Part(operations) for on_driver, operations in steps if on_driver]
    pairs = [Part(pair) for part in partitions for pair in fusable_pairs(sized, part.operations)]
    pairs = [pair for pair in pairs if all(answer_alone(answers[i]) for i in pair.operations)]
    return Comparison(model, layers, pairs, partitions, Agreement(model))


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
        outcome, results = outputs_or_outcome(
            fragment.model, inputs, driver if on_driver else ORACLE
        )
        if outcome is not PASSED:
            message = f"the whole model does not run: {outcome.message}"
            comparison.end_to_end = replace(outcome, message=message)
            return
        for run, outputs in zip(runs, results, strict=True):
            run.update(zip((o.index for o in fragment.outputs), outputs, strict=False))
    for recording, run in zip(recordings, runs, strict=True):
        comparison.agreement.add(recording.tensors, run)
