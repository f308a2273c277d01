"""Turning a model, devices and options into a plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from hal.driver import Support, Supported, Unsupported, Work
from hal.enums import CPU
from hal.errors import BadInput, HalError, UnsupportedOperation
from hal.model import Model, Operation, with_inner_operations
from hal.names import suggest
from hal.operations import UNKNOWN_OPERATION
from hal.plugins import create_instance, describe_exception, names_class
from hal.runtime.device import GuardedDriver
from hal.runtime.planning.cheapest import LEAST_ENERGY
from hal.runtime.planning.critical_path import Fastest
from hal.runtime.planning.options import Options
from hal.runtime.planning.pins import resolve_pins
from hal.runtime.planning.placement import (
    ByCapabilities,
    InOrder,
    PlacementPolicy,
    PlacementProblem,
)
from hal.runtime.planning.plan import Plan, Step
from hal.runtime.planning.selection import select
from hal.runtime.planning.steps import StepMaker
from hal.runtime.planning.wholes import Wholes
from hal.runtime.warning import warn

_POLICIES: Mapping[str, PlacementPolicy] = {
    "nnapi": ByCapabilities(),
    "order": InOrder(),
    "fastest": Fastest(),
    "energy": LEAST_ENERGY,
}


class Planner:
    """Plans one model, and plans parts of it again when devices drop out."""

    def __init__(
        self,
        model: Model,
        devices: Mapping[str, GuardedDriver],
        options: Options,
        *,
        predicts: bool = True,
    ) -> None:
        """If it `predicts`, times are what the user asks for, so doubtful ones get a warning."""
        self.model = replace(model, relaxed=True) if options.relaxed else model
        self.platform = devices
        self.options = options
        self.selection = select(devices, options)
        self._pins = resolve_pins(model, devices, options.pins)

        # A pinned device outside the list takes part, for its pins only.
        pinned = {pin.device for pin in self._pins.values()}.difference(self.selection.candidates)
        names = [*(name for name in devices if name in pinned), *self.selection.candidates]
        self._support = {name: _support(devices[name], self.model) for name in names}
        self._wholes = Wholes(self.model, self._support)
        self.maker = StepMaker(self.model, {name: devices[name] for name in names}, self._wholes)
        self.choices = self._narrowed([self._choices(op) for op in self.model.operations])

        default = "order" if self.selection.listed else "nnapi"
        self._policy_name, self._policy = _policy(options.placement or default)
        self.plan = self.plan_of(self.steps_for(self.choices))
        if predicts:
            self._warn_of_guesses()

    def plan_of(self, steps: Iterable[Step]) -> Plan:
        refusals = {
            device: {i: a.reason for i, a in enumerate(answers) if isinstance(a, Unsupported)}
            for device, answers in self._support.items()
        }
        pins = {index: pin.setting for index, pin in self._pins.items()}
        executor = self.options.executor
        return Plan(self.model, tuple(steps), self._policy_name, refusals, pins, executor)

    def steps_for(self, choices: Sequence[Sequence[str]]) -> list[Step]:
        """The steps that the policy makes of these choices."""
        return self.maker.steps(dict(enumerate(self.place(choices))), self.options.executor)

    def place(self, choices: Sequence[Sequence[str]]) -> Sequence[str]:
        """The policy's answer, checked."""
        problem = PlacementProblem(
            self.maker, choices, self.options.preference, self.options.executor
        )
        where = f"placement {self._policy_name}"
        try:
            placement = list(self._policy.place(problem))
        except HalError:
            raise
        except Exception as error:
            raise BadInput(f"raised {describe_exception(error)}", where=where) from error
        if len(placement) != len(choices):
            message = f"placed {len(placement)} of {len(choices)} operations"
            raise BadInput(message, where=where)
        for op, device, allowed in zip(self.model.operations, placement, choices, strict=True):
            if device not in allowed:
                message = f"put {op} on `{device}`; its choices were {', '.join(allowed)}"
                raise BadInput(message, where=where)
        return placement

    def can_run(self, device: str, operations: Collection[int]) -> bool:
        if device not in self._support or self._wholes.splits_one(device, operations):
            return False
        return all(self._support[device][i] for i in operations)

    def steps_without(self, operations: Sequence[int], excluded: Collection[str]) -> list[Step]:
        """Steps for `operations` on the other devices, or none if one has nowhere to go.

        A device list gives the order of preference; without one, the policy chooses again.
        """
        remaining = self._wholes.narrowed(
            {i: [d for d in self._supporters(i) if d not in excluded] for i in operations}
        )
        if not all(remaining.values()):
            return []
        executor = self.options.executor
        if self.selection.listed:
            return self.maker.steps({i: devices[0] for i, devices in remaining.items()}, executor)
        settled = {i: [step.device] for step in self.plan.steps for i in step.operations}
        placement = self.place([choices for _, choices in sorted((settled | remaining).items())])
        return self.maker.steps({index: placement[index] for index in operations}, executor)

    def _supporters(self, index: int) -> list[str]:
        return [device for device in self.selection.candidates if self._support[device][index]]

    def _choices(self, op: Operation) -> list[str]:
        if pin := self._pins.get(op.index):
            if isinstance(answer := self._support[pin.device][op.index], Unsupported):
                message = f"`{pin.device}` cannot run {op}: {answer.reason}"
                raise BadInput(message, where=pin.setting)
            return [pin.device]
        if supporters := self._supporters(op.index):
            return supporters
        answers = {device: self._support[device][op.index] for device in self.selection.candidates}
        reasons = [f"{d}: {a.reason}" for d, a in answers.items() if isinstance(a, Unsupported)]
        raise UnsupportedOperation(
            f"no device supports it ({'; '.join(reasons)})",
            where=op,
            hint=None if CPU in answers else self._hint_to_add_cpu(),
        )

    def _narrowed(self, choices: Sequence[Sequence[str]]) -> list[list[str]]:
        """Pins may part what a device takes only as one."""
        narrowed = self._wholes.narrowed(dict(enumerate(choices)))
        for index in (index for index, devices in narrowed.items() if not devices):
            pin, op = self._pins.get(index), self.model.operations[index]
            raise BadInput(
                f"`{choices[index][0]}` takes {op} only as part of a fused operation, "
                "and another part is pinned elsewhere",
                where=pin.setting if pin else None,
            )
        return list(narrowed.values())

    def _hint_to_add_cpu(self) -> str:
        if CPU not in self.platform:
            return "to run such operations on the CPU, give the runtime a `drivers.CpuDriver()`"
        if self.options.custom is not None:
            return "to run such operations on the CPU, add `CPUFallback:true`"
        return "to run such operations on the CPU, list it or allow a fallback"

    def warn_of_idle_devices(self) -> None:
        """Declining is no fallback, so nothing in a result says why a device got no work."""
        plan, expected = self.plan, self.selection.listed
        is_sized = all(operand.is_sized for operand in plan.model.inputs)
        if not expected and not is_sized and all(step.device == CPU for step in plan.steps):
            expected = self.selection.candidates
        by_reason = defaultdict(list)
        for name in expected:
            if len(plan.refusals[name]) == len(plan.model.operations):
                by_reason[plan.refusals[name][0]].append(name)
        if by_reason:
            idle = " or ".join(f"{', '.join(names)} ({why})" for why, names in by_reason.items())
            advice = "; to fix its unknown sizes, compile `model.with_input_shapes()`"
            warn(f"none of the model runs on {idle}{'' if is_sized else advice}")

    def _warn_of_guesses(self) -> None:
        if unknown := unknown_operations(self.model):
            warn(f"nnhal cannot compute {', '.join(unknown)}: placed on the CPU, cost is a guess")
        # Devices are calibrated on whole models, so it is the whole that is compared with those.
        for name in dict.fromkeys(step.device for step in self.plan.steps):
            estimate = self.maker.devices[name].estimate(Work.of(self.model))
            for message in estimate.warnings if estimate else ():
                warn(f"{self.model.name or 'the model'} on {name}: {message}")


