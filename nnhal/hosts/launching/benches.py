"""Checking what a user asks for, before any command runs."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from drivers.loading import Faults
from drivers.simulated.spec import Fault, Source
from hal import BadInput
from hal.io.files import errors_inside
from hal.io.yaml_files import find_file
from hal.runtime.planning import find_device
from nnhal.hosts.bench import Bench
from nnhal.hosts.ndk.build import LIBRARY as NDK_LIBRARY


def bench_for(
    platform: Source,
    *,
    faults: Faults = (),
    delegates: Mapping[str, str] | None = None,
    providers: Mapping[str, str] | None = None,
    **switches: Any,
) -> Bench:
    """A bench that means the same in any process and from any folder."""
    if not isinstance(platform, Mapping):
        platform = str(find_file(platform, "platform").absolute())
    bench = Bench(platform=platform, faults=faults, **switches)  # type: ignore[arg-type]
    with bench.load() as runtime:
        devices = list(runtime.devices)

    def checked(names: Mapping[str, str] | None, kind: str) -> dict[str, str]:
        with errors_inside(kind):
            return {name: find_device(devices, device) for name, device in (names or {}).items()}

    return replace(
        bench,
        faults=[_as_written(fault) for fault in faults],
        delegates={_file_name(k): v for k, v in checked(delegates, "delegate").items()},
        providers={_provider_name(k): v for k, v in checked(providers, "provider").items()},
    )


def _as_written(fault: Fault | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(fault, Fault):
        return fault.model_dump(mode="json", exclude_defaults=True)
    return fault


def _file_name(library: str) -> str:
    """A library is recognised in whatever folder the application looks."""
    name = PurePath(library).name
    if name in ("", "..", NDK_LIBRARY):
        raise BadInput(f"`{library}` cannot be a delegate's library")
    return name


def _provider_name(name: str) -> str:
    if name.split() != [name] or name == "CPUExecutionProvider":
        raise BadInput(f"`{name}` cannot be the provider that a device stands for")
    return name
