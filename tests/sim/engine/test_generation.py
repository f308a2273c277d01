"""Streams that generate tokens, against hand calculations."""

import csv
import json

import pytest

from hal import BadInput
from sim import explore
from sim.scenario import load_study
from tests.support.scenarios import (
    MS,
    device,
    fault,
    latencies_ms,
    once,
    routes,
    run,
    saved,
    scenario,
    tiny_decoder,
)

pytestmark = pytest.mark.filterwarnings("ignore::hal.HalWarning")


def chat(generate=None, width=8, **keys):
    """By default a pass takes 2 ms on the NPU, 4 on the DSP and 8 on the CPU, whatever its size."""
    generate = {"prompt": 8, "tokens": 5} | (generate or {})
    return once(0, model=tiny_decoder(width), precision="float16", generate=generate) | keys


def work(result):
    """What ran, in order: its device, what it was, and its end."""
    spans = [(s.end_ns / MS, name, s.activity) for name, each in result.spans.items() for s in each]
    return [(name, activity, end_ms) for end_ms, name, activity in sorted(spans)]


def test_a_prefill_gives_the_first_token_and_each_further_pass_one_more():
    result = run(chat(), npu=device(2, power={"active": "3 W", "idle": "1 W"}))

    figures = result.streams["s"]
    assert latencies_ms(result) == [10]
    assert (figures["first_token_ms"]["p99"], figures["tokens_per_s"]) == (2, 500)
    assert (figures["tokens"], figures["longest_gap_ms"], figures["lost_caches"]) == (5, 2, 0)
    assert figures["energy_per_token_j"] == pytest.approx(3 * 0.002)


def test_answers_that_run_at_once_share_the_idle_power():
    npu = device(2, cores=4, power={"active": "2 W", "idle": "1 W"})

    figures = run(chat(arrival={"periodic": "1 h", "burst": 4}), npu=npu).streams["s"]

    # The device draws 1 + 4 * (2 - 1) W, and gives four tokens in 2 ms.
    assert figures["energy_per_token_j"] == pytest.approx(5 * 0.002 / 4)


def test_an_answer_of_one_token_has_no_pace():
    figures = run(chat({"tokens": 1})).streams["s"]

    assert (figures["tokens_per_s"], figures["longest_gap_ms"]) == (None, None)
    assert figures["energy_per_token_j"] is None


def test_another_stream_gets_the_device_between_chunks_and_between_tokens():
    streams = {"s": chat({"chunk": 3, "tokens": 3}), "a": once(1), "b": once(9)}

    result = run(streams)

    # Three chunks and two tokens. `a` waits for the first chunk, and `b` for the second token.
    assert (latencies_ms(result, "a"), latencies_ms(result, "b")) == ([3], [3])
    assert result.streams["s"]["first_token_ms"]["max"] == 3 * 2 + 2
    assert (latencies_ms(result), result.streams["s"]["longest_gap_ms"]) == ([14], 4)


def test_a_crash_loses_the_cache_so_the_fallback_prefills_again():
    cpu = {"latency": {"per_invoke": "8 ms", "compile": {"per_model": "20 ms"}}}

    result = run(chat({"chunk": 4}), cpu=cpu, faults=[fault("crash", at="7 ms")], trace=True)

    assert work(result) == [
        *[("npu", "prefill", 2), ("npu", "prefill", 4), ("npu", "decode", 6), ("npu", "decode", 7)],
        # It compiles once, reads the 8 + 2 tokens in three chunks, and stays to the end.
        *[("cpu", "prepare", 27), ("cpu", "prefill", 35), ("cpu", "prefill", 43)],
        *[("cpu", "prefill", 51), ("cpu", "decode", 59), ("cpu", "decode", 67)],
    ]
    figures = result.streams["s"]
    assert (figures["tokens"], figures["longest_gap_ms"], figures["lost_caches"]) == (5, 51 - 6, 1)
    parts = {"queueing": 0, "compiling": 20, "transfer": 0, "compute": 6 + 16, "wasted": 1 + 24}
    assert (figures["latency_parts_ms"], figures["fell_back"]) == (parts, 1)
    assert figures["device_share"] == {"cpu": 5 / 8, "npu": 3 / 8}


def test_the_next_request_is_back_on_its_plan():
    stream = chat(arrival={"periodic": "100 ms"}, devices=["npu", "dsp"], fallback="next")

    result = run(stream, "200 ms", faults=[fault("offline", at="3 ms", duration="1 ms")])

    assert latencies_ms(result) == [3 + 4 * 4, 10]


