"""Chains of links, planned so that each operation follows each other one, and each pair.

A compiler rewrites patterns of two or three operations, and no list of those is ever complete.
"""

from __future__ import annotations

import functools
import random
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from drivers.kit.cases import Case, case_expecting, why_blind
from drivers.kit.generation.blocks.links import LINKS, Link, Rank
from drivers.kit.generation.blocks.net import Refused
from drivers.kit.generation.blocks.walk import Walk
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Flavour, real
from drivers.kit.generation.drawn import assemble
from drivers.kit.generation.graphs import Accepts
from drivers.kit.generation.single import varies
from hal import Operand

LINKED_OPERATIONS = (*dict.fromkeys(link.operation for link in LINKS), "QUANTIZE")

_LENGTH = 6
_ATTEMPTS = 3
_ATTEMPTS_AT_A_LINK = 3
_MAX_ELEMENTS = 6_000
_MAX_WIDE_ELEMENTS = 40_000
_LARGEST = 40
"""So that no sum of squares overflows float16."""
_LEAST_SPAN = 0.1
"""Of a tensor's values. A fault in a flatter one could hide under the tolerance."""
_RARITY = 3
"""A pair gets this many times fewer turns for each rare link that it has."""


class Chains:
    """The endless series of chains of some operations, in one type."""

    def __init__(self, operations: Collection[str], flavour: Flavour, seed: int | str) -> None:
        self.links = [link for link in LINKS if link.operation in operations]
        self._flavour = flavour
        self._series = f"{seed}/chain/{flavour.label}"
        self._random = random.Random(self._series)
        self._turns: Counter[tuple[int, ...]] = Counter()
        self._plans: list[tuple[bool, list[Link]]] = []

    def case(self, number: int, accepts: Accepts) -> Case:
        """Raises `Unsuitable` if the forms that the driver takes make no such chain."""
        while len(self._plans) <= number:
            self._plans.append(self._plan())
        for attempt in range(_ATTEMPTS):
            walk = Walk(self._flavour, self._series, number, attempt, accepts)
            with suppress(Unsuitable), np.errstate(all="ignore"):
                _follow(walk, *self._plans[number])
                return _case(f"chain/{self._flavour.label}/{number}", walk)
        raise Unsuitable

    def _plan(self) -> tuple[bool, list[Link]]:
        """Whether it starts from an image, and at each step the link that has come there least."""
        has_flat_links = any(link.rank is not Rank.IMAGE for link in self.links)
        is_image = starts_as_image = not has_flat_links or self._random.random() < 0.75
        path: list[int] = []
        for _ in range(_LENGTH):
            fitting = [
                n for n, link in enumerate(self.links) if is_image or link.rank is not Rank.IMAGE
            ]
            path.append(min(fitting, key=functools.partial(self._wear, path)))
            self._turns.update({tuple(path[-length:]) for length in (2, 3)})
            if (rank := self.links[path[-1]].rank) is not Rank.KEPT:
                is_image = rank is not Rank.FLATTENED
        return starts_as_image, [self.links[position] for position in path]

    def _wear(self, path: Sequence[int], position: int) -> float:
        link, turns = self.links[position], self._turns
        pair, triple = (turns.get((*path[-length:], position), 0) for length in (1, 2))
        wear = (pair + 2 * triple + 0.5 + self._random.random()) * (link.is_common or _RARITY)
        # Links of images have fewer chances, as they can follow no other rank.
        return wear * (0.6 if link.rank in (Rank.IMAGE, Rank.TO_IMAGE) else 1)


def _follow(walk: Walk, is_image: bool, links: Sequence[Link]) -> None:
    """Add the links. One that cannot follow the last starts again from a new input."""
    path = [walk.start(is_image=is_image)]
    for link in links:
        with suppress(Unsuitable):
            try:
                path.append(_add(walk, link, path[-1]))
            except Unsuitable:
                is_image, walk.again = len(path[-1].dims) == 4 or link.rank is Rank.IMAGE, None
                path.append(_add(walk, link, walk.start(is_image=is_image)))
    if walk.chance(0.3):
        # A second reader, which a fusion of the first must leave its tensor to.
        with suppress(Unsuitable):
            _add(walk, walk.any(*links), walk.any(*path))


def _add(walk: Walk, link: Link, x: Operand) -> Operand:
    walk.require(link.rank is not Rank.IMAGE or len(x.dims) == 4)
    count, room = len(walk.operations), _MAX_WIDE_ELEMENTS if walk.is_wide else _MAX_ELEMENTS
    for _ in range(_ATTEMPTS_AT_A_LINK):
        with suppress(Unsuitable):
            if _is_lively(result := link.step(walk, x), room):
                walk.again = functools.partial(link.step, walk, x)
                return result
        del walk.operations[count:]
    raise Refused


def _is_lively(tensor: Operand, room: int) -> bool:
    if not (1 < tensor.size <= room and varies(tensor.data)):
        return False
    values = real(tensor)
    return bool(abs(values).max() <= _LARGEST and np.ptp(values) >= _LEAST_SPAN)


def _case(name: str, walk: Walk) -> Case:
    """With its inputs and outputs in any order, and sometimes an output from the middle."""
    walk.require(len(walk.operations) > 1)
    read = {operand for drawn in walk.operations for operand in drawn.inputs}
    written = [output for drawn in walk.operations for output in drawn.outputs]
    shown = walk.any(*written) if walk.chance(0.25) else None
    outputs = [output for output in written if output not in read or output is shown]
    if walk.chance(0.5):
        # Parts of a split that nothing needs.
        parts = {o for drawn in walk.operations for o in drawn.outputs[1:] if o is not shown}
        outputs = [output for output in outputs if output not in parts]
    walk.random.shuffle(outputs)
    whole = assemble(walk.operations, outputs, walk.flavour.relaxed, walk.random.shuffle)
    results = [output.data for output in outputs]
    case = case_expecting(name, replace(whole.model, name=name), whole.inputs, results)
    walk.require(not why_blind(case, results))
    return case
