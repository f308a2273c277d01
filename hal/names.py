"""Looking up names as people type them."""

import difflib
import re
from collections.abc import Iterable
from enum import Enum
from typing import TypeVar

from hal.errors import BadInput

E = TypeVar("E", bound=Enum)

_MAX_LISTED = 12


def canonical(name: str) -> str:
    """`conv_2d` and `ANEURALNETWORKS_CONV_2D` both become `CONV_2D`."""
    return name.strip().upper().replace("-", "_").removeprefix("ANEURALNETWORKS_")


def suggest(name: str, choices: Iterable[str]) -> str | None:
    """A hint for a name that is not among `choices`: the nearest, or else all if they are few."""
    by_canonical = {canonical(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(canonical(name), by_canonical, n=1)
    if nearest:
        return f"did you mean `{by_canonical[nearest[0]]}`?"
    if 0 < len(by_canonical) <= _MAX_LISTED:
        return "choose from " + ", ".join(by_canonical.values())
    return None


def parse_enum(enum: type[E], value: object) -> E:
    """The member with this name, in any letter case, or with this numeric code."""
    if isinstance(value, enum):
        return value
    if isinstance(value, str) and canonical(value) in enum.__members__:
        return enum[canonical(value)]
    if isinstance(value, int) and not isinstance(value, bool):
        try:
            return enum(value)
        except ValueError:
            pass
    spellings = [m.value if isinstance(m.value, str) else m.name for m in enum]
    noun = re.sub(r"(?<=.)(?=[A-Z])", " ", enum.__name__).lower()
    raise BadInput(f"unknown {noun} `{value}`", hint=suggest(str(value), spellings))
