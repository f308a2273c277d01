import pytest

from sim.metrics import COUNT, MILLISECONDS, SHARE
from sim.notation import Notation


@pytest.mark.parametrize(
    ("unit", "figures", "expected"),
    [
        (MILLISECONDS, [0.2236, 10.61, 2500], ["0.22 ms", "10.61 ms", "2,500.00 ms"]),
        (MILLISECONDS, [2.0, None, 0], ["2 ms", "-", "0 ms"]),
        (MILLISECONDS, [(6.448, 6.2, 6.696), (1, 1, 1)], ["6.45 +/- 0.25 ms", "1.00 ms"]),
        (COUNT, [1234567, 3], ["1,234,567", "3"]),
        (SHARE, [0.99996, 1], ["99.996%", "100.000%"]),
        (SHARE, [0.00002, 0], ["0.002%", "0.000%"]),
    ],
)
def test_figures_side_by_side_share_a_unit_and_lose_nothing_that_matters(unit, figures, expected):
    notation = Notation.of(unit, figures)

    assert [notation.text(figure) for figure in figures] == expected
