"""Times by layer, as runtimes and compilers report them, matched to a model's operations."""

from sim.calibration.profiles.reading import read_profile

__all__ = ["read_profile"]
