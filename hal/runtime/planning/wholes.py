"""Keeping together the operations that a device takes as one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hal.driver import Support, answer_alone, wholes_in
from hal.model import Model


class Whole(NamedTuple):
    device: str
    parts: tuple[int, ...]
    bound: tuple[int, ...]
    """The parts that the device takes only together with all the others."""


class Wholes:
    """The fused operations that devices have claimed in one model."""

    def __init__(self, model: Model, support: Mapping[str, Sequence[Support]]) -> None:
        self._graph = model.main
        wholes = [
            Whole(device, parts, tuple(i for i in parts if not answer_alone(answers[i])))
            for device, answers in support.items()
            for parts in wholes_in(answers)
        ]
        # One device's may lie inside another's. The larger is settled first.
        self._wholes = sorted(wholes, key=lambda whole: -len(whole.parts))

    def narrowed(self, choices: Mapping[int, Sequence[str]]) -> dict[int, list[str]]:
        """The choices, without a device for the parts of a whole that it cannot have in full."""
        result = {index: list(devices) for index, devices in choices.items()}
        for device, parts, bound in self._wholes:
            if not all(device in result.get(index, ()) for index in parts):
                for index in (index for index in bound if index in result):
                    result[index] = [other for other in result[index] if other != device]
        return result

    def gathered(self, placement: Mapping[int, str]) -> dict[int, str]:
        """A placement from narrowed choices, in which each bound part has brought the others."""
        result = dict(placement)
        for device, parts, bound in self._wholes:
            if any(result.get(index) == device for index in bound):
                result |= dict.fromkeys(parts, device)
        return result

    def splits_one(self, device: str, operations: Iterable[int]) -> bool:
        """Whether these operations have a part that the device takes only with absent ones."""
        present = set(operations)
        return any(
            not present.issuperset(whole.parts) and not present.isdisjoint(whole.bound)
            for whole in self._wholes
            if whole.device == device
        )

    def waits(self, placement: Mapping[int, str]) -> Iterator[tuple[int, int]]:
        """Pairs of an operation and a part that waits for it, so that a whole is in one step."""
        for device, parts, _ in self._wholes:
            if all(placement.get(index) == device for index in parts):
                inputs = (o.index for i in parts for o in self._graph.operations[i].inputs)
                writers = {self._graph.producers.get(index, -1) for index in inputs}
                for writer in sorted(placement.keys() & writers.difference(parts)):
                    yield from ((writer, part) for part in parts)
