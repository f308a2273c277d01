"""Telling from one case that a driver declines an operation in all its forms.

Most drivers implement few operations, and making cases only to have them declined would be most of
their run. Sampling could miss the one form that a driver takes. But if `supports` declines having
read nothing but the operation's type, it will decline every other operation of that type too.
"""

from __future__ import annotations

from typing import Any

from drivers.kit.judging.calls import calling
from drivers.kit.judging.outcomes import Declined, Outcome, Verdict
from drivers.kit.judging.running import run_trial
from hal import Driver, Operation, Unsupported
from hal.runtime.device import too_new

_SAME_IN_EVERY_FORM = {"declaration", "type", "base_type", "kind"}


def blanket_refusal(op: Operation, driver: Driver) -> Outcome | None:
    """The driver's refusal of every operation of this one's type, if that is certain."""
    outcome = run_trial(driver, _try_type_alone, op)
    return outcome if outcome.verdict is Verdict.UNSUPPORTED else None


def _try_type_alone(op: Operation, driver: Driver) -> None:
    asks_supports = type(driver).supported_operations is Driver.supported_operations
    if not asks_supports or too_new(op, driver.feature_level):
        return
    read: set[str] = set()

    class Watched(Operation):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    watched = object.__new__(Watched)
    vars(watched).update(vars(op))
    read.clear()
    with calling("`supports`"):
        answer = driver.supports(watched)
    if isinstance(answer, Unsupported) and read <= _SAME_IN_EVERY_FORM:
        raise Declined(answer.reason)
