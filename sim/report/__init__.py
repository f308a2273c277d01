"""Results as self-contained HTML pages."""

from __future__ import annotations

from hal.files import StrPath
from sim.result import SimulationResult
from sim.sweeps.result import SweepResult


def write_report(result: SimulationResult | SweepResult, path: StrPath) -> None:
    """Write one HTML page that needs no network. The same result gives the same bytes."""
    from sim.report import page, simulation, sweep

    if isinstance(result, SweepResult):
        page.write_page("sweep", sweep.page_contents(result), path)
    else:
        page.write_page("simulation", simulation.page_contents(result), path)
