"""What becomes of a call at a given moment: its time, faults, heat and memory."""

from drivers.simulated.hardware.hardware import Fate, Hardware, hung, outage_error, share_chip
from drivers.simulated.hardware.jitter import NoiseAhead
from drivers.simulated.hardware.memory import Program
from drivers.simulated.hardware.randomness import KeyedDraws, derive_seed, generator_for
from drivers.simulated.hardware.scripts import Window
from drivers.simulated.hardware.timeline import LOSES_MODELS

__all__ = [
    "LOSES_MODELS",
    "Fate",
    "Hardware",
    "KeyedDraws",
    "NoiseAhead",
    "Program",
    "Window",
    "derive_seed",
    "generator_for",
    "hung",
    "outage_error",
    "share_chip",
]
