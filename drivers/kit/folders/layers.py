"""The parts of one model that `compare` would run, as cases to export."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from drivers.kit.arguments import Progress
from drivers.kit.cases import Case, Recording, exact_case, main_type, type_label
from drivers.kit.comparison.made_up import Inputs, companion_of, is_flat, probes_for
from drivers.kit.comparison.parts import Operations, fusable_pairs, overlapping_runs, partitioned
from drivers.kit.folders.exporting import Exporter
from drivers.kit.folders.index import Entry
from hal import Arithmetic, Model
from hal.runtime.planning import format_indices


def export_layers(
    model: Model,
    executions: Iterable[Inputs],
    exact: Arithmetic | None,
    exporter: Exporter,
    progress: Progress | None = None,
) -> None:
    """Each part is fed with the reference driver's tensors, so no earlier error reaches it."""
    model.require_weights()
    for number, inputs in enumerate(executions):
        shapes = [None if value is None else value.shape for value in inputs]
        sized = replace(model.with_input_shapes(shapes), state=())
        recording = Recording(sized, [*inputs, *model.state], real_data=True)
        parts, companions = _parts(sized, exporter), None
        for done, (operations, title) in enumerate(parts.items(), 1):
            name = f"{title}/{format_indices(operations).replace(' ', '')}/{number}"
            cases = {name: recording.case(name, operations)}
            if title == "layer" and number == 0 and is_flat([cases[name]]):
                companions = companions or [companion_of(recording, len(model.state))]
                further = _livelier(cases[name], operations, companions[0])
                cases |= {f"{name}/made-up-{n}": case for n, case in enumerate(further)}
            for name, case in cases.items():
                exporter.add(
                    _entry(name, case),
                    exporter.target.take(exact_case(replace(case, name=name), exact)),
                    is_layer=title == "layer" and "made-up" not in name,
                    with_steps=title == "partition",
                )
            if progress:
                progress(done, len(parts))


def _parts(model: Model, exporter: Exporter) -> dict[Operations, str]:
    """Each with what it is, from the smallest."""
    steps, _ = partitioned(model, exporter.target)
    partitions = [operations for is_taken, operations in steps if is_taken]
    kinds: dict[str, Sequence[Operations]] = {
        "layer": [(op.index,) for op in model.operations],
        "pair": [pair for each in partitions for pair in fusable_pairs(model, each)],
        "run": [run for each in partitions for run in overlapping_runs(each)],
        "partition": [each for each in partitions if len(each) > 1],
    }
    return {operations: title for title, parts in kinds.items() for operations in parts}


def _livelier(case: Case, operations: Operations, companion: Recording | None) -> list[Case]:
    """Cases of the same layer whose results vary, since a constant would pass the given one."""
    others = [companion.case(case.name, operations)] if companion else []
    return [other for other in (*others, *probes_for(case)) if not is_flat([other])][:1]


def _entry(name: str, case: Case) -> Entry:
    operation = "+".join(dict.fromkeys(case.operation_names))
    label = type_label(main_type(case.model.operations[0]), case.model.relaxed)
    return Entry(name=name, operation=operation, type=label)
