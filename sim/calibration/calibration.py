"""Calibration: a fit, its cross-validated error, and the device file that records both."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml.comments import CommentedMap
from scipy.optimize import nnls
from scipy.special import ndtri

from drivers.loading import read_device
from drivers.simulated.cost import Latency, Provenance, guessed_costs
from drivers.simulated.spec import Source
from hal import BadInput, HalWarning
from hal.io.csv_files import Reading
from hal.io.document import Document
from hal.io.files import StrPath
from hal.io.yaml_files import chain_of, find_file, read_yaml, shipped, write_yaml
from sim.calibration.design import Floats, Rows, Structure
from sim.calibration.fitting import Fitter
from sim.calibration.measurements import FileMeasurement, Measurement
from sim.calibration.plot import plot_fit

MIN_MEASUREMENTS = 5

_MAX_FOR_LEAVE_ONE_OUT = 30
_FOLDS = 5
_MIN_FAMILIES = 3
_COVERAGE = 0.9
_MAX_UNCERTAINTY = 1000


@dataclass(frozen=True)
class HeldOut:
    """A measurement, beside what was predicted for it when it was left out of the fit."""

    name: str
    """That of the measurement."""
    measured_ms: float
    """The time that it took."""
    predicted_ms: float
    """By the cost model."""
    flops_only_ms: float
    """By a fixed overhead plus one rate of arithmetic."""
    weight: float
    """In the mean error: 1 for a model, and in proportion to its time for a profile's operator."""
    phase: str = ""
    """For a decoder, `prefill`, or `decoding`, whose time is that of one token."""
    setting: str = ""
    """For a decoder, its precision and its prompt."""
    group: str = ""
    """The family or the model that was left out as a whole."""

    @property
    def error_percent(self) -> float:
        """Of the cost model. It is negative if the prediction is too fast."""
        return 100 * (self.predicted_ms / self.measured_ms - 1)


@dataclass(frozen=True, repr=False)
class Calibration:
    """What `calibrate` gives back: a device's fitted costs, and how well they predict."""

    held_out: tuple[HeldOut, ...]
    """One for each measurement, in their order."""
    folds: int
    """Into how many parts the measurements were split, of which each was left out in turn."""
    latency: Latency
    """Internal: the costs, fitted to all the measurements, with the record of the fit."""
    extends: Source | None
    """Internal: the device that was the prior."""
    readings: tuple[Reading, ...] = ()
    """Internal: the columns that the measurements were read from."""

    @property
    def error_percent(self) -> float:
        """The cross-validated mean absolute error."""
        return _mean_error_percent(self.held_out, [row.predicted_ms for row in self.held_out])

    @property
    def flops_only_error_percent(self) -> float:
        """The cross-validated mean absolute error of a fixed overhead plus one rate."""
        return _mean_error_percent(self.held_out, [row.flops_only_ms for row in self.held_out])

    @property
    def phase_errors_percent(self) -> dict[str, float]:
        """For decoders, the cross-validated mean absolute errors of `prefill` and `decoding`."""
        phases = dict.fromkeys(row.phase for row in self.held_out if row.phase)
        rows = {phase: [row for row in self.held_out if row.phase == phase] for phase in phases}
        return {p: _mean_error_percent(of, [r.predicted_ms for r in of]) for p, of in rows.items()}

    def save(self, path: StrPath) -> None:
        """Write the device file."""
        base = self.extends or {}
        if not isinstance(base, Mapping):
            base = {"extends": name_of_base(base, Path(path))}
        write_yaml(path, {"format": 1, **base, **self.device_keys()}, "Made by nnhal calibrate.")

    def plot(self, path: StrPath) -> None:
        """Draw predicted against measured, as .png, .svg or .pdf."""
        rows = [(row.measured_ms, row.predicted_ms, row.flops_only_ms) for row in self.held_out]
        plot_fit(path, rows, self.error_percent, self.flops_only_error_percent)

    def to_json(self) -> dict[str, Any]:
        """What `nnhal calibrate --json` prints. Its `latency` is that of the device file."""
        return {
            "format": 1,
            "error_percent": self.error_percent,
            "flops_only_error_percent": self.flops_only_error_percent,
            "phase_errors_percent": self.phase_errors_percent,
            "folds": self.folds,
            "latency": self.latency.model_dump(mode="json", exclude_unset=True),
            "columns": [reading._asdict() for reading in self.readings],
            "held_out": [asdict(row) for row in self.held_out],
        }

    def device_keys(self) -> dict[str, Any]:
        """Internal: the keys of a device file that a calibration sets."""
        latency = self.latency.model_dump(mode="json", exclude_unset=True)
        for precision, rates in latency["rates"].items():
            latency["rates"][precision] = table = CommentedMap(rates)
            table.fa.set_block_style()
        return {"latency": latency}

    def __repr__(self) -> str:
        size = f"{len(self.held_out)} measurements"
        return f"<Calibration on {size}: {self.error_percent:.1f}% error>"


