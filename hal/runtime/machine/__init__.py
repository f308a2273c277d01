"""The rules of order, fallback and recovery, with no clock and no I/O: see `transitions`."""

from hal.runtime.machine.failures import Fallback
from hal.runtime.machine.machine import Machine
from hal.runtime.machine.recurring import RecurringRequest
from hal.runtime.machine.rehearsal import Rehearsal
from hal.runtime.machine.request import B, Request
from hal.runtime.machine.routes import Branch, DeviceState, Preparation, Trial

__all__ = [
    "B",
    "Branch",
    "DeviceState",
    "Fallback",
    "Machine",
    "Preparation",
    "RecurringRequest",
    "Rehearsal",
    "Request",
    "Trial",
]
