import pytest

from hal.errors import BadInput
from hal.io.csv_files import read_csv
from hal.io.headings import Heading


def fitness(headings):
    return any(heading.is_named("latency_ms") for heading in headings)


@pytest.fixture
def latencies(tmp_path):
    def read(text):
        (tmp_path / "f.csv").write_bytes(text.encode())
        table = read_csv(tmp_path / "f.csv", fitness, "`latency_ms`")
        times = table.times(table.column("latency_ms"))
        return dict(zip(table.texts(table.column("name")), times.numbers, strict=True))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,latency_ms\né,1.5\nb,1200\n",
        "\ufeffName , Latency (ms),\r\n\r\né, 1.5,\r\n,,\r\nb,1.2e3\r\n",
        "Results, May\n\nname;latency_ms\né;1,5\nb;1.200,00\n",
        'name,latency_ms\né,"1,5"\nb,1 200\n',
        'name,latency_ms\né,1.5\nb,"1,200"\n',
        "name;latency_ms\né;1.5\nb;1 200\n",
        "sep=;\nname;latency_ms\né;1.5\nb;1200\n",
        "name\tlatency_ms\r# a comment\ré\t1.5\rb\t1200",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(latencies, text):
    assert latencies(text) == {"é": 1.5, "b": 1200}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,ms\na,1\n", "header row is missing"),
        ('name,latency_ms\na,"1,200"\n', "f.csv:2: .* could mark decimals or thousands"),
        ("name;latency_ms\na;850\nb;1.200\n", "f.csv:3: .* could mark decimals or thousands"),
        ("name,latency_ms\na,1,5\n", "f.csv:2: the row has 3 cells"),
        ("name,latency_ms\na,1\nb\n", "f.csv:3: latency_ms should be a number, but is empty"),
        ("name,latency_ms\na,nan\n", "f.csv:2: latency_ms should be a number"),
        ("name;latency_ms\na;1,5\nb;2.5\n", "f.csv:3: latency_ms should be a number"),
        ("name,latency_ms,latency_ms\na,1,2\n", "several columns are named"),
    ],
)
def test_an_unclear_table_is_refused_with_its_line(latencies, text, message):
    with pytest.raises(BadInput, match=message):
        latencies(text)


@pytest.mark.parametrize(
    ("text", "unit", "is_rate"),
    [
        ("latencyMs", "ms", False),
        ("LatencyMS", "ms", False),
        ("Time (mS)", "ms", False),
        ("time (secs)", "s", False),
        ("Time [µs]", "us", False),
        ("latencyµs", "us", False),
        ("Time in milli-seconds", "ms", False),
        ("timeMicroSeconds", "us", False),
        ("latency_ms_mean", "ms", False),
        ("Inference time (ms/img)", "ms", False),
        ("s per image", "s", False),
        ("ViT-S latency, ms", "ms", False),
        ("time/s", "s", False),
        ("frames/s", "s", True),
        ("images per second", "s", True),
        ("inferences/ms", "ms", True),
        ("latency_min", None, False),
        ("Time (?s)", None, False),
        ("Time (10^-3 s)", None, False),
        ("Time (100 ms)", None, False),
        ("model's time", None, False),
        ("ms or us", None, False),
    ],
)
def test_a_heading_gives_a_unit_only_where_it_states_one(text, unit, is_rate):
    heading = Heading.of(text)
    assert (heading.unit, heading.is_rate) == (unit, is_rate)


def counts(tmp_path, text):
    (tmp_path / "f.csv").write_text(text)
    table = read_csv(tmp_path / "f.csv", lambda headings: len(headings) == 2, "two columns")
    return table.counts(table.column("n"))


@pytest.mark.parametrize("text", ['a,n\nx,"1,024"\ny,"2,000"\n', "a;n\nx;1.024\ny;2.000\n"])
def test_a_count_has_no_decimals_so_its_mark_is_for_thousands(tmp_path, text):
    assert counts(tmp_path, text) == [1024, 2000]


def test_a_count_with_three_zeros_after_its_mark_could_be_either(tmp_path):
    with pytest.raises(BadInput, match="could mark decimals or thousands"):
        counts(tmp_path, "a;n\nx;2.000\n")
