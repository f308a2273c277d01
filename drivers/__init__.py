"""Implementations of the HAL's driver contract, and the kit that tests any of them."""

from drivers.cpu.driver import CpuDriver
from drivers.cpu.registry import kernel

__all__ = ["CpuDriver", "kernel"]
