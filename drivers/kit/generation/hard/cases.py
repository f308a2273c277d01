"""From an operation's themes to cases, in forms that a driver takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from drivers.kit.cases import Case, Expected, case_expecting, real_results, why_blind
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.drawn import (
    Assembly,
    DrawnOperation,
    computed,
    drafted,
    is_near_exact,
    is_steady,
)
from drivers.kit.generation.graphs import Accepts
from drivers.kit.generation.hard.draw import Fit, HardDraw
from drivers.kit.generation.hard.table import is_registered, themes_of
from drivers.kit.generation.hard.themes import Kind, Theme
from drivers.kit.generation.recipes import case_count
from drivers.kit.generation.single import is_telling
from hal import Declaration
from hal.model import Array
from hal.operations import costs

_ATTEMPTS = 8
_ATTEMPTS_FOR_A_TELLING_CASE = 3
_CHEAP = 20_000
"""A case with no more results than this is worth drawing again, if they hardly vary."""
_FORMS_FOR_EACH_CASE = 4
"""So many forms are searched for each ordinary case, as those count an operation's options."""
_FORMS_KEPT = 6
_FORMS_APART = 1009
"""Between variations of a case: a prime, so that they take every option in turn."""
_FITS = (Fit.FORM, Fit.FORM, Fit.ALIGNED)
_ABOUT_SIZE = (Kind.SIZES, Kind.WIDTHS, Kind.LARGE, Kind.DEEP)
_MOVES = (costs.MOVING, costs.VIEW)


class Unthemed(Unsuitable):
    """The operation's recipe follows none of the theme's settings."""