def calibrate(
    measurements: Sequence[Measurement], *, extends: Source | None = None, source: str = ""
) -> Calibration:
    """Fit the cost model to at least five measurements, and cross-validate it.

    `extends` is a shipped device or a device file to build on, whose costs are the prior. `source`
    is a note for the device file of where the measurements came from.
    """
    if not all(isinstance(each, Measurement) for each in measurements):
        hint = "to read a CSV file, pass `read_measurements(path, models)`"
        raise BadInput("`measurements` should be a list of `Measurement`", hint=hint)
    count = len({(m.name, m.phase, m.setting) for m in measurements})
    models = len({m.name for m in measurements})
    if count < MIN_MEASUREMENTS:
        raise BadInput(
            f"too few measurements: there are {count}, and a fit needs at least {MIN_MEASUREMENTS}",
            hint="measure more models, of different sizes and kinds; about 20 is enough",
        )
    if models == 1:
        hint = "measure another, of a different size"
        raise BadInput("a fit to one model cannot be checked by leaving one out", hint=hint)
    for guess in guessed_costs({op: None for m in measurements for op in m.timed_operations}):
        warnings.warn(guess, HalWarning, stacklevel=2)
    fitter = Fitter(measurements, read_device(extends).latency if extends else Latency())
    groups = [m.family or m.name for m in measurements]
    if len(set(groups)) < _MIN_FAMILIES:
        groups = [m.name for m in measurements]
    folds = len(set(groups)) if len(set(groups)) <= _MAX_FOR_LEAVE_ONE_OUT else _FOLDS
    held_out = _cross_validate(fitter, measurements, groups, folds)

    solution = fitter.fit(np.arange(len(measurements)))
    latency = fitter.latency(solution)
    fitted = [term.key for term in fitter.identified(solution)]
    searched = [*(term.key for term in fitter.incurred(solution)), *Structure._fields]
    # Every key is given, so that none shows through from the device that this one extends.
    provenance = Provenance(
        source=source,
        measurements=len(measurements),
        error_percent=round(_mean_error_percent(held_out, [r.predicted_ms for r in held_out]), 1),
        fitted=tuple(fitted),
        unidentified=tuple(key for key in searched if key not in fitted),
        assumed=tuple(key for key in dotted(latency.stated()) if key not in searched),
        range=fitter.designer.fitted_range(latency.channel_multiple),
    )
    record = {"uncertainty": uncertainty_of(held_out), "calibration": provenance}
    latency = latency.model_copy(update=record)
    readings = dict.fromkeys(m.reading for m in measurements if isinstance(m, FileMeasurement))
    return Calibration(held_out, folds, latency, extends, tuple(readings))


