import math

import pytest

from hal import BadInput, VirtualClock


def test_the_time_stays_a_whole_number():
    clock = VirtualClock()
    clock.advance(1.1 * 1e9)
    assert repr(clock.now_ns) == "1100000000"


@pytest.mark.parametrize("duration", [-1, 0.5, math.inf, math.nan, "1 s"])
def test_what_cannot_be_nanoseconds_is_refused(duration):
    with pytest.raises(BadInput, match="nanoseconds"):
        VirtualClock().advance(duration)
