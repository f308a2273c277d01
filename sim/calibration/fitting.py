"""Finding the most probable costs, given some measurements and a prior."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares, nnls

from drivers.simulated.cost import Latency, Part, Term
from sim.calibration.design import Design, Designer, Floats, Rows, Structure
from sim.calibration.measurements import Measurement
from sim.calibration.prior import Prior

_CHANNEL_MULTIPLES = (1, 4, 8, 16, 32, 64)
_MEMORY_SIZES = (0, *(mebibytes << 20 for mebibytes in (1, 2, 4, 8, 16, 32)))
_ACTIVATION_SIZES = tuple(mebibytes << 20 for mebibytes in (1, 2, 4, 8, 16, 32, 64))

# Errors in the logarithm of the time follow Student's t law, whose tails forgive outliers.
_DEGREES_OF_FREEDOM = 2
_USUAL_NOISE = 0.07
_USUAL_NOISE_WORTH = 10
"""In measurements."""
_ENOUGH_TO_SHOW_NOISE = 30
_MOST_USUAL_PER_SEEN = 5
_WIDE_NOISE = 0.2
_NOISE_ROUNDS = 3
_SUSPECT_FLOOR_SHARE = 0.25
_LOWERING_OF_FLOOR = 3
"""In its logarithm."""

_NOTICEABLE_MISFIT = 1
"""In standard errors."""
_NEGLIGIBLE_SLOPE = 1e-6
_MAX_LOG_DEPARTURE = 25
_DIGITS = 4


@dataclass(frozen=True)
class Solution:
    structure: Structure
    costs: Floats
    information: Floats
    """[term, term]: how sharply the measurements alone fix the costs' logarithms."""
    surprise: float
    """The negative logarithm of the structure's posterior probability, but for a constant."""
    noise: float


class Fitter:
    """Fits the cost model to any subset of some measurements."""

    def __init__(self, measurements: Sequence[Measurement], base: Latency) -> None:
        self.base = base
        self.designer = Designer(measurements, base)
        self.times_ns = np.array([m.latency_ns for m in measurements], float)
        self._is_operator = np.array([m.operations is not None for m in measurements])
        self._prior = Prior.of(self.designer.terms, base)
        self._design = functools.cache(self.designer.design)

    def fit(self, rows: Rows) -> Solution:
        """Choose the channel multiple, then each memory on the chip, by their evidence."""
        usual = self._prior.structure
        multiples = [usual._replace(channel_multiple=multiple) for multiple in _CHANNEL_MULTIPLES]
        best = self._best(rows, [*multiples, usual])
        # Of the sizes at which nothing spills, the prior decides.
        live_bytes = self.designer.live_bytes[rows].max()
        sizes = [size for size in _ACTIVATION_SIZES if size < live_bytes]
        if usual.activation_memory < live_bytes:
            sizes += _ACTIVATION_SIZES[len(sizes) :][:1]
        others = [best.structure._replace(activation_memory=size) for size in sizes]
        best = self._best(rows, [s for s in others if s != best.structure], best)
        sizes = [size for size in _MEMORY_SIZES if size < self.designer.weight_bytes[rows].max()]
        others = [best.structure._replace(on_chip_memory=size) for size in sizes]
        return self._best(rows, [s for s in others if s != best.structure], best)

    def predict_ns(self, solution: Solution, rows: Rows) -> Floats:
        return self._design(solution.structure).rows(rows).times_ns(solution.costs)

    def incurred(self, solution: Solution) -> list[Term]:
        """The terms that some measurement depends on."""
        incurred = self._design(solution.structure).incurred()
        return list(itertools.compress(self.designer.terms, incurred))

    def identified(self, solution: Solution) -> list[Term]:
        """The terms that cannot be halved or doubled without a misfit, however the others move."""
        values, vectors = np.linalg.eigh(solution.information)
        root = (vectors * np.sqrt(values.clip(0))).T

        def misfit(column: int, factor: float) -> float:
            """What is left when one cost is scaled and the others, all positive, make up for it."""
            target = root.sum(axis=1) - factor * root[:, column]
            others = np.delete(root, column, axis=1)
            sizes = np.linalg.norm(others, axis=0)
            matters = sizes > _NEGLIGIBLE_SLOPE
            if not matters.any():
                return float(np.linalg.norm(target))
            _, distance = nnls(others[:, matters] / sizes[matters], target, maxiter=10_000)
            return float(distance)

        return [
            term
            for column, term in enumerate(self.designer.terms)
            if min(misfit(column, 0.5), misfit(column, 2)) > _NOTICEABLE_MISFIT
        ]

    def latency(self, solution: Solution) -> Latency:
        """The solution as a device's `latency:` section, rounded as it will be written."""
        incurred = self.incurred(solution)
        fields = self.base.model_dump(mode="json", exclude_defaults=True, exclude={"calibration"})
        if self.base.chip:
            fields["chip"] = ""
        fields |= {"fusion": self.designer.fusion, "packed_weights": True}
        fields["activation_memory"] = f"{solution.structure.activation_memory} B"
        fields["channel_multiple"] = solution.structure.channel_multiple
        fields["on_chip_memory"] = f"{solution.structure.on_chip_memory} B"
        for term, cost in zip(self.designer.terms, solution.costs, strict=True):
            if term in incurred:
                _write(fields, term, cost)
            elif term.rate_of or term.key == "per_matrix":
                _write(fields, term, self.base.cost_ns(term) or cost)
        return Latency.model_validate(fields)

    def _best(self, rows: Rows, structures: Sequence[Structure], *rivals: Solution) -> Solution:
        times_ns = self.times_ns[rows]
        # A profile's short operators are timed coarsely, and matter little to the whole.
        leniency = np.sqrt(1 + self._is_operator[rows] * times_ns.mean() / times_ns / 4)
        solutions = []
        for structure in dict.fromkeys(structures):
            problem = _Problem(self._design(structure).rows(rows), times_ns, leniency, self._prior)
            solutions.append(problem.solve(structure, *rivals))
        return min([*rivals, *solutions], key=lambda solution: solution.surprise)


