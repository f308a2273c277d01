"""The random decisions that make one case."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from hal.model import Shape

T = TypeVar("T")

SMALL = 400
"""The most elements that a tensor usually gets."""

# On both sides of the widths of vectors and tiles.
_AWKWARD_SIZES = (8, 9, 13, 16, 17, 19, 24, 31, 32, 33, 37, 64, 65, 67, 129, 131, 259)
_PLAIN_EVERY = 3
_ATTEMPTS_IN_TURN = 6
"""After this many, the options whose turn it is may not go together, so any are taken."""


class Unsuitable(Exception):
    """These choices make no good case; others may."""


class Choices:
    """Decisions for case `number` of a series. A failed `attempt` is followed by another.

    Every third case is plain: it keeps to the forms that real networks use, so that a narrow
    driver is tested too.
    """

    def __init__(self, series: str, number: int, attempt: int, elements: int = SMALL) -> None:
        self.number = number
        self.attempt = attempt
        self.elements = elements
        self.plain = number % _PLAIN_EVERY == 0
        self.form_series = series
        """With the number, this decides what is picked. Cases that share both have one form."""
        self._series = series
        self._asked: dict[int, int] = {}

    # Seeding is slow, and many draws need neither generator.
    @functools.cached_property
    def _seeded(self) -> tuple[random.Random, int]:
        generator = random.Random(f"{self._series}/{self.number}/{self.attempt}")
        return generator, generator.getrandbits(64)

    @functools.cached_property
    def arrays(self) -> np.random.Generator:
        return np.random.default_rng(self._seeded[1])

    @functools.cached_property
    def random(self) -> random.Random:
        return self._seeded[0]

    @property
    def large(self) -> bool:
        return self.elements > SMALL

    def pick(self, *options: T) -> T:
        """One of `options`. A series takes them in turn, in shuffled rounds, so none is missed."""
        return self._in_turn(options, self.number)

    def unless_plain(self, usual: T, *options: T) -> T:
        """`usual` in a plain case, and otherwise one of `options`."""
        if self.plain:
            return usual
        plain_cases_so_far = self.number // _PLAIN_EVERY + 1
        return self._in_turn(options, self.number - plain_cases_so_far)

    def setting(self, name: str, usual: T) -> T:
        """`usual`, unless this is a hard case whose theme sets `name`."""
        return usual

    def flag(self) -> bool:
        return self.pick(False, True)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def between(self, low: int, high: int) -> int:
        self.require(low <= high)
        return self.random.randint(low, high)

    def axis(self, rank: int) -> int:
        """An axis, which unless the case is plain may count from the end."""
        self.require(rank > 0)
        axis: int = self.setting("axis", self.pick(*range(rank))) % rank
        return self.maybe_from_end(axis, rank)

    def maybe_from_end(self, axis: int, rank: int) -> int:
        return axis - rank if self.unless_plain(False, False, True) else axis

    def divisor(self, size: int) -> int:
        """A divisor of `size`, and if possible a proper one."""
        proper = [n for n in range(2, min(size, 9)) if size % n == 0]
        return self.random.choice(proper or [size if size < 9 else 1])

    def awkward_size(self, most: int) -> int:
        fitting = [size for size in _AWKWARD_SIZES if size <= most]
        return self.random.choice(fitting) if fitting else self.between(1, max(most, 1))

    def sizes(self, rank: int) -> Shape:
        """A shape of small sizes, which mostly differ, and often one that is awkward."""
        if rank <= 3:
            sizes = self.random.sample(range(2, 8), rank)
        else:
            last_four = [self.between(1, 2), *self.random.sample((2, 3, 4, 5), 3)]
            sizes = [self.between(1, 2) for _ in range(rank - 4)] + last_four
        if rank > 1 and self.chance(0.3):
            sizes[self.random.randrange(rank)] = 1
        if rank and (self.large or self.chance(0.6)):
            axis = self.random.choice([-1, self.random.randrange(rank)])
            sizes[axis] = 1
            sizes[axis] = self.awkward_size(self.elements // math.prod(sizes))
        if rank and self.large:
            sizes[self.random.randrange(rank)] *= self.elements // math.prod(sizes)
        return tuple(sizes)

    def require(self, holds: object) -> None:
        if not holds:
            raise Unsuitable

    def _in_turn(self, options: Sequence[T], turn: int) -> T:
        """Each question of a case has an order of its own, shuffled again for each round."""
        count = len(options)
        self._asked[count] = self._asked.get(count, 0) + 1
        if self.attempt >= _ATTEMPTS_IN_TURN:
            return self.random.choice(options)
        question = f"{self.form_series}/{count}/{self._asked[count]}/{turn // count}"
        return options[_shuffled(question, count)[turn % count]]


@functools.lru_cache(maxsize=8192)
def _shuffled(seed: str, count: int) -> list[int]:
    return random.Random(seed).sample(range(count), count)
