"""Loading drivers and platforms by the names that users give for them."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from drivers.command import COMMAND_KEY, CommandDriver
from drivers.isolated import ChildDriver, NamedCode
from drivers.simulated.driver import SimulatedDriver
from drivers.simulated.hardware import share_chip
from drivers.simulated.runtime import SimulatedRuntime
from drivers.simulated.spec import (
    DEFAULT_PLATFORM,
    Device,
    Fault,
    Platform,
    Source,
    only_platform,
    open_document,
    over_platform,
    with_devices,
)
from hal import BadInput, Driver, HalWarning
from hal.enums import CPU
from hal.io.document import Document
from hal.io.files import errors_inside
from hal.io.yaml_files import shipped
from hal.names import suggest
from hal.plugins import create_instance, load_module, names_class
from hal.runtime.planning import find_device

ENTRY_POINT_GROUP = "nnhal.drivers"

_LITERT = "drivers.litert.driver:LiteRtDriver"
_LITERT_DELEGATE = "litert:"
_LITERT_KERNELS = {
    "litert": "optimized",
    "litert-reference": "reference",
    "litert-xnnpack": "xnnpack",
}
_ONNX_RUNTIME = "onnxruntime"
_ONNX_RUNTIME_DRIVER = "drivers.onnxruntime.driver:OnnxRuntimeDriver"
_LIBRARY = re.compile(r"[/\\]|\.(so|dylib|dll)\b")
_ALLOW_CODE = "if you trust the file, pass `--allow-code`, or `allow_code=True` in Python"
_BUILT_IN = (*_LITERT_KERNELS, _ONNX_RUNTIME)

Faults = Iterable[Fault | Mapping[str, Any]]
"""Each as in a file's `faults`: `{"kind": "crash", "at": "2 s"}`."""


class CodeNotAllowed(BadInput):
    """A file names code, and the user has not said that it may."""


def load_driver(
    spec: Source | Driver, *, faults: Faults = (), seed: int = 0, allow_code: bool = False
) -> Driver:
    """A shipped device, a device file, `litert`, an entry point, `module:Class` or `file.py:Class`.

    `onnxruntime` and a command driver's file are named so too.
    `spec` may also be a driver, or a mapping with a device file's keys. `faults` are as in a
    platform file, such as `[{"kind": "error", "call": "prepare"}]`; with any, a driver that is not
    simulated is wrapped in a `SimulatedDriver`. `seed` is for noise and random faults.
    `allow_code` lets a device file name Python code.
    """
    scripted = [Document.of(fault, "faults").validate(Fault) for fault in _listed(faults)]
    if isinstance(spec, str) and _names_code(spec):
        spec = _create_driver(spec, Path(), {})
    if isinstance(spec, Driver):
        return _with_faults(spec, scripted, seed)
    document = open_document(spec, "device")
    if COMMAND_KEY in document.entries:
        _permit_commands(document, allow_code)
        return _with_faults(CommandDriver(document), scripted, seed)
    device = document.validate(Device)
    name = device.name or (document.file.stem if document.file else "device")
    _check_aim(scripted, name)
    return SimulatedDriver(
        name,
        device,
        compute=_computing_driver(device, document, allow_code),
        cpu=read_device(CPU),
        faults=scripted,
        seed=seed,
    )


class IsolatedDriver(ChildDriver):
    """Runs a driver in a child process, one call at a time.

    `spec` is what `load_driver` takes, or a picklable function that makes a driver. A crash raises
    `DeadObject`. A call that outlasts `timeout_s`, its deadline or its watchdog raises `Hung`.
    Either way the prepared models are lost, and the next call starts a new child. What the driver
    prints goes to stderr.
    """

    def __init__(
        self,
        spec: Source | Driver | Callable[[], Driver],
        *,
        timeout_s: float = 60,
        allow_code: bool = False,
    ) -> None:
        if isinstance(spec, Driver) or not callable(spec):
            spec = partial(load_driver, spec, allow_code=allow_code)
        super().__init__(spec, NamedCode(partial(_named_module, spec)), timeout_s=timeout_s)


def load_platform(
    platform: Source = DEFAULT_PLATFORM,
    *,
    faults: Faults = (),
    seed: int | None = None,
    allow_code: bool = False,
) -> SimulatedRuntime:
    """A runtime on the devices of a shipped platform, a platform file or a scenario.

    `platform` may also be a mapping with such a file's keys. `faults` are added to its own, and
    written as there: `[{"device": "dsp", "kind": "crash", "at": "2 s"}]`. `seed` replaces its seed
    of noise and random faults. `allow_code` lets a file name Python code.
    """
    document = platform_document(platform)
    scripted = document.entries.get("faults", Document([]))
    if isinstance(scripted.value, list):
        added = [*scripted.value, *(Document.of(fault) for fault in _listed(faults))]
        document = document.with_value(["faults"], Document(added, scripted.place))
    if seed is not None:
        document = document.with_value(["seed"], Document(seed))
    settings = document.validate(Platform)
    return SimulatedRuntime(platform_drivers(settings, document, allow_code=allow_code))


def platform_document(platform: Source) -> Document:
    return with_devices(over_platform(only_platform(open_document(platform, "platform"))))


def warn_of_unfired_faults(runtime: SimulatedRuntime) -> None:
    """Warn of each scripted fault that has had no effect, as the test then proves less."""
    for driver in runtime.devices.values():
        for message in driver.complaints():
            warnings.warn(message, HalWarning, stacklevel=2)


def is_command_file(spec: str) -> bool:
    return not _names_code(spec) and COMMAND_KEY in open_document(spec, "device").entries


def read_device(source: Source) -> Device:
    """The settings of a shipped device or a device file."""
    return open_document(source, "device").validate(Device)


