"""Making cases ahead of their checks, on the cores that the driver leaves idle.

Making cases is most of a run. The driver still gets the same calls in the same order.
"""

from __future__ import annotations

import functools
import os
import pickle
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple, cast

from drivers.kit.cases import Case
from drivers.kit.generation import Refused, Unsuitable
from drivers.kit.judging import Profile, profile_of
from drivers.loading import IsolatedDriver
from hal import Driver, HalError

_AHEAD = 128
"""How many checks are looked ahead to."""
_AHEAD_OF_A_LONG_CHECK = 1500
_BATCH = 16
_WORTH_A_PROCESS = 400
"""A run with fewer orders ends about as soon as a new process has imported nnhal."""
_HELPERS = 2

Made = list[tuple[bytes, bytes] | None]
"""For each order: its case, and either that case's profile or a refusal. Both are pickles."""


class Parcel(NamedTuple):
    """A case as a helper sent it. Unpacking takes about as long as running it."""

    contents: bytes
    profile: Profile

    def case(self) -> Case:
        return cast(Case, pickle.loads(self.contents))


class Order(NamedTuple):
    """A case that depends only on a function's arguments, so that any process can make it."""

    make: Callable[..., Case]
    arguments: tuple[Hashable, ...]

    def case(self) -> Case:
        """Raises `Unsuitable` if there is none."""
        parcel = self.parcel()
        return parcel.case() if parcel else self.make(*self.arguments)

    def parcel(self) -> Parcel | None:
        """The case, if a helper has made it. Raises `Refused` if it lacked an operation."""
        workshop = _WORKSHOP.get()
        return workshop.collect(self) if workshop else None


Forecast = Callable[[Driver], Order | None]
"""The case that a check will ask for, if that is known by now. It never calls the driver."""


class Workshop:
    """Helper processes, which hold nothing but the reference driver."""

    def __init__(self, forecasts: Sequence[Forecast | None], driver: Driver) -> None:
        self._forecasts = list(forecasts)
        self._driver = driver
        self._orders = 0
        self._placed: dict[Order, tuple[int, Future[Made], int]] = {}
        self._threads = ThreadPoolExecutor(_HELPERS)
        self._helpers: dict[int, IsolatedDriver] = {}

    def reach(self, position: int, is_long: bool) -> None:
        """The check at this position is next."""
        if is_long and not isinstance(self._driver, IsolatedDriver):
            # Cases that arrived in the driver's process would look like a leak.
            wait({made for _, made, _ in self._placed.values()})
        elif is_long or position % _BATCH == 0:
            self._place(position, _AHEAD_OF_A_LONG_CHECK if is_long else _AHEAD)

    def _place(self, position: int, ahead: int) -> None:
        self._placed = {order: at for order, at in self._placed.items() if at[0] >= position}
        orders = {}
        for later in range(position + 1, min(position + ahead, len(self._forecasts))):
            if (forecast := self._forecasts[later]) and (order := forecast(self._driver)):
                self._forecasts[later], orders[order] = None, later
        self._orders += len(orders)
        waiting = list(orders) if self._orders > _WORTH_A_PROCESS else []
        for batch in (waiting[start : start + _BATCH] for start in range(0, len(waiting), _BATCH)):
            made = self._threads.submit(self._fill, batch)
            self._placed |= {order: (orders[order], made, n) for n, order in enumerate(batch)}

    def collect(self, order: Order) -> Parcel | None:
        if order not in self._placed:
            return None
        _, made, number = self._placed.pop(order)
        if not (sent := made.result()[number]):
            return None
        if isinstance(label := pickle.loads(sent[1]), Refused):
            raise label
        return Parcel(sent[0], label)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for helper in self._helpers.values():
            helper.close()

    def _fill(self, orders: Sequence[Order]) -> Made:
        """What a helper cannot make, such as a driver's own operation, is left to its check."""
        thread = threading.get_ident()
        with suppress(HalError):
            if thread not in self._helpers:
                self._helpers[thread] = IsolatedDriver("cpu")
            return self._helpers[thread].apply(functools.partial(_make, orders))
        return [None] * len(orders)


_WORKSHOP: ContextVar[Workshop | None] = ContextVar("workshop", default=None)


@contextmanager
def making_ahead(
    forecasts: Sequence[Forecast | None], driver: Driver
) -> Iterator[Callable[[int, bool], None]]:
    """Gives a function to call before each check, with its position and whether it is long."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workshop = Workshop(forecasts if (cores or 1) > 1 and os.name == "posix" else (), driver)
    with ExitStack() as held:
        held.callback(workshop.close)
        held.callback(_WORKSHOP.reset, _WORKSHOP.set(workshop))
        yield workshop.reach


def _make(orders: Sequence[Order], _: Driver) -> Made:
    made: Made = []
    for order in orders:
        try:
            case = order.case()
        except Refused as refusal:
            made.append((b"", pickle.dumps(refusal)))
        except Unsuitable:
            made.append(None)
        else:
            contents = pickle.dumps(case, pickle.HIGHEST_PROTOCOL)
            made.append((contents, pickle.dumps(profile_of(case))))
    return made
