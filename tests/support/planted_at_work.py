"""Bugs that only show on real work: large tensors, extreme values, whole blocks and a long life."""

import functools
import itertools
import threading
import time
from dataclasses import replace

import numpy as np

from drivers import CpuDriver
from hal import Unsupported
from tests.support.kit_drivers import Altered, Function, with_args

BUGS_AT_WORK = {}
"""For each bug, the checks that must catch it and a function that makes the driver."""


def bug(checks):
    """Plant `change(op, run, *tensors)` in the checks' operation. `run` is the right kernel."""

    def register(change):
        def configure(op, reference):
            return functools.partial(change, op, reference(op))

        operation = checks.partition("/")[0]
        BUGS_AT_WORK[change.__name__] = checks, functools.partial(Altered, operation, configure)

    return register


def driver_bug(checks):
    def register(driver):
        BUGS_AT_WORK[driver.__name__] = checks, driver
        return driver

    return register


def halved(values):
    with np.errstate(over="ignore"):
        return values.astype(np.float16).astype(values.dtype)


@bug("ADD/float32/options")
def ranks_3_and_4_misaligned(op, run, x, y):
    if {x.ndim, y.ndim} == {3, 4} and op.args.x.is_variable and op.args.y.is_variable:
        x, y = (np.broadcast_to(t[:1], t.shape) if t.ndim == 3 else t for t in (x, y))
    return run(x, y)


@bug("MAX_POOL_2D/quant8_asymm_signed/grid")
def one_combination_of_window_options(op, run, x):
    is_chosen = (op.args.size, op.args.stride, op.args.padding) == ((5, 5), (3, 3), (2, 2, 2, 2))
    return run(np.roll(x, 1) if is_chosen else x)


@bug("STRIDED_SLICE/float32/grid")
def begin_past_the_end_is_not_clamped(op, run, x):
    is_past = any(begin >= size for begin, size in zip(op.args.begin, x.shape, strict=True))
    return run(x) * (not is_past)


@bug("MUL/quant8_asymm/scales")
def multiplier_rounds_up_to_the_sign_bit(op, run, x, y):
    mantissa, _ = np.frexp(op.args.x.scale * op.args.y.scale / op.output.scale)
    return ~run(x, y) if round(mantissa * 2**15) == 2**15 else run(x, y)


@bug("CONV_2D/quant8_asymm_signed/values")
def two_products_of_the_lowest_numbers_overflow(op, run, x):
    shares = [(values == -128).mean() for values in (x, op.args.filter.data)]
    return run(x) ^ np.int8(64 * (min(shares) > 0.3 and not op.args.filter.zero_point))


@bug("RESIZE_NEAREST_NEIGHBOR/float32/ties")
def ties_go_to_the_earlier_pixel(op, run, x):
    for axis, length in zip((1, 2), op.output.shape[1:3], strict=True):
        places = (np.arange(length) + op.args.half_pixel_centers / 2) * x.shape[axis] / length
        x = x.take(np.maximum(places - 1e-6, 0).astype(int), axis)
    return x


@bug("SOFTMAX/float32/values")
def row_of_the_lowest_float_gives_nan(op, run, x):
    is_masked = x.max(op.args.axis, keepdims=True) == np.finfo(x.dtype).min
    return np.where(is_masked, np.nan, run(x))


@bug("REDUCE_MIN/float32/values")
def search_starts_from_the_largest_float(op, run, x):
    return np.minimum(run(x), np.finfo(x.dtype).max)


@bug("MEAN/relaxed/range")
def float16_accumulator(op, run, x):
    with np.errstate(over="ignore"):
        total = x.astype(np.float16).sum(tuple({n % x.ndim for n in op.args.axes}), np.float16)
    return (total.astype(np.float32) * total.size / x.size).reshape(op.output.shape)


@bug("litert.FULLY_CONNECTED/float32/weights")
def narrow_weights_wrong_from_the_fifth_row(op, run, x):
    rows = run(x).reshape(-1, op.args.weights.dims[0])
    if op.args.weights.is_quantized:
        rows[4:] *= 1.1
    return rows.reshape(op.output.shape)


@bug("RELU/quant8_asymm/large")
def index_of_20_bits(op, run, x):
    return run(np.resize(x.ravel()[: 2**20], x.shape))


@bug("DEPTHWISE_CONV_2D/quant8_asymm_signed/sizes")
def last_tile_of_exactly_512_channels_lost(op, run, x):
    result = run(x)
    if op.args.filter.dims[3] == 512:
        result.flat[-8:] = op.output.zero_point
    return result


