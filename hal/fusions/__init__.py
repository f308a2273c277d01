"""Recognising the groups of operations that a driver may take as one, such as a layer norm."""

from hal.fusions.finding import find_fusions, fusable_types, with_fusions
from hal.fusions.wiring import Fusion

__all__ = ["Fusion", "find_fusions", "fusable_types", "with_fusions"]
