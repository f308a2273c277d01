"""How long the conformance kit takes, and how many planted bugs it catches with other seeds."""

import os
import time

from benchmarks.tables import print_table
from drivers import CpuDriver, load_driver
from drivers.kit import Verdict, conform
from drivers.kit.checks.suite import generated_checks
from hal import Driver, Operation, Support, Supported, Unsupported
from tests.support.planted_kernels import KERNEL_BUGS

DEVICES = ("cpu", "gpu", "dsp", "npu")
SEEDS = (1, 2, 3)
DOZEN = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D", "ADD"),
    *("MUL", "RELU", "LOGISTIC", "SOFTMAX", "RESHAPE", "CONCATENATION"),
)


class Dozen(CpuDriver):
    def supports(self, op: Operation) -> Support:
        return Supported() if op.type.name in DOZEN else Unsupported("not one of the dozen")


def cpu_time_s() -> float:
    """With that of the processes that made the cases."""
    return sum(os.times()[:4])


def bugs_caught(seed: int) -> int:
    checks = generated_checks(seed)

    def is_caught(operation: str, driver) -> bool:
        outcomes = (check.run(driver) for check in checks if check.operation == operation)
        return any(outcome.blamed == (operation,) for outcome in outcomes)

    return sum(is_caught(operation, make()) for operation, make in KERNEL_BUGS.values())


def row(name: str, driver: Driver) -> list[str]:
    started_s, used_s = time.perf_counter(), cpu_time_s()
    report = conform(driver)
    verdicts = (Verdict.PASSED, Verdict.FAILED, Verdict.UNSUPPORTED)
    counts = (f"{len(report.with_verdict(verdict)):,}" for verdict in verdicts)
    return [name, *counts, f"{time.perf_counter() - started_s:.0f}", f"{cpu_time_s() - used_s:.0f}"]


def main() -> None:
    rows = [row(f"`{device}`", load_driver(device)) for device in DEVICES]
    print_table(
        ["Driver", "Passed", "Failed", "Unsupported", "Wall time (s)", "CPU time (s)"],
        [*rows, row("a dozen operations", Dozen())],
    )
    print_table(
        ["Seed", "Planted kernel bugs caught"],
        ((seed, f"{bugs_caught(seed)} of {len(KERNEL_BUGS)}") for seed in SEEDS),
    )


if __name__ == "__main__":
    main()
