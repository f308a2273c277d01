"""`compare`: finding where a driver leaves the oracle in a real model."""

from drivers.kit.comparison.agreement import OutputAgreement, Share
from drivers.kit.comparison.comparing import compare
from drivers.kit.comparison.results import Comparison, Part

__all__ = ["Comparison", "OutputAgreement", "Part", "Share", "compare"]
