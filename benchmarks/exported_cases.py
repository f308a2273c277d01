"""Whether exported cases that a plain runtime runs get the verdicts that its driver gets.

`python -m benchmarks.exported_cases 1` tries every case, and not every 25th.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks.tables import print_table
from drivers.handover import ModelFormat
from drivers.kit.checks import ConformanceRun, all_checks
from drivers.kit.folders import Exporter, judge_folder
from drivers.kit.subjects import driver_under_test

DRIVERS = {"tflite": "litert", "onnx": "onnxruntime"}


def verdicts(model_format: str, stride: int, folder: Path) -> dict[str, tuple[str, str]]:
    """For each exported case, its verdicts from `cases judge` and from `conform`."""
    exporter = Exporter(folder, ModelFormat(model_format), None)
    exporter.add_checks(lambda: [c for c in all_checks(None, 0, None) if not c.builds_on][::stride])
    index = exporter.finish()
    subprocess.run([sys.executable, folder / exporter.runner, folder], check=True)
    judged = {r.name: r.outcome.verdict for r in judge_folder(folder, index).results}
    with driver_under_test(DRIVERS[model_format], timeout_s=60) as driver:
        run = ConformanceRun(driver, [c for c in all_checks(None, 0, None) if c.name in judged])
        return {c.name: (judged[c.name], run.result(c).outcome.verdict) for c in run.checks}


def row(model_format: str, stride: int) -> list[object]:
    with tempfile.TemporaryDirectory() as scratch:
        pairs = verdicts(model_format, stride, Path(scratch))
    differing = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    for name, (judged, conformed) in differing.items():
        print(f"{name}: {judged} when exported, {conformed} under conform", file=sys.stderr)
    failed = sum(pair == ("failed", "failed") for pair in pairs.values())
    return [model_format, f"{len(pairs):,}", f"{len(pairs) - len(differing):,}", failed]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    stride = int(sys.argv[1]) if sys.argv[1:] else 25
    rows = (row(model_format, stride) for model_format in DRIVERS)
    print_table(["Format", "Cases", "Same verdict", "Of those, failures"], rows)
