"""What a `wrong_output` fault makes of a tensor."""

import numpy as np
import pytest

from drivers.simulated.driver import corrupted


@pytest.mark.parametrize(
    "values",
    [
        np.float32([0, 0.01, 0.2, 0.79]),
        np.float16([-65504, -1.5, 0, 0.999, 1, 1.5, 65504]),
        np.int8([-128, -1, 0, 127]),
        np.uint8([0, 128, 255]),
    ],
)
def test_every_value_is_wrong_and_their_order_is_reversed(values):
    wrong = corrupted(values)

    assert wrong.dtype == values.dtype and np.isfinite(wrong).all()
    assert (abs(wrong.astype(float) - values) >= 1).all()
    assert (np.diff(wrong.astype(float)) < 0).all()
