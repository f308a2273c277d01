"""The wall time of `conform` with two jobs, beside one. It needs two idle cores."""

from benchmarks.kit_runs import compiled_modules, timed_conform
from benchmarks.tables import print_table

RUNS = {
    "a driver that takes 50 ms to prepare; ADD, MUL and SUB in float32": [
        *("tests.support.boards:Slow", "--only=ADD", "--only=MUL", "--only=SUB", "--type=float32"),
    ],
    "`litert`; CONV_2D in all types": ["litert", "--only=CONV_2D"],
}
"""Each takes about a minute with one job."""


def row(name: str, arguments: list[str]) -> list[str]:
    one, two = (timed_conform(*arguments, f"--jobs={jobs}") for jobs in (1, 2))
    times = (f"{run.wall_s:.1f} ({run.cpu_s:.0f})" for run in (one, two))
    return [
        name,
        *times,
        f"{two.wall_s / one.wall_s:.2f}",
        "yes" if one.report == two.report else "NO",
    ]


if __name__ == "__main__":
    with compiled_modules():
        rows = [row(name, arguments) for name, arguments in RUNS.items()]
    print_table(
        ["Run", "`--jobs 1` (s; CPU s)", "`--jobs 2` (s; CPU s)", "2 to 1", "Same JSON"], rows
    )
