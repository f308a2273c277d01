"""The cost model's error on real hardware, for networks that its fit has not seen.

Each fit is `calibrate` with its defaults. Each prediction is the estimate of a driver that was
loaded from the fit's device keys, as in `simulate`.
"""

import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from drivers.litert.session import Session
from drivers.loading import load_driver
from drivers.simulated.cost import Latency
from hal.driver import Driver, PreparedModel, Support, Supported
from hal.formats.tflite.writer import model_to_tflite
from hal.model.graph import Operation
from hal.model.model import Model
from sim.calibration import Measurement, calibrate, read_measurements, read_profile, time_driver
from sim.calibration.fitting import Fitter
from tests.support.shared import SHARED

DATA = SHARED / "latency"
FEW, FEW_DRAWS = 20, 20
FOLDS = 5
TIMING_ROUNDS = 3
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
    fitter = Fitter(measurements, Latency())
    latency = fitter.latency(fitter.fit(np.arange(len(measurements))))
    return load_driver({"latency": latency.model_dump(mode="json", exclude_unset=True)})


def errors_percent(known: Sequence[Measurement], unseen: Sequence[Measurement]) -> list[float]:
    driver = fitted_driver(known)
    return [100 * (driver.estimate(m.work).latency_ns / m.latency_ns - 1) for m in unseen]


def mean_error(measurements: Sequence[Measurement], splits: Iterator[Split]) -> float:
    return statistics.mean(
        abs(error)
        for split in splits
        for error in errors_percent(*([measurements[i] for i in rows] for rows in split))
    )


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
    return read_measurements(table, table.with_name("networks.jsonl.gz"))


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
        errors[name] = mean_error(measurements, folds(count, FOLDS if is_large else count))
        if is_large:
            on_few.append(mean_error(measurements, few(count)))
        baseline = calibrate(measurements).flops_only_error_percent
        rows.append((name, count, errors[name], on_few[-1] if is_large else "", baseline))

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
    print_errors(["Device", "Networks", "Error", f"Fitted on {FEW}", "FLOPs only"], rows)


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


def main() -> None:
    published_sets()
    profiles()
    xnnpack()
    command_time()


if __name__ == "__main__":
    main()
