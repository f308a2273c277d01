"""A driver for signed 8-bit FULLY_CONNECTED and RELU, whose kernels are C."""

import numpy as np

import hal
from acme_dsp import library
from hal import FusedActivation, OperandType, OperationType

LIMITS = {
    FusedActivation.NONE: (-np.inf, np.inf),
    FusedActivation.RELU: (0, np.inf),
    FusedActivation.RELU1: (-1, 1),
    FusedActivation.RELU6: (0, 6),
}


def configure_relu(op, arithmetic):
    def run(x):
        out = np.empty(x.shape, np.int8)
        library.relu(np.ascontiguousarray(x), op.output.zero_point, x.size, out)
        return out

    return run


def configure_fully_connected(op, arithmetic):
    """Pack the weights and work out the scaling once. `run` is all that an execution does."""
    args, output = op.args, op.output
    weights = np.ascontiguousarray(args.weights.data, np.int16) - args.weights.zero_point
    bias = np.ascontiguousarray(args.bias.data)
    units, depth = weights.shape
    limits = np.round(np.array(LIMITS[args.activation]) / output.scale) + output.zero_point
    requantization = library.Requantization(
        args.x.scale * args.weights.scale / output.scale,
        output.zero_point,
        *np.clip(limits, -128, 127).astype(int),
    )

    def run(x):
        # An application's array can be in any memory order, and each call needs its own output.
        x, rows = np.ascontiguousarray(x), x.size // depth
        out = np.empty((rows, units), np.int8)
        library.fully_connected(
            x, args.x.zero_point, weights, bias, rows, units, depth, requantization, out
        )
        return out

    return run


KERNELS = {
    OperationType.RELU: hal.Configurable(configure_relu),
    OperationType.FULLY_CONNECTED: hal.Configurable(configure_fully_connected),
}


class AcmeDsp(hal.Driver):
    name = "acme-dsp"
    runtime = "DSP"

    def supports(self, op: hal.Operation) -> hal.Support:
        if op.type not in KERNELS:
            return hal.Unsupported("only FULLY_CONNECTED and RELU are implemented")
        x, *parameters = op.inputs
        if x.type is not OperandType.TENSOR_QUANT8_ASYMM_SIGNED:
            return hal.Unsupported("only signed 8-bit tensors are implemented")
        if any(operand.value is None for operand in parameters):
            return hal.Unsupported("the weights, bias and activation must be constants")
        return hal.Supported()

    def prepare(self, model: hal.Model) -> hal.PreparedModel:
        return hal.interpret(model, KERNELS)
