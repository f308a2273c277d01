"""What a tensor's values are expected to be like, worked out without running the network.

Measuring them would be slow, and would make the weights depend on how a machine's BLAS rounds.
"""

import math
from collections.abc import Callable
from statistics import NormalDist, fmean
from typing import NamedTuple

_COVERED_DEVIATIONS = 5
_QUANTILES = 200


class Moments(NamedTuple):
    mean: float
    variance: float

    @property
    def deviation(self) -> float:
        return math.sqrt(self.variance)

    @property
    def mean_square(self) -> float:
        return self.variance + self.mean * self.mean

    @property
    def span(self) -> tuple[float, float]:
        """The range that holds practically every value."""
        reach = _COVERED_DEVIATIONS * self.deviation
        return self.mean - reach, self.mean + reach

    def plus(self, other: "Moments") -> "Moments":
        """The moments of the sum of two independent values."""
        return Moments(self.mean + other.mean, self.variance + other.variance)

    def times(self, other: "Moments") -> "Moments":
        """The moments of the product of two independent values."""
        mean = self.mean * other.mean
        return Moments(mean, self.mean_square * other.mean_square - mean * mean)

    def through(self, function: Callable[[float], float]) -> "Moments":
        """The moments of a function of a normal value."""
        quantile = NormalDist(self.mean, self.deviation).inv_cdf
        values = [function(quantile((i + 0.5) / _QUANTILES)) for i in range(_QUANTILES)]
        mean = fmean(values)
        return Moments(round(mean, 3), round(fmean(v * v for v in values) - mean * mean, 3))

    def rectified(self) -> "Moments":
        """The moments of `max(x, 0)` for a normal `x`."""
        ratio = self.mean / self.deviation
        positive, density = NormalDist().cdf(ratio), NormalDist().pdf(ratio)
        mean = self.mean * positive + self.deviation * density
        mean_square = self.mean * mean + self.variance * positive
        # Rounding hides the last digits, in which maths libraries differ.
        return Moments(round(mean, 3), round(mean_square - mean * mean, 3))
