"""Calibration: a fit, its cross-validated error, and the device file that records both."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml.comments import CommentedMap
from scipy.optimize import nnls

from drivers.config.yaml_files import find_file, shipped, write_yaml
from drivers.loading import read_device
from drivers.simulated.cost import Latency
from drivers.simulated.cost_demand import OperationClass, Precision
from drivers.simulated.cost_provenance import FittedRange, Provenance, totals_of
from drivers.simulated.platform import Source
from hal.errors import BadInput
from hal.files import StrPath
from hal.operand import Array
from sim.calibration.design import Structure
from sim.calibration.fitting import Fitter, Solution
from sim.calibration.measurements import Measurement

MIN_MEASUREMENTS = 5

_MAX_FOR_LEAVE_ONE_OUT = 30
_FOLDS = 5


@dataclass(frozen=True)
class HeldOut:
    """A measurement beside what fits that had not seen it predicted."""

    name: str
    measured_ms: float
    predicted_ms: float
    flops_only_ms: float
    weight: float = 1
    """In the mean error. A profile's operators count by their time, as many take next to none."""

    @property
    def error_percent(self) -> float:
        return 100 * (self.predicted_ms / self.measured_ms - 1)


@dataclass(frozen=True)
class Calibration:
    latency: Latency
    """Fitted to all the measurements."""
    provenance: Provenance
    held_out: tuple[HeldOut, ...]
    folds: int
    extends: Source | None

    @property
    def error_percent(self) -> float:
        """The cross-validated mean absolute error."""
        return _mean_error_percent(self.held_out, "predicted_ms")

    @property
    def flops_only_error_percent(self) -> float:
        """The same for a fixed overhead plus one rate of arithmetic."""
        return _mean_error_percent(self.held_out, "flops_only_ms")

    def save(self, path: StrPath) -> None:
        """Write the device file."""
        base = self.extends or {}
        if not isinstance(base, Mapping):
            base = {"extends": _reference(base, Path(path))}
        write_yaml(path, {"format": 1, **base, **self.device_keys()}, "Made by nnhal calibrate.")

    def device_keys(self) -> dict[str, Any]:
        """The keys of a device file that a calibration sets."""
        latency = self.latency.model_dump(mode="json", exclude_unset=True, exclude={"calibration"})
        for precision, rates in latency["rates"].items():
            latency["rates"][precision] = one_a_line = CommentedMap(rates)
            one_a_line.fa.set_block_style()
        # Every key is written, so that none shows through from the device that this one extends.
        return {
            "measured": [f"latency.{term}" for term in self.provenance.fitted],
            "latency": latency | {"calibration": self.provenance.model_dump(mode="json")},
        }

    def plot(self, path: StrPath) -> None:
        """Draw predicted against measured, as .png, .svg or .pdf."""
        from sim.calibration.plot import plot_calibration

        plot_calibration(self, path)


def calibrate(
    measurements: Sequence[Measurement], *, extends: Source | None = None, source: str = ""
) -> Calibration:
    """Fit the cost model. `extends` is a device whose costs are the prior, and `source` a note."""
    count = len({measurement.name for measurement in measurements})
    if count < MIN_MEASUREMENTS:
        raise BadInput(
            f"too few measurements: there are {count}, and a fit needs at least {MIN_MEASUREMENTS}",
            hint="measure more models, of different sizes and kinds; about 20 is enough",
        )
    fitter = Fitter(measurements, read_device(extends).latency if extends else Latency())
    folds = count if count <= _MAX_FOR_LEAVE_ONE_OUT else _FOLDS
    held_out = _cross_validate(fitter, measurements, folds)

    solution = fitter.fit(np.arange(len(measurements)))
    latency = fitter.latency(solution)
    fitted = [str(term) for term in fitter.identified(solution)]
    searched = [*map(str, fitter.incurred(solution)), *Structure._fields]
    provenance = Provenance(
        source=source,
        measurements=len(measurements),
        error_percent=round(_mean_error_percent(held_out, "predicted_ms"), 1),
        fitted=tuple(fitted),
        unidentified=tuple(key for key in searched if key not in fitted),
        assumed=tuple(key for key in stated_terms(latency) if key not in searched),
        range=_fitted_range(fitter, solution),
    )
    latency = latency.model_copy(update={"calibration": provenance})
    return Calibration(latency, provenance, held_out, folds, extends)