def dotted(fields: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """The values in nested mappings, by their dotted keys."""
    flat: dict[str, str] = {}
    for key, value in fields.items():
        name = prefix + key
        flat |= dotted(value, f"{name}.") if isinstance(value, dict) else {name: str(value)}
    return flat


def require_replaceable(output: Path) -> None:
    """Refuse a file that has anything in it but what a calibration writes."""
    if not output.is_file() or not output.stat().st_size:
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            document = read_yaml(output)
    except BadInput:
        document = Document({})
    added = [f"`{key}`" for key in document.entries if key not in ("format", "extends", "latency")]
    if not document.get(("latency", "calibration")):
        problem = "this file is not a calibration, and would be lost"
    elif added:
        problem = f"this calibration also has {', '.join(added)}, which would be lost"
    else:
        return
    raise BadInput(problem, where=output, hint="write to another file, or remove this one first")


def name_of_base(device: StrPath, output: Path) -> str:
    """What a file at `output` has for `extends`. It may not replace a file that it builds on."""
    file = find_file(device, "device")
    if output.resolve() in {
        link.file.resolve() for link in chain_of(read_yaml(file), "device") if link.file
    }:
        hint = "write the result to another file"
        raise BadInput("a device cannot extend itself", where=output, hint=hint)
    if file in shipped("device").values():
        return file.stem
    return Path(os.path.relpath(file.resolve(), output.resolve().parent)).as_posix()


def _cross_validate(
    fitter: Fitter, measurements: Sequence[Measurement], groups: Sequence[str], folds: int
) -> tuple[HeldOut, ...]:
    # Going by name keeps a network's repeats together, and makes the rows' order irrelevant.
    names, name_of = np.unique(groups, return_inverse=True)
    fold_of = np.random.default_rng(0).permutation(len(names))[name_of] % folds
    predicted_ns, flops_only_ns = np.zeros((2, len(measurements)))
    for fold in range(folds):
        tested, kept = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        predicted_ns[tested] = fitter.predict_ns(fitter.fit(kept), tested)
        flops_only_ns[tested] = flops_only_fit_ns(fitter, kept)[tested]
    mean_ns = float(fitter.times_ns.mean())
    return tuple(
        HeldOut(
            m.name,
            m.latency_ns / 1e6,
            float(predicted_ns[row]) / 1e6,
            float(flops_only_ns[row]) / 1e6,
            weight=1 if m.operations is None else m.latency_ns / mean_ns,
            phase=m.phase,
            setting=m.setting,
            group=groups[row],
        )
        for row, m in enumerate(measurements)
    )


def flops_only_fit_ns(fitter: Fitter, rows: Rows) -> Floats:
    """What the best line through `rows`, by relative error, gives for every measurement."""
    arithmetic = fitter.designer.arithmetic
    amounts = np.column_stack([np.ones(len(arithmetic)), arithmetic / max(arithmetic.max(), 1)])
    costs, _ = nnls(amounts[rows] / fitter.times_ns[rows, None], np.ones(len(rows)))
    return np.asarray(amounts @ costs)


def _mean_error_percent(rows: Sequence[HeldOut], predicted_ms: Sequence[float]) -> float:
    errors = np.abs(np.divide(predicted_ms, [row.measured_ms for row in rows]) - 1)
    return 100 * float(np.average(errors, weights=[row.weight for row in rows]))


def uncertainty_of(rows: Sequence[HeldOut]) -> float:
    """The factor within which a further prediction falls nine times in ten, by the errors' ranks.

    Under nine errors cannot show that, and the greatest is then widened as a normal law would.
    """
    errors = np.abs(np.log([row.predicted_ms / row.measured_ms for row in rows]))
    wanted, reach = _COVERAGE * (len(rows) + 1) / len(rows), len(rows) / (len(rows) + 1)
    weights = [row.weight for row in rows]
    error = np.quantile(errors, min(wanted, 1), method="inverted_cdf", weights=weights)
    widening = max(ndtri((1 + _COVERAGE) / 2) / ndtri((1 + reach) / 2), 1)
    return round(min(math.exp(error * widening), _MAX_UNCERTAINTY), 2)
