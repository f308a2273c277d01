import pytest

from sim.metrics import COUNT, HERTZ, MILLISECONDS
from sim.sweeps import Alternative, Measure, SweepResult, best_two
from sim.sweeps.points import PointResult


def verdict(metric, unit, *alternatives):
    """Each alternative is, for each seed, its value and how many of 100 requests it dropped."""

    def point(value, dropped):
        return PointResult(
            figures={"s": {metric: value, "arrived": 100, "failed": 0, "dropped": dropped}}
        )

    rows = [
        Alternative(n, {"key": "abc"[n - 1]}, {s: point(*each) for s, each in enumerate(seeds)})
        for n, seeds in enumerate(alternatives, 1)
    ]
    measure = Measure("s", metric, unit)
    return best_two(SweepResult("x", "", [0, 1], rows, 0, [measure], False), measure)


@pytest.mark.parametrize(
    ("metric", "unit", "alternatives", "expected"),
    [
        (
            *("p99", MILLISECONDS, [[(9, 0), (9, 0)], [(3, 0), (5, 0)], [(2, 0), (4, 0)]]),
            "Best is 3 (c), ahead of 2 (b) by 1 ms.",
        ),
        (
            *("throughput", HERTZ, [[(5, 0), (5, 0)], [(6, 9), (8, 9)]]),
            "Best is 2 (b), ahead of 1 (a) by 2.00 +/- 12.71 Hz, which could be chance.",
        ),
        (
            *("p99", MILLISECONDS, [[(1, 50), (1, 51)], [(7, 0), (7, 0)]]),
            "Best is 2 (b), as the others lose more requests. "
            "Not counted, for losing more requests: 1 (a).",
        ),
        (
            *("p99", MILLISECONDS, [[(1, 2), (1, 0)], [(7, 0), (7, 1)]]),
            "Best is 1 (a), ahead of 2 (b) by 6 ms.",
        ),
        ("steps", COUNT, [[(1, 0), (1, 0)], [(2, 0), (2, 0)]], ""),
        ("p99", MILLISECONDS, [[(None, 100), (None, 100)], [(2, 0), (2, 0)]], ""),
    ],
)
def test_the_best_two_are_compared_seed_by_seed(metric, unit, alternatives, expected):
    assert verdict(metric, unit, *alternatives) == expected
