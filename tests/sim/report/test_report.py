import html
import re
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pytest

from hal.errors import BadInput
from hal.io.yaml_files import shipped
from sim import simulate, sweep, write_report
from sim.report import stream_charts
from sim.report.charts import PALE_BLUE
from sim.report.timeline import Timeline
from tests.support.browser import DARK, FORCED_COLOURS, survey
from tests.support.decoders import write_config
from tests.support.scenarios import device, fault, once, run, scenario, stream

MARKUP = '"><script>alert(1)</script><img src=x onerror=alert(1)>'
NAMES = [MARKUP, r"$\frac{$ costs $5", "_hidden", "相机 камера مرحبا", "{{ 7 * 7 }}", "w" * 120]
HOT = {
    "power": {"active": "4 W"},
    "thermal": {
        "resistance": "50 C/W",
        "time_constant": "100 ms",
        "throttle": {"above": "40 C", "speed": "50%"},
    },
}


@pytest.fixture
def page(tmp_path):
    def write(result):
        write_report(result, tmp_path / "report.html")
        return (tmp_path / "report.html").read_text("utf-8")

    return write


def text_of(page):
    return " ".join(
        html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S)).split()
    )


def points_of(chart, colour):
    """The vertices drawn in a colour, as shares of the chart's width and height."""
    (outline,) = re.findall(rf'<path d="([^"]*)" style="[^"]*{re.escape(colour)}', chart.svg())
    x, y = np.array(re.findall(r"-?[\d.]+", outline), float).reshape(-1, 2).T
    return x / 900, 1 - y / 200


def outage(**keys):
    """The NPU is offline for 30 of 100 requests, which then take 4 ms in place of 2."""
    camera = stream(devices=["npu", "dsp"], fallback="next", deadline="3 ms")
    return run(camera, faults=[fault("offline", at="200 ms", duration="300 ms")], **keys)


def test_the_page_opens_with_the_verdict_and_the_figures(page):
    expect = {"s": {"failed": {"max": 0}, "p99": {"max": "3 ms"}}}

    text = text_of(page(outage(expect=expect, description="Is it quick?")))

    assert "Is it quick? Failed: 1 of 2 expectations not met FAIL s: p99 is 4 ms;" in text
    assert "s 100 30 0 0 30 2 4 4 3 100 npu 70%, dsp 30%" in text
    assert (
        "fell back from npu to dsp 30 the device is OFFLINE (UNAVAILABLE_DEVICE) 0.2 0.49" in text
    )
    assert "dsp : 1 assumed value key value latency.per_invoke 4 ms" in text


def test_requests_faults_and_the_deadline_are_drawn_where_they_happened():
    result = outage()
    chart = stream_charts.over_time(result, "s", Timeline(result))
    colours = {key.label: key.colour for key in chart.keys}

    x, y = points_of(chart, colours["fell back"])
    assert np.unique(x) == pytest.approx(np.arange(20, 50) / 100, abs=0.001)
    assert y * chart.y.high == pytest.approx(4e6, rel=0.01)
    x, y = points_of(chart, colours["on plan"])
    assert len(np.unique(x)) == 70
    assert y * chart.y.high == pytest.approx(2e6, rel=0.01)
    assert set(points_of(chart, colours["npu: offline"])[0]) == {0.2, 0.5}
    assert points_of(chart, colours["deadline, 3 ms"])[1] * chart.y.high == pytest.approx(
        3e6, rel=0.001
    )


def test_one_slow_request_among_thousands_is_drawn():
    result = run(stream("100 Hz"), "100 s", faults=[fault("slowdown", factor=4, nth=7001)])
    chart = stream_charts.over_time(result, "s", Timeline(result))

    x, y = points_of(chart, PALE_BLUE)

    assert (x[y.argmax()], y.max() * chart.y.high) == pytest.approx((0.7, 8e6), rel=0.01)


def test_heat_is_shown_only_where_a_device_has_it(page):
    text = text_of(page(run(npu=device(2, **HOT))))

    assert "npu temperature throttled 50% speed above 40 C" in text
    assert "Temperature" not in text_of(page(run()))


