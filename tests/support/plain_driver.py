"""Drivers written from the operations' definitions, which share no code with our kernels."""

import math
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hal import Driver, Layout, Operand, PaddingCode, PreparedModel, Supported, Unsupported

LIMITS = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)]


def real(operand, stored):
    values = stored.astype(np.float64)
    if operand.blocks:
        blocks = operand.blocks
        places = np.ix_(
            *(np.arange(n) // size for n, size in zip(stored.shape, blocks.shape, strict=True))
        )
        offsets = 0 if blocks.zero_points is None else blocks.zero_points[places]
        return (values - offsets) * blocks.scales[places]
    if operand.channel_scales:
        scaled = np.moveaxis(values, operand.channel_dim, -1) * operand.channel_scales
        return np.moveaxis(scaled, -1, operand.channel_dim)
    return (values - operand.zero_point) * operand.scale if operand.is_quantized else values


def stored(operand, values):
    if not operand.is_quantized:
        return np.array(values, operand.dtype)
    bounds = np.iinfo(operand.dtype)
    steps = np.rint(values / operand.scale) + operand.zero_point
    return np.asarray(steps.clip(bounds.min, bounds.max)).astype(operand.dtype)


def margins(padding, sides, extents, strides):
    """Before and after, for the height and the width."""
    if padding is PaddingCode.VALID:
        return [(0, 0), (0, 0)]
    if padding is not PaddingCode.SAME:
        return [(padding.top, padding.bottom), (padding.left, padding.right)]
    needs = [
        max((-(-n // s) - 1) * s + e - n, 0)
        for n, e, s in zip(sides, extents, strides, strict=True)
    ]
    return [(need // 2, need - need // 2) for need in needs]


def windows(x, a, size, fill=0.0):
    """[batch, row, column, channel, window row, window column]"""
    gaps = getattr(a, "dilation", (1, 1))
    extents = [(n - 1) * gap + 1 for n, gap in zip(size, gaps, strict=True)]
    around = margins(a.padding, x.shape[1:3], extents, a.stride)
    padded = np.pad(x, [(0, 0), *around, (0, 0)], constant_values=fill)
    view = sliding_window_view(padded, extents, (1, 2))
    return view[:, :: a.stride[0], :: a.stride[1], :, :: gaps[0], :: gaps[1]]


def interpolated(x, a, axis, length):
    side = x.shape[axis]
    scale = (side - 1) / (length - 1) if a.align_corners and length > 1 else side / length
    half = 0.5 * a.half_pixel_centers
    places = ((np.arange(length) + half) * scale - half).clip(0, side - 1)
    low = places.astype(int)
    share = (places - low).reshape(-1, *[1] * (3 - axis))
    return x.take(low, axis) * (1 - share) + x.take(np.minimum(low + 1, side - 1), axis) * share


class Formulas:
    """A method for each operation. `a` has its arguments, with images in NHWC."""

    def __init__(self, total, product):
        self.total, self.product = total, product

    def over(self, x, axes):
        """The sum over `axes`, which stay, and the number of its terms."""
        axes = sorted({axis % x.ndim for axis in axes})
        kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        count = math.prod(x.shape[axis] for axis in axes)
        rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(kept), count)
        return self.total(rows).reshape(kept), count

    def conv_2d(self, a):
        groups = getattr(a, "groups", 1)
        patches = np.moveaxis(windows(a.x, a, a.filter.shape[1:3]), 3, -1)
        results = [
            self.product(part.reshape(-1, weights[0].size), weights.reshape(len(weights), -1).T)
            for part, weights in zip(
                np.split(patches, groups, -1), np.split(a.filter, groups), strict=True
            )
        ]
        return np.hstack(results).reshape(*patches.shape[:3], len(a.filter))

    grouped_conv_2d = conv_2d

    def depthwise_conv_2d(self, a):
        patches = windows(a.x.repeat(a.multiplier, 3), a, a.filter.shape[1:3])
        return self.over(patches * a.filter[0].transpose(2, 0, 1), (4, 5))[0][..., 0, 0]

    def transpose_conv_2d(self, a):
        (batches, height, width, _), (units, *size, _), steps = a.x.shape, a.filter.shape, a.stride
        sides = a.shape[1:3]
        code = getattr(a.padding, "code", a.padding)
        (top, _), (left, _) = margins(code, sides, size, steps)
        room = [
            n * s + k + side
            for n, s, k, side in zip((height, width), steps, size, sides, strict=True)
        ]
        spread = np.zeros((batches, *room, units))
        for i, j in np.ndindex(*size):
            part = spread[:, i :: steps[0], j :: steps[1]][:, :height, :width]
            part += self.product(a.x, a.filter[:, i, j].T)
        return spread[:, top : top + sides[0], left : left + sides[1]]

    def fully_connected(self, a):
        return self.product(a.x.reshape(-1, a.weights.shape[1]), a.weights.T)

    def batch_matmul(self, a):
        return self.product(a.x.mT if a.adj_x else a.x, a.y.mT if a.adj_y else a.y)

    def average_pool_2d(self, a):
        counts = windows(np.ones((1, *a.x.shape[1:3], 1)), a, a.size).sum((4, 5))
        return self.over(windows(a.x, a, a.size), (4, 5))[0][..., 0, 0] / counts

    def l2_pool_2d(self, a):
        return np.sqrt(self.average_pool_2d(SimpleNamespace(**vars(a) | {"x": a.x**2})))

    def max_pool_2d(self, a):
        return windows(a.x, a, a.size, -np.inf).max((4, 5))

    def resize_bilinear(self, a):
        return interpolated(interpolated(a.x, a, 1, a.shape[1]), a, 2, a.shape[2])

    def log_softmax(self, a):
        exponents = (a.x - a.x.max(a.axis, keepdims=True, initial=-np.inf)) * a.beta
        return exponents - np.log(self.over(np.exp(exponents), [a.axis])[0])

    def softmax(self, a):
        return np.exp(self.log_softmax(a))

    def mean(self, a):
        return np.divide(*self.over(a.x, a.axes))

    def reduce_sum(self, a):
        return self.over(a.x, a.axes)[0]

    def l2_normalization(self, a):
        return a.x / np.maximum(np.sqrt(self.over(a.x**2, [a.axis])[0]), 1e-6)

    def instance_normalization(self, a):
        deviation = a.x - np.divide(*self.over(a.x, (1, 2)))
        variance = np.divide(*self.over(deviation**2, (1, 2)))
        return deviation / np.sqrt(variance + a.epsilon) * a.gamma + a.beta


SIMPLE = {
    "add": lambda a: a.x + a.y,
    "sub": lambda a: a.x - a.y,
    "mul": lambda a: a.x * a.y,
    "div": lambda a: a.x / a.y,
    "pow": lambda a: a.x**a.y,
    "maximum": lambda a: np.maximum(a.x, a.y),
    "minimum": lambda a: np.minimum(a.x, a.y),
    "prelu": lambda a: np.where(a.x < 0, a.x * a.alpha, a.x),
    "relu": lambda a: a.x.clip(0),
    "relu1": lambda a: a.x.clip(-1, 1),
    "relu6": lambda a: a.x.clip(0, 6),
    "logistic": lambda a: 1 / (1 + np.exp(-a.x)),
    "tanh": lambda a: np.tanh(a.x),
    "elu": lambda a: np.where(a.x < 0, a.alpha * np.expm1(a.x), a.x),
    "hard_swish": lambda a: a.x * (a.x + 3).clip(0, 6) / 6,
    "exp": lambda a: np.exp(a.x),
    "log": lambda a: np.log(a.x),
    "sin": lambda a: np.sin(a.x),
    "sqrt": lambda a: np.sqrt(a.x),
    "rsqrt": lambda a: a.x**-0.5,
    "quantize": lambda a: a.x,
    "dequantize": lambda a: a.x,
    "reshape": lambda a: a.x,
    "reduce_max": lambda a: a.x.max(tuple({axis % a.x.ndim for axis in a.axes})),
    "transpose": lambda a: a.x.transpose(a.permutation or None),
    "concatenation": lambda a: np.concatenate(a.tensors, a.axis),
    "pad": lambda a: np.pad(a.x, a.paddings),
}
WITH_NARROW_WEIGHTS = ("litert.CONV_2D", "litert.FULLY_CONNECTED", "litert.BATCH_MATMUL")


class Float64(Driver):
    """Computes floats and 8-bit tensors in float64, and rounds each result once.

    If it `fuses`, it rounds only the model's outputs.
    """

    name = "float64"

    def __init__(self, fuses=False):
        self.rounds_last = fuses

    def formulas(self, model):
        return Formulas(lambda rows: rows.sum(-1), np.matmul)

    def supports(self, op):
        name = op.type.name
        if name in WITH_NARROW_WEIGHTS:
            name = op.base_type.name
        if name.lower() not in SIMPLE and not hasattr(Formulas, name.lower()):
            return Unsupported("there is no formula for it")
        ends = (op.inputs[0], op.output)
        if not all(o.dtype.kind == "f" or (o.is_quantized and o.dtype.itemsize == 1) for o in ends):
            return Unsupported("only floats and 8-bit tensors")
        if not (op.complete and op.output.is_sized):
            return Unsupported("only known sizes")
        return Supported()

    def prepare(self, model):
        return Prepared(model, self.formulas(model), self.rounds_last)


class RunningSums(Float64):
    """Adds each term to a running sum in the tensors' own precision, which NNAPI allows."""

    name = "running-sums"

    def formulas(self, model):
        types = {operand.dtype.name for operand in model.operands}
        if any(operand.is_quantized for operand in model.operands):
            return super().formulas(model)
        dtype = np.float16 if model.relaxed or "float16" in types else np.float32

        def product(x, y):
            total = dtype(0)
            for term in range(x.shape[-1]):
                total = total + (x[..., term, None] * y[..., term, None, :]).astype(dtype)
            return total.astype(np.float64)

        return Formulas(lambda rows: rows.astype(dtype).cumsum(-1)[:, -1].astype(float), product)


class Prepared(PreparedModel):
    def __init__(self, model, formulas, fuses):
        self.model, self.formulas, self.rounds_last = model, formulas, fuses

    def execute(self, inputs):
        values = {o: real(o, x) for o, x in zip(self.model.inputs, inputs, strict=True)}
        with np.errstate(all="ignore"):
            for op in self.model.operations:
                result, output = self.result(op, values), op.output
                if not self.rounds_last or op.type.name == "QUANTIZE":
                    result = real(output, stored(output, result))
                elif output.is_quantized:
                    bounds = np.iinfo(output.dtype)
                    result = result.clip(*real(output, np.array([bounds.min, bounds.max])))
                values[output] = result
            return [stored(operand, values[operand]) for operand in self.model.outputs]

    def result(self, op, values):
        def value(argument):
            if isinstance(argument, Operand):
                return values[argument] if argument.is_variable else real(argument, argument.data)
            is_tensors = isinstance(argument, list | tuple) and argument
            if is_tensors and isinstance(argument[0], Operand):
                return [value(operand) for operand in argument]
            return argument

        a = SimpleNamespace(**{name: value(argument) for name, argument in vars(op.args).items()})
        is_nchw = getattr(a, "layout", None) is Layout.NCHW
        a.shape = op.output.dims
        if is_nchw:
            a.x, a.shape = a.x.transpose(0, 2, 3, 1), tuple(a.shape[n] for n in (0, 2, 3, 1))
        name = op.base_type.name.lower()
        result = np.asarray((SIMPLE.get(name) or getattr(self.formulas, name))(a))
        if getattr(a, "bias", None) is not None:
            x, weights = op.inputs[:2]
            unit = x.scale * np.asarray(weights.channel_scales or weights.scale)
            result = result + a.bias * (unit if x.is_quantized else 1)
        result = result.clip(*LIMITS[getattr(a, "activation", 0)]).reshape(a.shape)
        return result.transpose(0, 3, 1, 2) if is_nchw else result