def platform_drivers(
    platform: Platform, document: Document, *, allow_code: bool
) -> list[SimulatedDriver]:
    """New drivers for the platform that was read from `document`."""
    drivers = [
        SimulatedDriver(
            name,
            device,
            compute=_computing_driver(device, document.nearest(("devices", name)), allow_code),
            cpu=platform.devices[CPU],
            faults=platform.faults_of(name),
            seed=platform.seed,
        )
        for name, device in platform.devices.items()
    ]
    share_chip(platform, {driver.name: driver.hardware for driver in drivers})
    return drivers


def permit_code(mention: Document, allow_code: bool) -> None:
    """Refuse the code that a file names, unless the user has allowed it."""
    if mention.file and not allow_code:
        raise CodeNotAllowed(
            f"`{mention.value}` is code, which a file cannot run unasked",
            where=mention.place,
            hint=_ALLOW_CODE,
        )


def _permit_commands(document: Document, allow_code: bool) -> None:
    commands = document.entries[COMMAND_KEY]
    if commands.files() and not allow_code:
        raise CodeNotAllowed(
            "these are programs, which a file cannot run unasked",
            where=document.where((COMMAND_KEY,)),
            hint=_ALLOW_CODE,
        )


def _with_faults(driver: Driver, faults: Sequence[Fault], seed: int) -> Driver:
    if not faults:
        return driver
    _check_aim(faults, driver.name)
    return SimulatedDriver(driver.name, Device(), compute=driver, faults=faults, seed=seed)


def _listed(faults: Faults) -> Faults:
    if isinstance(faults, Mapping | Fault | str):
        hint = 'write `faults=[{"device": "dsp", "kind": "crash"}]`'
        raise BadInput("`faults` should be a list", hint=hint)
    return faults


def _check_aim(faults: Iterable[Fault], device: str) -> None:
    """A fault on a lone driver need not name it, but must not name another."""
    for fault in faults:
        with errors_inside("faults"):
            find_device([device], fault.device or device)


def _computing_driver(device: Device, document: Document, allow_code: bool) -> Driver | None:
    if device.compute.driver in (None, CPU):
        return None
    mention = document.nearest(("compute", "driver"))
    if device.compute.driver not in _BUILT_IN or device.compute.options:
        permit_code(mention, allow_code)
    create = partial(_create_driver, mention.value, mention.folder, device.compute.options)
    with errors_inside(mention.place or "compute.driver"):
        if not device.compute.isolated:
            return create()
        return IsolatedDriver(create, timeout_s=device.compute.timeout / 1e9)


def _named_module(create: Callable[[], Driver]) -> ModuleType | None:
    """Import the module that has the driver's class, or the function that makes it."""
    if not isinstance(create, partial):
        return inspect.getmodule(create)
    if create.func not in (load_driver, _create_driver):
        return inspect.getmodule(create.func)
    spec, folder = create.args[0], create.args[1] if create.args[1:] else Path()
    if isinstance(spec, Driver):
        return inspect.getmodule(spec)
    if not (isinstance(spec, str) and (create.func is _create_driver or _names_code(spec))):
        mention = open_document(spec, "device").nearest(("compute", "driver"))
        spec, folder = str(mention.value), mention.folder
    spec = _entry_points().get(spec, spec)
    is_class = names_class(spec) and not spec.startswith((_LITERT_DELEGATE, f"{_ONNX_RUNTIME}:"))
    return load_module(spec.rpartition(":")[0], folder) if is_class else None


def _entry_points() -> dict[str, str]:
    return {entry.name: entry.value for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def _names_code(spec: str) -> bool:
    if spec.lower() in shipped("device") or _is_yaml(spec):
        return False
    return spec.endswith(".py") or not Path(spec).is_file()


def _is_yaml(spec: str) -> bool:
    return Path(spec).suffix.lower() in (".yaml", ".yml")


def _create_driver(spec: str, folder: Path, options: Mapping[str, Any]) -> Driver:
    if _is_yaml(spec):
        if options:
            raise BadInput("a command driver takes no `options`", where=spec)
        return CommandDriver(open_document(folder / spec, "device"))
    if spec in _LITERT_KERNELS:
        spec, options = _LITERT, {"kernels": _LITERT_KERNELS[spec], **options}
    elif spec.startswith(_LITERT_DELEGATE):
        library = folder / spec.removeprefix(_LITERT_DELEGATE)
        spec, options = _LITERT, {"delegate": library, **options}
    elif spec.partition(":")[0] == _ONNX_RUNTIME:
        spec, options = _ONNX_RUNTIME_DRIVER, _onnx_runtime_options(spec, folder, options)
    elif not names_class(spec) and not spec.endswith(".py"):
        installed = _entry_points()
        if spec not in installed:
            hint = suggest(spec, [*shipped("device"), *_BUILT_IN, *installed])
            fallback = "name a shipped device, a device file, `module:Class` or `file.py:Class`"
            raise BadInput(f"unknown driver `{spec}`", hint=hint or fallback)
        spec = installed[spec]
    driver = create_instance(spec, folder, **options)
    if not isinstance(driver, Driver):
        raise BadInput("is not a driver", where=spec, hint="derive it from `hal.Driver`")
    if not isinstance(getattr(driver, "name", None), str):
        raise BadInput("the driver has no name", where=spec, hint='add `name = "acme-npu"`')
    return driver


def _onnx_runtime_options(spec: str, folder: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """After `onnxruntime:` comes a provider's name or a plug-in's path."""
    choice = spec.partition(":")[2]
    merged = {"library" if _LIBRARY.search(choice) else "provider": choice or None, **options}
    if merged.get("library"):
        merged["library"] = folder / merged["library"]
    return merged
