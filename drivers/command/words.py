"""Commands as lists of words with places to fill. No shell ever sees them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from hal import BadInput
from hal.names import suggest

Command = tuple[str, ...]
Commands = tuple[Command, ...]
Values = Mapping[str, str | Sequence[str]]

_PLACE = re.compile(r"\{\{|\}\}|\{(\w+)(?::([^\w\s{}]))?\}")
_NUMBERED = re.compile(r"(?<=put_)\d+$")
_SHELL_WORD = re.compile(r"\|\|?|&&?|;|\d?>>?(&\d)?|<")


def parse_commands(value: object) -> Commands:
    """One command or a list of them, each as a line or as a list of its words."""
    if not isinstance(value, list):
        return (_words(value),)
    is_several = value and all(isinstance(v, list) or len(str(v).split()) > 1 for v in value)
    return tuple(map(_words, value)) if is_several else (_words(value),)


def _words(value: object) -> Command:
    words = _split(value) if isinstance(value, str) else value
    if not isinstance(words, list) or not all(type(word) in (str, int, float) for word in words):
        raise BadInput(
            "should be a command, or a list of its words",
            hint='in YAML, a word that starts with `{` or holds `: ` needs quotes: "{model}"',
        )
    if not words:
        raise BadInput("the command is empty")
    if any("\0" in str(word) for word in words):
        raise BadInput("a command cannot hold a null character")
    return tuple(map(str, words))


def _split(line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise BadInput(f"cannot be split into words: {str(error).lower()}") from None
    for word in line.split():
        if _SHELL_WORD.fullmatch(word) and word in words:
            hint = "list the commands one below the other, or put them in a script"
            raise BadInput(f"`{word}` needs a shell, and commands are run without one", hint=hint)
    return words


def places_in(commands: Commands) -> set[str]:
    matches = (match for words in commands for word in words for match in _PLACE.finditer(word))
    return {match[1] for match in matches if match[1]}


def check_places(commands: Commands, known: Collection[str]) -> None:
    """`input_N` among the `known` stands for any number."""
    for place in sorted(places_in(commands)):
        if _NUMBERED.sub("N", place) not in known or place.endswith("_N"):
            hint = suggest(f"{{{place}}}", (f"{{{name.replace('_N', '_0')}}}" for name in known))
            raise BadInput(f"there is no `{{{place}}}` here", hint=hint)


def filled(command: Command, values: Values) -> list[str]:
    """A word with a list in it is repeated for each item, unless a mark joins them: `{inputs:,}`.

    A place that has no value is a `KeyError`.
    """
    return [each for word in command for each in _filled_word(word, values)]


def _filled_word(word: str, values: Values) -> Iterator[str]:
    def replacement(match: re.Match[str], position: int) -> str:
        if not match[1]:
            return match[0][0]
        if isinstance(value := values[match[1]], str):
            return value
        return match[2].join(value) if match[2] else value[position]

    repeated = [values[match[1]] for match in _PLACE.finditer(word) if match[1] and not match[2]]
    count = min((len(value) for value in repeated if not isinstance(value, str)), default=1)
    for position in range(count):
        yield _PLACE.sub(lambda match: replacement(match, position), word)  # noqa: B023
