"""Which themes each operation has."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.hard.themes import (
    BOUNDARIES,
    MEGABYTE,
    OVER,
    PAST_16_BITS,
    POWERS,
    UNDER,
    AnyOf,
    HardRecipe,
    Kind,
    Theme,
    plain_numbers,
)
from hal import Declaration, declaration_of
from hal.operations import costs
from hal.operations.type_sets import BOOL8, COMMON_TYPES
from hal.plugins import import_submodules

_REAL_SHAPES = AnyOf(
    *((1, 28, 28, 96), (1, 14, 14, 256), (1, 7, 7, 1280), (1, 1, 1, 1280), (8, 13, 13, 40)),
    *((1, 197, 192), (1, 64, 768), (1, 12, 64, 64), (16, 1000), (1, 1917, 21)),
)

SIZES = (
    Theme(Kind.LARGE, bytes=MEGABYTE),
    Theme(Kind.LARGE, long=(AnyOf(-1, -1, 0, -2), PAST_16_BITS)),
    Theme(Kind.SIZES, long=(-1, OVER[-1])),
    Theme(Kind.SIZES, long=(-1, AnyOf(*POWERS[2:]))),
    Theme(Kind.SIZES, long=(-1, AnyOf(*UNDER[2:], *OVER[2:-1]))),
    Theme(Kind.SIZES, long=(0, AnyOf(67, 259, 1025))),
    Theme(Kind.SIZES, long=(AnyOf(1, -2), AnyOf(1025, 2049, 4099))),
    Theme(Kind.REAL, shape=_REAL_SHAPES),
    Theme(Kind.OPTIONS, usual={"rank": AnyOf(5, 6)}, channels=AnyOf(1, 1, 3, 4)),
    Theme(Kind.LARGE, bytes=3 * MEGABYTE, thorough=True),
    *(Theme(Kind.SIZES, long=(-1, size), thorough=True) for size in BOUNDARIES),
)
"""For any operation whose recipe asks for a shape."""

COPIED = Theme(
    Kind.VALUES, when=plain_numbers, values="infinite", second_values="infinite", infinite=True
)
"""For an operation that only moves its elements, whatever they are."""

EMPTY = Theme(Kind.EMPTY, usual={"rank": 4}, long=(0, 0), batches=0)
"""For an operation of which NNAPI says that it takes a batch of nothing."""

_ONE_IN = 6
_ABOUT_SIZE = (Kind.LARGE, Kind.REAL, Kind.SIZES, Kind.MIXED)
_SIZED_IN_EXTENSIONS = ("float32", "quant8_asymm_signed", "int32")
"""The types in which a default run gives those kinds to operations that are not NNAPI's."""
_THOROUGH_ROUNDS = 3
_THEMES: dict[Declaration, list[Theme]] = {}


def register(names: str, *themes: Theme, recipe: HardRecipe | None = None) -> None:
    """Give themes to these operations and their twins. An operation that has none gets `SIZES`.

    `recipe` stands in for the operations' ordinary one.
    """
    for name in names.split():
        listed = _THEMES.setdefault(declaration_of(name), [])
        listed += [theme.made_by(recipe) for theme in themes]


def is_registered(declaration: Declaration) -> bool:
    _load_families()
    return (declaration.twin_of or declaration) in _THEMES


def themes_of(declaration: Declaration, flavour: Flavour, *, thorough: bool) -> list[Theme]:
    """A default run's themes and then, so that those keep their numbers, a thorough run's."""
    themes = [theme for theme in _all_themes(declaration) if theme.when(declaration, flavour)]
    usual = [theme for theme in themes if not theme.thorough]
    # LiteRT's many forms and types mostly share their kernels with NNAPI's.
    is_rare = declaration.twin_of or flavour.type not in COMMON_TYPES | BOOL8
    default = list(_sample(usual)) if is_rare else usual
    if "." in declaration.name and flavour.label not in _SIZED_IN_EXTENSIONS:
        default = [theme for theme in default if theme.kind not in _ABOUT_SIZE]
    if not thorough:
        return default
    return default + [t for t in themes if t not in default] + usual * (_THOROUGH_ROUNDS - 1)


def _all_themes(declaration: Declaration) -> Sequence[Theme]:
    if is_registered(declaration):
        return _THEMES[declaration.twin_of or declaration]
    return (*SIZES, COPIED) if declaration.cost in (costs.MOVING, costs.VIEW) else SIZES


def _sample(themes: Iterable[Theme]) -> Iterator[Theme]:
    seen: Counter[Kind] = Counter()
    for theme in themes:
        is_turn = seen[theme.kind] % _ONE_IN == (1 if theme.kind in _SPARED else 0)
        seen[theme.kind] += 1
        if is_turn or theme.vital:
            yield theme


_SPARED = (Kind.REAL, Kind.OPTIONS, Kind.EMPTY)
"""A rare operation or type only gets one of these kinds if it has several."""


@functools.cache
def _load_families() -> None:
    import_submodules("drivers.kit.generation.hard.families")
