"""The environment variables that configure the session."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from drivers.simulated.spec import DEFAULT_PLATFORM
from hal import BadInput
from hal.enums import CPU
from hal.runtime.planning import pins_from_environment


class Settings:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.platform = environment.get("NNHAL_PLATFORM") or DEFAULT_PLATFORM
        self.allow_code = is_on(environment, "NNHAL_ALLOW_CODE")
        trace = environment.get("NNHAL_TRACE")
        # The program may change its directory before it exits.
        self.trace = Path(trace).absolute() if trace else None
        self.pace = is_on(environment, "NNHAL_PACE")
        self.cpu_name = environment.get("NNHAL_CPU_NAME") or CPU
        self.pins = pins_from_environment(environment)


def is_on(environment: Mapping[str, str], name: str) -> bool:
    value = environment.get(name, "").strip()
    try:
        return bool(value) and TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise BadInput(f"must be 1 or 0, not `{value}`", where=name) from None
