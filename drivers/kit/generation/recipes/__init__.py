"""Recipes: how to draw the arguments of operations whose operands depend on each other.

An operation without one gets the generic recipe, which goes by its declaration alone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from drivers.kit.generation.draw import Draw
from drivers.kit.generation.generic import generic_arguments
from hal import Declaration, declaration_of
from hal.plugins import import_submodules

Arguments = dict[str, Any]
Recipe = Callable[[Draw], Arguments]

USUAL_CASES = 6


class Stress(Enum):
    """An extreme that certain cases are made for, as random data would only reach it by luck."""

    DEEP = auto()
    """Long sums. Quantised terms are large and of one sign, so a narrow accumulator overflows."""
    FAINT = auto()
    """Quantised values of a few steps, whose sums have to be scaled up, not down."""


# Of each twelve cases, one plain and one other.
_STRESSED = {6: Stress.DEEP, 7: Stress.DEEP, 9: Stress.FAINT, 10: Stress.FAINT}


class _Entry(NamedTuple):
    recipe: Recipe
    cases: int
    stresses: tuple[Stress, ...] = ()


_GENERIC = _Entry(generic_arguments, USUAL_CASES)
_RECIPES: dict[Declaration, _Entry] = {}


def recipe(
    *names: str, cases: int = USUAL_CASES, stresses: tuple[Stress, ...] = ()
) -> Callable[[Recipe], Recipe]:
    """Register the recipe of these operations and their twins, with the cases a type needs."""

    def register(function: Recipe) -> Recipe:
        _RECIPES.update({declaration_of(name): _Entry(function, cases, stresses) for name in names})
        return function

    return register


def recipe_for(declaration: Declaration) -> Recipe:
    return _entry(declaration).recipe


def case_count(declaration: Declaration) -> int:
    """How many cases each type gets. LiteRT's many forms mostly share kernels with NNAPI's."""
    _, cases, stresses = _entry(declaration)
    return max(cases // 6, 2) + len(stresses) if _has_few_cases(declaration) else cases


def stress_of(draw: Draw) -> Stress | None:
    """The extreme that this case is for. A short series ends with one case for each."""
    stresses = _entry(draw.declaration).stresses
    if _has_few_cases(draw.declaration):
        first = case_count(draw.declaration) - len(stresses)
        stress = dict(enumerate(stresses, first)).get(draw.number)
    else:
        stress = _STRESSED.get(draw.number % 12)
    return stress if stress in stresses and not draw.given else None


def quantized_stress_of(draw: Draw) -> Stress | None:
    return stress_of(draw) if draw.quantized else None


def _has_few_cases(declaration: Declaration) -> bool:
    return declaration.name.startswith("litert.")


def _entry(declaration: Declaration) -> _Entry:
    _load_recipes()
    return _RECIPES.get(declaration.twin_of or declaration, _GENERIC)


@functools.cache
def _load_recipes() -> None:
    import_submodules(__name__)
