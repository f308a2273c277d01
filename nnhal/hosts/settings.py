"""The environment variables that configure the session."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from drivers.simulated.spec import DEFAULT_PLATFORM
from hal import BadInput
from hal.enums import CPU
from hal.runtime.planning import pins_from_environment
from nnhal.hosts.bench import Bench

RUN_VARIABLE = "NNHAL_RUN"


class Settings:
    def __init__(self, environment: Mapping[str, str]) -> None:
        trace = environment.get("NNHAL_TRACE")
        # The program may change its directory before it exits.
        self.trace = Path(trace).absolute() if trace else None
        self.pace = is_on(environment, "NNHAL_PACE")
        self.cpu_name = environment.get("NNHAL_CPU_NAME") or CPU
        self.pins = pins_from_environment(environment)
        folder = environment.get(RUN_VARIABLE)
        self.folder = Path(folder) if folder else None
        """Where `nnhal exec` keeps its bench and its journal."""
        if self.folder:
            self.bench = Bench.read(self.folder)
        else:
            self.bench = Bench(
                platform=environment.get("NNHAL_PLATFORM") or DEFAULT_PLATFORM,
                allow_code=is_on(environment, "NNHAL_ALLOW_CODE"),
            )


def is_on(environment: Mapping[str, str], name: str) -> bool:
    value = environment.get(name, "").strip()
    try:
        return bool(value) and TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise BadInput(f"must be 1 or 0, not `{value}`", where=name) from None
