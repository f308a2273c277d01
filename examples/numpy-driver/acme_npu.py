"""A whole driver: float32 ADD, MUL and RELU."""

import numpy as np

import hal
from hal import FusedActivation, OperandType, OperationType

LIMITS = {
    FusedActivation.NONE: (-np.inf, np.inf),
    FusedActivation.RELU: (0, np.inf),
    FusedActivation.RELU1: (-1, 1),
    FusedActivation.RELU6: (0, 6),
}
KERNELS = {
    OperationType.ADD: lambda x, y, activation: np.clip(x + y, *LIMITS[activation]),
    OperationType.MUL: lambda x, y, activation: np.clip(x * y, *LIMITS[activation]),
    OperationType.RELU: lambda x: np.maximum(x, 0),
}


class AcmeNpu(hal.Driver):
    name = "acme-npu"

    def supports(self, op: hal.Operation) -> hal.Support:
        if op.type not in KERNELS:
            return hal.Unsupported("only ADD, MUL and RELU are implemented")
        if op.inputs[0].type is not OperandType.TENSOR_FLOAT32:
            return hal.Unsupported("only float32 is implemented")
        return hal.Supported()

    def prepare(self, model: hal.Model) -> hal.PreparedModel:
        return hal.interpret(model, KERNELS)
