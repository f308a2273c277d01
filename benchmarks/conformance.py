"""How long the conformance kit takes, and how many planted bugs it catches with other seeds."""

import time

from benchmarks.tables import print_table
from drivers import load_driver
from drivers.kit import Verdict, conform
from drivers.kit.checks.suite import generated_checks
from tests.support.planted_kernels import KERNEL_BUGS

DEVICES = ("cpu", "gpu", "dsp", "npu")
SEEDS = (1, 2, 3)


def bugs_caught(seed: int) -> int:
    checks = generated_checks(seed)

    def is_caught(operation: str, driver) -> bool:
        outcomes = (check.run(driver) for check in checks if check.operation == operation)
        return any(outcome.blamed == (operation,) for outcome in outcomes)

    return sum(is_caught(operation, make()) for operation, make in KERNEL_BUGS.values())


def device_row(device: str) -> list[str]:
    started = time.process_time()
    report = conform(load_driver(device))
    verdicts = (Verdict.PASSED, Verdict.FAILED, Verdict.UNSUPPORTED)
    counts = (f"{len(report.with_verdict(verdict)):,}" for verdict in verdicts)
    return [f"`{device}`", *counts, f"{time.process_time() - started:.0f}"]


def main() -> None:
    print_table(
        ["Device", "Passed", "Failed", "Unsupported", "CPU time (s)"], map(device_row, DEVICES)
    )
    print_table(
        ["Seed", "Planted kernel bugs caught"],
        ((seed, f"{bugs_caught(seed)} of {len(KERNEL_BUGS)}") for seed in SEEDS),
    )


if __name__ == "__main__":
    main()