def test_a_retry_on_a_device_that_kept_its_cache_does_not_prefill():
    flaky = fault("error", nth=3, status="RESOURCE_EXHAUSTED_TRANSIENT")

    result = run(chat(retries=1), faults=[flaky])

    assert (latencies_ms(result), result.streams["s"]["lost_caches"]) == ([12], 0)


def test_without_a_fallback_the_answer_is_cut_short():
    result = run(chat(fallback="none"), faults=[fault("crash", at="5 ms")])

    assert (routes(result)[0].ending, result.streams["s"]["tokens"]) == ("failed", 2)


def test_the_prefill_can_be_on_another_device_which_hands_the_cache_over():
    # 8 tokens have 2 * 8 * 8 keys and values of 2 bytes, which take 1 ms. A token brings in 16
    # bytes and takes out 32.
    npu = {"latency": {"per_invoke": "2 ms", "transfer_bandwidth": "256 kB/s"}}

    result = run(chat({"prefill_on": "dsp", "tokens": 3}), npu=npu, trace=True)

    token_ms = 2 + 48 / 256
    ends_ms = [4, 4 + 1 + token_ms, 4 + 1 + 2 * token_ms]
    assert work(result) == list(
        zip(["dsp", "npu", "npu"], ["prefill", "decode", "decode"], ends_ms, strict=True)
    )
    parts = result.streams["s"]["latency_parts_ms"]
    assert (parts["compute"], parts["transfer"]) == (4 + 2 * 2, 1 + 2 * 48 / 256)


def test_a_device_that_only_prefilled_may_crash_afterwards():
    result = run(chat({"prefill_on": "dsp"}), faults=[fault("crash", "dsp", at="7 ms")])

    assert (latencies_ms(result), result.streams["s"]["lost_caches"]) == ([4 + 4 * 2], 0)


# The prefill ends at 4 ms, and another stream holds the NPU until 10. The cache then takes 1 ms to
# move. A token takes 2.1875 ms, and reading 8 + 1 tokens on the NPU 2 + (9 * 16 + 32) / 256 ms.
@pytest.mark.parametrize(
    ("strike", "lost", "end_ms"),
    [
        (fault("crash", "dsp", at="6 ms", duration="1 ms"), 1, 10 + 2.6875),
        (fault("offline", "dsp", at="6 ms", duration="5 ms"), 1, 10 + 2.6875),
        (fault("offline", "dsp", at="6 ms", duration="1 ms"), 0, 11 + 2.1875),
        (fault("busy", "dsp", at="3 ms", duration="20 ms"), 0, 11 + 2.1875),
        (fault("crash", "dsp", at="10.5 ms"), 1, 11 + 2.1875 + 2.6875),
        (fault("crash", "dsp", at="11.5 ms"), 0, 11 + 2.1875),
    ],
    ids=[
        "crash before",
        "offline at the start",
        "back in time",
        "busy",
        "crash during",
        "crash after",
    ],
)
def test_a_cache_is_only_handed_over_by_a_device_that_still_has_it(strike, lost, end_ms):
    npu = {"latency": {"per_invoke": "2 ms", "transfer_bandwidth": "256 kB/s"}}
    other = {"takes": {"npu": "10 ms"}, "arrival": {"periodic": "1 h"}}
    streams = {"s": chat({"prefill_on": "dsp", "tokens": 2}), "other": other}

    result = run(streams, npu=npu, faults=[strike])

    assert (latencies_ms(result), result.streams["s"]["lost_caches"]) == ([end_ms], lost)


def test_a_retry_moves_the_cache_again():
    npu = {"latency": {"per_invoke": "2 ms", "transfer_bandwidth": "256 kB/s"}}
    flaky = fault("error", nth=1, status="RESOURCE_EXHAUSTED_TRANSIENT")

    result = run(chat({"prefill_on": "dsp", "tokens": 2}, retries=1), npu=npu, faults=[flaky])

    assert latencies_ms(result) == [4 + 2 * (1 + 2.1875)]


def test_exploring_strikes_both_the_prefill_and_decoding():
    exploration = explore(scenario(chat(fallback="none")), kinds=["crash"], pairs=0)

    assert all(f"s's {phase}" in str(exploration.to_json()) for phase in ("prefill", "decode"))


WIDTH = 4096
# Four square matrices in the attention, three twice as large in the block, and the head.
MATRIX_BYTES = 2 * (10 * WIDTH * WIDTH + 16 * WIDTH)
CACHE_BYTES_A_TOKEN = 2 * 2 * WIDTH


