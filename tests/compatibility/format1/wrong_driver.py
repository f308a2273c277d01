import numpy as np

from hal import Driver, OperandType, OperationType, Supported, Unsupported, interpret


class WrongRelu(Driver):
    name = "wrong-relu"

    def supports(self, op):
        if op.type is OperationType.RELU and op.inputs[0].type is OperandType.TENSOR_FLOAT32:
            return Supported()
        return Unsupported("only float32 RELU is implemented")

    def prepare(self, model):
        return interpret(model, {OperationType.RELU: np.abs})
