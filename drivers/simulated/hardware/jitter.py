"""Noise in the time that a step takes."""

import math
from statistics import NormalDist

from drivers.simulated.hardware.randomness import KeyedDraws
from drivers.simulated.spec import Distribution, Noise

_LARGEST_BLOCK = 1024


class Jitter:
    def __init__(self, noise: Noise, device: str, seed: int) -> None:
        self._is_exponential = noise.distribution is Distribution.EXPONENTIAL
        variance = math.log1p(noise.spread**2)
        self._logarithm = NormalDist(-variance / 2, math.sqrt(variance))
        self._tail_probability, self._tail_factor = noise.tail_probability, noise.tail_factor
        self._spread_draws = KeyedDraws(seed, "noise", device)
        self._tail_draws = KeyedDraws(seed, "tail", device)

    def factors(self, keys: range) -> list[float]:
        """What the time of the call with each key is multiplied by."""
        draws = self._spread_draws.uniforms(keys)
        if self._is_exponential:
            factors = [-logarithm for logarithm in map(math.log, draws)]
        elif self._logarithm.stdev:
            factors = list(map(math.exp, map(self._logarithm.inv_cdf, draws)))
        else:
            factors = [1.0] * len(keys)
        if self._tail_probability:
            for position, draw in enumerate(self._tail_draws.uniforms(keys)):
                if draw < self._tail_probability:
                    factors[position] *= self._tail_factor
        return factors


class NoiseAhead(dict[int, float]):
    """The factor for `key + salt`, by key. While keys count up, it draws many at once."""

    def __init__(self, jitter: Jitter, salt: int) -> None:
        self._jitter = jitter
        self._salt = salt
        self._drawn = range(1)

    def __missing__(self, key: int) -> float:
        count = min(2 * len(self._drawn), _LARGEST_BLOCK)
        if not 0 <= key - self._drawn.stop < count:
            return self._jitter.factors(range(key + self._salt, key + self._salt + 1))[0]
        self._drawn = range(key, key + count)
        factors = self._jitter.factors(range(key + self._salt, key + self._salt + count))
        self.clear()
        self.update(zip(self._drawn, factors, strict=True))
        return factors[0]
