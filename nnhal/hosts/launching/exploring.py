"""Running an application once for each kind of fault at each phase."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from drivers.simulated.spec import OUTAGES, Call, FaultKind
from hal import BadInput, HalError
from hal.enums import CPU
from hal.names import parse_enum
from nnhal.hosts.bench import Bench
from nnhal.hosts.launching.landmarks import MOST_MODELS
from nnhal.hosts.launching.running import run_captured
from nnhal.hosts.launching.summary import Summary

_CALLS = {"support": Call.SUPPORTS, "preparation": Call.PREPARE, "execution": Call.EXECUTE}
PHASES = ("creation", *_CALLS)

# The mildest last, as a reader looks first for the absent device and the crash.
_KINDS = tuple(reversed(FaultKind))
_FOR_GOOD = "3600 s"
_SLOWDOWN = 10
_SPOILT_AT_EACH_END = 100
"""Of one model's steps, which its fault has to list."""
_LIMIT_FACTOR, _LIMIT_SPARE_S = 5, 10

Written = dict[str, Any]
"""A fault, as a platform file has it."""


class Outcome(StrEnum):
    SURVIVED = "survived"
    NOTICED = "noticed"
    DIED = "died"
    HUNG = "hung"
    UNNOTICED = "unnoticed"
    NEVER_FIRED = "never fired"


@dataclass(frozen=True)
class Trial:
    device: str
    phase: str
    kind: str
    fault: Mapping[str, Any]
    """As it is written in a platform file."""
    outcome: Outcome
    status: int | None
    last_line: str
    """Of what the command printed, if it failed."""

    @property
    def passed(self) -> bool:
        return self.outcome in (Outcome.SURVIVED, Outcome.NOTICED)


@dataclass(frozen=True)
class Exploration:
    baseline: Summary
    """The run without faults."""
    timeout_s: float
    trials: Sequence[Trial]
    without_library: Outcome | None = None
    """With no delegate to load. It is not judged, as an application may ship with its delegate."""

    @property
    def passed(self) -> bool:
        return all(trial.passed for trial in self.trials)

    @property
    def models(self) -> int:
        """The most that the application offered one device."""
        landmarks = (self.baseline.landmarks[trial.device] for trial in self.trials)
        return max(len(each.numbers[Call.SUPPORTS]) for each in landmarks)

    def outcome(self, kind: str, phase: str) -> Outcome:
        """The worst of the devices' outcomes."""
        found = [t.outcome for t in self.trials if (t.kind, t.phase) == (kind, phase)]
        if not found:
            raise BadInput(f"`{kind}` was not tried at `{phase}`")
        return max(found, key=list(Outcome).index)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "passed": self.passed,
            "timeout_s": self.timeout_s,
            "steps": self.baseline.steps,
            "faults_fired": sum(t.outcome is not Outcome.NEVER_FIRED for t in self.trials),
            "without_library": self.without_library,
            "trials": [vars(trial) for trial in self.trials],
        }


