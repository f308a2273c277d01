"""The YAML of devices, platforms and faults."""

from drivers.simulated.spec.device import (
    Availability,
    DeclaredCapabilities,
    Device,
    Distribution,
    Identity,
    Noise,
    PowerDraw,
    RelativeCost,
    Scheduling,
    Thermal,
)
from drivers.simulated.spec.faults import (
    FOREVER_NS,
    OUTAGES,
    SEVERITY,
    Call,
    Fault,
    FaultKind,
    strikes_calls,
)
from drivers.simulated.spec.platform import (
    DEFAULT_PLATFORM,
    Platform,
    Source,
    only_platform,
    open_document,
    over_platform,
    with_devices,
)

__all__ = [
    "DEFAULT_PLATFORM",
    "FOREVER_NS",
    "OUTAGES",
    "SEVERITY",
    "Availability",
    "Call",
    "DeclaredCapabilities",
    "Device",
    "Distribution",
    "Fault",
    "FaultKind",
    "Identity",
    "Noise",
    "Platform",
    "PowerDraw",
    "RelativeCost",
    "Scheduling",
    "Source",
    "Thermal",
    "only_platform",
    "open_document",
    "over_platform",
    "strikes_calls",
    "with_devices",
]
