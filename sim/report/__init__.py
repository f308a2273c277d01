"""Results as self-contained HTML pages."""

from __future__ import annotations

from hal import BadInput
from hal.io.files import StrPath
from sim.results import SimulationResult
from sim.sweeps import SweepResult


def write_report(result: SimulationResult | SweepResult, path: StrPath) -> None:
    """Write a simulation or a sweep as one HTML page that needs no network.

    The same result gives the same bytes.
    """
    # Jinja and matplotlib take long to import.
    from sim.report import page, simulation, sweep

    if isinstance(result, SweepResult):
        page.write_page("sweep", sweep.page_contents(result), path)
    elif isinstance(result, SimulationResult):
        page.write_page("simulation", simulation.page_contents(result), path)
    else:
        raise BadInput(f"a report is of what `simulate` or `sweep` gave, not of {result!r:.60}")
