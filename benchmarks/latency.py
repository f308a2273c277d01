"""The cost model's error on real hardware, for networks that its fit has not seen.

Each fit is `calibrate` with its defaults. Each prediction is the estimate of a driver that was
loaded from the fit's device keys, as in `simulate`. Name sections to run only those.
"""

import csv
import functools
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.decoders import decoders
from benchmarks.tables import print_table
from drivers.litert.session import Session
from drivers.loading import load_driver, read_device
from drivers.simulated.cost import Datasheet, Latency, typical_chip
from drivers.simulated.cost.datasheet import TypicalChip
from hal.driver import Driver, PreparedModel, Support, Supported, Work
from hal.formats.tflite.writer import model_to_tflite
from hal.model.graph import Operation
from hal.model.model import Model
from scripts.fit_devices import QCS6490, RECIPES
from scripts.typical_chips import typical_of
from sim.calibration import (
    HeldOut,
    Measurement,
    calibrate,
    read_measurements,
    read_profile,
    time_driver,
)
from sim.calibration.calibration import flops_only_fit_ns, uncertainty_of
from sim.calibration.fitting import Fitter
from sim.calibration.networks import find_networks
from tests.support.shared import SHARED

DATA = SHARED / "latency"
FEW, FEW_DRAWS = 20, 20
FOLDS = 5
TIMING_ROUNDS = 3
ARCHITECTURE = re.compile("efficientnet|quicksrnet|resnext|resnet|[a-z]+")
PROFILES = {
    "tflite-zedboard-mobilenet-v1-quant": "zoo:mobilenet_v1_uint8",
    "tflite-x86-mobilenet-v2-quant": "zoo:mobilenet_v2_uint8",
}
# XNNPACK has no kernels for their main operations, which LiteRT then runs itself.
NOT_XNNPACK = ("kws_dscnn_int16x8", "lstm_mnist_f32", "lstm_mnist_int8")

Split = tuple[Sequence[int], Sequence[int]]


class WholeModelXnnpack(Driver):
    """XNNPACK as an application has it, with LiteRT's own kernels for what it declines."""

    name = "xnnpack"

    def supports(self, op: Operation) -> Support:
        return Supported()

    def prepare(self, model: Model) -> PreparedModel:
        return Session(model_to_tflite(model), "xnnpack", [])


def fitted_driver(measurements: Sequence[Measurement]) -> Driver:
    """What `calibrate` would write, without the cross-validation that it also does."""
    return driver_of(Fitter(measurements, Latency()), range(len(measurements)))


def driver_of(fitter: Fitter, rows: Sequence[int]) -> Driver:
    latency = fitter.latency(fitter.fit(np.array(rows)))
    return load_driver({"latency": latency.model_dump(mode="json", exclude_unset=True)})


def errors_percent(known: Sequence[Measurement], unseen: Sequence[Measurement]) -> list[float]:
    return errors_of(fitted_driver(known), unseen)


def errors_of(driver: Driver, unseen: Sequence[Measurement]) -> list[float]:
    return [100 * (driver.estimate(m.work).latency_ns / m.latency_ns - 1) for m in unseen]


def mean_size(errors: Iterable[float]) -> float:
    return statistics.mean(map(abs, errors))


def held_out(measurements: Sequence[Measurement], splits: Iterable[Split]) -> list[HeldOut]:
    """Each tested measurement, as a fit to its split's known ones predicts it."""
    fitter, rows = Fitter(measurements, Latency()), []
    for known, tested in splits:
        driver = driver_of(fitter, known)
        baseline_ns = flops_only_fit_ns(fitter, np.array(known))
        for row in tested:
            m = measurements[row]
            times_ns = m.latency_ns, driver.estimate(m.work).latency_ns, baseline_ns[row]
            times_ms = (float(time_ns) / 1e6 for time_ns in times_ns)
            rows.append(HeldOut(m.name, *times_ms, weight=1, group=m.family or m.name))
    return rows


def mean_errors(rows: Sequence[HeldOut]) -> tuple[float, float]:
    """Of the cost model, and of FLOPs only."""
    baseline = (100 * (row.flops_only_ms / row.measured_ms - 1) for row in rows)
    return mean_size(row.error_percent for row in rows), mean_size(baseline)


def coverage(rows: Sequence[HeldOut]) -> float:
    """The share of rows within the interval that the errors of the other groups give."""
    groups = list(dict.fromkeys(row.group for row in rows))
    # Of many groups, a fifth at a time is as good as one.
    parts = len(groups) if len(groups) <= FEW else FOLDS
    inside = 0
    for part in (set(groups[first::parts]) for first in range(parts)):
        factor = uncertainty_of([row for row in rows if row.group not in part])
        ratios = (row.predicted_ms / row.measured_ms for row in rows if row.group in part)
        inside += sum(1 / factor <= ratio <= factor for ratio in ratios)
    return 100 * inside / len(rows)


