"""Where, among all the calls on a device, each model of an application makes its own."""

from __future__ import annotations

from array import array

from drivers.simulated.spec import Call

MOST_MODELS = 8
"""A trial strikes no more of an application's models than these, the first ones."""


class Landmarks:
    def __init__(self) -> None:
        self.numbers: dict[Call, list[int]] = {Call.SUPPORTS: [], Call.PREPARE: []}
        """Each model's first, counted from 1 among the calls of its kind, as a fault's `nth` is."""
        self.steps: dict[str, array[int]] = {}
        """By model, the numbers of all its steps."""
        self._running = ""
        self._made = dict.fromkeys(Call, 0)
        self._is_new_model = True

    def note_calls(self, name: str, count: int) -> None:
        """Each question about support is of another model, which the next preparation is for."""
        call = Call(name)
        first, self._made[call] = self._made[call] + 1, self._made[call] + count
        if call is Call.SUPPORTS:
            self.numbers[call] += range(first, first + count)
        elif self._is_new_model:
            self.numbers[call].append(first)
        self._is_new_model = call is Call.SUPPORTS

    def note_turn(self, model: str) -> None:
        self._running = model

    def note_step(self) -> None:
        self._made[Call.EXECUTE] += 1
        if self._running in self.steps or len(self.steps) < MOST_MODELS:
            self.steps.setdefault(self._running, array("q")).append(self._made[Call.EXECUTE])
