import pytest

from hal.errors import BadInput
from hal.io import units


@pytest.mark.parametrize(
    ("quantity", "spellings", "amount"),
    [
        (
            units.DURATION,
            ["2 ms", "2ms", "2 MS", "2000 us", "2000\xb5s", "2e3\xa0\u03bcs"],
            2 * 10**6,
        ),
        (units.DURATION, ["2.005 s", "2_005 ms"], 2_005_000_000),
        (units.DURATION, [0, "0", "0 s"], 0),
        (units.FREQUENCY, ["30 Hz", "30fps", "30 FPS", "30/s", "0.03 kHz"], 30),
        (units.BYTES, ["8 MiB", "8192 KiB", "8 mib"], 8 << 20),
        (units.BANDWIDTH, ["1 GB/s", "8 Gb/s", "8 Gbps", "1000 MB / s"], 1e9),
        (units.COMPUTE_RATE, ["4 TOPS", "4000 GFLOPS", "2 TMAC/s", "4 tops"], 4e12),
        (units.POWER, ["1.5 W", "1500mW"], 1.5),
        (units.TEMPERATURE, ["70 C", "70°C", "70 ℃"], 70),
        (units.TEMPERATURE, ["-10 C"], -10),
    ],
)
def test_spellings_of_one_quantity_agree_and_survive_being_written(quantity, spellings, amount):
    assert {quantity.parse(text) for text in spellings} == {amount}
    assert quantity.parse(quantity.format(amount)) == amount


@pytest.mark.parametrize(
    ("quantity", "text", "message"),
    [
        (units.DURATION, 5, "has no unit"),
        (units.DURATION, "-1 ms", "cannot be negative"),
        (units.DURATION, "inf s", "is not a duration"),
        (units.DURATION, float("nan"), "is not a duration"),
        (units.DURATION, "1,5 ms", "is not a duration"),
        (units.DURATION, "1e999 s", "over the limit of 365 days"),
        (units.TEMPERATURE_DIFFERENCE, "-2 C", "cannot be negative"),
        (units.DURATION, "5 Hz", "not a unit of duration"),
        (units.FREQUENCY, "0 Hz", "more than zero"),
        (units.FREQUENCY, "1 mhz", "ambiguous"),
        (units.BANDWIDTH, "17 gb/s", "ambiguous"),
    ],
)
def test_a_quantity_that_is_unclear_is_refused(quantity, text, message):
    with pytest.raises(BadInput, match=message) as caught:
        quantity.parse(text)

    assert caught.value.hint


def test_a_fraction_may_be_a_percentage_but_not_a_bare_one():
    assert units.parse_fraction("5 %") == units.parse_fraction(0.05) == 0.05
    with pytest.raises(BadInput, match="from 0 to 1"):
        units.parse_fraction(5)


@pytest.mark.parametrize(
    "text", ["2 rps", "2 RPS", "2 req/s", "2 requests per second", "120 req/min"]
)
def test_a_rate_may_count_requests(text):
    assert units.FREQUENCY.parse(text) == pytest.approx(2)
