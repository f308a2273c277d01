"""Hard cases of one operation: real networks' sizes, hardware's boundaries and extreme values."""

from drivers.kit.generation.hard.cases import HardSeries
from drivers.kit.generation.hard.themes import Kind, Theme

__all__ = ["HardSeries", "Kind", "Theme"]
