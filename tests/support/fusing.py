"""A driver that takes only fused operations, with each one's formula as its kernel."""

import numpy as np
from scipy.special import erf, expit

import hal


def rms_norm(x, scale, epsilon):
    x = x.astype(np.float64)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * (1 if scale is None else scale)


def layer_norm(x, scale, bias, epsilon):
    centred = x - x.mean(-1, keepdims=True, dtype=np.float64)
    return rms_norm(centred, scale, epsilon) + (0 if bias is None else bias)


def gelu(x, approximate):
    x = x.astype(np.float64)
    gate = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)) if approximate else erf(x / 2**0.5)
    return x * (1 + gate) / 2


def attention(query, key, value, masks, condition, muted, scale, *options):
    key_transposed, value_transposed, scores_shape, fill, fill_where, nan_to_zero = options
    product = scale * (query.astype(np.float64) @ (key if key_transposed else key.mT))
    scores = product.reshape(scores_shape or product.shape)
    if condition is not None:
        scores = np.where(condition == fill_where, fill, scores)
    scores = sum(masks, scores)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    shares /= shares.sum(-1, keepdims=True)
    shares = np.nan_to_num(shares) if nan_to_zero else shares
    shares = shares if muted is None else np.where(muted, 0, shares)
    return shares.reshape(product.shape) @ (value.mT if value_transposed else value)


KERNELS = {
    "nnhal.LAYER_NORM": layer_norm,
    "nnhal.RMS_NORM": rms_norm,
    "litert.GELU": gelu,
    "nnhal.SILU": lambda x: x * expit(x),
    "nnhal.ATTENTION": attention,
}


class Fusing(hal.Driver):
    def __init__(self, name="fusing", kernels=KERNELS, fails=False):
        self.name, self.kernels, self.fails = name, kernels, fails
        self.fused_operations = [each for each in kernels if each in KERNELS]
        self.given = []

    def supports(self, op):
        if op.type.name in self.kernels and op.output.type is hal.OperandType.TENSOR_FLOAT32:
            return hal.Supported()
        return hal.Unsupported("it has no kernel")

    def prepare(self, model):
        self.given += [op.type.name for op in model.operations]
        if self.fails:
            raise hal.DeviceError("it cannot compile")
        return hal.interpret(model, self.kernels)

    def estimate(self, work):
        return hal.Estimate(dispatch_ns=10, operations_ns=(1,) * len(work.operations))
