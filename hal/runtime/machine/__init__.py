"""The rules of order, fallback and recovery, with no clock and no I/O: see `transitions`."""

from hal.runtime.machine.failures import Fallback
from hal.runtime.machine.machine import Machine
from hal.runtime.machine.request import Branches, Request
from hal.runtime.machine.routes import Branch

__all__ = ["Branch", "Branches", "Fallback", "Machine", "Request"]
