"""Many streams' arrivals are merged in blocks, and still come in the order of a plain sort."""

import numpy as np
import pytest

from sim.engine.sources import _merged


@pytest.mark.parametrize("seed", range(4))
def test_arrivals_come_by_time_and_then_by_stream(seed):
    generator = np.random.default_rng(seed)
    lengths = [0, 1, 9_000, *generator.integers(2, 3_000, 8)]
    # So few distinct times make ties within blocks, between blocks and between streams.
    streams = [np.sort(generator.integers(0, 500, length)) for length in lengths]
    blocks = [iter(np.array_split(times, len(times) // 70 + 1)) for times in streams]

    merged = [arrival for batch in _merged(blocks) for arrival in batch]

    assert merged == sorted((t, n) for n, times in enumerate(streams) for t in times.tolist())