@bug("FULLY_CONNECTED/float32/deep")
def long_rows_kept_in_float16(op, run, x):
    return run(halved(x) if op.args.weights.dims[1] > 4096 else x)


@bug("SOFTMAX/float32/values")
def masked_tile_gives_nan(op, run, x):
    first_tile = np.moveaxis(x, op.args.axis, -1)[..., :64]
    return run(x) + (np.nan if np.isneginf(first_tile).all(-1).any() else 0)


@bug("EXP/float32/values")
def argument_clamped(op, run, x):
    return run(x.clip(-60, 60))


@bug("SQRT/float16/values")
def root_as_a_product(op, run, x):
    with np.errstate(all="ignore"):
        return x / run(x)


@bug("LOG/float16/subnormal")
def subnormals_flushed(op, run, x):
    return run(np.maximum(x, np.finfo(np.float16).smallest_normal))


@bug("GREATER/int32/values")
def compared_by_subtracting(op, run, x, y):
    return x - y > 0


@bug("ARGMAX/float32/large")
def index_of_16_bits(op, run, x):
    return run(x) & 0xFFFF


@bug("MAX_POOL_2D/float32/values")
def search_starts_from_a_finite_number(op, run, x):
    return run(x.clip(-65504))


@bug("CONCATENATION/float32/empty")
def stops_at_an_empty_tensor(op, run, tensors):
    is_reached = np.cumprod([tensor.size > 0 for tensor in tensors])
    return run([tensor * bool(flag) for tensor, flag in zip(tensors, is_reached, strict=True)])


