"""The reference driver's time and memory, beside LiteRT's kernels on one thread."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from benchmarks.tables import print_table
from drivers import CpuDriver, load_model
from hal import random_inputs
from tests.support.litert import litert_interpreter
from tests.support.shared import SHARED

MEMORY_MODELS = ("mobilenet_v2_1.0_224_uint8", "mobilenet_v2_1.0_224_int8")
MODELS = (*MEMORY_MODELS, "ssd_mobilenet_v1_coco_uint8", "kws_dscnn_int8", "resnet8_cifar10_int8")
PEERS = ("reference", "optimized", "xnnpack")
ROUNDS = 7
SAMPLE_S = 0.05

Result = TypeVar("Result")


def main() -> None:
    print_table(
        ["Model", "nnhal (ms)", "÷ reference", "÷ optimised", "÷ XNNPACK"],
        map(_speed_row, MODELS),
    )
    print_table(
        ["Model", "Peak memory added by loading and running (MB)"],
        ((name, round(in_fresh_process(_added_memory_mb, _path(name)))) for name in MEMORY_MODELS),
    )


def _speed_row(name: str) -> list[object]:
    oracle_s, *peers_s = in_fresh_process(_execution_times_s, _path(name))
    reference, optimized, xnnpack = (f"{oracle_s / peer_s:.2f}" for peer_s in peers_s)
    return [name, f"{oracle_s * 1e3:.2f}", reference, optimized, xnnpack]


def _path(model_name: str) -> Path:
    return SHARED / "models" / f"{model_name}.tflite"


def in_fresh_process(measure: Callable[..., Result], *arguments: object) -> Result:
    """BLAS reads its thread count only when it is loaded, and memory peaks cannot be undone."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, *arguments).result()


def _execution_times_s(path: Path) -> list[float]:
    """The median CPU time of the oracle and of each peer, which take turns."""
    model = load_model(path)
    inputs = random_inputs(model)
    prepared = CpuDriver().prepare(model)
    runs: list[Callable[[], object]] = [lambda: prepared.execute(inputs)]
    for kernels in PEERS:
        interpreter = litert_interpreter(path.read_bytes(), kernels)
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], value)
        runs.append(interpreter.invoke)
    for warm_up in runs:
        warm_up()
    rounds = [[time_s(run) for run in runs] for _ in range(ROUNDS)]
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


def time_s(run: Callable[[], object]) -> float:
    started_s, executions = time.process_time(), 0
    while (elapsed_s := time.process_time() - started_s) < SAMPLE_S:
        run()
        executions += 1
    return elapsed_s / executions


def _added_memory_mb(path: Path) -> float:
    before_mb = _status_mb("VmRSS")
    model = load_model(path)
    prepared = CpuDriver().prepare(model)
    for _ in range(3):
        prepared.execute(random_inputs(model))
    return _status_mb("VmHWM") - before_mb


def _status_mb(field: str) -> float:
    """A size from Linux's account of this process: resident now, or at its highest."""
    lines = Path("/proc/self/status").read_text().splitlines()
    kibibytes = next(int(line.split()[1]) for line in lines if line.startswith(field))
    return kibibytes * 1024 / 1e6


if __name__ == "__main__":
    main()
