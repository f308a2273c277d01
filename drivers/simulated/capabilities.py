"""What a simulated device tells Android's placement about its speed."""

import functools

import numpy as np

from drivers.simulated.spec import DeclaredCapabilities, Device, RelativeCost
from hal import Capabilities, ModelBuilder, OperandType, PaddingCode, Performance, Work
from hal.model import DTYPES

_PROBE_SIDE, _PROBE_CHANNELS, _PROBE_LAYERS = 56, 64, 8
_PROBE_TYPE_BY_BYTES = {1: OperandType.TENSOR_QUANT8_ASYMM, 2: OperandType.TENSOR_FLOAT16}
_PROBE_SCALE = 0.5
# As for a driver that declares nothing: better than the CPU, so that the device is used.
_WHEN_NEITHER_HAS_COSTS = 0.5


def declared_capabilities(declared: DeclaredCapabilities) -> Capabilities:
    def performance(cost: RelativeCost) -> Performance:
        return Performance(cost.exec_time, cost.power_usage)

    operands = {t: performance(declared.types.get(t, declared)) for t in OperandType}
    float32 = declared.types.get(OperandType.TENSOR_FLOAT32, declared)
    relaxed = performance(declared.relaxed or float32)
    return Capabilities(operands, relaxed, relaxed, performance(declared))


def derived_capabilities(device: Device, cpu: Device) -> Capabilities:
    """The device's time and energy beside the CPU's, on a small convolutional network."""

    @functools.cache
    def performance(probe_type: OperandType, *, relaxed: bool = False) -> Performance:
        work = _probe(probe_type)._replace(relaxed=relaxed)
        own_ns, cpu_ns = (each.latency.estimate(work).latency_ns for each in (device, cpu))
        time = max(own_ns, 1) / max(cpu_ns, 1) if own_ns or cpu_ns else _WHEN_NEITHER_HAS_COSTS
        if device.power and cpu.power and device.power.active and cpu.power.active:
            return Performance(time, time * device.power.active / cpu.power.active)
        return Performance(time, time)

    float32 = OperandType.TENSOR_FLOAT32
    operands = {
        t: performance(_PROBE_TYPE_BY_BYTES.get(DTYPES[t].itemsize, float32)) for t in OperandType
    }
    relaxed = performance(float32, relaxed=True)
    return Capabilities(operands, relaxed, relaxed, performance(float32))


@functools.cache
def _probe(operand_type: OperandType) -> Work:
    """A few convolutions in this type."""
    quantized = operand_type is OperandType.TENSOR_QUANT8_ASYMM
    scale = _PROBE_SCALE if quantized else 0.0
    builder = ModelBuilder()
    x = builder.input((1, _PROBE_SIDE, _PROBE_SIDE, _PROBE_CHANNELS), operand_type, scale=scale)
    zeros = np.zeros((_PROBE_CHANNELS, 3, 3, _PROBE_CHANNELS))
    for _ in range(_PROBE_LAYERS):
        weights = builder.constant(zeros, operand_type, scale=scale)
        if quantized:
            bias = builder.bias(np.zeros(_PROBE_CHANNELS), x, weights)
        else:
            bias = builder.constant(np.zeros(_PROBE_CHANNELS), operand_type)
        x = builder.conv_2d(x, weights, bias, PaddingCode.SAME, out_scale=scale or None)
    return Work.of(builder.build(x))
