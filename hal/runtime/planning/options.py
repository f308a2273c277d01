"""What a caller can ask of a compilation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

import numpy as np

from hal.enums import ExecutionPreference, Priority
from hal.errors import BadInput
from hal.io.files import StrPath
from hal.names import parse_enum, suggest
from hal.runtime.planning.placement import PlacementPolicy
from hal.runtime.planning.timetable import Executor

CACHE_TOKEN_BYTES = 32
MAX_RETRIES = 30


class FallbackMode(StrEnum):
    """What takes over from a device that fails."""

    CPU = "cpu"
    """The CPU, by Android's rules."""
    NEXT = "next"
    """The next device that can, until the preferred one is back."""
    NONE = "none"
    """Nothing: the request fails."""


class Recovery(StrEnum):
    """What becomes of a compilation whose device has lost its prepared models."""

    AUTO = "auto"
    """Prepare again on a device that has restarted."""
    NEVER = "never"
    """As on Android: what a crash destroyed stays dead until the application compiles again."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `Runtime.plan`, `explain`, `compile` and `run`.

    Enums can be given by name, and names in any letter case.
    """

    devices: Sequence[str] | None = None
    """Names in order of preference: `["dsp", "cpu"]` or `"dsp,cpu"`. By default, every device."""
    placement: str | PlacementPolicy | None = None
    """`nnapi`, `order`, `fastest`, `energy`, `file.py:Class` or a policy object."""
    fallback: FallbackMode | str | None = None
    """`cpu`, which is the default, `next` or `none`."""
    custom: str | None = None
    """An SNPE-style string such as `Runtime:DSP`, in place of `devices` and `fallback`."""
    pins: Mapping[Any, str] = field(default_factory=dict)
    """Devices by operation name, by operation index, or for `ALLOPS`."""
    relaxed: bool = False
    """Let devices compute float32 in float16, even if the model does not."""
    preference: ExecutionPreference = ExecutionPreference.FAST_SINGLE_ANSWER
    """Drivers are told it, and under `LOW_POWER` the `nnapi` placement compares power."""
    priority: Priority = Priority.MEDIUM
    """Drivers are told it."""
    recovery: Recovery = Recovery.AUTO
    retries: int = 0
    """How many more times a step is tried after a transient error, or on a busy device."""
    backoff_ns: int = 0
    """The wait before the first retry. It doubles with each further one."""
    watchdog_ns: int | None = None
    """A step that takes longer has hung. It replaces a simulated device's own watchdog."""
    compile_timeout_ns: int | None = None
    """The compilation's deadline, which needs a list of exactly one device."""
    cache_dir: StrPath | None = None
    """The folder of the compilation cache."""
    cache_token: bytes | None = None
    """32 bytes that stand for the model in the cache."""
    executor: Executor = Executor.SEQUENTIAL
    """Under `parallel`, independent steps run at once on different devices."""

    def __post_init__(self) -> None:
        vars(self).update(
            preference=parse_enum(ExecutionPreference, self.preference),
            priority=parse_enum(Priority, self.priority),
            recovery=parse_enum(Recovery, self.recovery),
            executor=parse_enum(Executor, self.executor),
            fallback=None if self.fallback is None else parse_enum(FallbackMode, self.fallback),
            devices=_device_list(self.devices),
        )
        for name in ("retries", "backoff_ns", "watchdog_ns", "compile_timeout_ns"):
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = _whole_number(name, value)
        if self.custom is not None and (self.devices is not None or self.fallback is not None):
            raise BadInput(
                "`custom` cannot be combined with `devices` or `fallback`",
                hint="to fall back to the CPU, add `CPUFallback:true` to the custom string",
            )
        if self.retries > MAX_RETRIES:
            raise BadInput(f"{self.retries} retries are over the limit of {MAX_RETRIES}")
        if (self.cache_dir is None) != (self.cache_token is None):
            raise BadInput("caching needs both `cache_dir` and `cache_token`")
        if self.cache_token is not None and not _is_token(self.cache_token):
            raise BadInput(
                f"a cache token is {CACHE_TOKEN_BYTES} bytes",
                hint="use the SHA-256 digest of something that identifies the model",
            )
        if self.compile_timeout_ns:
            require_one_device(self, "a timeout")


def options_from(keywords: Mapping[str, Any]) -> Options:
    known = [option.name for option in fields(Options)]
    for name in keywords:
        if name not in known:
            raise BadInput(f"unknown option `{name}`", hint=suggest(name, known))
    return Options(**keywords)


def require_one_device(options: Options, feature: str) -> None:
    """Android has deadlines and timing only in a compilation for one device."""
    if options.custom is None and len(options.devices or ()) != 1:
        raise BadInput(f"{feature} needs a device list of exactly one device")


def _device_list(devices: Sequence[str] | None) -> tuple[str, ...] | None:
    if devices is None:
        return None
    given = devices.split(",") if isinstance(devices, str) else devices
    if not isinstance(given, Sequence) or not all(isinstance(name, str) for name in given):
        raise BadInput("`devices` should be a list of names", hint='write `["dsp", "cpu"]`')
    names = tuple(name.strip() for name in given if name.strip())
    if not names:
        raise BadInput("the device list is empty")
    return names


def _whole_number(name: str, value: object) -> int:
    """`2e9` will do, but `0.5` is refused: it was probably meant in seconds."""
    if not (isinstance(value, int | float | np.number) and float(value).is_integer()):
        raise BadInput(f"`{name}` should be a whole number, not {value!r}")
    if value < 0:
        raise BadInput(f"`{name}` cannot be negative")
    return int(value)


def _is_token(token: object) -> bool:
    return isinstance(token, bytes | bytearray) and len(token) == CACHE_TOKEN_BYTES
