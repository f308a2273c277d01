"""Which columns of a table of times hold the models' names and their latencies."""

from __future__ import annotations

import re

from hal import BadInput
from hal.io.csv_files import Table
from hal.io.headings import TIME_WORDS, Heading


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NAMES = (
    *("network", "model", "name", "network name", "model name"),
    *("file", "model file", "file name", "filename"),
)
_INFERENCE = TIME_WORDS | _words("inference infer execution exec invoke forward")
_AVERAGES = _words("mean avg average median p50")
_PROCESSORS = _words("cpu gpu npu dsp tpu")
_RATES = _words("throughput rate fps qps rps ips hz")
_EXTREMES = _words("min minimum max maximum best worst p90 p95 p99 90th 95th 99th")
_OTHER_THINGS = _words(
    "compile compilation compiling build convert conversion export prepare preparation "
    "init initialization initialisation load loading setup startup warm warmup cold first "
    "pre post preprocess preprocessing postprocess postprocessing train training "
    "std stdev stddev sd dev deviation var variance jitter error err ci "
    "thread threads core cores timeout deadline budget target limit "
    "date stamp timestamp start end queue wait predicted estimated"
)
# With one of these it may be the time of many inferences, or more than the inference.
_TOTALS = _words("total cumulative sum")
_MANY_RUNS = re.compile(r"\b(?!1 )\d+ ?k? (runs|iter\w*|inferences|images|frames|loops|samples)\b")
_SETTINGS = _words("device backend delegate accelerator runtime thread threads precision batch")


def header_fitness(headings: list[Heading], column: str | None) -> int:
    """How like a header a row is."""
    if not _name_columns(headings):
        return 0
    if column and any(heading.is_named(column) for heading in headings):
        return 3
    has_units = any(heading.unit for heading in headings)
    return (
        2 if has_units else any(set(h.words) & (_INFERENCE | _AVERAGES | _RATES) for h in headings)
    )


def name_column(table: Table) -> Heading:
    return table.column(_name_columns(table.headings)[0].text)


def setting_columns(table: Table) -> list[Heading]:
    """Rows that differ in one of these are not repeats of one measurement."""
    named = [h for h in table.headings if not _SETTINGS.isdisjoint(h.words)]
    return [h for h in named if not (_holds_times(table, h) and _may_be_latency(table, h))]


def time_column(table: Table, chosen: str | None) -> Heading:
    """The column that the user chose, or else the only one that can be an inference's time."""
    heading = _time_column(table, chosen)
    for units in (h for h in table.headings if heading.unit and h.words in (("unit",), ("units",))):
        if others := {Heading.of(text).unit for text in table.texts(units)} - {heading.unit, None}:
            message = f"{heading} is in {heading.unit}, but {units} says {min(map(str, others))}"
            raise BadInput(message, where=table.path, hint="correct one, or remove that column")
    return heading


def _time_column(table: Table, chosen: str | None) -> Heading:
    if chosen:
        heading = table.column(chosen)
        if _is_rate(heading):
            raise _only_rates(table, [heading])
        return heading
    timed = [h for h in table.headings if _holds_times(table, h) and not _is_rate(h)]
    likely = [heading for heading in timed if _may_be_latency(table, heading)]
    best = (
        [heading for heading in likely if heading.words == ("latency",)]
        or [heading for heading in likely if _EXTREMES.isdisjoint(heading.words)]
        or likely
    )
    if len(best) == 1:
        return best[0]
    if not timed and (rates := list(filter(_is_rate, table.headings))):
        raise _only_rates(table, rates)
    if best:
        message = f"several columns could be the latency: {_listed(best)}"
    else:
        message = (
            f"no column is clearly the time of one inference: {_listed(timed or table.headings)}"
        )
    raise BadInput(message, where=table.path, hint="name the right one with `--column NAME`")


def _name_columns(headings: list[Heading]) -> list[Heading]:
    return [heading for name in _NAMES for heading in headings if " ".join(heading.words) == name]


def _is_rate(heading: Heading) -> bool:
    """As `img/s` and `throughput_img_s` are."""
    words = set(heading.words)
    return heading.is_rate or (bool(words & _RATES) and not words & TIME_WORDS)


def _holds_times(table: Table, heading: Heading) -> bool:
    if heading.unit or table.has_units(heading):
        return True
    # A bare `time` may be that of the day, and a `runtime` a library.
    is_number = any(re.fullmatch(r"[\d.,]*\d", text) for text in table.texts(heading))
    return is_number and not _INFERENCE.isdisjoint(heading.words)


def _may_be_latency(table: Table, heading: Heading) -> bool:
    words = set(heading.words)
    if words & _OTHER_THINGS and "end to end" not in " ".join(heading.words):
        return False
    if _MANY_RUNS.search(" ".join(heading.words)) and not words & (_AVERAGES | _EXTREMES):
        return False
    if words & _TOTALS and not words & {"latency", "inference"}:
        return False
    # `images_s` is a rate and `Image(s)` a plural, so seconds need more to vouch for them.
    is_doubtful = heading.unit == "s" and not re.search(r"\s[(\[]", heading.text)
    is_vouched_for = (
        words & (_INFERENCE | _AVERAGES | _EXTREMES | _PROCESSORS | {"per"}) or not words
    )
    return not is_doubtful or bool(is_vouched_for) or table.has_units(heading)


def _only_rates(table: Table, rates: list[Heading]) -> BadInput:
    message = f"the table has rates, but no times: {_listed(rates)}"
    hint = "give the time of one inference, in a column such as `latency_ms`"
    return BadInput(message, where=table.path, hint=hint)


def _listed(headings: list[Heading]) -> str:
    return ", ".join(str(heading) for heading in headings if heading.text)