def by_family(measurements: Sequence[Measurement]) -> Iterator[Split]:
    families = np.array([m.family for m in measurements])
    for family in filter(None, dict.fromkeys(families)):
        yield np.flatnonzero(families != family), np.flatnonzero(families == family)


def folds(count: int, parts: int) -> Iterator[Split]:
    order = np.random.default_rng(1).permutation(count)
    return ((np.setdiff1d(order, tested), tested) for tested in np.array_split(order, parts))


def few(count: int) -> Iterator[Split]:
    """Fits on a few networks, each scored on 200 of the others."""
    generator = np.random.default_rng(1)
    orders = (generator.permutation(count) for _ in range(FEW_DRAWS))
    return ((order[:FEW], order[FEW : FEW + 200]) for order in orders)


@functools.cache
def measured(table: Path) -> list[Measurement]:
    listed = table.with_name("networks.jsonl.gz")
    if listed.exists():
        return read_measurements(table, listed)
    # A folder's graphs are read once for all its tables.
    with table.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    works = graphs_in(table.parent)
    return [
        Measurement(name, works[name], float(row["latency_ms"]) * 1e6, family=row["family"])
        for row in rows
        if (name := row["network"])
    ]


@functools.cache
def graphs_in(folder: Path) -> dict[str, Work]:
    return {name: network.work for name, network in find_networks(folder).items()}


