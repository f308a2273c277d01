"""Recipes: how to draw the arguments of operations whose operands depend on each other.

An operation without one gets the generic recipe, which goes by its declaration alone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from drivers.kit.generation.draw import Draw
from drivers.kit.generation.generic import generic_arguments
from hal.operations.table import Declaration, declaration_of
from hal.plugins import import_submodules

Arguments = dict[str, Any]
Recipe = Callable[[Draw], Arguments]

USUAL_CASES = 6


class _Entry(NamedTuple):
    recipe: Recipe
    cases: int


_GENERIC = _Entry(generic_arguments, USUAL_CASES)
_RECIPES: dict[Declaration, _Entry] = {}


def recipe(*names: str, cases: int = USUAL_CASES) -> Callable[[Recipe], Recipe]:
    """Register the recipe of these operations and their twins, with the cases a type needs."""

    def register(function: Recipe) -> Recipe:
        _RECIPES.update({declaration_of(name): _Entry(function, cases) for name in names})
        return function

    return register


def recipe_for(declaration: Declaration) -> Recipe:
    return _entry(declaration).recipe


def case_count(declaration: Declaration) -> int:
    """How many cases each type gets. LiteRT's many forms mostly share kernels with NNAPI's."""
    cases = _entry(declaration).cases
    return max(cases // 6, 2) if declaration.name.startswith("litert.") else cases


def _entry(declaration: Declaration) -> _Entry:
    _load_recipes()
    return _RECIPES.get(declaration.twin_of or declaration, _GENERIC)


@functools.cache
def _load_recipes() -> None:
    import_submodules(__name__)
