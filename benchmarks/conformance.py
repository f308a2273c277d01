"""How long a default `conform` takes on two idle cores.

`--devices` adds the shipped devices, and `--bugs` the planted bugs that other seeds catch.
"""

import argparse

from benchmarks.kit_runs import compiled_modules, timed_conform
from benchmarks.tables import print_table
from drivers import CpuDriver
from drivers.kit.checks.suite import generated_checks
from hal import OperandType, Operation, Support, Supported, Unsupported

SEEDS = (1, 2, 3)
DOZEN = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D", "ADD"),
    *("MUL", "RELU", "LOGISTIC", "SOFTMAX", "RESHAPE", "CONCATENATION"),
)
DRIVERS = {
    "a dozen operations, float32 and int8": "benchmarks.conformance:DozenInTwoTypes",
    "a dozen operations, all their types": "benchmarks.conformance:Dozen",
    "`cpu`, the reference": "cpu",
}
DEVICES = {f"`{name}`": name for name in ("gpu", "dsp", "npu")}


class Dozen(CpuDriver):
    def supports(self, op: Operation) -> Support:
        return Supported() if op.type.name in DOZEN else Unsupported("not one of the dozen")


class DozenInTwoTypes(Dozen):
    def supports(self, op: Operation) -> Support:
        types = (OperandType.TENSOR_FLOAT32, OperandType.TENSOR_QUANT8_ASYMM_SIGNED)
        if op.type.name in DOZEN and op.output.type not in types:
            return Unsupported("not one of the two types")
        return super().supports(op)


def bugs_caught(seed: int) -> str:
    from tests.support.planted_kernels import KERNEL_BUGS

    checks = generated_checks(seed)

    def is_caught(operation: str, driver) -> bool:
        outcomes = (check.run(driver) for check in checks if check.operation == operation)
        return any(outcome.blamed == (operation,) for outcome in outcomes)

    caught = sum(is_caught(operation, make()) for operation, make in KERNEL_BUGS.values())
    return f"{caught} of {len(KERNEL_BUGS)}"


def row(name: str, driver: str) -> list[str]:
    wall_s, cpu_s, report = timed_conform(driver)
    counts = (f"{report[verdict]:,}" for verdict in ("passed", "failed", "unsupported"))
    return [name, *counts, f"{wall_s:.0f}", f"{cpu_s:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", action="store_true")
    parser.add_argument("--bugs", action="store_true")
    flags = parser.parse_args()
    drivers = DRIVERS | DEVICES if flags.devices else DRIVERS
    with compiled_modules():
        rows = [row(name, driver) for name, driver in drivers.items()]
    print_table(
        ["Driver", "Passed", "Failed", "Unsupported", "Wall time (s)", "CPU time (s)"], rows
    )
    if flags.bugs:
        print_table(["Seed", "Planted kernel bugs caught"], ((s, bugs_caught(s)) for s in SEEDS))


if __name__ == "__main__":
    main()
