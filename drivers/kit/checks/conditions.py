"""What failing cases share and passing ones lack, as in "channels > 64"."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from drivers.kit.cases import Feature, Features

_MAX_CLAUSES = 3
_MAX_ALTERNATIVES = 3
_TILES = (2, 4, 8, 16, 32, 64)
_MAX_CHANCE = 0.02
"""Among so many features, a few failures will share some by luck."""
_MIN_OF_A_CAUSE = 3
_MAX_SEEDS = 40


class Clause(NamedTuple):
    feature: str
    text: str
    test: Callable[[Feature], bool]

    def holds(self, features: Features) -> bool:
        return self.feature in features and self.test(features[self.feature])


class Condition(NamedTuple):
    clauses: Sequence[Clause]
    exceptions: int
    """How many cases meet it, and pass all the same."""

    def __str__(self) -> str:
        return " and ".join(clause.text for clause in self.clauses)


def condition_for(
    failing: Sequence[Features],
    passing: Sequence[Features],
    shrunk: Sequence[Features] = (),
    overshrunk: Sequence[Features] = (),
) -> Condition:
    """Clauses that hold of all that fail, each chosen to rule out the most that pass.

    The `shrunk` cases fail too, and rule out what the others share by luck. The `overshrunk` ones
    pass, but perhaps only for want of elements, so they do no more than choose between equals.
    """
    candidates = list(_shared([*failing, *shrunk], [*passing, *overshrunk]))
    clauses: list[Clause] = []
    while passing and candidates and len(clauses) < _MAX_CLAUSES:
        best = min(candidates, key=lambda c: (_meeting(c, passing), _meeting(c, overshrunk)))
        left = [features for features in passing if best.holds(features)]
        share = (len(left) + len(failing)) / (len(passing) + len(failing))
        if len(left) == len(passing) or share ** (len(failing) + bool(shrunk)) > _MAX_CHANCE:
            break
        clauses.append(best)
        passing = left
        overshrunk = [features for features in overshrunk if best.holds(features)]
    return Condition(clauses, len(passing))


def by_cause(failing: Sequence[Features], passing: Sequence[Features]) -> list[list[int]]:
    """The failures' positions, in one list unless it takes several conditions to explain them."""
    every = list(range(len(failing)))
    if len(failing) < 2 * _MIN_OF_A_CAUSE or _explains(failing, passing):
        return [every]
    # A clause that no passing case meets may be a cause of its own, if the rest have one too.
    shared = {c.text: c for one in failing[:_MAX_SEEDS] for c in _shared([one], passing)}
    pure = (clause for clause in shared.values() if not any(map(clause.holds, passing)))
    best = max(pure, key=lambda clause: _meeting(clause, failing), default=None)
    first = [position for position in every if best and best.holds(failing[position])]
    rest = [position for position in every if position not in first]
    if not rest or not _explains([failing[position] for position in first], passing):
        return [every]
    others = [[rest[n] for n in cause] for cause in by_cause([failing[p] for p in rest], passing)]
    is_explained = _explains([failing[position] for position in others[0]], passing)
    return [first, *others] if is_explained else [every]


def _explains(failing: Sequence[Features], passing: Sequence[Features]) -> bool:
    """Whether one condition leaves few passing cases, in which the fault may not have shown."""
    if len(failing) < _MIN_OF_A_CAUSE:
        return False
    clauses, exceptions = condition_for(failing, passing)
    return bool(clauses) and exceptions <= len(failing) / 2


def _meeting(clause: Clause, cases: Sequence[Features]) -> int:
    return sum(map(clause.holds, cases))


def _shared(failing: Sequence[Features], passing: Sequence[Features]) -> Iterator[Clause]:
    for name in failing[0]:
        if not all(name in features for features in failing):
            continue
        ours = {features[name] for features in failing}
        theirs = {features[name] for features in passing if name in features}
        numbers = [v for v in ours if not isinstance(v, str | bool)]
        if len(numbers) == len(ours):
            yield from _of_numbers(name, numbers, [v for v in theirs if not isinstance(v, str)])
        elif ours == {True}:
            yield Clause(name, name, bool)
        elif ours == {False}:
            denial = name.replace(" is ", " is not ").replace(" differ", " are the same")
            yield Clause(name, denial, lambda value: not value)
        elif not numbers and True not in ours:
            others = theirs - ours
            if len(others) == 1 < len(ours):
                yield Clause(name, f"{name} is not {others.pop()}", ours.__contains__)
            elif len(ours) <= _MAX_ALTERNATIVES:
                text = f"{name} is {' or '.join(sorted(map(str, ours)))}"
                yield Clause(name, text, ours.__contains__)


def _of_numbers(name: str, ours: Sequence[float], theirs: Sequence[float]) -> Iterator[Clause]:
    def clause(text: str, test: Callable[[float], bool]) -> Clause:
        return Clause(name, f"{name} {text}", lambda v: not isinstance(v, str) and test(v))

    low, high = min(ours), max(ours)
    if below := [value for value in theirs if value < low]:
        floor = _roundest(max(below), low)
        yield clause(f"> {_number(floor)}", lambda value: value > floor)
    if low == high and isinstance(low, int):
        yield clause(f"is {low}", lambda value: value == low)
    if above := [value for value in theirs if value > high]:
        ceiling = 0 if high < 0 <= min(above) else min(above)
        yield clause(f"< {_number(ceiling)}", lambda value: value < ceiling)
    are_sizes = all(isinstance(value, int) and value > 0 for value in ours)
    if are_sizes and (tile := next((n for n in _TILES if all(value % n for value in ours)), 0)):
        yield clause(f"is no multiple of {tile}", lambda value: bool(value % tile))
    if low < 0 < high and 0 not in ours:
        yield clause("is not 0", bool)


def _roundest(passes: float, fails: float) -> float:
    """A limit between two values. Those of hardware are powers of two."""
    power = 2.0 ** math.ceil(math.log2(passes)) if 0 < passes < math.inf else passes
    return power if power < fails else passes


def _number(value: float) -> str:
    return f"{int(value):,}" if float(value).is_integer() else f"{value:.4g}"
