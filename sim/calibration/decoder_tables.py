"""Tables of decoders' times: to the first token, and the pace after it."""

from __future__ import annotations

import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hal import BadInput, Work
from hal.formats.decoders import Blend, Decoder, Generation, Pass
from hal.io.csv_files import Reading, Table
from hal.io.files import errors_inside
from hal.io.headings import Heading
from sim.calibration.measurements import FileMeasurement

PREFILL, DECODING = "prefill", "decoding"

# Each column's headings, the usual one first.
_COLUMNS = {
    "precision": ("precision", "quantization", "quantisation", "dtype"),
    "prompt": ("prompt_tokens", "prompt", "prompt_length", "input_tokens", "seqlen"),
    "tokens": ("new_tokens", "tokens", "output_tokens", "generated_tokens"),
    "context": ("context_tokens", "context", "context_length"),
    PREFILL: ("first_token", "time_to_first_token", "ttft"),
    DECODING: ("tokens_per_s", "tokens/s", "tok/s", "token/s", "decode_tokens_per_s"),
}


@dataclass(frozen=True, eq=False, repr=False)
class DecoderMeasurement(FileMeasurement):
    """The time to the first token, or that of one token after it."""

    passes: Sequence[tuple[Work, float]]

    @property
    def calls(self) -> Sequence[tuple[Work, float]]:
        return self.passes


class _Setting(NamedTuple):
    """Rows that have the same are repeats of one measurement."""

    phase: str
    decoder: Decoder
    generation: Generation


def is_of_decoders(headings: Sequence[Heading]) -> bool:
    return any(_is_column(h, phase) for h in headings for phase in (PREFILL, DECODING))


def read_decoder_rows(
    table: Table, decoder_at: Callable[[int, str], Decoder]
) -> list[DecoderMeasurement]:
    """Up to two measurements for each setting. `decoder_at` takes a row's index and precision."""
    columns = _find_columns(table)
    precisions = table.texts(columns["precision"]) if "precision" in columns else None
    counts = {role: _counts(table, columns.get(role)) for role in ("prompt", "tokens", "context")}
    timings = {
        phase: _times_ns(table, columns[phase], phase)
        for phase in (PREFILL, DECODING)
        if phase in columns
    }
    work_of = functools.cache(_work)
    repeats: dict[_Setting, list[DecoderMeasurement]] = defaultdict(list)
    for index, row in enumerate(table.rows):
        decoder = decoder_at(index, precisions[index] if precisions else "")
        with errors_inside(table.where(row)):
            timed = {p: (ns[row.line], r) for p, (ns, r) in timings.items() if row.line in ns}
            if not timed:
                raise BadInput("the row has no time", hint="fill one in, or remove the row")
            prompt, tokens, context = (each.get(row.line) for each in counts.values())
            if prompt is None and (PREFILL in timed or context is None):
                raise BadInput("the time depends on `prompt_tokens`, which the row does not give")
            generation = Generation(prompt or 1, tokens or 1, context)
            generation.check(decoder)
            for phase, (time_ns, reading) in timed.items():
                blend: Blend = getattr(generation, phase)(decoder)
                passes = [(work_of(decoder, each), weight) for each, weight in blend.items()]
                repeats[_Setting(phase, decoder, generation)].append(
                    DecoderMeasurement(
                        decoder.name,
                        passes[-1][0],
                        time_ns,
                        reading,
                        passes,
                        phase=phase,
                        setting=f"{decoder.precision}, prompt {prompt or 'unknown'}",
                    )
                )
    return [
        replace(rows[0], latency_ns=statistics.median(m.latency_ns for m in rows))
        for rows in repeats.values()
    ]


def _work(decoder: Decoder, size: Pass) -> Work:
    return Work.of(size.model(decoder))


def _is_column(heading: Heading, role: str) -> bool:
    return any(
        (heading.words, heading.is_rate) == (known.words, known.is_rate)
        for known in map(Heading.of, _COLUMNS[role])
    )


def _find_columns(table: Table) -> dict[str, Heading]:
    """A column that looks like one of these but is not would be lost unseen, and so is refused."""
    columns: dict[str, Heading] = {}
    for heading in table.headings:
        role = next((role for role in _COLUMNS if _is_column(heading, role)), None)
        if role in columns:
            raise BadInput(f"{columns[role]} and {heading} mean the same", where=table.path)
        if role:
            columns[role] = heading
        elif any(word.startswith(("tok", "context", "ctx", "prompt")) for word in heading.words):
            raise BadInput(
                f"unknown column {heading}",
                where=table.path,
                hint="a table of decoders has network, precision, prompt_tokens, new_tokens, "
                "context_tokens, first_token_ms and tokens_per_s",
            )
    return columns


def _filled(table: Table, heading: Heading) -> Table:
    pairs = zip(table.rows, table.texts(heading), strict=True)
    return replace(table, rows=[row for row, text in pairs if text])


def _counts(table: Table, heading: Heading | None) -> dict[int, int]:
    """By line, for the cells that are not empty."""
    if heading is None:
        return {}
    table, counts = _filled(table, heading), {}
    for row, number in zip(table.rows, table.counts(heading), strict=True):
        if number < 1 or not number.is_integer():
            message = f"{heading.text} should be a whole number from 1 up, but is {number:g}"
            raise BadInput(message, where=table.where(row), hint="correct it, or leave it empty")
        counts[row.line] = int(number)
    return counts


def _times_ns(table: Table, heading: Heading, phase: str) -> tuple[dict[int, float], Reading]:
    """By line, for the cells that are not empty."""
    table = _filled(table, heading)
    if not table.rows:
        return {}, table.reading(heading, "")
    if phase == PREFILL:
        numbers, unit_ns, reading = table.times(heading)
        return {row.line: n * unit_ns for row, n in zip(table.rows, numbers, strict=True)}, reading
    if heading.unit != "s":
        raise BadInput(f"{heading} should be in tokens a second", where=table.path)
    times_ns = {}
    for row, rate in zip(table.rows, table.numbers(heading), strict=True):
        if rate <= 0:
            raise BadInput(f"{heading.text} must be positive, not {rate:g}", where=table.where(row))
        times_ns[row.line] = 1e9 / rate
    return times_ns, table.reading(heading, "tokens a second")
