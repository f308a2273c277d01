"""Parsing JSON, and finding the line of a key when something is wrong with it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from hal.errors import BadInput
from hal.io.records import KeyPath, Locator

# Strings and punctuation, with a whole list of numbers as one token so that weights are skipped.
_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*"|\[[^\[\]{}"]*\]|[\[\]{}:,]')

# JSON can spell half of a UTF-16 pair, which nothing can print or save. It becomes U+FFFD.
_HALF_A_CHARACTER = re.compile(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_ESCAPES = re.compile(r"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|" + _HALF_A_CHARACTER.pattern)

# By the character at which the parser stops.
_SYNTAX_HINTS = {
    "'": "JSON's strings are in double quotes",
    "`": "remove the Markdown fence around the JSON",
    **dict.fromkeys("/#", "JSON has no comments"),
    **dict.fromkeys("TFN", "JSON spells its words `true`, `false` and `null`"),
}


class _DuplicateKey(Exception):
    pass


def parse_json(text: str, file: object = None) -> Any:
    """Parse JSON, refusing duplicate keys. Errors name `file`, if it is given, and the line."""
    prefix = "line " if file is None else f"{file}:"
    if not text or text.isspace():
        raise BadInput("the file is empty", where=file)
    if _HALF_A_CHARACTER.search(text):
        text = _ESCAPES.sub(lambda escape: escape[1] or r"\ufffd", text)
    try:
        return json.loads(text, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        where = f"{prefix}{error.lineno}:{error.colno}"
        raise BadInput(f"not valid JSON: {error.msg}", where=where, hint=_hint(error)) from None
    except _DuplicateKey:
        path, offset = _first_duplicate(text)
        raise BadInput(
            f"the key `{path[-1]}` appears twice in one object",
            where=f"{prefix}{_line_at(text, offset)}",
            hint="remove one of them",
        ) from None
    except RecursionError:
        raise BadInput("the JSON is nested too deeply", where=file) from None
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}", where=file) from None


def locator(text: str, file: object) -> Locator:
    """Gives "file:line" for a key, or else for the nearest key on the way to it."""

    def locate(wanted: KeyPath) -> str:
        on_the_way = [offset for path, offset in _keys(text) if path == wanted[: len(path)]]
        return f"{file}:{_line_at(text, max(on_the_way, default=0))}"

    return locate


def _hint(error: json.JSONDecodeError) -> str | None:
    found = error.doc[error.pos : error.pos + 1]
    if found in ("]", "}") and error.doc[: error.pos].rstrip().endswith(","):
        return "remove the comma after the last item"
    if "','" in error.msg and found not in _SYNTAX_HINTS:
        return "a comma or a closing bracket is missing before this"
    return _SYNTAX_HINTS.get(found)


def _keys(text: str) -> Iterator[tuple[KeyPath, int]]:
    """The path and offset of each key, and of each object in a list."""
    path: list[str | int] = []
    previous: re.Match[str] | None = None
    for token in _TOKENS.finditer(text):
        in_list = bool(path) and isinstance(path[-1], int)
        match token[0]:
            case "{":
                if in_list:
                    yield tuple(path), token.start()
                path.append("")
            case "[":
                path.append(0)
            case "}" | "]":
                path.pop()
            case "," if in_list:
                path[-1] = int(path[-1]) + 1
            case ":" if previous:
                path[-1] = json.loads(previous[0])
                yield tuple(path), previous.start()
        previous = token


def _first_duplicate(text: str) -> tuple[KeyPath, int]:
    seen = set()
    for path, offset in _keys(text):
        if path in seen:
            return path, offset
        seen.add(path)
    raise AssertionError("the parser reported a duplicate key")


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise _DuplicateKey
    return mapping


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
