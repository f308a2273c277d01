"""What becomes of a call at a given moment: its time, faults, heat and memory."""

from drivers.simulated.hardware.hardware import Fate, Hardware, outage_error
from drivers.simulated.hardware.memory import Program
from drivers.simulated.hardware.randomness import KeyedDraws, derive_seed, generator_for
from drivers.simulated.hardware.timeline import LOSES_MODELS, Window

__all__ = [
    "LOSES_MODELS",
    "Fate",
    "Hardware",
    "KeyedDraws",
    "Program",
    "Window",
    "derive_seed",
    "generator_for",
    "outage_error",
]
