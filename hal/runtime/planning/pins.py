"""Pinning operations to devices, in the manner of onert's `OP_BACKEND_*` variables."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from hal.errors import BadInput
from hal.io.files import errors_inside
from hal.model import Model
from hal.names import canonical
from hal.operations import Declaration, OperationKind, declaration_of, declarations
from hal.runtime.planning.selection import find_device
from hal.runtime.warning import warn

PREFIX = "OP_BACKEND_"
_ALL = "ALLOPS"
_MAP = "MAP"


class Pin(NamedTuple):
    device: str
    setting: str
    """The setting as the user would recognise it."""


def pins_from_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """The `OP_BACKEND_*` variables that are set, in the form that `pins=` takes."""
    return {
        name: value
        for name, value in sorted(environment.items())
        if name.startswith(PREFIX) and value.strip()
    }


def pin_variable(declaration: Declaration) -> str | None:
    """The environment variable that pins an operation; internal operations have none."""
    if declaration.kind is OperationKind.INTERNAL:
        return None
    return PREFIX + canonical(declaration.name).replace(".", "_")


def resolve_pins(
    model: Model, devices: Collection[str], settings: Mapping[Any, str]
) -> dict[int, Pin]:
    """The pinned operations by index. `ALLOPS` outranks an index, which outranks a type."""
    pins: dict[str | int | Declaration, Pin] = {}
    for target, device, setting in _entries(settings):
        if target == _ALL and device.lower() == "none":
            continue
        with errors_inside(setting):
            pins[target] = Pin(find_device(devices, device), setting)

    if everything := pins.pop(_ALL, None):
        if pins:
            hidden = ", ".join(pin.setting for pin in pins.values())
            warn(f"{everything.setting} overrides {hidden}")
        return dict.fromkeys(range(len(model.operations)), everything)

    for target, pin in pins.items():
        if isinstance(target, int) and target >= len(model.operations):
            warn(f"ignoring {pin.setting}: the model has {len(model.operations)} operations")
    resolved = {}
    for op in model.operations:
        targets = (op.origin, op.declaration, op.declaration.twin_of)
        if found := next((pins[target] for target in targets if target in pins), None):
            resolved[op.index] = found
    return resolved


def _entries(
    settings: Mapping[Any, str],
) -> Iterator[tuple[str | int | Declaration, str, str]]:
    """What each setting pins, to which device, and how the user wrote it."""
    by_variable = {pin_variable(d): d for d in declarations()} if settings else {}
    for key, value in settings.items():
        written = getattr(key, "name", str(key))
        name = canonical(written).removeprefix(PREFIX).replace(".", "_")
        device, setting = value.strip(), f"{written}={value.strip()}"
        if name == _MAP:
            yield from _map_entries(written, value)
        elif name == _ALL:
            yield _ALL, device, setting
        elif name.isdecimal():
            yield int(name), device, setting
        elif PREFIX + name in by_variable:
            yield by_variable[PREFIX + name], device, setting
        else:
            with errors_inside(setting):
                declaration_of(name)  # For an unknown name, this raises with a suggestion.
                raise BadInput("an internal operation cannot be pinned")


def _map_entries(variable: str, text: str) -> Iterator[tuple[int, str, str]]:
    for entry in filter(str.strip, text.split(";")):
        index, equals, device = (part.strip() for part in entry.partition("="))
        if not (equals and index.isdecimal()):
            raise BadInput(
                f"`{entry}` is not INDEX=DEVICE", where=variable, hint='write it as "0=cpu;3=gpu"'
            )
        yield int(index), device, f"{variable} {index}={device}"