@bug("TANH/unaligned")
def address_rounded_down(op, run, x):
    return run(np.roll(x, x.ctypes.data % 16 // x.itemsize))


def _misreading(operation, checks, name, changes):
    def configure(op, reference):
        return reference(with_args(op, **changes(op.args)))

    BUGS_AT_WORK[name] = checks, functools.partial(Altered, operation, configure)


def _with_scales_of_at_least(filter, least):
    return filter.evolved(channel_scales=tuple(max(s, least) for s in filter.channel_scales))


_misreading(
    "CONV_2D",
    "CONV_2D/quant8_asymm_signed/scales",
    "shift_of_dead_channels_clamped",
    lambda args: {"filter": _with_scales_of_at_least(args.filter, 2e-7)},
)


@bug("CONV_2D/float32/options")
def stride_of_3_bits(op, run, x):
    return np.flip(run(x), 2) if op.args.stride.width > 7 else run(x)


class Rewriting(CpuDriver):
    """Computes `rewritten(model)` in place of the model."""

    def prepare_with(self, model, options):
        return super().prepare_with(self.rewritten(model), options)


def _with_values(model, values):
    operands = [replace(o, value=values[o]) if o in values else o for o in model.operands]
    return replace(model, main=model.main.with_operands(operands))


@driver_bug("block/layer-norm/float32")
class FusesItsOwnEpsilon(Rewriting):
    def rewritten(self, model):
        pairs = itertools.pairwise(model.operations)
        sums = [b for a, b in pairs if (a.type.name, b.type.name) == ("MEAN", "ADD")]
        return _with_values(model, {op.args.y: np.float32([1e-5]) for op in sums})


@driver_bug("block/view-then-in-place/float32")
class WorksInPlaceOnAView(CpuDriver):
    """Counts the readers of a view, and not those of what it views."""

    def prepare_with(self, model, options):
        def run(inputs):
            values = {o: np.array(x) for o, x in zip(model.inputs, inputs, strict=True)}
            views = set()
            for op in model.operations:
                part, source = model.extract([op.index]), op.inputs[0]
                results = CpuDriver().prepare(part.model).execute([values[o] for o in part.inputs])
                values |= {o: np.array(x) for o, x in zip(part.outputs, results, strict=True)}
                if op.type.name == "RESHAPE":
                    values[op.output] = values[source].reshape(op.output.shape)
                    views.add(op.output)
                elif source in views and len(model.main.consumers[source.index]) == 1:
                    values[source][...] = values[op.output].reshape(source.shape)
            return [np.array(values[o]) for o in model.outputs]

        return Function(run)


@driver_bug("block/hundreds/quant8_asymm")
class NumbersOperationsInAByte(Rewriting):
    def rewritten(self, model):
        late = [o for op in model.operations[256:] for o in op.inputs if o.value is not None]
        return _with_values(model, {o: np.roll(o.value, 1) for o in late if o.is_quantized})


class Wrapping(CpuDriver):
    """`wrap(run, model)` gives the function that an execution calls."""

    def __init__(self):
        super().__init__()
        self.kept = {}

    def prepare_with(self, model, options):
        return Function(self.wrap(super().prepare_with(model, options).execute, model))


@driver_bug("ABS/refill")
class UploadsABufferOnce(Wrapping):
    def wrap(self, run, model):
        uploaded = {}
        return lambda xs: run([uploaded.setdefault(id(x), (x, np.array(x)))[1] for x in xs])


@driver_bug("LOGISTIC/lookalikes")
class CachesTablesWithoutTheirScale(Wrapping):
    def wrap(self, run, model):
        return self.kept.setdefault(tuple((o.type, o.shape) for o in model.operands), run)


@driver_bug("litert.BROADCAST_TO/lookalikes")
class CachesProgramsWithoutTheirOutputShape(Wrapping):
    def wrap(self, run, model):
        return self.kept.setdefault((model.name, *map(repr, model.inputs)), run)


@driver_bug("ABS/growing")
class KeepsOneShapeForAllThreads(Wrapping):
    def wrap(self, run, model):
        def execute(inputs):
            self.kept[model] = inputs[0].shape
            time.sleep(0.1)
            return [np.resize(x, self.kept[model]) for x in run(inputs)]

        return execute


@driver_bug("MUL/siblings")
class MergesOperationsOnTheSameTensors(Wrapping):
    def wrap(self, run, model):
        return lambda inputs: run(inputs)[:1] * len(model.outputs)


@driver_bug("life/precisions")
class CachesAcrossPrecisions(Wrapping):
    def wrap(self, run, model):
        is_relaxed = self.kept.setdefault(model.name, model.relaxed)
        return lambda inputs: [halved(x) if is_relaxed else x for x in run(inputs)]


@driver_bug("life/two-threads")
class SharesScratchBetweenModels(Wrapping):
    def wrap(self, run, model):
        def execute(inputs):
            self.kept["user"] = threading.get_ident()
            time.sleep(0.002)
            return [x * (self.kept["user"] == threading.get_ident()) for x in run(inputs)]

        return execute


@driver_bug("life/executions/float")
class CountsInElevenBits(Wrapping):
    def wrap(self, run, model):
        count = itertools.count()
        return lambda inputs: [x * (next(count) != 2048) for x in run(inputs)]


class KeepsEveryInput(Wrapping):
    def wrap(self, run, model):
        def execute(inputs):
            self.kept[len(self.kept)] = inputs
            return run(inputs)

        return execute


class KeepsModels(Wrapping):
    """The latest `most` of them."""

    def __init__(self, most):
        super().__init__()
        self._slots = itertools.cycle(range(most))

    def wrap(self, run, model):
        self.kept[next(self._slots)] = run
        return run


@driver_bug("life/many-models")
class HasSixtyFourSlots(KeepsModels):
    def __init__(self):
        super().__init__(64)

    def wrap(self, run, model):
        slot = next(self._slots)
        self.kept[slot] = run
        return lambda inputs: self.kept[slot](inputs)


class AddsInAnyOrder(Wrapping):
    def wrap(self, run, model):
        towards = itertools.cycle([np.inf, -np.inf])
        return lambda inputs: [np.nextafter(x, x.dtype.type(next(towards))) for x in run(inputs)]


class OnlyThreeByThree(CpuDriver):
    """Signed 8-bit 3 by 3 convolutions of stride 1 in NHWC, which it writes down."""

    def __init__(self, channel_multiple=1):
        super().__init__()
        self.prepared = []
        self._channel_multiple = channel_multiple

    def supports(self, op):
        if op.type.name != "CONV_2D" or op.output.dtype != np.int8:
            return Unsupported("only signed 8-bit CONV_2D")
        args = op.args
        form = (args.filter.dims[1:3], args.stride, args.dilation, args.layout)
        if form != ((3, 3), (1, 1), (1, 1), 0) or args.filter.value is None:
            return Unsupported("only 3 by 3, with stride 1, in NHWC")
        if args.filter.dims[3] % self._channel_multiple:
            return Unsupported("only whole tiles of channels")
        return super().supports(op)

    def prepare_with(self, model, options):
        self.prepared += model.operations
        return super().prepare_with(model, options)


@driver_bug("life/two-graphs")
class SharesItsTensorsBetweenExecutions(CpuDriver):
    def prepare_with(self, model, options):
        parts = [model.extract([op.index]) for op in model.operations]
        steps = [(part, CpuDriver().prepare(part.model)) for part in parts]
        values = {}

        def run(inputs):
            values.update(zip(model.inputs, inputs, strict=True))
            for part, prepared in steps:
                results = prepared.execute([values[o] for o in part.inputs])
                values.update(zip(part.outputs, results, strict=True))
            return [values[o] for o in model.outputs]

        return Function(run)
