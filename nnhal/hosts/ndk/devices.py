"""`ANeuralNetworksDevice`, which is the runtime's own."""

import ctypes
from collections.abc import Sequence

from hal import BadInput
from hal.enums import CPU
from hal.runtime.device import GuardedDriver
from nnhal.hosts import current_session
from nnhal.hosts.ndk.abi import item_at

WAITING_HINT = "sleeping does not move virtual time; Device_wait and NNHAL_advanceClock do"

_strings: dict[str, ctypes.Array[ctypes.c_char]] = {}


def device_at(index: int) -> GuardedDriver:
    return item_at("device", index, list(current_session().devices.values()))


def name_of(device: GuardedDriver) -> int:
    cpu_name = current_session().settings.cpu_name
    return lasting_string(cpu_name if device.name == CPU else device.name)


def distinct_names(devices: Sequence[GuardedDriver]) -> list[str]:
    if not devices:
        raise BadInput("the device list is empty")
    if len(set(devices)) != len(devices):
        raise BadInput("the device list has a device twice")
    return [device.name for device in devices]


def lasting_string(text: str) -> int:
    """The address of a C string that lasts as long as the process."""
    encoded = ctypes.create_string_buffer(text.encode(errors="surrogateescape"))
    return ctypes.addressof(_strings.setdefault(text, encoded))
