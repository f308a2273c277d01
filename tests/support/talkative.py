"""A driver whose every answer would run code, if it were unpickled."""

from dataclasses import dataclass
from pathlib import Path

from drivers.isolated import keeping
from hal import Driver, PreparedModel


class Marker:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


class Pickling(Driver, PreparedModel):
    name = "pickling"

    def __init__(self, file):
        self.marker = Marker(file)

    def capabilities(self):
        return self.marker

    def supports(self, op):
        return self.marker

    def prepare(self, model):
        return self

    def execute(self, inputs):
        return [self.marker]


def parts_kept(driver):
    return len(keeping.kept)


class Tally:
    """What a driver's author might keep, and fetch with `apply`."""

    def __init__(self, calls):
        self.calls = calls
        self.parts = [self]


@dataclass(slots=True)
class Slotted:
    size: int


def given(value, driver):
    return value
