"""The environment variables that configure the library."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from drivers.simulated.spec import DEFAULT_PLATFORM
from hal import BadInput
from hal.enums import CPU
from hal.runtime.planning import pins_from_environment


@dataclass(frozen=True)
class Settings:
    platform: str
    allow_code: bool
    trace: Path | None
    pace: bool
    cpu_name: str
    pins: Mapping[str, str]

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Settings:
        trace = environment.get("NNHAL_TRACE")
        return cls(
            platform=environment.get("NNHAL_PLATFORM") or DEFAULT_PLATFORM,
            allow_code=is_on(environment, "NNHAL_ALLOW_CODE"),
            # The program may change its directory before it exits.
            trace=Path(trace).absolute() if trace else None,
            pace=is_on(environment, "NNHAL_PACE"),
            cpu_name=environment.get("NNHAL_CPU_NAME") or CPU,
            pins=pins_from_environment(environment),
        )


def is_on(environment: Mapping[str, str], name: str) -> bool:
    value = environment.get(name, "").strip()
    try:
        return bool(value) and TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise BadInput(f"must be 1 or 0, not `{value}`", where=name) from None