class HardSeries:
    """The hard cases of one operation and type. None is kept, as they can be large."""

    def __init__(
        self, declaration: Declaration, flavour: Flavour, seed: int, *, thorough: bool = False
    ) -> None:
        self.declaration = declaration
        self.flavour = flavour
        self.themes: dict[str, Theme] = {}
        """By the name of their case."""
        counts, folder = dict.fromkeys(Kind, 0), f"{declaration.name}/{flavour.label}"
        for theme in themes_of(declaration, flavour, thorough=thorough):
            number = counts[theme.kind]
            counts[theme.kind] += 1
            self.themes[f"{folder}/{theme.kind}-{number}"] = theme
        self._series = f"{seed}/{declaration.name}/{flavour.label}/hard"

    def case(self, name: str, turn: int = 0) -> Case:
        """The case for any driver, or its `turn`th variation. Raises `Unsuitable` for none."""
        theme = self.themes[name]
        form = list(self.themes).index(name) + turn * _FORMS_APART
        # Every third form is plain, and those are the ones that get fast paths for some sizes.
        if theme.kind is Kind.REAL or (theme.kind in _ABOUT_SIZE and form % 2):
            form *= 3
        return self._case(name, f"{name}/{turn}", form, Fit.AS_IS)

    def forms_taken(self, theme: Theme, accepts: Accepts, *, search: bool) -> list[int]:
        """Forms in which a driver takes the theme's miniature. Without `search`, few are tried."""
        count = _FORMS_FOR_EACH_CASE * case_count(self.declaration.twin_of or self.declaration)
        forms = range(count) if search else range(0, count // 4, 3)
        taken = (form for form in forms if self._takes(theme.miniature(), form, accepts))
        return list(islice(taken, _FORMS_KEPT))

    def fitted_cases(self, name: str, forms: Sequence[int], turn: int = 0) -> Iterator[Case]:
        """Stand-ins in `forms` for a case that a driver declines, each giving way further."""
        start = list(self.themes).index(name) + turn
        for step, fit in enumerate(_FITS if forms else ()):
            with suppress(Unsuitable):
                yield self._case(name, f"{name}/{turn}", forms[(start + step) % len(forms)], fit)

    def _draw(self, theme: Theme, name: str, form: int, attempt: int, fit: Fit) -> HardDraw:
        subject = (self.declaration, self.flavour, self._series, theme)
        return HardDraw(*subject, name=name, form=form, attempt=attempt, fit=fit)

    def _takes(self, miniature: Theme, form: int, accepts: Accepts) -> bool:
        draw = self._draw(miniature, "miniature", form, 0, Fit.FORM)
        try:
            _, alone = drafted(draw, lambda _: draw.draw_arguments())
        except Unsuitable:
            return False
        return accepts(alone.model)

    def _case(self, name: str, variation: str, form: int, fit: Fit) -> Case:
        case, cause = None, ""
        is_dull = False
        for attempt in range(_ATTEMPTS):
            # A form can be dull whatever the data, as when a clamp cuts off a tensor's whole range.
            other = 3 * attempt * (is_dull and fit is Fit.AS_IS)
            draw = self._draw(self.themes[name], variation, form + other, attempt, fit)
            try:
                drawn, alone = _fair_operation(draw)
            except Unthemed:
                raise
            except Unsuitable as refusal:
                cause = str(refusal) or cause
                continue
            candidate, is_dull = _case_of(name, draw, drawn, alone), True
            if blindness := why_blind(candidate, drawn.results):
                cause = blindness
                continue
            case = candidate
            if attempt >= _ATTEMPTS_FOR_A_TELLING_CASE or _is_good_enough(drawn):
                break
        if case is None:
            raise Unsuitable(cause or "sound implementations differ on it")
        return case


def _fair_operation(draw: HardDraw) -> tuple[DrawnOperation, Assembly]:
    """An operation whose results every sound implementation gives."""
    draft, alone = drafted(draw, lambda _: draw.draw_arguments())
    if not draw.is_themed:
        raise Unthemed("the operation has no such size or option")
    drawn = computed(draft, alone)
    for result in drawn.results:
        draw.require(result.size or draw.theme.kind is Kind.EMPTY)
        if result.dtype.kind == "f" and not draw.infinite:
            largest = abs(_quick(result)).max(initial=0)
            draw.require(largest <= (draw.largest if draw.half else np.finfo(result.dtype).max))
    if draw.theme.recipe or draw.theme.kind is Kind.SCALES:
        has_8_bits = any(o.is_quantized and o.dtype.itemsize == 1 for o in drawn.outputs)
        is_needed = has_8_bits and not draft.results and draw.declaration.cost not in _MOVES
        real = real_results(alone.model, alone.inputs) if is_needed else draft.results
    else:
        real = draft.results
    draw.require(is_near_exact(drawn, real or ()))
    if draw.fragile:
        draw.require(is_steady(draw, alone, drawn.results))
    return drawn, alone


def _quick(values: Array) -> Array:
    """NumPy compares float16 numbers many times more slowly than it widens them."""
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _is_good_enough(drawn: DrawnOperation) -> bool:
    result = drawn.results[0]
    if result.size > _CHEAP:
        return is_telling(drawn) or bool((result != result.flat[0]).any())
    return result.size <= 1 or is_telling(drawn)


def _case_of(name: str, draw: HardDraw, drawn: DrawnOperation, alone: Assembly) -> Case:
    case = case_expecting(name, replace(alone.model, name=name), alone.inputs, drawn.results)
    is_elementwise = draw.declaration.cost in (*_MOVES, costs.ELEMENTWISE, costs.NONLINEAR)
    if not (is_elementwise or is_registered(draw.declaration)):
        # Nothing is known of its sums, which may run along any axis.
        longest = max((size for x in alone.inputs for size in x.shape), default=1)
        floats = [result for result in drawn.results if result.dtype.kind == "f"]
        draw.allow_for_sum(longest, max((float(abs(_quick(r)).max()) for r in floats), default=0))
    return replace(case, outputs=[e and _widened(e, draw) for e in case.outputs])


def _widened(expected: Expected, draw: HardDraw) -> Expected:
    if expected.value is None or expected.value.dtype.kind != "f" or not (draw.atol or draw.rtol):
        return expected
    usual = expected.tolerance
    tolerance = usual._replace(atol=usual.atol + draw.atol, rtol=usual.rtol + draw.rtol)
    return replace(expected, tolerance=tolerance)
