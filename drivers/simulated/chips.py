"""What results say of the real chips that their devices stand for."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping

from drivers.simulated.runtime import SimulatedRuntime
from drivers.simulated.spec import Device, open_document
from hal import HalWarning, Plan, Work

_RELEASED_NPU, _NEWER_NPU, NEWER_PLATFORM = "npu", "galaxy-s24-npu", "galaxy-s24"


def chips_of(devices: Mapping[str, Device], names: Iterable[str]) -> dict[str, str]:
    """The chip of each of the named devices that stands for one."""
    return {name: chip for name in names if (chip := devices[name].latency.chip)}


def chips_in(runtime: SimulatedRuntime, names: Iterable[str]) -> dict[str, str]:
    return chips_of({name: driver.device for name, driver in runtime.devices.items()}, names)


def chip_lines(chips: Mapping[str, str]) -> list[str]:
    return [f"{name} stands for the {chip}." for name, chip in chips.items()]


def overflow_warning(device: str) -> str:
    return (
        f"{device} computed in float16, and gave NaN or infinity; "
        "a value such as an attention mask's may be over 65,504"
    )


def warn_of_free_decoding(name: str, device: Device) -> None:
    latency = device.latency
    if latency.rates and not (latency.weight_bandwidth or latency.memory_bandwidth):
        message = (
            f"{name} has no `weight_bandwidth`, so decoding is costed by its arithmetic alone; "
            "on a real device, reading the weights takes far longer"
        )
        warnings.warn(message, HalWarning, stacklevel=2)


def is_missing_operation(reason: str) -> bool:
    return reason.endswith(("not implemented", "outside NNAPI"))


def is_released_npu(device: Device) -> bool:
    """`npu` keeps the short list of operations that it was released with; its chip takes more."""
    if not device.latency.chip:
        return False
    released = _shipped(_RELEASED_NPU)
    return (device.latency.chip, device.supports) == (released.latency.chip, released.supports)


def platform_hints(runtime: SimulatedRuntime, plan: Plan) -> list[str]:
    for name, reasons in plan.refusals.items():
        device = runtime.devices[name].device
        if not (any(map(is_missing_operation, reasons.values())) and is_released_npu(device)):
            continue
        work = Work.of(plan.model)._replace(relaxed=True)
        declined = {op for op, _ in device.supports.refusals(work)}
        if taken := declined - {op for op, _ in _shipped(_NEWER_NPU).supports.refusals(work)}:
            flags = NEWER_PLATFORM + ("" if plan.model.relaxed else " --relaxed")
            return [
                f"The real chip takes {len(taken)} of the operations that {name} declines here: "
                f"try `--platform {flags}`."
            ]
    return []


def _shipped(name: str) -> Device:
    return open_document(name, "device").validate(Device)
