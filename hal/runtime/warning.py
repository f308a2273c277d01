"""The runtime's warnings."""

import inspect
import warnings

from hal.errors import HalWarning


def warn(message: str) -> None:
    """Warn at the line that called into `hal`, which is the one that the user can change."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("hal."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, HalWarning, stacklevel=level)
