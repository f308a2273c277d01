"""The C library: memory over create-run-free cycles, and what a call through it costs."""

import resource
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from drivers import load_platform
from hal import ModelBuilder, OperationType
from nnhal.hosts.ndk.build import build_library
from tests.support.ndk import Library, compile_program, run_program, unary_model

CYCLES = (1_000, 10_000)
SIZES = (16, 224 * 224 * 3)
ROUNDS = 1_000


def cycles_row(program: Path, cycles: int) -> list[str]:
    before_s = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    done = run_program(program, cycles, timeout_s=3600)
    done.check_returncode()
    spent_s = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before_s
    return [f"{cycles:,}", f"{int(done.stdout):,} KiB", f"{spent_s:.1f} s"]


def execution_times_s(nn: Library, size: int) -> tuple[float, float]:
    """One RELU through the C library, from create to free, and through Python's interface."""
    x, y = np.ones(size, np.float32), np.empty(size, np.float32)
    builder = ModelBuilder()
    direct = load_platform().compile(
        builder.build(builder.relu(builder.input((size,)))), devices=["cpu"]
    )
    compilation = nn.compile(unary_model(nn, OperationType.RELU, size), "cpu")
    through_c_s = direct_s = 0.0
    for _ in range(ROUNDS):
        started = time.process_time()
        execution = nn.execution(compilation, [x], [y])
        nn.Execution_compute(execution)
        nn.Execution_free(execution)
        between = time.process_time()
        direct.execute(x)
        through_c_s += between - started
        direct_s += time.process_time() - between
    return through_c_s / ROUNDS, direct_s / ROUNDS


def overhead_row(nn: Library, size: int) -> list[str]:
    through_c_s, direct_s = execution_times_s(nn, size)
    times = (f"{time_s * 1e3:.2f} ms" for time_s in (through_c_s, direct_s))
    return [f"{size:,}", *times, f"{through_c_s / direct_s:.1f}"]


def main() -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        library = build_library(folder)
        program = compile_program("cycles.c", library, folder)
        print_table(
            ["Cycles in a C program", "Growth of resident memory", "CPU time, with start-up"],
            (cycles_row(program, cycles) for cycles in CYCLES),
        )
        nn = Library(library)
    print_table(
        ["Elements in a RELU", "Through the C library", "`Compilation.execute`", "Ratio"],
        (overhead_row(nn, size) for size in SIZES),
    )


if __name__ == "__main__":
    main()
