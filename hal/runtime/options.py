"""What a caller can ask of a compilation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from hal.enums import ExecutionPreference, Priority
from hal.errors import BadInput
from hal.files import StrPath
from hal.names import parse_enum

if TYPE_CHECKING:
    from hal.runtime.placement import PlacementPolicy

CPU = "cpu"
CACHE_TOKEN_BYTES = 32
MAX_RETRIES = 30


class FallbackMode(StrEnum):
    CPU = "cpu"
    NEXT = "next"
    NONE = "none"


class Recovery(StrEnum):
    AUTO = "auto"
    """Prepare again on a device that has restarted."""
    NEVER = "never"
    """As on Android: what a crash destroyed stays dead until the application compiles again."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to place a model and what to do when a device fails. Enums can be given by name."""

    devices: Sequence[str] | None = None
    placement: str | PlacementPolicy | None = None
    """`nnapi`, `order`, `fastest`, `energy`, `file.py:Class` or a policy object."""
    fallback: FallbackMode | str | None = None
    custom: str | None = None
    """An SNPE-style string such as `Runtime:DSP`, in place of `devices` and `fallback`."""
    pins: Mapping[Any, str] = field(default_factory=dict)
    """Devices by operation name, by operation index, or for `ALLOPS`."""
    relaxed: bool = False
    preference: ExecutionPreference = ExecutionPreference.FAST_SINGLE_ANSWER
    priority: Priority = Priority.MEDIUM
    recovery: Recovery = Recovery.AUTO
    retries: int = 0
    backoff_ns: int = 0
    """The wait before the first retry. It doubles with each further one."""
    watchdog_ns: int | None = None
    compile_timeout_ns: int | None = None
    cache_dir: StrPath | None = None
    cache_token: bytes | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            preference=parse_enum(ExecutionPreference, self.preference),
            priority=parse_enum(Priority, self.priority),
            recovery=parse_enum(Recovery, self.recovery),
            fallback=None if self.fallback is None else parse_enum(FallbackMode, self.fallback),
            devices=_device_list(self.devices),
        )
        if self.custom is not None and (self.devices is not None or self.fallback is not None):
            raise BadInput(
                "`custom` cannot be combined with `devices` or `fallback`",
                hint="to fall back to the CPU, add `CPUFallback:true` to the custom string",
            )
        for name in ("retries", "backoff_ns", "watchdog_ns", "compile_timeout_ns"):
            if (getattr(self, name) or 0) < 0:
                raise BadInput(f"`{name}` cannot be negative")
        if self.retries > MAX_RETRIES:
            raise BadInput(f"{self.retries} retries are over the limit of {MAX_RETRIES}")
        if (self.cache_dir is None) != (self.cache_token is None):
            raise BadInput("caching needs both `cache_dir` and `cache_token`")
        if self.cache_token is not None and len(self.cache_token) != CACHE_TOKEN_BYTES:
            raise BadInput(
                f"a cache token has {CACHE_TOKEN_BYTES} bytes, not {len(self.cache_token)}",
                hint="use the SHA-256 digest of something that identifies the model",
            )
        if self.compile_timeout_ns:
            self.require_one_device("a timeout")

    def require_one_device(self, feature: str) -> None:
        if self.custom is None and len(self.devices or ()) != 1:
            raise BadInput(f"{feature} needs a device list of exactly one device")


def _device_list(devices: Sequence[str] | None) -> tuple[str, ...] | None:
    if devices is None:
        return None
    given = devices.split(",") if isinstance(devices, str) else devices
    names = tuple(name.strip() for name in given if name.strip())
    if not names:
        raise BadInput("the device list is empty")
    return names
