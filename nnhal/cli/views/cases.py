"""What `cases export` shows."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drivers.kit.folders import Exporter, Index
from nnhal.output import print_line, print_table

_REASONS_SHOWN = 5


def export_to_json(folder: Path, index: Index, exporter: Exporter) -> dict[str, Any]:
    return {
        "format": 1,
        "folder": str(folder),
        "exported": len(index.cases),
        **index.left_out.model_dump(),
        "reasons": dict(exporter.reasons.most_common()),
    }


def print_export(folder: Path, index: Index, exporter: Exporter, notes: Sequence[str]) -> None:
    if exporter.reasons:
        reasons = exporter.reasons.most_common(_REASONS_SHOWN)
        print_table(["commonest refusals", "cases"], reasons, numeric=["cases"])
        print_line()
    for note in notes:
        print_line(f"{note}.")
    left_out = {
        f"that {index.model_format} cannot express": index.left_out.inexpressible,
        "that the device does not support": index.left_out.not_on_device,
        "that need a driver to call": index.left_out.not_one_execution,
        "that have no case to run": index.left_out.no_case,
        "less telling ones, which --all adds": index.left_out.beyond_default,
    }
    if counts := [f"{count:,} {words}" for words, count in left_out.items() if count]:
        print_line(f"Left out: {', '.join(counts)}.")
    if not index.cases:
        print_line("FAIL: no case is left to export")
        return
    place, count = shlex.quote(str(folder)), len(index.cases)
    print_line(
        f"Wrote {count:,} case{'s' * (count != 1)} to {folder}. Run them, and then judge them:"
    )
    if exporter.runner:
        print_line(f"  python {shlex.quote(str(folder / exporter.runner))} {place}")
    print_line(f"  nnhal cases judge {place}")