def streaming(generate, **keys):
    npu = {"latency": {"weight_bandwidth": "100 GB/s"}}
    return run(chat(generate, WIDTH), npu=npu, memory_bandwidth="1 GB/s", **keys).streams["s"]


@pytest.mark.parametrize(
    ("generate", "context"),
    [({"prompt": 100}, 102.5), ({"prompt": 1500}, 1502.5), ({"context": 2000}, 2000)],
    ids=["short", "long", "fixed"],
)
def test_decoding_that_is_bound_by_bandwidth_slows_as_the_cache_grows(generate, context):
    expected = 1e9 / (MATRIX_BYTES + context * CACHE_BYTES_A_TOKEN)

    # The norms' scales, the mask and the like, left out here, are under a thousandth of that.
    assert streaming(generate)["tokens_per_s"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("limit_bytes", "reason"),
    [
        (MATRIX_BYTES * 0.9, "the weights need 336 MB"),
        (MATRIX_BYTES + 900 * CACHE_BYTES_A_TOKEN, "the key-value cache needs 16.4 MB"),
        (MATRIX_BYTES + 1010 * CACHE_BYTES_A_TOKEN, None),
    ],
)
def test_weights_and_cache_count_against_the_memory_limit(limit_bytes, reason):
    npu = device(2, memory_limit=f"{round(limit_bytes)} B")
    stream = chat({"prompt": 1000}, WIDTH, arrival={"periodic": "100 ms"})

    figures = run(stream, "300 ms", npu=npu).streams["s"]

    assert (figures["fell_back"], figures["lost_caches"]) == (3 if reason else 0, 0)
    assert all(reason in event["reason"] for event in figures["fallbacks"])


@pytest.mark.parametrize(("more", "warned"), [({}, True), ({"weight_bandwidth": "1 GB/s"}, False)])
def test_decoding_whose_weights_cost_nothing_is_warned_of(more, warned):
    result = run(chat(), npu={"latency": {"rates": "1 TOPS", **more}})

    assert any("npu has no `weight_bandwidth`" in each for each in result.warnings) == warned


def lengths(prompt, count=400):
    stream = chat({"prompt": prompt, "tokens": 1}, arrival={"periodic": "10 ms"})
    return run(stream, f"{count * 10} ms").requests["s"].prompt_tokens


def test_lengths_come_from_a_list_a_distribution_or_a_file(tmp_path):
    (tmp_path / "chats.csv").write_text("when;Prompt tokens\r\n1;7\r\n2;30\r\n")
    replay = {"replay": str(tmp_path / "chats.csv"), "column": "prompt tokens"}
    drawn = lengths({"mean": 40, "spread": "25%"})

    assert lengths([3, 9], 3).tolist() == [3, 9, 3]
    assert lengths(replay, 3).tolist() == [7, 30, 7]
    assert set(lengths({"min": 2, "max": 4})) == {2, 3, 4}
    assert (drawn.mean(), drawn.std()) == pytest.approx((40, 10), rel=0.1)


def test_expectations_files_and_the_trace_have_the_figures_of_generation(tmp_path):
    bounds = {
        "first_token_p99": {"max": "2 ms"},
        "tokens_per_s": {"min": "501 tokens/s"},
        "longest_gap": {"max": "2 ms"},
    }

    result = run({"s": chat(), "other": once(50)}, expect={"s": bounds}, trace=True)
    result.write_csv(tmp_path / "r.csv")
    result.write_trace(tmp_path / "t.json")

    assert [verdict.met for verdict in result.expectations] == [True, False, True]
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert [(row["tokens"], row["first_token_ms"]) for row in rows] == [("5", "2.0"), ("", "")]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("decode s") == 4
    assert next(e for e in events if e["name"] == "first token")["args"]["tokens_per_s"] == 500


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        (lambda: chat(model=saved()), "only a decoder's configuration can `generate`"),
        (lambda: chat(precision=None), "needs a precision"),
        (lambda: chat({"context": 7}), "a prompt of 8 tokens does not fit"),
        (lambda: chat({"tokens": 0}), "tokens: should be a whole number from 1"),
        (lambda: chat({"prompt": {"mean": 9}}), "cannot make lengths of mean"),
        (lambda: chat({"prefill_on": "nup"}), "nup"),
        (lambda: chat(takes={"npu": "1 ms"}), "does not go with `generate`"),
        (lambda: chat({"tokens": 999}, arrival={"poisson": "1 MHz"}), "tokens and chunks"),
    ],
)
def test_what_cannot_be_generated_is_refused(stream, message):
    with pytest.raises(BadInput, match=message):
        load_study(scenario(stream()))