def explore(
    bench: Bench,
    command: Sequence[str],
    *,
    kinds: Collection[str] = (),
    timeout_s: float | None = None,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Exploration:
    """Each fault is tried alone, so the platform's own are left out."""
    chosen = [parse_enum(FaultKind, kind) for kind in kinds] or _KINDS
    base = bench.platform if isinstance(bench.platform, Mapping) else {"extends": bench.platform}
    bench = replace(bench, platform={**base, "faults": []}, faults=())

    started_s = time.monotonic()
    baseline = run_captured(bench, command, timeout_s)
    _require_sound(baseline)
    timeout_s = timeout_s or round(_LIMIT_FACTOR * (time.monotonic() - started_s) + _LIMIT_SPARE_S)

    named = {*bench.delegates.values(), *bench.providers.values()}
    sites = [
        (phase, [{"device": device, **fault} for fault in faults])
        for device, steps in baseline.steps.items()
        if steps and (device != CPU or device in named)
        for phase, faults in _faults(chosen, baseline, device)
    ]
    if not sites:
        raise HalError("the application used only the CPU, so there is no device to fail")
    trials: list[Trial] = []
    for phase, faults in sites:
        progress(len(trials), len(sites))
        trials.append(_trial(bench, command, timeout_s, phase, faults))
    without_library = None
    if bench.delegates and FaultKind.ABSENT in chosen:
        run = run_captured(replace(bench, delegates_load=False), command, timeout_s)
        without_library = _ending(run)
    return Exploration(baseline, timeout_s, trials, without_library)


def _trial(
    bench: Bench, command: Sequence[str], timeout_s: float, phase: str, faults: Sequence[Written]
) -> Trial:
    """The first run that fails, or else the first."""
    trials = []
    for fault in faults:
        run = run_captured(replace(bench, faults=[fault]), command, timeout_s)
        outcome, said = _outcome(run, fault["kind"]), _last_line(run) if run.status else ""
        trial = Trial(fault["device"], phase, fault["kind"], fault, outcome, run.status, said)
        if not trial.passed:
            return trial
        trials.append(trial)
    return trials[0]


def _places(baseline: Summary, device: str) -> dict[Call, list[int]]:
    """The numbers of the calls to strike: an application may guard one model and not another."""
    landmarks, halfway = baseline.landmarks[device], baseline.steps[device] // 2 + 1
    places = {call: numbers[:MOST_MODELS] or [1] for call, numbers in landmarks.numbers.items()}
    # A warm-up and the loop after it are often guarded apart too.
    of_each_model = (n for own in landmarks.steps.values() for n in (own[0], own[len(own) // 2]))
    return places | {Call.EXECUTE: list(dict.fromkeys([halfway, *of_each_model]))}


def _each_model_alone(baseline: Summary, device: str) -> list[Written]:
    """An application may check one model's answers and not another's."""
    models = baseline.landmarks[device].steps.values()
    ends = ({*own[:_SPOILT_AT_EACH_END], *own[-_SPOILT_AT_EACH_END:]} for own in models)
    return [{"nth": sorted(numbers)} for numbers in ends] if len(models) > 1 else []


def _require_sound(baseline: Summary) -> None:
    if baseline.status is None:
        raise HalError("even without faults, the command did not end within the time limit")
    if baseline.status:
        message = f"even without faults, the command exits with {baseline.status}"
        raise HalError(f"{message}: {_last_line(baseline)}".removesuffix(": "))
    if not any(baseline.steps.values()):
        raise HalError(
            "even without faults, the application runs nothing on a simulated device",
            hint=next(baseline.hints(), "run it once without exploring, to see why"),
        )


def _faults(
    kinds: Collection[FaultKind], baseline: Summary, device: str
) -> Iterator[tuple[str, list[Written]]]:
    places = _places(baseline, device)
    for kind in filter(kinds.__contains__, _KINDS):
        fault: Written = {"kind": kind.value}
        if kind in (FaultKind.ABSENT, FaultKind.OFFLINE):
            fault["duration"] = _FOR_GOOD
        if kind in OUTAGES:
            yield "creation", [fault | {"duration": _FOR_GOOD}]
        if kind is FaultKind.SLOWDOWN:
            yield "execution", [fault | {"factor": _SLOWDOWN}]
        elif kind is FaultKind.WRONG_OUTPUT:
            # Every call, so that the last step of an inference is struck too.
            yield "execution", [fault | own for own in ({}, *_each_model_alone(baseline, device))]
        else:
            for phase, call in _CALLS.items():
                yield phase, [fault | {"call": call.value, "nth": nth} for nth in places[call]]


def _outcome(run: Summary, kind: str) -> Outcome:
    if not run.faults_fired:
        return Outcome.NEVER_FIRED
    if kind == FaultKind.WRONG_OUTPUT and run.status is not None:
        return Outcome.NOTICED if run.status else Outcome.UNNOTICED
    return _ending(run)


def _ending(run: Summary) -> Outcome:
    if run.status is None:
        return Outcome.HUNG
    return Outcome.DIED if run.status else Outcome.SURVIVED


def _last_line(run: Summary) -> str:
    """A host may go on after the plug-in's message, which says more."""
    lines = (run.stderr.strip() or run.stdout.strip()).split("\n")
    return next((line for line in reversed(lines[-3:]) if "nnhal: " in line), lines[-1])
