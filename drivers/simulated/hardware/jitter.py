"""Noise in the time that a step takes."""

import math
import operator
from collections.abc import Iterable
from statistics import NormalDist

from drivers.simulated.hardware.randomness import KeyedDraws
from drivers.simulated.spec import Distribution, Noise

_LARGEST_BLOCK = 1024


class Jitter:
    def __init__(self, noise: Noise, device: str, seed: int) -> None:
        self._is_exponential = noise.distribution is Distribution.EXPONENTIAL
        variance = math.log1p(noise.spread**2)
        self._logarithm = NormalDist(-variance / 2, math.sqrt(variance))
        self._has_spread = variance > 0
        self._tail_probability, self._tail_factor = noise.tail_probability, noise.tail_factor
        self._spread_draws = KeyedDraws(seed, "noise", device)
        self._tail_draws = KeyedDraws(seed, "tail", device)

    def factor(self, key: int) -> float:
        """What the time of the call with this key is multiplied by."""
        (factor,) = self._spreads([self._spread_draws.uniform(key)])
        if self._tail_probability and self._tail_draws.uniform(key) < self._tail_probability:
            return factor * self._tail_factor
        return factor

    def factors(self, keys: range) -> list[float]:
        """The `factor` of each key, for less."""
        factors = list(self._spreads(self._spread_draws.uniforms(keys)))
        if self._tail_probability:
            for position, draw in enumerate(self._tail_draws.uniforms(keys)):
                if draw < self._tail_probability:
                    factors[position] *= self._tail_factor
        return factors

    def _spreads(self, draws: list[float]) -> Iterable[float]:
        if self._is_exponential:
            return map(operator.neg, map(math.log, draws))
        if self._has_spread:
            return map(math.exp, map(self._logarithm.inv_cdf, draws))
        return [1.0] * len(draws)


class NoiseAhead(dict[int, float]):
    """The factor for `key + salt`, by key. While keys count up, it draws many at once."""

    def __init__(self, jitter: Jitter, salt: int) -> None:
        self._jitter = jitter
        self._salt = salt
        self._drawn = range(1)

    def __missing__(self, key: int) -> float:
        count = min(2 * len(self._drawn), _LARGEST_BLOCK)
        if not 0 <= key - self._drawn.stop < count:
            return self._jitter.factor(key + self._salt)
        self._drawn = range(key, key + count)
        factors = self._jitter.factors(range(key + self._salt, key + self._salt + count))
        self.clear()
        self.update(zip(self._drawn, factors, strict=True))
        return factors[0]
