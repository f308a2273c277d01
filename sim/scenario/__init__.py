"""The scenario file, and the study that it becomes once all that it names is loaded."""

from sim.scenario import arrivals, limits
from sim.scenario.references import Reference, references_of
from sim.scenario.spec import DropRule, Expectation, Scenario, Stream
from sim.scenario.study import Study, files_read, load_study

__all__ = [
    "DropRule",
    "Expectation",
    "Reference",
    "Scenario",
    "Stream",
    "Study",
    "arrivals",
    "files_read",
    "limits",
    "load_study",
    "references_of",
]
