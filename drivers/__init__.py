"""Implementations of the HAL's driver contract, and the kit that tests any of them."""

from drivers.cpu.driver import CpuDriver
from drivers.cpu.registry import kernel
from drivers.helpers import activation_range, explicit_padding, multiplier_and_shift
from drivers.litert.driver import LiteRtDriver
from drivers.loading import IsolatedDriver, load_driver, load_platform
from drivers.models import load_model
from drivers.onnxruntime.driver import OnnxRuntimeDriver
from drivers.simulated.driver import SimulatedDriver
from drivers.simulated.runtime import SimulatedRuntime
from drivers.simulated.spec import Fault, FaultKind
from drivers.zoo import zoo_names

__all__ = [
    "CpuDriver",
    "Fault",
    "FaultKind",
    "IsolatedDriver",
    "LiteRtDriver",
    "OnnxRuntimeDriver",
    "SimulatedDriver",
    "SimulatedRuntime",
    "activation_range",
    "explicit_padding",
    "kernel",
    "load_driver",
    "load_model",
    "load_platform",
    "multiplier_and_shift",
    "zoo_names",
]
