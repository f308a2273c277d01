"""SimPy events that call a function, in a set order within one nanosecond."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from simpy import Environment, Event
from simpy.events import EventPriority

# A device's status changes first, so that no new work goes to it, but the work that it has is
# struck only after the completions. Streams add their rank to ARRIVAL.
STATUS, COMPLETION, FAULT, ARRIVAL = range(1, 5)


class Alarm(Event):
    """An event that can be set again once it has rung, which saves making one for every step."""

    def __init__(self, env: Environment, order: int, action: Callable[[Any], None]) -> None:
        super().__init__(env)
        self._ok, self._value = True, None
        self._order = EventPriority(order)
        self._actions = [action]
        self._schedule = env.schedule

    def set(self, delay_ns: int) -> None:
        self.callbacks = self._actions
        self._schedule(self, self._order, delay_ns)

    def cancelled(self) -> Alarm:
        """Silence this alarm, which SimPy cannot withdraw, and return one to use instead."""
        self.callbacks = []
        return Alarm(self.env, self._order, self._actions[0])


def call_after(env: Environment, delay_ns: int, order: int, action: Callable[[int], None]) -> None:
    """Call `action` once, with the time."""
    Alarm(env, order, lambda _: action(int(env.now))).set(delay_ns)
