"""Choosing which faults to try, singly and in pairs."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from drivers.simulated.faults import Call, FaultKind
from drivers.simulated.platform import Source
from drivers.simulated.randomness import derive_seed
from hal.errors import BadInput, HalWarning
from hal.names import parse_enum, suggest
from sim.exploration.findings import Cause, Exploration, Finding, Problem
from sim.exploration.sites import Injection, Place, Site, sites_of
from sim.exploration.trials import Trials
from sim.result import SimulationResult
from sim.simulation import Progress
from sim.study import Study, load_study

MAX_SINGLES = 10_000
MAX_EXPLORED_REQUESTS = 20_000_000
"""Over all the runs with a single fault."""

_DEFAULT_PAIRS = 500
_REQUESTS_FOR_PAIRS = 600_000
_REQUESTS_AN_OPERATION = 20
"""Planning one operation takes about as long as simulating this many requests."""
_SHORTEN = "shorten the run, as with `--set duration=10s`, or name fewer kinds or devices"


class _Pair(NamedTuple):
    first: Injection
    second: Injection


def explore(
    scenario: Source,
    *,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    kinds: Iterable[str] = (),
    devices: Iterable[str] = (),
    pairs: int | None = None,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> Exploration:
    """Find the faults that lose a request, spoil an output or break an expectation.

    Each kind of fault strikes each preparation and step, in place of the scenario's own `faults`.
    A second then strikes what follows, fallbacks included. `kinds` and `devices` narrow the search.
    `pairs` is the most that are tried: by default 500, or fewer if the scenario is large.
    """
    if pairs is not None and pairs < 0:
        raise BadInput("the number of pairs cannot be negative")
    settings = {**(overrides or {}), **({} if seed is None else {"seed": seed})}
    study = load_study(scenario, settings, allow_code=allow_code)
    if study.scenario.server_stream:
        hint = "give the stream a `poisson` arrival at the rate that `nnhal simulate` finds"
        where = study.document.where(("streams", study.scenario.server_stream, "arrival"))
        raise BadInput("a search for a rate cannot be explored", where=where, hint=hint)
    chosen = {parse_enum(FaultKind, kind) for kind in _as_list(kinds)} or set(FaultKind)
    explorer = _Explorer(study, chosen, _check_devices(study, _as_list(devices)))
    exploration = explorer.explore(pairs, progress or (lambda *_: None))
    for message in exploration.warnings:
        warnings.warn(message, HalWarning, stacklevel=2)
    return exploration


class _Explorer:
    def __init__(self, study: Study, kinds: set[FaultKind], devices: Sequence[str]) -> None:
        self._study = study
        self._kinds = [kind for kind in FaultKind if kind in kinds]
        self._devices = devices
        self._trials = Trials(study)
        self._alone: dict[Injection, list[Problem]] = {}

    def explore(self, most_pairs: int | None, progress: Progress) -> Exploration:
        baseline = self._trials.baseline
        singles = list(self._injections(sites_of(baseline)))
        requests = max(sum(map(len, baseline.requests.values())), 1)
        _check_size(len(singles), requests)
        if most_pairs is None:
            operations = sum(len(each.model.operations) for each in self._study.models.values())
            work = requests + _REQUESTS_AN_OPERATION * operations
            most_pairs = min(_DEFAULT_PAIRS, _REQUESTS_FOR_PAIRS // work)

        following: dict[Injection, list[Site]] = {}
        for done, single in enumerate(singles):
            progress(done, len(singles) + most_pairs)
            self._alone[single], result = self._trials.run([single], trace=True)
            following[single] = sites_of(result, single.site) if result else []
        findings = [Finding((s,), self._alone[s], Cause.SINGLE) for s in singles if self._alone[s]]

        promising, doomed = self._pairs(following)
        tried = [*promising, *doomed][:most_pairs]
        for done, pair in enumerate(tried, len(singles)):
            progress(done, len(singles) + len(tried))
            findings += self._try(pair)
        untried = max(len(promising) - most_pairs, 0)
        notes = list(_warnings(baseline))
        name, seed = self._study.name, baseline.seed
        return Exploration(name, seed, findings, len(singles), len(tried), untried, notes)

    def _injections(self, sites: Iterable[Site]) -> Iterator[Injection]:
        for site in sites:
            for kind in self._kinds if site.place.device in self._devices else ():
                if kind is not FaultKind.WRONG_OUTPUT or site.place.call is Call.EXECUTE:
                    yield Injection(site, kind)

    def _pairs(self, following: Mapping[Injection, list[Site]]) -> tuple[list[_Pair], list[_Pair]]:
        """Those that could fail only together, and those that are bound to fail."""
        distinct: dict[frozenset[object], _Pair] = {}
        for first, sites in following.items():
            for second in self._injections(sites):
                identity = frozenset((each.site.address, each.kind) for each in (first, second))
                if second.site.address != first.site.address:
                    distinct.setdefault(identity, _Pair(first, second))
        failing = {(each.site.place, each.kind) for each in following if self._alone[each]}
        planned = {each.site.place for each in following}
        promising: list[_Pair] = []
        doomed: list[_Pair] = []
        for pair in distinct.values():
            has_failing = any((each.site.place, each.kind) in failing for each in pair)
            (doomed if has_failing else promising).append(pair)
        return _in_order_of_promise(promising, planned), _in_order_of_promise(doomed, planned)

    def _try(self, pair: _Pair) -> list[Finding]:
        problems, _ = self._trials.run(pair)
        if not problems:
            return []
        if not self._alone[pair.first] and pair.second not in self._alone:
            self._alone[pair.second], _ = self._trials.run([pair.second])
        alone = any(self._alone.get(each) for each in pair)
        return [Finding(pair, problems, Cause.CONTAINS_SINGLE if alone else Cause.TOGETHER)]


def _in_order_of_promise(pairs: Sequence[_Pair], planned: set[Place]) -> list[_Pair]:
    """Every two places get a pair of kinds before any get another, so a bound spreads the search.

    A second fault on a fallback or a recovery is the likeliest to do harm, and gets more turns.
    """
    turns: Counter[tuple[Place, Place]] = Counter()

    def turn(pair: _Pair) -> float:
        places = pair.first.site.place, pair.second.site.place
        turns[places] += 1
        return turns[places] / (1 if places[1] in planned else 4)

    shuffled = sorted(pairs, key=lambda pair: derive_seed(0, *(each.kind.value for each in pair)))
    return sorted(shuffled, key=turn)


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_devices(study: Study, names: list[str]) -> list[str]:
    known = study.scenario.devices
    for name in names:
        if name not in known:
            raise BadInput(f"unknown device `{name}`", hint=suggest(name, known))
    return names or list(known)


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
        raise BadInput(message, hint=_SHORTEN)


def _warnings(baseline: SimulationResult) -> Iterator[str]:
    yield from baseline.warnings
    for verdict in baseline.verdicts:
        if not verdict.met:
            yield f"not met even without faults, so no fault is blamed for it: {verdict}"
