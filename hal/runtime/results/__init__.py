"""What an execution gives back: outputs, attempts, profiles and traces."""

from hal.runtime.results.perfetto import add_to_trace, write_trace
from hal.runtime.results.profiling import ProfileEvent, attributes_of
from hal.runtime.results.result import Attempt, Result, step_times_ns

__all__ = [
    "Attempt",
    "ProfileEvent",
    "Result",
    "add_to_trace",
    "attributes_of",
    "step_times_ns",
    "write_trace",
]
