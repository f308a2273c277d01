"""Plainly wrong outputs. A tolerance that lets them through proves nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from drivers.kit.cases.case import Case
from drivers.kit.cases.tolerances import Tolerance, absolute_error
from hal import Operand
from hal.model import Array

_NOISE = "noise"
_SAMPLE_SIZE = 1024
_DRAWS = 16
"""Noise for an output of one or two elements may be right by chance."""


def plain_impostors(operand: Operand, right: Array) -> Iterator[tuple[str, Array]]:
    """What a driver gives that computes nothing, or writes its results to the wrong place."""
    yield "zeros", np.zeros_like(right)
    if operand.zero_point:
        yield "zeros", np.full_like(right, operand.zero_point)
    yield "a shifted copy", np.roll(right, 1)


def lets_noise_through(right: Array, accepts: Callable[[Array], bool]) -> bool:
    generator = np.random.default_rng(0)
    return all(accepts(_noise(right, generator)) for _ in range(_DRAWS))


def _noise(right: Array, generator: np.random.Generator) -> Array:
    if right.dtype.kind == "b":
        return np.asarray(generator.random(right.shape) < 0.5)
    if right.dtype.kind == "f":
        reach = float(abs(right[np.isfinite(right)]).max(initial=1))
        return np.asarray(reach * generator.uniform(-1, 1, right.shape), right.dtype)
    bounds = np.iinfo(right.dtype)
    return np.asarray(generator.integers(bounds.min, bounds.max, right.shape, right.dtype))


def why_blind(case: Case, outputs: Sequence[Array]) -> str | None:
    """Why it says nothing of a driver that these outputs are in tolerance, if it does not."""
    reason = None
    for operand, expected, actual in zip(case.model.outputs, case.outputs, outputs, strict=False):
        if expected is None:
            continue
        # Where there are no values, the shape can still be wrong.
        if expected.value is None or not expected.value.size:
            return None
        right, tolerance = expected.value.ravel(), expected.tolerance
        # A part of a large output is nearly always enough to show that nothing gets through.
        if _rules_out_zeros(right[:: right.size // _SAMPLE_SIZE | 1], tolerance):
            return None
        slipping = _slipping(operand, right, tolerance)
        # Integers such as [0, 1] are within a step of zeros, but whoever gives them knows better.
        is_exact = right.dtype.kind != "f" and np.array_equal(actual, expected.value)
        if slipping is None or (is_exact and slipping != _NOISE):
            return None
        reason = f"{slipping} would pass too, as the tolerance is {tolerance}"
    return reason


def _rules_out_zeros(right: Array, tolerance: Tolerance) -> bool:
    largest = float(abs(right.astype(np.float64)).max())
    return largest * (1 - tolerance.rtol) > tolerance.atol


def _slipping(operand: Operand, right: Array, tolerance: Tolerance) -> str | None:
    """What gets through: noise, or else every plain impostor that is not simply right."""
    allowance = np.where(np.isnan(right), np.inf, tolerance.allowance(right))

    def accepts(wrong: Array) -> bool:
        return bool((absolute_error(right, wrong) <= allowance).all())

    wrong = [(n, x) for n, x in plain_impostors(operand, right) if not np.array_equal(x, right)]
    if not all(accepts(values) for _, values in wrong):
        return None
    if lets_noise_through(right, accepts):
        return _NOISE
    return wrong[0][0] if wrong else None
