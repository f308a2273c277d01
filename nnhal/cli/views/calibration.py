"""A calibration as text for the terminal."""

from __future__ import annotations

from nnhal.output import print_line, print_table
from sim.calibration.calibration import Calibration, dotted

_WORST_SHOWN = 3


def print_calibration(result: Calibration) -> None:
    _print_errors(result)
    for reading in result.readings:
        print_line(reading)
    print_line()
    _print_worst(result)
    print_line()
    _print_terms(result)


def _print_terms(result: Calibration) -> None:
    provenance = result.latency.calibration
    assert provenance
    standing = {
        **dict.fromkeys(provenance.assumed, "assumed"),
        **dict.fromkeys(provenance.unidentified, "not identified"),
        **dict.fromkeys(provenance.fitted, "fitted"),
    }
    rows = [
        (term, value, standing[term]) for term, value in dotted(result.latency.stated()).items()
    ]
    print_table(["term", "value", ""], rows, numeric=["value"])
    print_line("\nnot identified: fitted, but others could take its place, so trust only the total")
    if provenance.assumed:
        print_line("assumed: no measurement depends on it")


def _print_errors(result: Calibration) -> None:
    count = len(result.held_out)
    method = f"{result.folds} folds"
    if result.folds == len({row.name for row in result.held_out}):
        method = "leaving one out" if result.folds == count else "leaving one model out"
    elif result.folds == len({row.group for row in result.held_out}):
        method = "leaving one family out"
    print_line(f"Cross-validated mean absolute error ({count:,} measurements, {method}):")
    print_line(f"  cost model  {result.error_percent:5.1f}%")
    for phase, error_percent in result.phase_errors_percent.items():
        print_line(f"    {phase:10}{error_percent:5.1f}%")
    print_line(f"  FLOPs only  {result.flops_only_error_percent:5.1f}%")
    factor = result.latency.uncertainty
    print_line(f"Nine predictions in ten should be within a factor of {factor} of the truth.")
    if result.error_percent > result.flops_only_error_percent:
        print_line(
            "The fit is no better than FLOPs only: measure more models like the worst below."
        )


def _print_worst(result: Calibration) -> None:
    worst = sorted(result.held_out, key=lambda row: -abs(row.error_percent) * row.weight)
    figures = ["measured (ms)", "predicted (ms)", "error"]
    rows = [
        (
            ", ".join(filter(None, (row.name, row.setting, row.phase))),
            f"{row.measured_ms:.4g}",
            f"{row.predicted_ms:.4g}",
            f"{row.error_percent:+.0f}%",
        )
        for row in worst[:_WORST_SHOWN]
    ]
    print_table(["worst predicted", *figures], rows, numeric=figures)