def print_errors(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table whose floats are percentages."""
    print_table(
        headers, ([f"{c:.1f}%" if isinstance(c, float) else c for c in row] for row in rows)
    )


def published_sets() -> None:
    errors: dict[str, float] = {}
    on_few: list[float] = []
    rows = []
    for table in sorted(DATA.glob("*/*.csv")):
        name, measurements = f"{table.parent.name}/{table.stem}", measured(table)
        count, is_large = len(measurements), table.parent.name == "latbench"
        tested = held_out(measurements, folds(count, FOLDS if is_large else count))
        errors[name], baseline = mean_errors(tested)
        if is_large:
            on_few.append(mean_errors(held_out(measurements, few(count)))[0])
        on_twenty = on_few[-1] if is_large else ""
        rows.append((name, count, errors[name], on_twenty, baseline, coverage(tested)))

    def of(prefix: str) -> list[float]:
        return [error for name, error in errors.items() if name.startswith(prefix)]

    summary = [
        ("latbench, mean of the six devices", statistics.mean(of("latbench"))),
        ("latbench, worst device", max(of("latbench"))),
        (f"latbench, fitted on {FEW} networks, mean", statistics.mean(on_few)),
        ("Pixel 3, NNAPI 8-bit", errors["pixel3-quant/nnapi"]),
        ("Pixel 3, GPU", errors["pixel3-float/gpu-adreno-630"]),
        ("AI Hub float, worse device", max(of("aihub-float"))),
        ("AI Hub 8-bit, mean of the three", statistics.mean(of("aihub-quant"))),
    ]
    print_errors(["Data", "Error"], summary)
    print_errors(
        ["Device", "Networks", "Error", f"Fitted on {FEW}", "FLOPs only", "In interval"], rows
    )


def families() -> None:
    rows = []
    for table in sorted(DATA.glob("transformers/*/*.csv")):
        companion = DATA / "aihub-float" / table.name
        measurements = measured(table) + (measured(companion) if companion.exists() else [])
        tested = held_out(measurements, by_family(measurements))
        rows.append(
            (
                f"{table.parent.name}/{table.stem}",
                len(tested),
                *mean_errors(tested),
                coverage(tested),
            )
        )
    for table in sorted(DATA.glob("aihub-float/*.csv")):
        grouped = [replace(m, family=ARCHITECTURE.match(m.name)[0]) for m in measured(table)]
        tested = held_out(grouped, by_family(grouped))
        rows.append(
            (f"aihub-float/{table.stem}", len(tested), *mean_errors(tested), coverage(tested))
        )
    print_errors(["Family left out", "Networks", "Error", "FLOPs only", "In interval"], rows)


def unfitted() -> None:
    """Devices on networks that their costs were not fitted to, or not to those alone."""
    s24 = RECIPES["galaxy-s24-npu"].with_peaks(read_device("galaxy-s24-npu").latency)
    qcs6490 = QCS6490.fitted_chip(DATA)

    def typed_in(peak: str, *, like: TypicalChip | None = None, **sheet: str) -> Driver:
        keys = {"compute": {"int8": peak}, **sheet}
        if not like:
            return load_driver({"datasheet": keys})
        typical = TypicalChip.model_validate(
            typical_of([like], typical_chip(None).latency.uncertainty)
        )
        costs = Datasheet.model_validate(keys).costs(typical, Latency())
        return load_driver({"latency": costs.model_dump(mode="json", exclude_unset=True)})

    small = {"memory_bandwidth": "25.6 GB/s", "on_chip_memory": "2 MiB"}
    large = {"memory_bandwidth": "76.8 GB/s", "on_chip_memory": "8 MiB"}
    on_small, on_large = "aihub-quant/npu-qcs6490", "aihub-quant/npu-snapdragon-8-gen-3"
    transformers = "transformers/aihub/npu-snapdragon-8-gen-3"
    cases = [
        ("QCS6490, 12 TOPS", typed_in("12 TOPS", **small), on_small),
        (
            "QCS6490, by the 8 Gen 3's efficiencies alone",
            typed_in("12 TOPS", like=s24, **small),
            on_small,
        ),
        ("8 Gen 3, 45 TOPS", typed_in("45 TOPS", **large), on_large),
        (
            "8 Gen 3, by the QCS6490's efficiencies alone",
            typed_in("45 TOPS", like=qcs6490, **large),
            on_large,
        ),
        ("Edge TPU, 4 TOPS", typed_in("4 TOPS", on_chip_memory="8 MiB"), "latbench/npu-edge-tpu"),
        (
            "Hexagon 685, 3 TOPS",
            typed_in("3 TOPS", memory_bandwidth="29.9 GB/s"),
            "pixel3-quant/nnapi",
        ),
        ("`npu`, on the transformers", load_driver("npu"), transformers),
    ]
    rows = []
    for name, driver, table in cases:
        measurements = measured(DATA / f"{table}.csv")
        ends = [(m.latency_ns, driver.estimate(m.work).interval_ns) for m in measurements]
        inside = 100 * statistics.mean(least <= true <= most for true, (least, most) in ends)
        errors = errors_of(driver, measurements)
        sheet = driver.device.datasheet
        rows.append(
            (
                name,
                mean_size(errors),
                f"{statistics.median(errors):+.0f}%",
                at_peak(sheet, measurements),
                float(inside),
            )
        )
    print_errors(["Device", "Error", "Median", "FLOPs at the peak", "In interval"], rows)


def at_peak(sheet: Datasheet | None, measurements: Sequence[Measurement]) -> float | str:
    if sheet is None:
        return ""
    peak = load_driver({"latency": {"rates": f"{max(sheet.compute.values())} OPS"}})
    return mean_size(errors_of(peak, measurements))


def profiles() -> None:
    rows = []
    for name, model in PROFILES.items():
        result = calibrate(read_profile(DATA / "profiles" / f"{name}.txt", model))
        rows.append((name, result.error_percent, result.flops_only_error_percent))
    print_errors(["Profile", "Error by operator", "FLOPs only"], rows)


def xnnpack() -> None:
    # Rounds of both sets in turn, with the least time of each model, ride out a busy machine.
    quickest: list[dict[str, Measurement]] = [{}, {}]
    for _ in range(TIMING_ROUNDS):
        for best, models in zip(quickest, (None, SHARED / "models"), strict=True):
            for timed in time_driver(WholeModelXnnpack(), models=models, cpu_time=True):
                best[timed.name] = min(
                    best.get(timed.name, timed), timed, key=lambda m: m.latency_ns
                )
    known, files = (list(best.values()) for best in quickest)
    errors = dict(zip(quickest[1], errors_percent(known, files), strict=True))
    rows = [(m.name, f"{m.latency_ns / 1e6:.3f}", f"{errors[m.name]:+.0f}%") for m in files]
    delegated = [abs(error) for name, error in errors.items() if name not in NOT_XNNPACK]
    rows += [
        (f"Mean of the {len(delegated)} that XNNPACK runs", "", statistics.mean(delegated)),
        (f"Mean of all {len(errors)}", "", statistics.mean(map(abs, errors.values()))),
    ]
    print_errors(["XNNPACK on this CPU", "Measured (ms)", "Error"], rows)


def command_time() -> None:
    table = DATA / "latbench" / "dsp-hexagon-685.csv"
    with tempfile.TemporaryDirectory() as folder:
        files = ["--models", table.with_name("networks.jsonl.gz"), "--measured", table]
        command = [sys.executable, "-m", "nnhal", "calibrate", *files, "--output", "device.yaml"]
        start_s = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        elapsed_s = time.perf_counter() - start_s
    print(f"`nnhal calibrate` on 1,400 networks: {elapsed_s:.1f} s")


def main(names: Sequence[str] = ()) -> None:
    sections = [published_sets, families, unfitted, decoders, profiles, xnnpack, command_time]
    by_name = {section.__name__: section for section in sections}
    for name in names or by_name:
        by_name[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
