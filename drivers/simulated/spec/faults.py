"""Faults as users describe them."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Self

from pydantic import model_validator

from hal import ErrorStatus
from hal.io.fields import Count, Factor, OneOrMore, Positive, Text
from hal.io.records import FieldError, Record, named
from hal.io.units import Duration, Fraction

FOREVER_NS = 1 << 62


class FaultKind(StrEnum):
    """What goes wrong, from the mildest to the severest."""

    SLOWDOWN = "slowdown"
    WRONG_OUTPUT = "wrong_output"
    ERROR = "error"
    HANG = "hang"
    BUSY = "busy"
    OFFLINE = "offline"
    CRASH = "crash"
    ABSENT = "absent"


SEVERITY = {kind: rank for rank, kind in enumerate(FaultKind)}
OUTAGES = frozenset({FaultKind.BUSY, FaultKind.OFFLINE, FaultKind.CRASH, FaultKind.ABSENT})
"""The kinds that take the whole device out of service for a time."""


class Call(StrEnum):
    """The HAL calls that a fault can aim at."""

    SUPPORTS = "supports"
    PREPARE = "prepare"
    EXECUTE = "execute"


class Fault(Record):
    """Something that goes wrong on one device, with the keys of an entry in a file's `faults`.

    An outage (`busy`, `offline`, `crash`, `absent`) starts `at` a time, or on a call if `call`,
    `nth` or `probability` is given, and lasts for `duration`. The other kinds strike the calls
    that start in the `duration` after `at`. Keys that make no sense raise a `ValueError`.
    """

    kind: Annotated[FaultKind, named(FaultKind)]
    """What goes wrong."""
    device: Text | None = None
    """The device that it strikes. Only a platform's faults need to name it."""
    at: Duration = 0
    """When it starts. Times are given with a unit, as `"2 s"`, and held in nanoseconds."""
    duration: Duration | None = None
    """How long it lasts: by default for ever, but a crash lasts for the device's `restart`."""
    every: Annotated[Duration, Positive] | None = None
    """Repeats it with this period."""
    call: Annotated[Call, named(Call)] | None = None
    """The kind of call on the driver that it strikes: `execute` by default."""
    nth: OneOrMore[Count] = ()
    """Strikes only this call, or these calls, counted from 1 among those that it could strike."""
    probability: Fraction | None = None
    """Strikes only this share of those calls."""
    times: Count | None = None
    """The most times that it fires."""
    factor: Factor | None = None
    """How many times longer a call takes under a `slowdown`."""
    status: Annotated[ErrorStatus, named(ErrorStatus)] | None = None
    """What an `error` reports: GENERAL_FAILURE by default."""

    def __str__(self) -> str:
        given = self.model_dump(mode="json", exclude_defaults=True, exclude={"kind", "device"})
        details = ", ".join(f"{key}: {value}" for key, value in given.items())
        target = f" on {self.device}" if self.device else ""
        return f"{self.kind}{target}" + (f" ({details})" if details else "")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind is FaultKind.SLOWDOWN and self.factor is None:
            raise FieldError("a slowdown needs a `factor`", "add `factor: 2` for half the speed")
        for key, kind in (("factor", FaultKind.SLOWDOWN), ("status", FaultKind.ERROR)):
            if getattr(self, key) is not None and self.kind is not kind:
                raise FieldError(f"only a fault of kind `{kind}` has a `{key}`", below=(key,))
        if self.status is ErrorStatus.NONE:
            raise FieldError("NONE is no error", below=("status",))
        if self.kind is FaultKind.WRONG_OUTPUT and self.call not in (None, Call.EXECUTE):
            raise FieldError("only `execute` has an output to get wrong", below=("call",))
        if self.every is not None:
            self._check_repetition(self.every)
        return self

    def _check_repetition(self, every_ns: int) -> None:
        if self.kind in OUTAGES and strikes_calls(self):
            raise FieldError("an outage that calls set off cannot repeat", below=("every",))
        endless = self.duration is None and self.kind is not FaultKind.CRASH
        if endless or (self.duration or 0) >= every_ns:
            raise FieldError("needs a `duration` shorter than itself", below=("every",))


def strikes_calls(fault: Fault) -> bool:
    """Whether calls set it off, rather than the clock alone."""
    aimed = fault.call is not None or bool(fault.nth) or fault.probability is not None
    return aimed or fault.kind not in OUTAGES