@pytest.mark.parametrize(
    ("arguments", "keys", "expected"),
    [
        ([stream()], {"faults": [fault("offline")], "warm_up": "0.5 s"}, "warm-up, not counted"),
        ([stream(fallback="none")], {"faults": [fault("absent")]}, "failed (at the top)"),
        ([stream({"periodic": "1 Hz", "start": "2 s"})], {}, "no request arrived"),
        ([stream()], {"npu": {"type": "ACCELERATOR"}}, "its work takes no time"),
        ([stream("1000 Hz")], {}, "s is unstable"),
        ([stream(), "3 ns"], {}, "3 ns simulated"),
        ([stream({"poisson": "99 Hz"})], {"replications": 3}, "±"),
        ([stream(verify="100%")], {"faults": [fault("wrong_output", nth=1)]}, "gave 1 wrong"),
    ],
)
def test_unusual_runs_have_a_page_that_says_so(page, arguments, keys, expected):
    with warnings.catch_warnings(action="error"):
        written = page(run(*arguments, **keys))

    assert expected in text_of(written)
    assert not re.search(r"\b(nan|inf|None)\b", written)


def twelve_streams(overrides=None):
    """Only the last has a deadline that the DSP cannot keep."""
    streams = {f"s{n}": stream("10 Hz", devices=["cpu"], deadline="1 s") for n in range(13)}
    streams["last"] = stream(devices=["npu", "dsp"], fallback="next", deadline="3 ms")
    expect = {name: {"deadline_misses": {"max": 0}} for name in streams}
    offline = fault("offline", at="200 ms", duration="300 ms")
    return simulate(scenario(streams, faults=[offline], expect=expect), overrides=overrides)


def fallbacks(**keys):
    """Without a fallback, 30 of 100 requests fail. The DSP takes 4 ms and the CPU 8."""
    camera = stream(devices=["npu", "dsp", "cpu"])
    offline = fault("offline", at="200 ms", duration="300 ms")
    vary = {"streams.s.fallback": ["none", "cpu", "next"]}
    return sweep(scenario(camera, faults=[offline]), vary, seeds=2, workers=1, **keys)


def test_the_cause_of_a_failure_and_the_overrides_stand_by_the_verdict(page):
    text = text_of(page(twelve_streams({"devices.dsp.latency.per_invoke": "5 ms"})))

    assert (
        "Run with devices.dsp.latency.per_invoke=5 ms Failed: 1 of 14 expectations not met "
        "FAIL last: deadline_misses is 30; expected at most 0 npu offline from 200 ms to 500 ms "
        "30 fell back from npu to dsp: the device is OFFLINE (UNAVAILABLE_DEVICE) "
        "the 30 late requests took 5 ms on average: 100% compute 13 passed"
    ) in text
    assert re.search(r"(\w+) latency by time of arrival", text)[1] == "last"
    assert "streams.last.deadline 3 ms" in text


def test_a_fault_that_explains_few_of_the_late_requests_is_not_named_first(page):
    keys = {"faults": [fault("error", nth=1)], "expect": {"s": {"miss_rate": {"max": 0}}}}

    text = text_of(page(run(stream(deadline="1 ms"), **keys)))

    assert "expected at most 0% the 100 late requests took" in text


def test_the_page_says_what_its_figures_count(page):
    text = text_of(page(outage()))

    assert "leave out those that failed or were dropped. “Missed” counts those too" in text
    assert "back on its plan within (s) s 1 0.302 That time counts from the arrival" in text


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (fault("absent"), "npu absent throughout"),
        (fault("offline", at="0.5 s"), "npu offline from 500 ms to the end"),
        (fault("error", nth=3), "npu giving errors at 20 ms"),
        (
            fault("busy", at="50 ms", duration="10 ms", every="100 ms"),
            "npu busy 10 times: first from 50 ms to 60 ms, last from 950 ms to 960 ms",
        ),
    ],
)
def test_faults_are_written_out(page, keys, expected):
    assert f"What happened {expected}" in text_of(page(run(faults=[keys])))


