"""The wall time of `conform` with two jobs, beside one. It needs two idle cores."""

import subprocess
import sys
import time

from benchmarks.tables import print_table

RUNS = {
    "litert, float32": ["litert", "--type", "float32"],
    "a driver that takes 50 ms to prepare": [
        *("tests.support.boards:Slow", "--only", "ADD", "--only", "RELU", "--type", "float32"),
    ],
}


def timed(arguments: list[str], jobs: int) -> tuple[float, bytes]:
    command = [sys.executable, "-m", "nnhal", "conform", *arguments, "--json", f"--jobs={jobs}"]
    started_s = time.perf_counter()
    done = subprocess.run(command, capture_output=True)
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - started_s, done.stdout


def row(name: str, arguments: list[str]) -> list[str]:
    (one_s, alone), (two_s, shared) = timed(arguments, 1), timed(arguments, 2)
    same = "yes" if alone == shared else "NO"
    return [name, f"{one_s:.1f}", f"{two_s:.1f}", f"{two_s / one_s:.2f}", same]


if __name__ == "__main__":
    print_table(
        ["Run", "One job (s)", "Two jobs (s)", "Ratio", "Same JSON"],
        (row(name, arguments) for name, arguments in RUNS.items()),
    )
