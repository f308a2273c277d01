"""Noise in the time that a step takes."""

import math

from drivers.simulated.hardware.randomness import KeyedDraws
from drivers.simulated.spec import Distribution, Noise


class Jitter:
    def __init__(self, noise: Noise, device: str, seed: int) -> None:
        self._is_exponential = noise.distribution is Distribution.EXPONENTIAL
        variance = math.log1p(noise.spread**2)
        self._log_mean, self._log_spread = -variance / 2, math.sqrt(variance)
        self._tail_probability, self._tail_factor = noise.tail_probability, noise.tail_factor
        self._spread_draws = KeyedDraws(seed, "noise", device)
        self._tail_draws = KeyedDraws(seed, "tail", device)

    def factor(self, key: int) -> float:
        if self._is_exponential:
            factor = -math.log(self._spread_draws.uniform(key))
        else:
            factor = math.exp(self._log_mean + self._log_spread * self._spread_draws.normal(key))
        if self._tail_probability and self._tail_draws.uniform(key) < self._tail_probability:
            return factor * self._tail_factor
        return factor
