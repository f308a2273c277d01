"""Why a plan is as it is, and what would improve it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hal.driver import Work
from hal.enums import CPU
from hal.operations import UNKNOWN_OPERATION
from hal.runtime.planning.plan import Plan, milliseconds
from hal.runtime.planning.planner import Planner

# Each what-if plans the model again, so only the likeliest are tried.
_MAX_WHAT_IFS = 12


class Opportunity(NamedTuple):
    """The plan would be `gain_ns` quicker if `device` took these operations, which it declines."""

    device: str
    type: str
    """The name of the operations' type."""
    operations: tuple[int, ...]
    gain_ns: int


@dataclass(frozen=True)
class Explanation:
    """A plan, and what to compare it with. Made by `Runtime.explain`."""

    plan: Plan
    cpu_only_ns: int | None
    """The predicted latency of the whole model on the CPU."""
    opportunities: tuple[Opportunity, ...]
    """The greatest gain first."""

    def to_json(self) -> dict[str, Any]:
        """What `nnhal plan --json` prints."""
        return self.plan.to_json() | {
            "cpu_only_ms": milliseconds(self.cpu_only_ns),
            "opportunities": [
                {
                    "device": opportunity.device,
                    "type": opportunity.type,
                    "operations": list(opportunity.operations),
                    "gain_ms": milliseconds(opportunity.gain_ns),
                }
                for opportunity in self.opportunities
            ],
        }


def explain(planner: Planner) -> Explanation:
    cpu = planner.platform.get(CPU)
    baseline = cpu.estimate(Work.of(planner.model)) if cpu else None
    cpu_only_ns = baseline.latency_ns if baseline else None
    return Explanation(planner.plan, cpu_only_ns, _opportunities(planner))


def _opportunities(planner: Planner) -> tuple[Opportunity, ...]:
    plan = planner.plan
    if plan.latency_ns is None:
        return ()
    found = []
    for (device, type_name), operations in _declined_by_type(planner)[:_MAX_WHAT_IFS]:
        choices = list(planner.choices)
        for index in operations:
            allowed = {device, *choices[index]}
            choices[index] = [name for name in planner.selection.candidates if name in allowed]
        latency_ns = replace(plan, steps=tuple(planner.steps_for(choices))).latency_ns
        if latency_ns is not None and latency_ns < plan.latency_ns:
            found.append(Opportunity(device, type_name, operations, plan.latency_ns - latency_ns))
    return tuple(sorted(found, key=lambda opportunity: -opportunity.gain_ns))


def _declined_by_type(planner: Planner) -> list[tuple[tuple[str, str], tuple[int, ...]]]:
    """Refusals by device and operation type. Devices that take the most of the model come first."""
    plan = planner.plan
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for device in planner.selection.candidates:
        for index in plan.refusals[device].keys() - plan.pins.keys():
            op = plan.model.operations[index]
            name = op.source.name if op.type is UNKNOWN_OPERATION and op.source else op.type.name
            groups[device, name].append(index)
    ranked = sorted(groups, key=lambda key: (len(plan.refusals[key[0]]), -len(groups[key]), key))
    return [(key, tuple(sorted(groups[key]))) for key in ranked]