def test_the_first_throttling_is_written_out(page):
    """At 4 W the device tends to 225 C, and passes 40 C after 100 ms * ln(200 / 185) = 7.8 ms."""
    text = text_of(page(run(stream({"closed_loop": 1}), npu=device(0.01, **HOT), duration="0.1 s")))

    assert re.search(r"npu first throttled at 7\.8 ms", text)


def test_a_logarithmic_axis_and_a_threshold_are_marked(page):
    slow = fault("slowdown", factor=1000, nth=100)
    text = text_of(page(run(faults=[slow], expect={"s": {"p50": {"max": "5 ms"}}})))

    assert re.search(r"arrival \(y: logarithmic scale\) [^(]* p50 expected at most 5 ms", text)
    assert "10 ms 100 ms 1,000 ms" in text
    assert "logarithmic scale" not in text_of(page(run()))


def test_a_sweep_does_not_crown_the_alternative_that_loses_requests(page):
    text = text_of(page(fallbacks(overrides={"duration": "1 s"})))

    assert "1 none 2 leaves out 30 of 100 requests, failed or dropped" in text
    assert (
        "s.p99 Best is 3 (next), ahead of 2 (cpu) by 4 ms. "
        "Not counted, for losing more requests: 1 (none)."
    ) in text
    assert "s.availability Best is 2 (cpu), level with 3 (next)." in text
    assert "Run with duration=1 s" in text
    assert "The figures rest on assumed values of npu, cpu, dsp" in text


def test_waiting_is_given_by_device(page):
    """`a` and `b` arrive together, so each request of `b` waits 2 ms for the NPU."""
    text = text_of(
        page(run({"a": stream(), "b": stream()}, expect={"b": {"p99": {"max": "3 ms"}}}))
    )

    assert "stream for npu (ms) b 2 " in text
    assert "it waited longest for npu; npu was busy 40% of the time, with a, b" in text


def test_late_requests_are_said_to_wait_for_the_device_that_they_ran_on(page):
    """`b` waits 2 ms for the NPU nearly always, and is late only when it waits 8 for the CPU."""
    streams = {name: stream(arrival={"periodic": "20 ms"}, deadline="10 ms") for name in "ab"}
    outage = fault("offline", at="90 ms", duration="20 ms")

    result = run(streams, "1 s", faults=[outage], expect={"b": {"miss_rate": {"max": 0}}})

    assert "it waited longest for cpu" in text_of(page(result))


def test_a_generation_shows_its_figures_and_its_stall(page, tmp_path):
    """The NPU gives three tokens and crashes at 7 ms. The CPU prefills again by 15 ms."""
    chat = once(0, model=str(write_config(tmp_path)), precision="w8a8", devices=["npu", "cpu"])
    chat["generate"] = {"prompt": 16, "tokens": 5}
    keys = {"faults": [fault("crash", at="7 ms")], "memory_bandwidth": "1 GB/s"}

    text = text_of(page(run(chat, **keys)))
    swept = sweep(scenario(chat, **keys), {"devices.npu.cores": [1, 2]}, seeds=1, workers=1)

    assert "longest gap (ms) lost caches s 5 2 2 190 9 1" in text
    assert "s prefilled again 1 its cache was lost" in text
    assert "s longest gap between tokens, by time of arrival" in text
    assert "wasted (ms) bandwidth (ms)" in text
    assert "memory_bandwidth 1 GB/s" in text
    assert "s.longest_gap 9 ms in every alternative" in text_of(page(swept))


def test_devices_in_a_thermal_zone_have_its_chart(page):
    result = run(npu=device(2, power=HOT["power"]), thermal=HOT["thermal"])

    assert "npu temperature throttled 50% speed above 40 C" in text_of(page(result))


