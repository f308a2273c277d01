"""Seeded random ONNX graphs of every opset, grown one node at a time on ONNX Runtime's results."""

import math
import random

import numpy as np
from onnx import defs, helper

from tests.support.onnx_files import by_onnx_runtime, proto_of

OPSETS = (7, 9, 10, 11, 12, 13, 17, 18, 19, 21, 23)
STEPS = []
_MAX_ELEMENTS = 20_000


class Unfit(Exception):
    """The step does not suit this tensor or this opset."""


class RandomGraph:
    def __init__(self, seed, steps=None):
        self.random, self.arrays = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(*OPSETS)
        self.nodes, self.constants, self.inputs, self.values = [], {}, {}, {}
        shape = [self.pick(1, 2), self.pick(1, 2, 4, 6, 8)]
        shape += [self.between(1, 9) for _ in range(self.pick(0, 1, 1, 2, 2, 2, 2, 3))]
        self.live = [self.named(self.floats(*shape), self.inputs)]
        wanted = self.between(2, 7)
        for _ in range(50):
            x = self.live[-1] if self.chance(0.8) else self.pick(*self.live)
            try:
                self.live.append(self.pick(*steps or STEPS)(self, x, self.values[x].shape))
            except Unfit:
                continue
            if len(self.live) > wanted:
                break

    def proto(self, *, named_sizes=False):
        written = [name for node in self.nodes for name in node.output]
        read = {name for node in self.nodes for name in node.input}
        outputs = [name for name in written if name not in read or self.chance(0.1)]
        inputs = dict(self.inputs)
        if named_sizes:
            sizes = enumerate(inputs["v0"].shape)
            inputs["v0"] = [f"size{axis}" if self.chance(0.6) else n for axis, n in sizes]
        outputs = dict.fromkeys(outputs or ["v0"])
        return proto_of(self.nodes, inputs, outputs, self.constants, self.opset)

    def pick(self, *options):
        return self.random.choice(options)

    def between(self, low, high):
        return self.random.randint(low, high)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def floats(self, *shape):
        return self.arrays.normal(size=shape).astype(np.float32)

    def axis(self, rank):
        need(rank)
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def some_axes(self, rank):
        axes = self.random.sample(range(rank), self.between(min(1, rank), rank))
        return [axis - rank * (self.opset >= 11 and self.chance(0.3)) for axis in axes]

    def named(self, array, table):
        name = f"v{len(self.values)}"
        self.values[name] = table[name] = array
        return name

    def add(self, op_type, *inputs, outputs=1, **settings):
        """A setting is an attribute or an input, as the opset has it. None leaves it out."""
        need(defs.has(op_type, self.opset))
        schema = defs.get_schema(op_type, self.opset)
        places = [parameter.name for parameter in schema.inputs]
        given = dict(enumerate(inputs))
        attributes = {}
        for key, value in settings.items():
            if key in schema.attributes:
                attributes[key] = value
            elif key in places:
                given[places.index(key)] = value
        reads = [self._name_of(given.get(i)) for i in range(max(given) + 1)]
        writes = [f"v{len(self.values) + i}" for i in range(outputs)]
        attributes = {key: value for key, value in attributes.items() if value not in (None, [])}
        node = helper.make_node(op_type, reads, writes, **attributes)
        feeds = {name: self.values[name] for name in reads if name}
        try:
            results = by_onnx_runtime(
                proto_of([node], feeds, " ".join(writes), {}, self.opset), feeds
            )
        except Exception:
            raise Unfit from None
        need(
            all(0 < r.size <= _MAX_ELEMENTS and (abs(r.astype(float)) < 1e6).all() for r in results)
        )
        self.nodes.append(node)
        self.values.update(zip(writes, results, strict=True))
        return writes[0] if outputs == 1 else writes

    def _name_of(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        return self.named(array, self.inputs if self.chance(0.07) else self.constants)


def need(holds):
    if not holds:
        raise Unfit


def step(weight=1):
    return lambda function: STEPS.extend([function] * weight) or function


def _window(g, shape):
    count = len(shape) - 2
    need(1 <= count <= 3)
    sizes = [g.between(1, 3) for _ in range(count)]
    settings = {"kernel_shape": sizes, "strides": [g.pick(1, 1, 2, 3) for _ in sizes]}
    if g.chance(0.3):
        # ONNX Runtime pads by a negative amount where a stride is over the window.
        settings["strides"] = list(map(min, settings["strides"], sizes))
        return settings | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    if g.chance(0.3):
        settings["dilations"] = [g.between(1, 2) for _ in sizes]
    return settings | {
        "pads": [g.between(0, size - 1) for size in sizes * 2] if g.chance(0.7) else None
    }


@step(5)
def convolution(g, x, shape):
    window, op_type = _window(g, shape), g.pick("Conv", "Conv", "ConvTranspose")
    groups = g.pick(1, 1, shape[1], math.gcd(2, shape[1]))
    each = g.between(1, 3)
    leading = (groups * each, shape[1] // groups) if op_type == "Conv" else (shape[1], each)
    if op_type == "ConvTranspose" and g.chance():
        window["output_padding"] = [g.between(0, stride - 1) for stride in window["strides"]]
    if window.get("pads") and g.chance(0.1):
        window["pads"] = [amount + g.between(0, 3) for amount in window["pads"]]
    bias = g.floats(groups * each) if g.chance() else None
    return g.add(
        op_type, x, g.floats(*leading, *window["kernel_shape"]) / 2, bias, group=groups, **window
    )


@step(3)
def pool(g, x, shape):
    window, op_type = _window(g, shape), g.pick("MaxPool", "AveragePool", "AveragePool", "LpPool")
    need(
        all(
            n >= (2 * k - 1 if "dilations" in window else k)
            for n, k in zip(shape[2:], window["kernel_shape"], strict=True)
        )
    )
    if "auto_pad" not in window:
        window["ceil_mode"] = g.between(0, 1)
    counts_padding = g.between(0, int("dilations" not in window or not window["ceil_mode"]))
    if op_type == "MaxPool" and g.opset >= 8 and g.chance(0.3):
        return g.add(op_type, x, outputs=2, storage_order=g.between(0, 1), **window)[0]
    return g.add(op_type, x, count_include_pad=counts_padding, p=g.between(1, 3), **window)


@step(4)
def activation(g, x, shape):
    names = "Relu Relu Relu Sigmoid Tanh Abs Neg Softplus Softsign Erf Mish HardSwish Celu Identity"
    low, high = g.pick((0.0, 6.0), (-1.0, 1.0), (-0.3, 0.8), (0.0, None), (None, 0.5))
    return g.pick(
        lambda: g.add(g.pick(*names.split()), x),
        lambda: g.add("Relu", x),
        lambda: g.add("Clip", x, min=low, max=high),
        lambda: g.add(g.pick("LeakyRelu", "Elu", "Selu", "ThresholdedRelu"), x, alpha=0.3),
        lambda: g.add("Gelu", x, approximate=g.pick("none", "tanh")),
        lambda: g.add("Mul", x, g.add("HardSigmoid", x, alpha=g.pick(1 / 6, 0.2))),
        lambda: g.add("PRelu", x, _partner(g, shape)),
    )()


def _partner(g, shape):
    kept = shape[g.between(0, len(shape)) :] if g.chance() else shape[1:]
    return g.floats(*(size if i == 0 or g.chance(0.3) else 1 for i, size in enumerate(kept)))


@step(5)
def arithmetic(g, x, shape):
    other = _partner(g, shape) if g.chance() else g.pick(*g.live)
    op_type = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum", "Mean", "Div", "Where")
    if op_type == "Div":
        return g.add("Div", x, abs(_partner(g, shape)) + 0.5)
    if op_type == "Where":
        return g.add("Where", g.add("Greater", x, _partner(g, shape)), x, other)
    return g.add(op_type, *g.random.sample([x, other], 2))


@step(3)
def normalization(g, x, shape):
    need(len(shape) >= 2)
    axis, channels = g.axis(len(shape)), shape[1]
    vectors = [g.floats(channels) for _ in range(3)]
    groups = math.gcd(2, channels)
    by_group = [g.floats(channels if g.opset >= 21 else groups) for _ in range(2)]
    return g.pick(
        lambda: g.add("BatchNormalization", x, *vectors, abs(g.floats(channels)) + 0.1),
        lambda: g.add("BatchNormalization", x, *vectors, abs(g.floats(channels)), epsilon=0.1),
        lambda: g.add("InstanceNormalization", x, *vectors[:2], epsilon=0.1),
        lambda: g.add("GroupNormalization", x, *by_group, num_groups=groups, epsilon=0.1),
        lambda: g.add("LayerNormalization", x, *g.floats(2, *shape[axis:]), axis=axis, epsilon=0.1),
        lambda: g.add("RMSNormalization", x, g.floats(*shape[axis:]), axis=axis, epsilon=0.1),
        lambda: g.add("LpNormalization", x, axis=axis, p=g.between(1, 2)),
        lambda: g.add("LRN", x, size=g.pick(1, 3, 5), alpha=0.5),
        lambda: g.add(g.pick("Softmax", "LogSoftmax"), x, axis=g.pick(axis, None)),
    )()


@step(2)
def reduction(g, x, shape):
    names = ["Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare"]
    axes, keep = g.some_axes(len(shape)) if g.chance(0.9) else None, g.between(0, 1)
    need(shape)
    return g.pick(
        lambda: g.add(f"Reduce{g.pick(*names)}", x, axes=axes, keepdims=keep),
        lambda: g.add(f"Reduce{g.pick(*names)}", x, axes=axes, keepdims=keep),
        lambda: g.add(g.pick("GlobalAveragePool", "GlobalMaxPool"), x),
        lambda: g.add(
            "CumSum", x, axis=g.axis(len(shape)), exclusive=keep, reverse=g.between(0, 1)
        ),
    )()


@step()
def ranking(g, x, shape):
    """Rounding makes ties, and keeps the order from hanging on the last bits."""
    axis, flag = g.axis(len(shape)), g.between(0, 1)
    x = g.add("Floor", g.add("Add", x, 0.123))
    if g.chance(0.3):
        k = g.between(1, shape[axis])
        return g.add("TopK", x, outputs=2, k=k, K=[k], axis=axis, largest=flag)[0]
    op_type = g.pick("ArgMax", "ArgMin", "Hardmax")
    found = g.add(op_type, x, axis=axis, keepdims=g.between(0, 1), select_last_index=flag)
    return g.add("Cast", found, to=1)


@step(4)
def transpose(g, x, shape):
    return g.add(
        "Transpose", x, perm=g.pick(None, *[g.random.sample(range(len(shape)), len(shape))] * 4)
    )


@step(5)
def reshape(g, x, shape):
    sizes, at = list(shape), g.between(0, len(shape))
    if g.chance():
        sizes[at : at + 2] = [math.prod(sizes[at : at + 2])]
    else:
        whole = math.prod(sizes[at : at + g.between(1, 2)])
        part = g.pick(*(n for n in range(1, whole + 1) if whole % n == 0))
        sizes[at : at + 1 + (whole != math.prod(sizes[at : at + 1]))] = [part, whole // part]
    need(len(sizes) <= 6)
    if g.chance(0.3):
        sizes[g.between(0, len(sizes) - 1)] = -1
    if at and g.chance(0.3):
        first = g.add("Unsqueeze", g.add("Gather", g.add("Shape", x), 0), axes=[0])
        return g.add("Reshape", x, g.add("Concat", first, np.array(sizes[1:], int), axis=0))
    if at and g.chance(0.3):
        sizes[0] = 0
    return g.pick(
        *[lambda: g.add("Reshape", x, sizes)] * 4,
        lambda: g.add("Flatten", x, axis=g.pick(1, at)),
        lambda: g.add("Unsqueeze", x, axes=[at]),
        lambda: g.add("Squeeze", x, axes=[i for i, n in enumerate(shape) if n == 1][:2] or None),
    )()


@step(2)
def slicing(g, x, shape):
    axes = g.some_axes(len(shape))
    need(axes)
    starts, ends = (
        [g.pick(g.between(-9, 9), 0, 1, -1, *far) for _ in axes]
        for far in ([-99], [2**63 - 2, -(2**63)])
    )
    return g.add(
        "Slice",
        x,
        starts=starts,
        ends=ends,
        axes=axes,
        steps=[g.pick(1, 1, 2, -1, -2) for _ in axes],
    )


@step(3)
def joining(g, x, shape):
    axis = g.axis(len(shape))
    first = g.between(1, shape[axis])
    return g.pick(
        lambda: g.add("Concat", x, g.pick(*g.live), g.pick(x, g.floats(*shape)), axis=axis),
        lambda: g.add("Concat", x, g.pick(*g.live), axis=axis),
        lambda: g.pick(
            *g.add("Split", x, outputs=2, axis=axis, split=[first, shape[axis] - first])
        ),
        lambda: g.pick(*g.add("Split", x, outputs=2, axis=axis, num_outputs=2)),
        lambda: g.add("Tile", x, [g.between(1, 2) for _ in shape]),
        lambda: g.add(
            "Expand", x, [2] * g.between(0, 1) + [g.pick(1, n if n > 1 else 3) for n in shape]
        ),
    )()


@step(2)
def padding(g, x, shape):
    need(shape)
    mode = g.pick("constant", "constant", "reflect", "edge", *["wrap"] * (g.opset >= 19))
    pads = [
        g.between(-1 if g.chance(0.1) else 0, 2) if i >= 2 or g.chance(0.2) else 0
        for i in [*range(len(shape))] * 2
    ]
    value = g.pick(None, None, 1.5)
    return g.add("Pad", x, pads=pads, mode=mode, value=value, constant_value=value)


@step(2)
def indexing(g, x, shape):
    axis = g.axis(len(shape))
    lowest = -shape[axis] if g.opset >= 11 else 0

    def indices(*sizes):
        return g.arrays.integers(lowest, shape[axis], sizes)

    return g.pick(
        lambda: g.add("Gather", x, indices(*g.pick((), (), (3,), (2, 2))), axis=axis),
        lambda: g.add("Gather", x, indices(2).astype(np.int32), axis=axis),
        lambda: g.add("GatherElements", x, indices(*shape), axis=axis),
        lambda: g.add(
            "GatherND", x, g.arrays.integers(0, min(shape), (3, g.between(1, len(shape))))
        ),
        lambda: g.add(
            "ScatterND", x, [[-1]], g.floats(1, *shape[1:]), reduction=g.pick("none", "add", "max")
        ),
        lambda: g.add("Trilu", x, g.between(-1, 1), upper=g.between(0, 1)),
    )()


@step(4)
def product(g, x, shape):
    need(shape)
    units, flip = g.between(1, 5), g.between(0, 1)
    weights = g.floats(shape[-1], units)
    swapped = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    bias = g.floats(*g.pick((units,), (1, units), ()))
    return g.pick(
        lambda: g.add("MatMul", x, g.pick(weights, weights[:, 0], weights[np.newaxis])),
        lambda: g.add("Add", g.add("MatMul", x, weights), bias),
        lambda: g.add("MatMul", g.floats(units, shape[-2:][0]), x),
        lambda: g.add("MatMul", x, g.add("Transpose", x, perm=swapped)),
        lambda: g.add(
            "Gemm",
            x,
            weights.T if flip else weights,
            bias,
            transB=flip,
            alpha=g.pick(1.0, 0.5),
            beta=g.pick(1.0, 2.0),
        ),
        lambda: g.add("Gemm", g.add("Flatten", x), g.floats(math.prod(shape[1:]), units), bias),
        lambda: g.add(
            "Einsum",
            x,
            g.pick(x, weights.T),
            equation=g.pick("...ij,...kj->...ki", "b...c,dc->d...b", "...c,...c"),
        ),
    )()


@step(2)
def resize(g, x, shape):
    need(len(shape) in (3, 4))
    mode = g.pick("nearest", "nearest", "linear", "linear", *["cubic"] * (g.opset >= 11))
    scales = [1.0, 1.0] + [g.pick(1.0, 2.0, 2.0, 3.0, 0.5, 1.5, 0.7) for _ in shape[2:]]
    if g.opset < 11:
        return g.add("Upsample" if g.opset < 10 else "Resize", x, scales=scales, mode=mode)
    nothing = np.zeros(0) if g.opset < 13 else None
    sizes = [*shape[:2], *(g.between(1, 12) for _ in shape[2:])]
    mapping = g.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    return g.add(
        "Resize",
        x,
        nothing,
        **g.pick({"scales": scales}, {"scales": nothing, "sizes": sizes}),
        mode=mode,
        coordinate_transformation_mode=mapping,
        nearest_mode=g.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        exclude_outside=g.between(0, int(mode == "cubic")),
    )


@step()
def blocks(g, x, shape):
    need(len(shape) == 4)
    if g.chance(0.3):
        groups = math.gcd(2, shape[1])
        grouped = g.add("Reshape", x, [shape[0], groups, -1, *shape[2:]])
        return g.add("Reshape", g.add("Transpose", grouped, perm=[0, 2, 1, 3, 4]), shape)
    return g.add(g.pick("DepthToSpace", "SpaceToDepth"), x, blocksize=2, mode=g.pick("DCR", "CRD"))


@step()
def grid_sample(g, x, shape):
    need(len(shape) == 4 and min(shape[2:]) > 1)
    mode = g.pick("linear", "nearest", "cubic")
    return g.add(
        "GridSample",
        x,
        g.floats(shape[0], 3, 4, 2),
        mode=f"bi{mode}" if g.opset < 20 and mode != "nearest" else mode,
        padding_mode=g.pick("zeros", "border", "reflection"),
        align_corners=g.between(0, 1),
    )


@step(2)
def recurrent(g, x, shape):
    need(len(shape) == 3)
    op_type, gates, functions = g.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction, units = g.pick("forward", "reverse", "bidirectional"), g.between(1, 3)
    sides = 1 + (direction == "bidirectional")
    optional = {
        "B": g.floats(sides, 2 * gates * units),
        "initial_h": g.floats(sides, shape[1], units),
        "initial_c": g.floats(sides, shape[1], units),
        "P": g.floats(sides, 3 * units),
        "linear_before_reset": 1,
    }
    rare = {
        "sequence_lens": g.arrays.integers(1, shape[0] + 1, shape[1], np.int32),
        "clip": 0.7,
        "input_forget": 1,
        "activations": [g.pick("Relu", "Sigmoid", "Softsign") for _ in range(functions * sides)],
    }
    settings = {key: value for key, value in optional.items() if g.chance()}
    settings |= {key: value for key, value in rare.items() if g.chance(0.15)}
    weights = [g.floats(sides, gates * units, depth) for depth in (shape[2], units)]
    outputs = 2 + (op_type == "LSTM")
    return g.pick(
        *g.add(
            op_type,
            x,
            *weights,
            outputs=outputs,
            hidden_size=units,
            direction=direction,
            **settings,
        )
    )
