"""The wall time of `conform` with two jobs, beside one. It needs two idle cores."""

import subprocess
import sys
import time

from benchmarks.tables import print_table

JOBS = (["--jobs=1"], ["--jobs=2"])
RUNS = {
    "a driver that takes 50 ms to prepare": [
        *("tests.support.boards:Slow", "--only", "ADD", "--only", "RELU", "--type", "float32"),
    ],
    "`litert`, CONV_2D in float32": ["litert", "--only", "CONV_2D", "--type", "float32"],
}


def timed(*arguments: str) -> tuple[float, bytes]:
    command = [sys.executable, "-m", "nnhal", "conform", *arguments, "--json"]
    started_s = time.perf_counter()
    done = subprocess.run(command, capture_output=True)
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - started_s, done.stdout


def row(name: str, arguments: list[str]) -> list[str]:
    times_s, reports = zip(*(timed(*arguments, *flags) for flags in JOBS), strict=True)
    same = "yes" if len(set(reports)) == 1 else "NO"
    return [name, *(f"{each:.1f}" for each in times_s), f"{times_s[1] / times_s[0]:.2f}", same]


if __name__ == "__main__":
    print_table(
        ["Run", "`--jobs 1` (s)", "`--jobs 2` (s)", "2 to 1", "Same JSON"],
        (row(name, arguments) for name, arguments in RUNS.items()),
    )
