import pytest

from hal import BadInput
from sim.scenario.replay import read_replay
from tests.support.scenarios import run, stream
from tests.support.shared import shared

MS = 1_000_000
DATES = ("2024-05-01T12:00:00", "2024-05-01 12:00:00.250", "2024-05-01T12:00:01.5")


@pytest.fixture
def log(tmp_path):
    def write(text):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return str(tmp_path / "log.csv")

    return write


def arrivals_ms(path, column=None):
    return (read_replay(path, 10_000 * MS, column).times_ns / MS).tolist()


def test_a_replay_arrives_at_the_times_in_its_file(log):
    result = run(stream({"replay": log("time_ms\n7\n1.5\n2000\n")}))

    assert result.requests["s"].arrival_ns.tolist() == [1.5 * MS, 7 * MS]
    assert result.warnings == ["stream s: 1 of the replayed times are after the duration"]
    assert result.streams["s"]["replay"] == {"file": "log.csv", "column": "time_ms", "unit": "ms"}


def test_times_that_would_all_miss_the_run_are_counted_from_the_first(log):
    result = run(stream({"replay": log("a_s,b_s\n1,5000\n2,5000.5\n"), "column": "b"}))

    assert result.requests["s"].arrival_ns.tolist() == [0, 500 * MS]
    assert ["counted from the earliest" in warning for warning in result.warnings] == [True]


@pytest.mark.parametrize(
    "text",
    [
        "time_s\n0\n0.25\n1.5\n",
        "\ufeffCamera log\r\n\r\nframe;Time (ms)\r\n1;0\r\n2;250,0\r\n;\r\n3;1.500,0\r\n",
        "Arrival [µs]\tnote\n0\ta\n250000\tb\n1.5e6\tc\n",
        "timestamp_s\n1700000000\n1700000000.25\n1700000001.5\n",
        "timestamp\n{}\n{}\n{}\n".format(*DATES),
        "Arrival times\nStart time,12:00\narrivalTimeMs\n0\n250\n1500\n",
        "time\n0 s\n250ms\n1.5 secs\n",
        "time_ms,arrival_ms\n12,0\n11,250\n13,1500\n",
        "time_ms,uptime_s\n12,9000\n11,9000.25\n13,9001.5\n",
        "response time (ms),Time (s)\n12,0\n11,0.25\n13,1.5\n",
        "date,time_ms\n2024-05-01,0\n2024-05-01,250\n2024-05-01,1500\n",
        "timestamp,time_ms\n2024-05-01T12:00:00,0\n2024-05-01T12:00:00,250\n2024-05-01T12:00:01,1500\n",
    ],
)
def test_a_replay_reads_the_same_however_it_was_saved(log, text):
    assert arrivals_ms(log(text)) == [0, 250, 1500]


def test_two_readings_of_one_clock_keep_the_offset_of_the_numbers(log):
    assert arrivals_ms(log("timestamp,time_ms\n{},5\n{},255\n{},1505\n".format(*DATES)))[0] == 5


@pytest.mark.parametrize(
    ("name", "expected_ms"),
    [
        ("latency-column", [0, 5000, 9000]),
        ("uptime", [0, 33]),
        ("heading", [0, 1500]),
        ("units", [0, 33]),
    ],
)
def test_real_logs_give_their_arrivals(name, expected_ms):
    assert arrivals_ms(shared(f"faults/tables/replay-{name}.csv")) == expected_ms


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("latency_ms\n1\n", "header row is missing"),
        ("inter-arrival time (ms)\n1\n", "header row is missing"),
        ("time\n1\n", "log.csv:2: time `1` has no unit"),
        ("frame,time_s\n1,1\nTotal,1\n", "log.csv:3: `Total` is no arrival"),
        ("timestamp,time_ms\n1/5/24 9:00,12\n1/5/24 9:01,11\n", "log.csv:2: timestamp should be"),
        ("time_s,uptime_s\n1,1e308\n1,2\n", "log.csv:2: uptime_s `1e308` is too large"),
        ("time_s\n", "no arrivals"),
        ("time_s\n1\n-2\n", "log.csv:3: a time cannot be negative"),
        ("timestamp\n2024-05-01T12:00\n12.5\n", "log.csv:3: `12.5` is not a date"),
        ("timestamp\n2024-05-01T12:00\n2024-05-01T12:01Z\n", "log.csv:3: only some dates"),
        ("timestamp_s,time_ms\n0,11\n5,12\n", "could hold the arrivals: `timestamp_s`, `time_ms`"),
        ("created,time_ms\n{},12\n{},11\n{},13\n".format(*DATES), "could hold the arrivals"),
    ],
)
def test_a_bad_replay_names_its_cause(log, text, message):
    with pytest.raises(BadInput, match=message):
        arrivals_ms(log(text))


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("frame_time_ms\n16\n17\n16\n18\n16\n17\n", "goes up and down"),
        ("time_ms,requests\n0,10\n1,20\n", "one request, whatever `requests` says"),
        ("time_ms,requests\n9,1\n5,1\n3,1\n1,1\n", None),
    ],
    ids=["durations", "counts", "newest first"],
)
def test_a_log_that_seems_to_mean_something_else_gets_a_warning(log, text, doubt):
    warnings = run(stream({"replay": log(text)})).warnings

    assert [doubt in warning for warning in warnings] == [True] * bool(doubt)


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("timestamp_ms\n1700000000\n1700000000.033\n", "s"),
        ("epoch_ms\n1700000000\n1700000060\n", "s"),
        ("timestamp_s\n1700000000000\n1700000000033\n", "ms"),
        ("timestamp_ns\n1700000000000\n1700000000033\n", "ms"),
        ("timestamp_us\n1700000000000000000\n1700000000033000000\n", "ns"),
    ],
)
def test_unix_time_in_another_unit_than_the_headings_is_refused(log, text, unit):
    with pytest.raises(BadInput, match=f"looks like Unix time in {unit},"):
        arrivals_ms(log(text))


@pytest.mark.parametrize(
    ("text", "gap_ms", "doubts"),
    [
        ("uptime_ms\n1700000000\n1700000002\n", 2, 0),
        ("timestamp_ns\n1700000000000\n1700033000000\n", 33, 0),
        ("timestamp_ms\n1700000000\n1700000033\n", 33, 1),
    ],
)
def test_an_uptime_may_have_the_digits_of_unix_time(log, text, gap_ms, doubts):
    replay = read_replay(log(text), 10_000 * MS)

    assert (replay.times_ns.tolist(), len(replay.doubts)) == ([0, gap_ms * MS], doubts)
