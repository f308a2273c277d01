"""Which device takes what: options, selection, pins, placement, steps and explanations."""

from hal.runtime.planning.bandwidth import Bus
from hal.runtime.planning.explanation import Explanation, Opportunity, explain
from hal.runtime.planning.options import (
    CACHE_TOKEN_BYTES,
    MAX_RETRIES,
    FallbackMode,
    Options,
    Recovery,
    options_from,
    require_one_device,
)
from hal.runtime.planning.pins import pins_from_environment, resolve_pins
from hal.runtime.planning.placement import PlacementPolicy, PlacementProblem
from hal.runtime.planning.plan import Plan, Step, format_indices, milliseconds, total_ns
from hal.runtime.planning.planner import Planner, check_placement, unknown_operations
from hal.runtime.planning.runtime_names import RUNTIMES, runtime_named, runtime_of, type_by_name
from hal.runtime.planning.selection import find_device
from hal.runtime.planning.steps import Layouts, permute_operation
from hal.runtime.planning.timetable import Executor

__all__ = [
    "CACHE_TOKEN_BYTES",
    "MAX_RETRIES",
    "RUNTIMES",
    "Bus",
    "Executor",
    "Explanation",
    "FallbackMode",
    "Layouts",
    "Opportunity",
    "Options",
    "PlacementPolicy",
    "PlacementProblem",
    "Plan",
    "Planner",
    "Recovery",
    "Step",
    "check_placement",
    "explain",
    "find_device",
    "format_indices",
    "milliseconds",
    "options_from",
    "permute_operation",
    "pins_from_environment",
    "require_one_device",
    "resolve_pins",
    "runtime_named",
    "runtime_of",
    "total_ns",
    "type_by_name",
    "unknown_operations",
]
