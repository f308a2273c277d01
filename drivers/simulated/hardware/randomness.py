"""Random numbers that depend on a seed and a name, and on nothing else in the study."""

import hashlib
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK = 1024
_WORTH_AN_ARRAY = 16
_MASK = (1 << 64) - 1
_INCREMENT = 0x9E3779B97F4A7C15
_STANDARD_NORMAL = NormalDist()


def derive_seed(seed: int, *names: object) -> int:
    digest = hashlib.sha256("\0".join(map(str, (seed, *names))).encode()).digest()
    return int.from_bytes(digest[:8], "little")


def generator_for(seed: int, *names: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, *names))


def in_blocks(draw: Callable[[int], NDArray[Any]]) -> Iterator[Any]:
    """Endless values of `draw(count)`, which is far cheaper called once for many."""
    while True:
        yield from draw(_BLOCK).tolist()


def _split_mix(salt: int, key: Any) -> Any:
    """The SplitMix64 mixing function, scaled to (0, 1), of an integer or an array of them."""
    bits = (salt + key * _INCREMENT) & _MASK
    bits = ((bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    bits = ((bits ^ (bits >> 27)) * 0x94D049BB133111EB) & _MASK
    return (((bits ^ (bits >> 31)) >> 12) + 0.5) / (1 << 52)


class KeyedDraws:
    """One random number for each key, whatever the order of asking.

    Keying by request gives each request the same luck under every alternative that is compared,
    which a sequential generator would not once the alternatives reorder the work.
    """

    def __init__(self, seed: int, *names: object) -> None:
        self._salt = derive_seed(seed, *names)

    def uniform(self, key: int) -> float:
        """In (0, 1)."""
        return float(_split_mix(self._salt, key))

    def uniforms(self, keys: range) -> list[float]:
        if len(keys) < _WORTH_AN_ARRAY:
            return [self.uniform(key) for key in keys]
        salt = (self._salt + keys.start * _INCREMENT) & _MASK
        return list(_split_mix(salt, np.arange(len(keys), dtype=np.uint64)).tolist())

    def normal(self, key: int) -> float:
        return _STANDARD_NORMAL.inv_cdf(self.uniform(key))