def contrast(first, second):
    """As the Web Content Accessibility Guidelines define it."""

    def luminance(colour):
        channels = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
        linear = np.where(channels < 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
        return linear @ (0.2126, 0.7152, 0.0722) + 0.05

    darker, lighter = sorted(map(luminance, (first, second)))
    return lighter / darker


@pytest.mark.parametrize("flags", [[], [DARK], [FORCED_COLOURS]], ids=["light", "dark", "forced"])
def test_pages_can_be_read_on_a_phone_in_any_colours(page, flags):
    pages = page(twelve_streams()), page(fallbacks())

    simulation, swept = survey([(each, 390) for each in pages], *flags)

    assert simulation["verdict_bottom"] < 600
    for seen in (simulation, swept):
        assert seen["scrolled_tables"] > 0 == seen["hidden_row_names"] == seen["overflow"]
        paper, text, marks = seen["colours"].values()
        assert (contrast(paper, "rgb(0, 0, 0)") < 2) == (DARK in flags) or FORCED_COLOURS in flags
        assert min(contrast(paper, colour) for colour in text) > 4.5
        assert min(contrast(paper, colour) for colour in marks) > 2
        assert not any(colour.startswith("rgba") for colour in marks)


def test_a_warning_that_streams_share_is_given_once(page):
    late = stream({"periodic": "1 Hz", "start": "1 h"})
    with warnings.catch_warnings(action="ignore"):
        text = text_of(page(simulate(scenario({"a": late, "b": stream(), "c": late}))))

    assert text.count("Warning:") == 1
    assert "Warning: streams a, c: no request arrived" in text


def test_the_same_result_gives_the_same_bytes_whatever_the_plot_settings(page):
    first = page(outage())

    with matplotlib.rc_context({"savefig.bbox": "tight", "path.sketch": (1, 100, 2)}):
        assert page(outage()) == first


def test_a_page_that_cannot_be_written_is_a_clear_error(tmp_path):
    with pytest.raises(BadInput, match="cannot write the file"):
        write_report(run(), tmp_path / "missing" / "report.html")


def test_names_stay_text_and_pages_fit_a_phone_in_a_browser(page):
    streams = {name: stream(devices=[MARKUP, "dsp"], fallback="next") for name in NAMES}
    hostile = scenario(streams, description=MARKUP, faults=[fault("crash", MARKUP, at="0.5 s")])
    hostile["devices"][MARKUP] = device(1, **HOT)
    hostile["expect"] = {MARKUP: {"failed": {"max": 0}}}
    vary = {"description": NAMES, "devices.dsp.cores": [1, 2, 3]}
    with warnings.catch_warnings(action="ignore"):
        swept = sweep(hostile, vary, seeds=2, workers=1, metrics=["failed", "p99"])
        pages = [page(simulate(hostile)), page(swept)]
    views = [(each, width) for each in pages for width in (360, 1200)]

    for (_, width), seen in zip(views, survey(views), strict=True):
        assert all(name in seen["text"] for name in NAMES)
        assert not {"script", "img", "link", "text"} & set(seen["tags"])
        assert not {"src", "href", "onerror"} & set(seen["attributes"])
        assert (seen["loaded"], seen["overflow"], seen["colliding_ticks"]) == (0, 0, 0)
        assert min(seen["chart_widths"]) > min(width, 600) * 0.6


@pytest.mark.slow
def test_the_shipped_scenarios_lay_out_cleanly(page):
    with warnings.catch_warnings(action="ignore"):
        pages = [page(simulate(name)) for name in shipped("scenario")]

    for seen in survey([(each, width) for each in pages for width in (360, 800, 1200)]):
        assert (seen["overflow"], seen["colliding_ticks"]) == (0, 0)


@pytest.mark.slow
def test_another_process_writes_the_same_bytes(tmp_path):
    for name in ("a.html", "b.html"):
        command = [sys.executable, "-m", "nnhal", "simulate", "camera", "--html", name]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.slow
def test_a_million_scattered_requests_take_under_5_mb(page):
    noisy = {"noise": {"spread": "80%", "tail_probability": "5%", "tail_factor": 30}, "cores": 32}
    each = stream({"poisson": "100 Hz"}, devices=["npu", "dsp"], fallback="next", deadline="9 ms")
    flapping = [
        fault("offline", duration="1 s", every="2 s"),
        fault("error", "dsp", probability=0.1),
    ]
    streams = {f"s{number}": each for number in range(16)}

    result = run(streams, "630 s", npu=device(2, **noisy), dsp=device(4, **noisy), faults=flapping)

    assert sum(map(len, result.requests.values())) > 1_000_000
    assert len(page(result).encode()) < 5_000_000
