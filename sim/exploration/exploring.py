"""Choosing which faults to try, singly and in pairs."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from drivers.simulated.hardware import derive_seed
from drivers.simulated.spec import Call, FaultKind, Source
from hal import BadInput, HalWarning
from hal.names import parse_enum
from sim.exploration.findings import Exploration, Finding, Problem
from sim.exploration.sites import Injection, Place, Site, sites_of
from sim.exploration.trials import Trials
from sim.results import SimulationResult
from sim.scenario import Study, load_study
from sim.simulation import Progress
from sim.wording import split_names

MAX_SINGLES = 10_000
MAX_EXPLORED_REQUESTS = 20_000_000
"""Over all the runs with a single fault."""

# No fallback can notice a wrong output, so that kind would be a finding in every scenario.
_DEFAULT_KINDS = frozenset(FaultKind) - {FaultKind.WRONG_OUTPUT}
_DEFAULT_PAIRS = 100
_REQUESTS_FOR_PAIRS = 600_000
_REQUESTS_AN_OPERATION = 20
"""Planning one operation takes about as long as simulating this many requests."""
_EXTRA_TURNS = 4


class _Pair(NamedTuple):
    first: Injection
    second: Injection


def explore(
    scenario: Source,
    *,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    kinds: str | Iterable[str] = (),
    devices: str | Iterable[str] = (),
    pairs: int | None = None,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> Exploration:
    """Find the faults that lose a request or break an expectation.

    Each of `kinds` strikes each preparation and step on `devices`, in place of the scenario's own
    `faults`. By default these are all devices, and all kinds but `wrong_output`. After a fault that
    does no harm, a second strikes what follows, fallbacks included. `pairs` is the most that are
    tried: by default 100, or fewer if the scenario is large. The rest is as for `simulate`.
    """
    if pairs is not None and pairs < 0:
        raise BadInput("the number of pairs cannot be negative")
    study = load_study(scenario, overrides, seed=seed, allow_code=allow_code)
    if study.scenario.server_stream:
        hint = "give the stream a `poisson` arrival at the rate that `nnhal simulate` finds"
        where = study.document.where(("streams", study.scenario.server_stream, "arrival"))
        raise BadInput("a search for a rate cannot be explored", where=where, hint=hint)
    chosen = {parse_enum(FaultKind, kind) for kind in split_names(kinds)} or _DEFAULT_KINDS
    named = [study.scenario.find_device(name) for name in split_names(devices)]
    targets = named or list(study.scenario.devices)
    exploration = _Explorer(study, chosen, targets).explore(pairs, progress or (lambda *_: None))
    for message in exploration.warnings:
        warnings.warn(message, HalWarning, stacklevel=2)
    return exploration


class _Explorer:
    def __init__(self, study: Study, kinds: Set[FaultKind], devices: Sequence[str]) -> None:
        self._study = study
        self._kinds = [kind for kind in FaultKind if kind in kinds]
        self._devices = devices
        self._trials = Trials(study)
        self._tried_alone: set[Injection] = set()
        self._failing: dict[tuple[Place, FaultKind], Finding] = {}
        """The single faults that do harm, by their gist."""

    def explore(self, most_pairs: int | None, progress: Progress) -> Exploration:
        baseline = self._trials.baseline
        singles = list(self._injections(sites_of(baseline)))
        requests = max(sum(map(len, baseline.requests.values())), 1)
        _check_size(len(singles), requests)
        if most_pairs is None:
            most_pairs = self._affordable_pairs(requests)

        following: dict[Injection, list[Site]] = {}
        for done, single in enumerate(singles):
            progress(done, len(singles) + most_pairs)
            if result := self._try_alone(single):
                following[single] = sites_of(result, single.site)

        planned = {single.site.place for single in singles}
        pairs = _in_order_of_promise(self._pairs(following), planned)
        tried = pairs[:most_pairs]
        together: list[Finding] = []
        for done, pair in enumerate(tried, len(singles)):
            progress(done, len(singles) + len(tried))
            if finding := self._try_together(pair):
                together.append(finding)
        return Exploration(
            name=self._study.name,
            seed=baseline.seed,
            findings=[*self._failing.values(), *together],
            singles=len(singles),
            pairs=len(tried),
            untried_pairs=len(pairs) - len(tried),
            warnings=list(_warnings(baseline)),
        )

    def _affordable_pairs(self, requests: int) -> int:
        operations = sum(len(each.model.operations) for each in self._study.models.values())
        work = requests + _REQUESTS_AN_OPERATION * operations
        return min(_DEFAULT_PAIRS, _REQUESTS_FOR_PAIRS // work)

    def _injections(self, sites: Iterable[Site]) -> Iterator[Injection]:
        for site in sites:
            if site.place.device not in self._devices:
                continue
            for kind in self._kinds:
                if kind is not FaultKind.WRONG_OUTPUT or site.place.call is Call.EXECUTE:
                    yield Injection(site, kind)

    def _pairs(self, following: Mapping[Injection, list[Site]]) -> list[_Pair]:
        """A pair that has a fault which fails alone would tell nothing new."""
        distinct: dict[frozenset[object], _Pair] = {}
        for first, sites in following.items():
            for second in self._injections(sites):
                if second.gist not in self._failing and second.site.address != first.site.address:
                    identity = frozenset((each.site.address, each.kind) for each in (first, second))
                    distinct.setdefault(identity, _Pair(first, second))
        return list(distinct.values())

    def _try_alone(self, single: Injection) -> SimulationResult | None:
        """The traced run if the fault does no harm. Otherwise it is noted as a finding."""
        self._tried_alone.add(single)
        problems, result = self._trials.run([single], trace=True)
        if not problems:
            return result
        self._failing.setdefault(single.gist, _finding([single], problems))
        return None

    def _try_together(self, pair: _Pair) -> Finding | None:
        problems, _ = self._trials.run(pair)
        if not problems:
            return None
        # A fault that was harmless at the first call of a step may not be at this later one.
        if pair.second not in self._tried_alone:
            self._try_alone(pair.second)
        return None if pair.second.gist in self._failing else _finding(pair, problems)


def _finding(injections: Sequence[Injection], problems: Sequence[Problem]) -> Finding:
    faults = [injection.fault for injection in injections]
    return Finding(faults, [str(injection.site.place) for injection in injections], problems)


def _in_order_of_promise(pairs: Sequence[_Pair], planned: set[Place]) -> list[_Pair]:
    """Every two places get a pair of kinds before any get another, so a bound spreads the search.

    A second fault on a fallback or a recovery is the likeliest to do harm, and gets more turns.
    """
    turns: Counter[tuple[Place, Place]] = Counter()

    def turn(pair: _Pair) -> float:
        places = pair.first.site.place, pair.second.site.place
        turns[places] += 1
        return turns[places] / (1 if places[1] in planned else _EXTRA_TURNS)

    shuffled = sorted(pairs, key=lambda pair: derive_seed(0, *(each.kind.value for each in pair)))
    return sorted(shuffled, key=turn)


def _check_size(singles: int, requests: int) -> None:
    if not singles:
        hint = "`nnhal simulate` shows which devices the scenario uses"
        raise BadInput("there is no call for these faults to strike", hint=hint)
    if singles > MAX_SINGLES:
        message = f"there are {singles:,} single faults to try; the limit is {MAX_SINGLES:,}"
        raise BadInput(message, hint="name fewer kinds or devices")
    if singles * requests > MAX_EXPLORED_REQUESTS:
        work = f"{singles:,} runs of {requests:,} requests"
        message = f"exploring would take {work}; the limit is {MAX_EXPLORED_REQUESTS:,} in all"
        hint = "shorten the run, as with `--set duration=10s`, or name fewer kinds or devices"
        raise BadInput(message, hint=hint)


def _warnings(baseline: SimulationResult) -> Iterator[str]:
    yield from baseline.warnings
    for verdict in baseline.expectations:
        if not verdict.met:
            yield f"not met even without faults, so no fault is blamed for it: {verdict}"
