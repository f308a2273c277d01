"""Drivers that the kit is tried on: the reference kernels, with some of them replaced."""

import math
from dataclasses import replace

import numpy as np

from drivers import CpuDriver
from drivers.cpu.registry import reference_kernels
from drivers.kit.cases import real_results, stored_values
from hal import Configurable, Driver, PreparedModel, Unsupported, declaration_of, interpret
from hal.operations.checking import Arguments


class Altered(Driver):
    """`change(op, reference)` is the kernel of `operations`, and `reference(op)` the right one."""

    name = "altered"

    def __init__(self, operations, change):
        self._types = [declaration_of(name).type for name in operations.split()]
        self._change = change

    def supports(self, op):
        return CpuDriver().supports(op)

    def prepare(self, model):
        def configure(op, arithmetic):
            def reference(changed):
                return reference_kernels()[changed.type].configure(changed, arithmetic)

            return self._change(op, reference)

        changed = dict.fromkeys(self._types, Configurable(configure))
        return interpret(model, {**reference_kernels(), **changed})


def with_args(op, **changes):
    """The operation as a kernel sees it that misreads some arguments."""
    return replace(op, args=Arguments(**vars(op.args) | changes))


def with_output(op, **changes):
    return replace(op, outputs=(op.output.evolved(**changes), *op.outputs[1:]))


class Function(PreparedModel):
    def __init__(self, function):
        self._function = function

    def execute(self, inputs):
        return self._function(inputs)


class RoundsOnce(Driver):
    """Computes a quantised graph in floats, and rounds only its outputs, with `rounding`."""

    name = "rounds-once"

    def __init__(self, operations, rounding=np.rint):
        self._names = operations.split()
        self._rounding = rounding

    def supports(self, op):
        if op.type.name in self._names and op.output.is_quantized:
            return CpuDriver().supports(op)
        return Unsupported("not one of its quantised operations")

    def prepare(self, model):
        def stored(operand, real):
            rounded = self._rounding(real.astype(np.float64) / operand.scale) * operand.scale
            return stored_values(rounded, operand.type, (operand.scale, operand.zero_point))

        def run(inputs):
            values = dict(zip(model.inputs, inputs, strict=True))
            for op in model.operations:
                part = model.extract([op.index])
                results = real_results(part.model, [values[o] for o in part.inputs])
                values |= {o: stored(o, r) for o, r in zip(part.outputs, results, strict=True)}
            return [values[operand] for operand in model.outputs]

        return Function(run)


def sums_one_by_one(op, reference):
    """FULLY_CONNECTED with a running sum in the tensors' own precision."""
    if op.output.is_quantized:
        return reference(op)
    weights, bias = op.args.weights.data, op.args.bias.data
    low, high = [(-math.inf, math.inf), (0, math.inf), (-1, 1), (0, 6)][op.args.activation]

    def run(x):
        products = x.reshape(-1, 1, weights.shape[1]) * weights
        return np.clip(np.cumsum(products[..., ::-1], axis=-1)[..., -1] + bias, low, high)

    return run


class Narrow(CpuDriver):
    """Takes only signed 8-bit tensors in a few operations, and only in their plainest forms."""

    name = "narrow"

    def supports(self, op):
        if op.type.name not in ("CONV_2D", "ADD", "MAX_POOL_2D") or op.output.dtype != np.int8:
            return Unsupported("only signed 8-bit CONV_2D, ADD and MAX_POOL_2D")
        if getattr(op.args, "layout", 0) or getattr(op.args, "dilation", (1, 1)) != (1, 1):
            return Unsupported("only NHWC, without dilation")
        return super().supports(op)


class Idle(CpuDriver):
    name = "idle"

    def supports(self, op):
        return Unsupported("nothing is implemented yet")
