"""The cost model's error on published times of decoders, with each model left out in turn."""

import csv
import statistics
import warnings

from benchmarks.tables import print_table
from sim.calibration import calibrate, predict_generation, read_measurements
from tests.support.shared import SHARED

DATA = SHARED / "latency" / "llm"
TABLES = ("rockchip/npu-rk3588", "rockchip/npu-rk3576", "aihub/npu-snapdragon-8-elite")
PHASES = ("decoding", "prefill")


def left_out() -> None:
    rows = []
    for table in TABLES:
        result = calibrate(read_measurements(DATA / f"{table}.csv", DATA / "models"))
        flops_only = (
            statistics.mean(
                100 * abs(row.flops_only_ms / row.measured_ms - 1)
                for row in result.held_out
                if row.phase == phase
            )
            for phase in PHASES
        )
        errors = (*(result.phase_errors_percent[phase] for phase in PHASES), *flops_only)
        rows.append((table, result.folds, *(f"{error:.1f}%" for error in errors)))
    headers = ["Decoding", "Prefill", "Decoding, FLOPs only", "Prefill, FLOPs only"]
    print_table(["Decoders on", "Models", *headers], rows)


def galaxy_s24() -> None:
    """Its NPU was fitted on no decoder."""
    with (DATA / "aihub" / "npu-snapdragon-8-gen-3.csv").open() as file:
        (row,) = csv.DictReader(file)
    with warnings.catch_warnings(action="ignore"):
        (predicted,) = predict_generation(
            DATA / "models" / row["network"],
            "galaxy-s24-npu",
            precision=row["precision"],
            prompt=int(row["prompt_tokens"]),
            tokens=1,
            context=int(row["context_tokens"]),
        ).values()
    figures = [(key, row[key], f"{getattr(predicted, key):.2f}") for key in list(row)[-2:]]
    print_table([f"{row['network']} on galaxy-s24", "Published", "Predicted"], figures)


def decoders() -> None:
    left_out()
    galaxy_s24()


if __name__ == "__main__":
    decoders()
