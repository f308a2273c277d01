"""Why each step is on its device, and not part of the one before."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from hal import Operation, Plan, Step
from hal.enums import CPU
from hal.interpreter import CONTROL_FLOW
from sim.report.plan.layers import type_name

_MOST_TYPES = 3
_MOST_REASONS = 4


def reasons_for_cuts(plan: Plan) -> list[list[str]]:
    """Some sentences for each step."""
    taken = Counter(step.device for step in plan.steps for _ in step.operations)
    main = max(taken, key=taken.__getitem__, default=CPU)
    pairs = zip((None, *plan.steps), plan.steps, strict=False)
    return [list(_reasons(plan, before, step, main)) for before, step in pairs]


def types_of(operations: Iterable[Operation]) -> str:
    """As in "4 CONV_2D, 2 ADD"."""
    counts = Counter(map(type_name, operations)).most_common()
    named = [f"{count} {name}" for name, count in counts[:_MOST_TYPES]]
    others = sum(count for _, count in counts[_MOST_TYPES:])
    return ", ".join(named + [f"{others} more"] * bool(others))


def _reasons(plan: Plan, before: Step | None, step: Step, main: str) -> Iterator[str]:
    pinned = _grouped(plan, step, plan.pins)
    yield from (f"{setting} pins {types} here" for setting, types in pinned.items())
    # Those that one would expect to have the step: its neighbour, and the model's main device.
    rivals = dict.fromkeys([before.device if before else main, main])
    refusals = [text for device in rivals for text in _refusals(plan, step, device)]
    if step.device == CPU and not refusals and not pinned:
        refusals = [text for device in plan.refusals for text in _refusals(plan, step, device)]
    yield from refusals[:_MOST_REASONS]
    if rest := refusals[_MOST_REASONS:]:
        yield f"and {len(rest)} more, which the table of refusals lists"
    if before is None or pinned or refusals:
        return
    if before.device == step.device:
        operations = (*before.work.operations, *step.work.operations)
        if step.device == CPU and any(op.base_type in CONTROL_FLOW for op in operations):
            yield "an IF or a WHILE on the CPU is a step of its own"
        else:
            yield "the graph forks here, and the cut lets another device start sooner"
    elif before.device in plan.refusals:
        yield f"placement {plan.placement} prefers {step.device} to {before.device}"
    else:
        yield f"{before.device} takes only what is pinned to it"


def _refusals(plan: Plan, step: Step, device: str) -> Iterator[str]:
    if device != step.device:
        for reason, types in _grouped(plan, step, plan.refusals.get(device, {})).items():
            yield f"{device} declines {types}: {reason}"


def _grouped(plan: Plan, step: Step, texts: Mapping[int, str]) -> dict[str, str]:
    """The types of the step's operations that have each text."""
    groups = defaultdict(list)
    for index in (index for index in step.operations if index in texts):
        groups[texts[index]].append(plan.model.operations[index])
    return {text: types_of(operations) for text, operations in groups.items()}
