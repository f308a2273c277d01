"""How far the outputs of correct drivers lie from the oracle's, and whether one lies further."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from drivers.kit.cases.case import Expected
from drivers.kit.cases.impostors import lets_noise_through, plain_impostors
from drivers.kit.cases.tolerances import absolute_error, describe_worst
from drivers.kit.cases.traits import is_rounded
from hal import Operand
from hal.model import Array

MARGIN = 2.0
"""How many times the furthest fair run's errors a driver may have."""

OVERFLOW = "the model overflows float16, so NNAPI does not say what is right"

_LARGEST_HALF = float(np.finfo(np.float16).max)
_OCTAVES_ALIKE = 4
"""An element may be as far off as any that is smaller, or up to 2**4 times as large."""
_WILD = 100
"""A row that moves this many times as far as the calm ones says nothing about them."""
_MIN_ROW = 8


class Spread:
    """One output under fair rounding.

    Errors are measured in units of each element's reach: the furthest that fair runs moved any
    element like it. A driver's largest error must be within the margin of the fair runs', and so
    must its root mean square, both in all and in the worst row, column or channel.
    """

    def __init__(
        self,
        operand: Operand,
        expected: Expected,
        oracles: Array,
        runs: Sequence[Array],
        *,
        is_half: bool,
    ) -> None:
        """`oracles` is the oracle's own output, from which the `runs` have moved."""
        self._operand = operand
        self._is_half = is_half
        self._right = oracles if expected.value is None else expected.value
        self._tolerance = expected.tolerance
        self._allowance = expected.tolerance.allowance(self._right)
        runs = [run for run in runs if run.shape == oracles.shape]
        furthest = np.zeros(oracles.shape)
        for run in runs:
            furthest = np.maximum(furthest, self._errors(oracles, run))
        self._overflows = ~np.isfinite(furthest)
        self._reach = _reach(np.where(self._overflows, 0, furthest), _magnitudes(operand, oracles))
        sizes = [_sizes(self._in_reaches(self._errors(oracles, run))) for run in runs]
        self._limits = MARGIN * np.max([*sizes, np.zeros(oracles.ndim + 2)], axis=0)

    @property
    def typical_atol(self) -> float:
        return self._tolerance.atol + MARGIN * float(np.median(self._reach))

    def complaint(self, actual: Array) -> str | None:
        """How `actual` is further off than fair rounding explains, if it is."""
        errors = self._in_reaches(self._excess(actual))
        sizes = _sizes(errors)
        if (sizes <= self._limits).all():
            return None
        if sizes[0] > self._limits[0]:
            allowed = self._allowance + MARGIN * self._reach
            beyond = np.where(errors > MARGIN, self._errors(self._right, actual) - allowed, 0)
            place, worst = describe_worst(self._right, actual, np.maximum(beyond, errors > MARGIN))
            return f"{worst}\nfair rounding explains an error of up to {allowed[place]:.3g} there"
        measure = int(np.argmax(sizes > self._limits))
        where = ""
        if (axis := measure - 2) >= 0:
            where = f" at index {np.argmax(_slice_sizes(errors, axis))} of axis {axis}"
        times = MARGIN * sizes[measure] / self._limits[measure]
        return (
            f"no element is far off, but the errors{where} are {times:.1f} times as large as "
            f"fair rounding makes them\nthe limit is {MARGIN:g} times"
        )

    def doubt(self, actual: Array) -> str | None:
        """Why it proves nothing that there is no complaint of `actual`."""
        if (self._overflows & (self._excess(actual) > 0)).any():
            return OVERFLOW
        for name, wrong in plain_impostors(self._operand, self._right):
            if self._excess(wrong).any() and not self.complaint(wrong):
                return f"fair rounding moves it so far that {name} would pass too"
        if lets_noise_through(self._right, lambda wrong: not self.complaint(wrong)):
            return "fair rounding moves it so far that noise would pass too"
        return None

    def _errors(self, right: Array, actual: Array) -> Array:
        errors = absolute_error(right, actual)
        if not is_rounded(self._operand):
            # An index is no less wrong for being near.
            return np.minimum(errors, 1)
        if right.dtype.kind != "f":
            return errors
        excused = np.isnan(right)
        if self._is_half:
            # A mask of -1e9 becomes float16's lowest number, or its infinity.
            for sign in (-1, 1):
                excused |= (sign * right >= _LARGEST_HALF) & (sign * actual >= _LARGEST_HALF)
        return np.where(excused, 0, errors)

    def _excess(self, actual: Array) -> Array:
        return np.asarray(np.maximum(self._errors(self._right, actual) - self._allowance, 0))

    def _in_reaches(self, errors: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(self._overflows | (errors == 0), 0, errors / self._reach)


def _sizes(errors: Array) -> Array:
    """The largest error, the root mean square, and that of the worst slice along each axis."""
    with np.errstate(over="ignore"):
        slices = [_slice_sizes(errors, axis).max() for axis in range(errors.ndim)]
        return np.array([errors.max(), np.sqrt(np.mean(errors**2)), *slices])


def _slice_sizes(errors: Array, axis: int) -> Array:
    others = tuple(other for other in range(errors.ndim) if other != axis)
    return np.asarray(np.sqrt(np.mean(errors**2, others)))


def _magnitudes(operand: Operand, values: Array) -> Array:
    """The octave of each element, counted from the smallest."""
    if not is_rounded(operand):
        return np.zeros(values.shape, np.intp)
    sizes = np.nan_to_num(abs(values.astype(np.float64) - operand.zero_point), posinf=0)
    # A zero is often a small value that was clamped, and errs as those do.
    smallest = sizes[sizes > 0].min(initial=1)
    octaves = np.frexp(np.maximum(sizes, smallest))[1]
    return np.asarray(octaves - octaves.min())


def _reach(furthest: Array, octaves: Array) -> Array:
    """For each element, the furthest that any like it moved. Few runs tell too little of one."""
    reach = _among_the_smaller(furthest, octaves)
    if furthest.ndim < 2 or furthest.shape[-1] < _MIN_ROW or not furthest.any():
        return reach
    rows = furthest.max(axis=-1, keepdims=True)
    is_wild = rows > _WILD * np.quantile(rows[rows > 0], 0.1)
    if not is_wild.any():
        return reach
    return np.where(is_wild, reach, _among_the_smaller(np.where(is_wild, 0, furthest), octaves))


def _among_the_smaller(furthest: Array, octaves: Array) -> Array:
    by_octave = np.zeros(octaves.max() + _OCTAVES_ALIKE + 1)
    np.maximum.at(by_octave, octaves.ravel(), furthest.ravel())
    return np.asarray(np.maximum.accumulate(by_octave)[octaves + _OCTAVES_ALIKE])
