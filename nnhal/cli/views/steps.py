"""How plans and executions are shown."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from hal import Executor, Explanation, Fallback, Model, Operation, Plan, Result, Step
from hal.enums import CPU
from hal.runtime.planning import format_indices
from hal.runtime.results import attributes_of, step_times_ns
from nnhal.output import print_line, print_table

_MAX_TYPES_NAMED = 2
_MAX_OPPORTUNITIES = 3
_MAX_INDEX_TEXT = 24


def print_explanation(explanation: Explanation) -> None:
    plan = explanation.plan
    print_line(
        f"{plan.model.name}: {_count(plan.model.operations, 'operation')}, "
        f"{_count(plan.steps, 'step')}, placement {plan.placement}\n"
    )
    print_line(f"Predicted latency: {_with_unit(plan.latency_ns)}")
    if plan.interval_ms:
        least_ms, most_ms = plan.interval_ms
        print_line(f"Likely between:    {least_ms:.3f} and {most_ms:.3f} ms")
    print_line(f"On the CPU alone:  {_with_unit(explanation.cpu_only_ns)}")
    if plan.energy_j:
        print_line(f"Predicted energy:  {plan.energy_j * 1e3:.3g} mJ")
    print_line()
    if plan.executor is Executor.PARALLEL and plan.timetable:
        starts_ns = [start_ns for start_ns, _ in plan.timetable]
        _print_steps(plan.steps, [end - start for start, end in plan.timetable], starts_ns)
    else:
        _print_steps(plan.steps, [step.latency_ns for step in plan.steps])
    _print_pins(plan)
    _print_refusals(plan)
    if explanation.opportunities:
        print_line()
    for opportunity in explanation.opportunities[:_MAX_OPPORTUNITIES]:
        print_line(
            f"If {opportunity.device} took {opportunity.type} "
            f"({_count(opportunity.operations, 'operation')}), "
            f"the model would be {_with_unit(opportunity.gain_ns)} quicker."
        )


def placement_hints(explanation: Explanation) -> list[str]:
    """Android's rule is the default, and can give plans that no other runtime would."""
    plan, cpu_ns = explanation.plan, explanation.cpu_only_ns
    accelerators = list(dict.fromkeys(step.device for step in plan.steps if step.device != CPU))
    is_slower = plan.latency_ns and cpu_ns and plan.latency_ns > cpu_ns
    if plan.placement != "nnapi" or not accelerators or not (is_slower or accelerators[1:]):
        return []
    return [
        "The placement `nnapi` is Android's, which ignores the cost of changing devices. Try "
        f"`--placement fastest`, or `--devices {accelerators[0]}` for one accelerator, as with a "
        "delegate or a provider."
    ]


def print_result(result: Result, fallbacks: Sequence[Fallback], model: Model) -> None:
    starts_ns = {attempt.step: attempt.start_ns - result.start_ns for attempt in result.attempts}
    overlapping = [starts_ns[step] for step in result.steps] if result.overlap_ns else ()
    print_line(f"Simulated latency: {_with_unit(result.latency_ns)}")
    print_line(f"Wall time here:    {_with_unit(result.wall_ns)}\n")
    _print_steps(result.steps, step_times_ns(result), overlapping)
    if fallbacks:
        print_line()
        _print_fallbacks(fallbacks)
    print_line()
    labels = [str(position) for position in range(len(result.outputs))]
    if model.signature:
        print_line(f"Signature: {model.signature}")
        labels = [f"{n} ({o.alias or o.name})" for n, o in enumerate(model.outputs)]
    print_table(
        ["output", "type", "shape", "min", "max", "largest at"],
        (
            [label, output.dtype, list(output.shape)]
            + ([f"{output.min():g}", f"{output.max():g}", output.argmax()] if output.size else [])
            for label, output in zip(labels, result.outputs, strict=True)
        ),
        numeric=["min", "max", "largest at"],
    )