def stated_terms(latency: Latency) -> dict[str, str]:
    """The values that a `latency:` section states, by their dotted keys."""

    def flatten(fields: dict[str, Any], prefix: str) -> dict[str, str]:
        flat: dict[str, str] = {}
        for key, value in fields.items():
            nested = isinstance(value, dict)
            flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: str(value)}
        return flat

    return flatten(latency.model_dump(mode="json", exclude_unset=True, exclude={"calibration"}), "")


def _cross_validate(
    fitter: Fitter, measurements: Sequence[Measurement], folds: int
) -> tuple[HeldOut, ...]:
    # Going by name keeps a network's repeats together, and makes the rows' order irrelevant.
    names, name_of = np.unique([m.name for m in measurements], return_inverse=True)
    fold_of = np.random.default_rng(0).permutation(len(names))[name_of] % folds
    predicted_ns, flops_only_ns = np.zeros((2, len(measurements)))
    for fold in range(folds):
        tested, kept = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        predicted_ns[tested] = fitter.predict_ns(fitter.fit(kept), tested)
        flops_only_ns[tested] = _flops_only_ns(fitter, kept)[tested]
    mean_ns = float(fitter.times_ns.mean())
    return tuple(
        HeldOut(
            m.name,
            m.latency_ns / 1e6,
            float(predicted_ns[row]) / 1e6,
            float(flops_only_ns[row]) / 1e6,
            weight=1 if m.operations is None else m.latency_ns / mean_ns,
        )
        for row, m in enumerate(measurements)
    )


def _flops_only_ns(fitter: Fitter, rows: Array) -> Array:
    """What the best line through `rows`, by relative error, gives for every measurement."""
    arithmetic = fitter.designer.arithmetic
    amounts = np.column_stack([np.ones(len(arithmetic)), arithmetic / max(arithmetic.max(), 1)])
    costs, _ = nnls(amounts[rows] / fitter.times_ns[rows, None], np.ones(len(rows)))
    return np.asarray(amounts @ costs)


def _mean_error_percent(rows: Sequence[HeldOut], prediction: str) -> float:
    errors = [abs(getattr(row, prediction) / row.measured_ms - 1) for row in rows]
    return 100 * float(np.average(errors, weights=[row.weight for row in rows]))


def _fitted_range(fitter: Fitter, solution: Solution) -> FittedRange:
    multiple = solution.structure.channel_multiple
    totals = [totals_of(demands) for demands in fitter.designer.model_demands(multiple)]
    bounds = {key: (min(t[key] for t in totals), max(t[key] for t in totals)) for key in totals[0]}
    working = [demand for demand in fitter.designer.demands(multiple) if demand.arithmetic]
    return FittedRange.model_validate(
        {
            "precisions": [p for p in Precision if any(d.precision.signed is p for d in working)],
            "classes": [kind for kind in OperationClass if any(d.kind is kind for d in working)],
            **bounds,
            **{key: [f"{size} B" for size in bounds[key]] for key in ("activations", "weights")},
        }
    )


def _reference(device: StrPath, written_at: Path) -> str:
    """How the file at `written_at` names `device`."""
    file = find_file(device, "device")
    if file in shipped("device").values():
        return file.stem
    if file.resolve() == written_at.resolve():
        hint = "write the result to another file"
        raise BadInput("a device cannot extend itself", where=written_at, hint=hint)
    return Path(os.path.relpath(file.resolve(), written_at.resolve().parent)).as_posix()