def unknown_operations(model: Model) -> list[str]:
    """What the model's file calls the operations that were read as placeholders."""
    graphs = (model.main, *model.main.referenced)
    found = (op for graph in graphs for op in graph.operations if op.type is UNKNOWN_OPERATION)
    return sorted({op.source.name if op.source else op.type.name for op in found})


def _support(device: GuardedDriver, model: Model) -> list[Support]:
    answers = device.support(model)
    for op in model.operations:
        if any(each.type is UNKNOWN_OPERATION for each in with_inner_operations(op)):
            refusal = Unsupported("the operation is unknown")
            answers[op.index] = Supported() if device.name == CPU else refusal
    return answers


def check_placement(name: str) -> None:
    """Refuse what names neither a built-in policy nor a class. No code is run."""
    if name.strip().lower() not in _POLICIES and not names_class(name):
        hint = "write `file.py:Class`" if name.endswith(".py") else suggest(name, _POLICIES)
        raise BadInput(f"unknown placement `{name}`", hint=hint)


def _policy(choice: str | PlacementPolicy) -> tuple[str, PlacementPolicy]:
    """A policy's name, and the policy."""
    if isinstance(choice, type):
        hint = f"pass `{choice.__name__}()`"
        raise BadInput("`placement` should be a policy, not its class", hint=hint)
    if not isinstance(choice, str):
        return _checked_policy(type(choice).__name__, choice)
    check_placement(choice)
    if (name := choice.strip().lower()) in _POLICIES:
        return name, _POLICIES[name]
    return _checked_policy(choice, create_instance(choice))


def _checked_policy(name: str, policy: PlacementPolicy) -> tuple[str, PlacementPolicy]:
    if not callable(getattr(policy, "place", None)):
        hint = "give it a method `place(self, problem)`"
        raise BadInput("is not a placement policy", where=name, hint=hint)
    return name, policy
