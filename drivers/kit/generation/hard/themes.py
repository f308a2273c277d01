"""Themes: what makes a case hard. A theme sets a few things, and a recipe draws the rest."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.recipes import Arguments
from hal import Declaration
from hal.model import DTYPES

HardRecipe = Callable[[Any], Arguments]
"""A recipe that takes a `HardDraw`."""

Condition = Callable[[Declaration, Flavour], bool]


class Kind(StrEnum):
    """What a group of hard cases is about. It is a part of their names."""

    REAL = "real"
    SIZES = "sizes"
    WIDTHS = "widths"
    LARGE = "large"
    DEEP = "deep"
    OPTIONS = "options"
    GRID = "grid"
    MIXED = "mixed"
    VALUES = "values"
    SCALES = "scales"
    WEIGHTS = "weights"
    EMPTY = "empty"
    TIES = "ties"
    SUBNORMAL = "subnormal"
    RANGE = "range"


class AnyOf:
    """A setting that is drawn from these options each time that a recipe asks for it."""

    def __init__(self, *options: Any) -> None:
        self.options = options


def always(declaration: Declaration, flavour: Flavour) -> bool:
    return True


def floats(declaration: Declaration, flavour: Flavour) -> bool:
    return DTYPES[flavour.type].kind == "f"


def halves(declaration: Declaration, flavour: Flavour) -> bool:
    return flavour.is_half


def strict_floats(declaration: Declaration, flavour: Flavour) -> bool:
    return floats(declaration, flavour) and not flavour.is_half


def quantized(declaration: Declaration, flavour: Flavour) -> bool:
    return flavour.is_quantized


def eight_bits(declaration: Declaration, flavour: Flavour) -> bool:
    return flavour.is_quantized and DTYPES[flavour.type].itemsize == 1


def sixteen_bits(declaration: Declaration, flavour: Flavour) -> bool:
    return flavour.label == "quant16_symm"


def integers(declaration: Declaration, flavour: Flavour) -> bool:
    return DTYPES[flavour.type].kind in "iu" and not flavour.is_quantized


def plain_numbers(declaration: Declaration, flavour: Flavour) -> bool:
    return floats(declaration, flavour) or integers(declaration, flavour)


def twins(declaration: Declaration, flavour: Flavour) -> bool:
    return declaration.twin_of is not None


def originals(declaration: Declaration, flavour: Flavour) -> bool:
    return declaration.twin_of is None


def both(first: Condition, second: Condition) -> Condition:
    return lambda *subject: first(*subject) and second(*subject)


class Theme:
    """The `settings` that make a hard case, for the operations and types that `when` allows.

    `usual` are further settings, which are dropped for a driver that declines them. A `thorough`
    theme is left out of a default run, and a `vital` one is kept even where few are taken.
    """

    def __init__(
        self,
        kind: Kind,
        *,
        when: Condition = always,
        recipe: HardRecipe | None = None,
        usual: Mapping[str, Any] | None = None,
        thorough: bool = False,
        vital: bool = False,
        **settings: Any,
    ) -> None:
        self.kind = kind
        self.when = when
        self.recipe = recipe
        self.usual = usual or {}
        self.thorough = thorough
        self.vital = vital
        self.settings = settings

    def made_by(self, recipe: HardRecipe | None) -> Theme:
        """The theme with this recipe, unless it has its own."""
        theme = copy.copy(self)
        theme.recipe = self.recipe or recipe
        return theme

    def miniature(self) -> Theme:
        """A small case of this recipe in round sizes, to ask a driver which forms it takes."""
        number_format = {name: self.settings[name] for name in self.settings.keys() & {"weights"}}
        return Theme(self.kind, recipe=self.recipe, channels=32, units=32, **number_format)


POWERS = tuple(2**exponent for exponent in range(4, 13))
UNDER = tuple(power - 1 for power in POWERS)
OVER = tuple(power + 1 for power in POWERS)
BOUNDARIES = tuple(sorted(UNDER + POWERS + OVER))
"""On, under and over each power of two from 16 to 4,096."""

MEGABYTE = 2**20
PAST_16_BITS = 2**16 + 7


def quantization_corners(**settings: Any) -> list[Theme]:
    """Zero points at the ends, and multipliers that round up to a power of two in few bits."""
    corners: list[dict[str, Any]] = [
        *({"zero_points": shares} for shares in ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))),
        *({"round_scales": True, "shortfall": 2.0**-bits} for bits in (10, 18, 24)),
    ]
    return [Theme(Kind.SCALES, when=eight_bits, **corner, **settings) for corner in corners]
