"""`compare`: finding where a driver leaves the oracle in a real model."""

from drivers.kit.comparison.agreement import OutputAgreement, Share
from drivers.kit.comparison.comparing import Comparison, Part, compare

__all__ = ["Comparison", "OutputAgreement", "Part", "Share", "compare"]