def print_profile(result: Result) -> None:
    constructed_ns = {e.workload: e.wall_ns for e in result.profile if e.phase == "construct"}
    times = ["simulated (us)", "wall (us)", "construct (us)"]
    print_table(
        ["workload", "output", *times, "parameters"],
        (
            [
                event.workload,
                list(event.operation.output.nominal_shape),
                _us(event.simulated_ns),
                _us(event.wall_ns),
                _us(constructed_ns.get(event.workload)),
                " ".join(f"{k}={v}".replace(" ", "") for k, v in attributes_of(event).items()),
            ]
            for event in result.profile
            if event.phase == "execute"
        ),
        numeric=times,
    )


def _print_steps(
    steps: Sequence[Step], latencies_ns: Sequence[int | None], starts_ns: Sequence[int] = ()
) -> None:
    numeric = ["step", "in (kB)", "out (kB)", "transfer (ms)", "total (ms)"]
    if starts_ns:
        numeric.append("start (ms)")
    print_table(
        ["step", "device", "operations", "types", *numeric[1:]],
        (
            [
                position,
                step.device,
                _indices(step.operations),
                _types(step.work.operations),
                f"{sum(operand.nbytes for operand in step.work.inputs) / 1e3:.1f}",
                f"{sum(operand.nbytes for operand in step.work.outputs) / 1e3:.1f}",
                _ms(step.estimate.transfer_ns if step.estimate else None),
                _ms(latency_ns),
                *map(_ms, starts_ns[position : position + 1]),
            ]
            for position, (step, latency_ns) in enumerate(zip(steps, latencies_ns, strict=True))
        ),
        numeric=numeric,
    )


def _print_pins(plan: Plan) -> None:
    by_setting = defaultdict(list)
    for index, setting in sorted(plan.pins.items()):
        by_setting[setting].append(index)
    for setting, indices in by_setting.items():
        print_line(f"Pinned by {setting}: {_indices(indices)}")


def _print_refusals(plan: Plan) -> None:
    groups = defaultdict(list)
    for device, reasons in plan.refusals.items():
        for index, reason in reasons.items():
            groups[device, reason].append(plan.model.operations[index])
    # Devices that decline the same operations for the same reason share a row.
    rows = defaultdict(list)
    for (device, reason), ops in groups.items():
        rows[_indices([op.index for op in ops]), _types(ops), reason].append(device)
    if rows:
        print_line()
        print_table(
            ["declined by", "operations", "types", "reason"],
            ([", ".join(devices), *fields] for fields, devices in rows.items()),
        )


def _print_fallbacks(fallbacks: Sequence[Fallback]) -> None:
    counts = Counter(
        (f.source, f.target, f.kind, _indices(f.operations), f"{f.cause} ({f.cause.code.name})")
        for f in fallbacks
    )
    print_table(
        ["fell back from", "to", "kind", "operations", "cause", "times"],
        ([*fields, count] for fields, count in counts.items()),
        numeric=["times"],
    )


def _types(operations: Sequence[Operation]) -> str:
    counts = Counter(op.type.name for op in operations)
    # Permutes are the cost that nobody asked for, so they are always named.
    ranked = sorted(counts, key=lambda name: (name != "PERMUTE", -counts[name]))
    named = [f"{counts[name]} {name}" for name in ranked[:_MAX_TYPES_NAMED]]
    others = sum(counts[name] for name in ranked[_MAX_TYPES_NAMED:])
    return ", ".join(named + ([f"{others} more"] if others else []))


def _indices(indices: Sequence[int]) -> str:
    text = format_indices(indices)
    if len(text) <= _MAX_INDEX_TEXT:
        return text
    return f"{text[:_MAX_INDEX_TEXT].rpartition(',')[0]}, ..."


def _count(items: Sequence[object], noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"


def _ms(duration_ns: float | None) -> str:
    return "-" if duration_ns is None else f"{duration_ns / 1e6:.3f}"


def _us(duration_ns: float | None) -> str:
    return "-" if duration_ns is None else f"{duration_ns / 1e3:.1f}"


def _with_unit(duration_ns: float | None) -> str:
    return "unknown" if duration_ns is None else f"{_ms(duration_ns)} ms"
