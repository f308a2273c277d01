"""Reading weightless ONNX graphs, and planning them on the shipped phone."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnx

from benchmarks.tables import print_table
from drivers import load_platform
from hal import Runtime, read_model

GRAPHS = Path(__file__).resolve().parents[2] / "shared/latency/transformers"
NAMES = ("aihub/vit", "usc/swin-base-patch4-window7-224", "usc/mit-b5")


def seconds(work: Callable[[], object]) -> float:
    """The least CPU time of three runs."""
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def row(runtime: Runtime, path: Path) -> list[str]:
    model = replace(read_model(path), relaxed=True)
    nodes = len(onnx.load(path, load_external_data=False).graph.node)
    reading, planning = seconds(lambda: read_model(path)), seconds(lambda: runtime.plan(model))
    counts = (f"{count:,}" for count in (nodes, len(model.operations)))
    return [path.stem, *counts, *(f"{s:.2f} s" for s in (reading, planning, reading + planning))]


def main() -> None:
    warnings.simplefilter("ignore")
    runtime = load_platform("phone")
    print_table(
        ["Graph", "Nodes", "Operations", "Reading", "Planning", "Both"],
        (row(runtime, GRAPHS / f"{name}.onnx") for name in NAMES),
    )


if __name__ == "__main__":
    main()
