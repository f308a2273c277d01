"""`plan --html`, on devices whose times can be worked out by hand."""

import html
import itertools
import re

import numpy as np
import pytest

from drivers import CpuDriver, load_model, load_platform
from hal import ModelBuilder, Runtime
from sim.report.plan import rails, write_plan
from sim.report.plan.contents import page_contents
from tests.sim.report.test_report import MARKUP, points_of, text_of
from tests.support.browser import DARK, survey

PLATFORM = """
devices:
  cpu: {latency: {per_operation: 3 ms}}
  npu:
    supports: {except: [TANH]}
    latency:
      per_invoke: 1 ms
      per_transfer: 0.5 ms
      per_operation: 1 us
      rates: 1 MOPS
      weight_bandwidth: 1 MB/s
"""


@pytest.fixture
def runtime(tmp_path):
    (tmp_path / "platform.yaml").write_text(PLATFORM)
    return load_platform(tmp_path / "platform.yaml")


@pytest.fixture
def page(tmp_path):
    def write(runtime, model, warnings=(), **options):
        path = tmp_path / "plan.html"
        write_plan(runtime.explain(model, **options), runtime.devices, warnings, path)
        return path.read_text("utf-8")

    return write


def cut_model(name="cut"):
    """On the NPU, the first layer computes for 20 ms, and the last reads weights for 4.04 ms."""
    b = ModelBuilder(name)
    x = b.tanh(b.fully_connected(b.input([100, 10]), np.ones((10, 10)), np.zeros(10)))
    return b.build(b.fully_connected(x, np.ones((1, 1000)), np.zeros(1)))


def contents(runtime, model, **options):
    return page_contents(runtime.explain(model, **options), runtime.devices, [])


def rows_of(columns):
    return list(zip(*(column.cells for column in columns), strict=True))


def test_each_cut_has_its_reason(runtime):
    steps = contents(runtime, cut_model(), devices=["npu"])["steps"]

    assert [shown.step.device for shown in steps] == ["npu", "cpu", "npu"]
    assert steps[0].reasons == []
    assert re.fullmatch("npu declines 1 TANH: .*TANH.*", *steps[1].reasons)
    assert steps[2].reasons == ["placement order prefers npu to cpu"]


def test_a_pin_is_a_reason(runtime):
    steps = contents(runtime, cut_model(), devices=["npu"], pins={0: "cpu"})["steps"]
    assert re.fullmatch(".* pins 1 FULLY_CONNECTED here", steps[0].reasons[0])


def test_the_timeline_has_each_steps_dispatch_transfers_and_work(runtime):
    steps = contents(runtime, cut_model(), devices=["npu"])["steps"]
    first_ms, last_ms = 1 + 1 + 20.441, 1 + 1 + 6.005
    total_ms = first_ms + 3 + last_ms

    places_ms = [(s.bar.start * total_ms, s.bar.length * total_ms) for s in steps]
    parts_ms = {key.label: share * first_ms for key, share in steps[0].bar.parts}

    assert np.allclose(places_ms, [(0, first_ms), (first_ms, 3), (first_ms + 3, last_ms)])
    assert parts_ms == pytest.approx({"dispatch": 1, "transfer": 1, "npu": 20.441})


def test_parallel_steps_overlap(runtime):
    b = ModelBuilder()
    x = b.input([4])
    model = b.build(b.tanh(x), b.neg(x))
    steps = contents(runtime, model, devices=["npu"], executor="parallel")["steps"]
    assert [shown.bar.start for shown in steps] == [0, 0]


def test_the_dearest_layers_come_first_with_what_bounds_them(runtime):
    rows = rows_of(contents(runtime, cut_model(), devices=["npu"])["dearest"])

    assert [(name, float(time), bound) for name, time, bound, *_ in rows] == [
        ("0 FULLY_CONNECTED", 20.441, "arithmetic"),
        ("2 FULLY_CONNECTED", 6.005, "weights"),
        ("1 TANH", 3, "overhead"),
    ]


def test_the_missing_operation_saves_the_cpus_step_and_a_call(runtime):
    [(name, device, count, gain_ms, _)] = rows_of(
        contents(runtime, cut_model(), devices=["npu"])["opportunities"]
    )
    # It costs the NPU 1,000 operations and a launch.
    assert (name, device, count) == ("TANH", "npu", "1")
    assert float(gain_ms) == pytest.approx(3 + 2 - 1.001)


def test_the_roofline_has_each_layer_under_the_roof(runtime):
    chart = contents(runtime, cut_model(), devices=["npu"])["rooflines"]["npu"]

    x, y = points_of(chart, "--blue")
    _, roof = points_of(chart, "--ink")

    assert x[0] == pytest.approx(chart.x.place(20_000 / (8000 + 440)), abs=1e-3)
    assert y[0] == pytest.approx(chart.y.place(20_000 / 20.441e-3), abs=1e-3)
    assert roof == pytest.approx(chart.y.place([1e6, 1e6]), abs=1e-3)


def test_a_driver_without_estimates_still_gets_its_graph(page):
    text = text_of(page(Runtime([CpuDriver()]), cut_model()))

    assert "Predicted latency unknown" in text
    assert "1 TANH [100, 10]" in text
    assert "Roofline" not in text


def test_a_rail_runs_from_a_result_to_its_last_reader():
    rows = rails.lay_out([[], [0], [1], [0, 2]]).rows

    assert [row.x for row in rows] == [6, 16, 16, 6]
    assert [re.findall(r"M(\d+) 0Q", row.outline) for row in rows] == [
        [],
        ["6"],
        ["16"],
        ["6", "16"],
    ]
    assert [re.findall(r"M(\d+)", row.onward) for row in rows] == [
        ["6"],
        ["6", "16"],
        ["6", "16"],
        [],
    ]


def wide_model():
    """2,000 operations in hundreds of steps, with 200 results alive at once."""
    b = ModelBuilder("wide")
    x, kept = b.input([8]), []
    for layer in itertools.islice(itertools.cycle([b.neg] * 8 + [b.tanh]), 1999):
        x = layer(x)
        kept.append(x)
    return b.build(b.concatenation(kept[::-10], 0))


@pytest.mark.slow
def test_the_page_in_a_browser(page, runtime):
    plain = page(runtime, cut_model(MARKUP), [MARKUP], devices=["npu"])
    real = page(load_platform("phone"), load_model("zoo:llama_15m_int8"))
    large = page(runtime, wide_model(), devices=["npu"])
    opened = [each.replace("<details>", "<details open>") for each in (plain, real, large)]

    surveys = survey([*((each, 390) for each in opened), (real, 1200)], DARK)

    assert len(large) < 2e6
    for seen in surveys:
        assert (seen["overflow"], seen["loaded"], seen["colliding_ticks"]) == (0, 0, 0)
        assert not {"script", "img"} & set(seen["tags"])
        assert seen["colours"]["paper"] == "rgb(20, 25, 31)"
    assert surveys[0]["text"].count(MARKUP) == 2
    assert re.search(r"1999\s+CONCATENATION", surveys[2]["text"])
    assert "npu declines" in surveys[3]["text"]


def test_every_link_leads_to_a_step(page, runtime):
    text = html.unescape(page(runtime, cut_model(), devices=["npu"]))
    assert set(re.findall('href="#(.*?)"', text)) == set(re.findall(' id="(.*?)"', text))
