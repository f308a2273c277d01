"""Finding an execution provider: in ONNX Runtime itself, in a plug-in's package or in a library."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from hal import BadInput, DeviceType
from hal.io.files import StrPath

CPU_PROVIDER = "CPUExecutionProvider"

_SUFFIX = "ExecutionProvider"
_PLUGIN_PACKAGE = "onnxruntime_ep_"
_DEVICE_TYPES = {"CPU": DeviceType.CPU, "GPU": DeviceType.GPU}


class Provider(NamedTuple):
    name: str
    device: Any = None
    """A plug-in is chosen by one of its devices, and any other provider by its name."""

    @property
    def short_name(self) -> str:
        return _shortened(self.name)

    @property
    def type(self) -> DeviceType:
        if self.device is None:
            return DeviceType.CPU if self.name == CPU_PROVIDER else DeviceType.ACCELERATOR
        return _DEVICE_TYPES.get(self.device.device.type.name, DeviceType.ACCELERATOR)

    def chosen_in(self, settings: Any, options: Mapping[str, str]) -> list[Any] | None:
        """The `providers` of a session with these settings."""
        if self.device is None:
            return [(self.name, dict(options))]
        settings.add_provider_for_devices([self.device], dict(options))
        return None


def onnxruntime() -> ModuleType:
    """ONNX Runtime, which is an optional dependency."""
    try:
        return importlib.import_module("onnxruntime")
    except ImportError as error:
        raise BadInput(
            "the ONNX Runtime driver needs the onnxruntime package",
            hint="run `pip install onnxruntime`",
        ) from error


def find_provider(name: str | None, library: StrPath | None, device: str | None) -> Provider:
    """`name` may be in any letter case, and lack `ExecutionProvider`."""
    if library is None and name is not None:
        library = _packaged_library(_shortened(name))
    if library is not None:
        return _plugin(_devices_of(Path(library).resolve()), name, device, library)
    if device is not None:
        raise BadInput("only a plug-in has a `device`", hint="use the provider's own options")
    available: list[str] = onnxruntime().get_available_providers()
    for each in available:
        if _shortened(each) == _shortened(name or CPU_PROVIDER):
            return Provider(each)
    raise BadInput(
        f"this ONNX Runtime has no provider `{name}`",
        hint=f"it has {', '.join(available)}; for a plug-in, write `onnxruntime:./LIBRARY.so`",
    )


def _shortened(name: str) -> str:
    return name.strip().lower().replace(_SUFFIX.lower(), "")


def _packaged_library(short_name: str) -> str | None:
    """Plug-ins are published as packages such as `onnxruntime-ep-openvino`."""
    package = _PLUGIN_PACKAGE + short_name.partition(".")[0]
    is_built_in = short_name in _built_in()
    if is_built_in or not package.isidentifier() or find_spec(package) is None:
        return None
    return str(importlib.import_module(package).get_library_path())


@functools.cache
def _built_in() -> set[str]:
    """Asked before any plug-in is registered, which would add its own."""
    return set(map(_shortened, onnxruntime().get_available_providers()))


@functools.cache
def _devices_of(library: Path) -> list[Any]:
    """A process registers a library once."""
    runtime = onnxruntime()
    if not library.is_file():
        raise BadInput("there is no such library", where=library)
    if not hasattr(runtime, "get_ep_devices"):
        raise BadInput("a plug-in needs ONNX Runtime 1.23 or later", where=library)
    _built_in()
    # Each call makes new objects, and new devices come last.
    earlier = len(runtime.get_ep_devices())
    try:
        runtime.register_execution_provider_library(library.stem, str(library))
    except Exception as error:
        raise BadInput(f"cannot load the plug-in: {one_line(error)}", where=library) from error
    return list(runtime.get_ep_devices()[earlier:])


def _plugin(
    devices: Sequence[Any], name: str | None, kind: str | None, library: StrPath
) -> Provider:
    for device in devices:
        is_named = name is None or _shortened(device.ep_name) == _shortened(name)
        if is_named and (kind is None or device.device.type.name == kind.upper()):
            return Provider(device.ep_name, device)
    offered = ", ".join(f"{each.ep_name} on the {each.device.type.name}" for each in devices)
    raise BadInput(
        f"the plug-in finds no {'such ' if devices else ''}device on this machine",
        where=library,
        hint=f"it has {offered}" if devices else None,
    )


def one_line(error: Exception) -> str:
    """ONNX Runtime's message, without the code that it starts with."""
    message = " ".join(str(error).split())
    return message.split(" : ", 3)[-1] if message.startswith("[ONNXRuntimeError]") else message