class _Problem:
    """One structure's posterior, as a sum of squares in the log costs' departure from the prior."""

    def __init__(self, design: Design, times_ns: Floats, leniency: Floats, prior: Prior) -> None:
        self._design = design
        self._times_ns = times_ns
        self._leniency = leniency
        self._prior = prior
        speed = np.median(times_ns / design.times_ns(np.exp(prior.log_costs)))
        self._latest = b"", times_ns
        self._centre = np.exp(prior.log_costs) * speed

    def solve(self, structure: Structure, near: Solution | None = None) -> Solution:
        """`near` is that of a structure much like this one, from which the way is short."""
        if near:
            excess = (near.costs - self._prior.least_costs).clip(_NEGLIGIBLE_SLOPE * near.costs)
            return self._from(structure, np.log(excess / self._centre), near.noise, rounds=1)
        # Under a narrow noise every point of a poor start is an outlier, so begin with a wide one.
        start = np.zeros(len(self._centre))
        solution = self._from(structure, start, _WIDE_NOISE, _NOISE_ROUNDS)
        floor, _ = self._design.operations[Part.FLOOR]
        terms_ns = self._design.terms_ns(solution.costs)
        if terms_ns[:, floor].sum() < _SUSPECT_FLOOR_SHARE * terms_ns.sum():
            return solution
        # The costs that a floor hides have no slope, so a fit that starts below it may stay there.
        start[floor] = -_LOWERING_OF_FLOOR
        other = self._from(structure, start, _WIDE_NOISE, _NOISE_ROUNDS)
        return min(solution, other, key=lambda each: each.surprise)

    def _from(self, structure: Structure, start: Floats, noise: float, rounds: int) -> Solution:
        departure = self._minimise(start, noise)
        for _ in range(rounds):
            noise, usual = self._noise(departure, noise)
            departure = self._minimise(departure, noise)

        information = self._information(departure, noise)
        whitening = self._prior.whitening
        # Laplace's approximation of the evidence, with the noise's own prior.
        surprise = (
            np.square(self._residuals(departure, noise)).sum() / 2
            + np.linalg.slogdet(information + whitening.T @ whitening)[1] / 2
            + (len(self._times_ns) + _USUAL_NOISE_WORTH) * math.log(noise)
            + _USUAL_NOISE_WORTH * ((usual / noise) ** 2 / 2 - math.log(usual))
            + self._prior.penalty(structure, len(self._times_ns))
        )
        costs = self._costs(departure)
        free = self._free(costs)
        information /= np.outer(free, free)
        return Solution(structure, costs, information, float(surprise), noise)

    def _minimise(self, start: Floats, noise: float) -> Floats:
        found = least_squares(
            self._residuals, start, self._jacobian, method="lm", ftol=1e-4, x_scale=1, args=(noise,)
        )
        return np.asarray(found.x)

    def _costs(self, departure: Floats) -> Floats:
        bounded = departure.clip(-_MAX_LOG_DEPARTURE, _MAX_LOG_DEPARTURE)
        return np.asarray(self._prior.least_costs + self._centre * np.exp(bounded))

    def _errors(self, departure: Floats) -> Floats:
        return np.asarray(np.log(self._predicted_ns(departure) / self._times_ns) / self._leniency)

    def _predicted_ns(self, departure: Floats) -> Floats:
        """The optimiser asks for the errors and their slopes at the same point."""
        if self._latest[0] != (point := departure.tobytes()):
            self._latest = point, self._design.times_ns(self._costs(departure))
        return self._latest[1]

    def _error_slopes(self, departure: Floats) -> Floats:
        costs = self._costs(departure)
        parts_ns = self._design.terms_ns(costs)
        totals_ns = self._predicted_ns(departure)
        return np.asarray(parts_ns * self._free(costs) / (totals_ns * self._leniency)[:, None])

    def _free(self, costs: Floats) -> Floats:
        """The share of each cost that lies above its physical bound, and that a fit can move."""
        return np.asarray(1 - self._prior.least_costs / costs).clip(_NEGLIGIBLE_SLOPE)

    def _residuals(self, departure: Floats, noise: float) -> Floats:
        softened = _softened(self._errors(departure), noise)
        return np.concatenate([softened, self._prior.whitening @ departure])

    def _jacobian(self, departure: Floats, noise: float) -> Floats:
        errors = self._errors(departure)
        # The slope has a limit at zero, but this formula would divide by it.
        errors[errors == 0] = 1e-12
        slopes = _weights(errors, noise) * errors / _softened(errors, noise)
        return np.vstack([self._error_slopes(departure) * slopes[:, None], self._prior.whitening])

    def _information(self, departure: Floats, noise: float) -> Floats:
        slopes = self._error_slopes(departure)
        return np.asarray(slopes.T * _weights(self._errors(departure), noise) @ slopes)

    def _noise(self, departure: Floats, noise: float) -> tuple[float, float]:
        """A better estimate of the noise, allowing for the freedom used, and its prior's centre."""
        errors, whitening = self._errors(departure), self._prior.whitening
        information = self._information(departure, noise)
        used = np.trace(np.linalg.solve(information + whitening.T @ whitening, information))
        squares = noise**2 * (_weights(errors, noise) * errors**2).sum()
        spare, usual = len(errors) - used, _USUAL_NOISE
        if spare >= _ENOUGH_TO_SHOW_NOISE:
            # Times from a simulator agree far better than any real ones, and are believed.
            usual = np.clip(_MOST_USUAL_PER_SEEN * math.sqrt(squares / spare), usual / 2, usual)
        variance = (squares + _USUAL_NOISE_WORTH * usual**2) / (spare + _USUAL_NOISE_WORTH)
        return math.sqrt(variance), usual


def _softened(errors: Floats, noise: float) -> Floats:
    """Values whose half squares are the errors' negative log-likelihoods."""
    scaled = np.square(errors / noise) / _DEGREES_OF_FREEDOM
    return np.asarray(np.sign(errors) * np.sqrt((_DEGREES_OF_FREEDOM + 1) * np.log1p(scaled)))


def _weights(errors: Floats, noise: float) -> Floats:
    """How much each measurement counts. An outlier counts for little."""
    return np.asarray((_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM * noise**2 + errors**2))


def _write(fields: dict[str, Any], term: Term, cost_ns: float) -> None:
    *path, key = term.key.split(".", 2)
    for name in path:
        fields = fields.setdefault(name, {})
    # Every class gets a rate of its own, which leaves nothing for a default to do.
    fields.pop("default", None)
    fields[key] = term.quantity.format(term.value_for(cost_ns), _DIGITS)
