"""Carrying the machine's commands out on drivers; the cache; an execution's life cycle."""

from hal.runtime.execution.calls import PreparedSteps, Tensors
from hal.runtime.execution.compilation import Compilation
from hal.runtime.execution.execution import TIMING_HINT, Execution
from hal.runtime.execution.lifecycle import REUSE_HINT, Lifecycle, as_event

__all__ = [
    "REUSE_HINT",
    "TIMING_HINT",
    "Compilation",
    "Execution",
    "Lifecycle",
    "PreparedSteps",
    "Tensors",
    "as_event",
]
