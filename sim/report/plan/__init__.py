"""A plan as a page: where each operation runs and why, and where the time goes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hal import Driver, Explanation
from hal.io.files import StrPath
from sim.report.page import write_page
from sim.report.plan.contents import page_contents


def write_plan(
    explanation: Explanation,
    devices: Mapping[str, Driver],
    warnings: Sequence[str],
    path: StrPath,
    settings: Sequence[str] = (),
) -> None:
    """`devices` are those of the runtime that made the plan, `warnings` what it gave, and
    `settings` the flags that it was given.
    """
    write_page("plan", page_contents(explanation, devices, warnings) | {"settings": settings}, path)
