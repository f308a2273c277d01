"""Carrying the machine's commands out on drivers; the cache; an execution's life cycle."""

from hal.runtime.execution.calls import PreparedSteps, Tensors
from hal.runtime.execution.compilation import Compilation
from hal.runtime.execution.execution import AlreadyRun, Argument, Execution, NotMeasured, Side

__all__ = [
    "AlreadyRun",
    "Argument",
    "Compilation",
    "Execution",
    "NotMeasured",
    "PreparedSteps",
    "Side",
    "Tensors",
]
