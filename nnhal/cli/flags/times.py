"""Flags that take a length of time."""

from dataclasses import replace


def nanoseconds(flag: str, text: str, example: str = "2 ms") -> int:
    from hal.io.files import errors_inside
    from hal.io.units import DURATION

    with errors_inside(flag):
        return int(replace(DURATION, example=example).parse(text))


def seconds(flag: str, text: str, example: str) -> float:
    """A time limit, which cannot be zero."""
    from hal import BadInput

    if not (duration_ns := nanoseconds(flag, text, example)):
        raise BadInput("must be more than zero", where=flag)
    return duration_ns / 1e9
