"""What a column's heading says, however it is written: `Latency (ms)`, `latencyMs`, `img/s`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from hal.io.units import DURATION

TIME_WORDS = frozenset({"latency", "latencies", "time", "times", "duration", "runtime", "elapsed"})

# Not the longer ones: in a heading, `min` is a minimum.
_UNITS = {
    name: short
    for short in ("ns", "us", "ms", "s")
    for name, size in DURATION.units.items()
    if size == DURATION.units[short]
}
_WORD = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_LOOSE_PREFIX = re.compile(r"(milli|micro|nano)[\s_-]+(?=sec)")
# A multiple, as in `(10 ms)` and `(1e-3 s)`; a `µ` that was lost, as in `(?s)`; or a possessive.
_NO_UNIT = re.compile(r"[(\[][\s\d.^*xe×+-]*\d\s*$|[?\ufffd'\u2019]$")  # noqa: RUF001
_PER = re.compile(r"(/|(?<![a-z])per)[\s_]*$")
_MAX_CHARACTERS = 200


@dataclass(frozen=True, eq=False)
class Heading:
    text: str
    words: tuple[str, ...]
    """In lower case, and without the unit."""
    unit: str | None = None
    """That of time, if it has one: `ns`, `us`, `ms` or `s`."""
    is_rate: bool = False
    """Whether it counts something in that time, as `frames/s` does and `time/s` does not."""

    @classmethod
    def of(cls, text: str) -> Heading:
        plain = re.sub("[\xb5\u03bc]", " u", _CAMEL_HUMP.sub(" ", text[:_MAX_CHARACTERS]).lower())
        plain = _LOOSE_PREFIX.sub(r"\1", plain)
        found = list(_WORD.finditer(plain))
        units = [word for word in found if _is_unit(word)]
        # Beside another unit, a lone `s` is part of a name, as in `ViT-S (ms)`.
        units = [word for word in units if word[0] != "s"] or units
        if len({_UNITS[word[0]] for word in units}) != 1:
            return cls(text, tuple(word[0] for word in found))
        unit = units[-1]
        words = tuple(word[0] for word in found if word is not unit)
        before = plain[: unit.start()]
        is_rate = bool(_PER.search(before)) and TIME_WORDS.isdisjoint(words)
        return cls(text, words, _UNITS[unit[0]], is_rate)

    def is_named(self, name: str) -> bool:
        """Whether a user who types `name`, with or without the unit, means this column."""
        other = Heading.of(name)
        return other.words == self.words and other.unit in (None, self.unit)

    def __str__(self) -> str:
        return f"`{self.text}`"


def _is_unit(word: re.Match[str]) -> bool:
    before, after = word.string[: word.start()], word.string[word.end() :]
    if word[0] not in _UNITS or _NO_UNIT.search(before):
        return False
    # A lone `s` ends the heading or its brackets, or is the time for each of something.
    return word[0] != "s" or bool(re.match(r"[\W_]*$|\s*[)\]/]|[\s_]*per(?![a-z])", after))
