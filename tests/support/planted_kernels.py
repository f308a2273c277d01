"""Bugs that real drivers have had, each planted in the kernel of one operation."""

import functools
import math
import time
from dataclasses import replace

import numpy as np

from hal import FusedActivation, Layout, PaddingCode
from hal.operations.declared.padding import MirrorMode
from hal.operations.parameters import ExplicitPadding, HeightWidth
from tests.support.kit_drivers import Altered, with_args, with_output

KERNEL_BUGS = {}
"""For each bug, the operation to blame and a function that makes the driver."""


def plant(name, operation, change):
    KERNEL_BUGS[name] = operation, functools.partial(Altered, operation, change)


def bug(operation):
    def register(change):
        plant(change.__name__, operation, change)
        return change

    return register


def misread(name, operation, **changes):
    """The kernel gets other arguments: a value, or a function of the true arguments."""

    def change(op, reference):
        wrong = {key: new(op.args) if callable(new) else new for key, new in changes.items()}
        return reference(with_args(op, **wrong))

    plant(name, operation, change)


def after(name, operation, spoil, when=lambda op: True):
    """`spoil(result)` changes the right result in place."""

    def change(op, reference):
        run = reference(op)

        def spoilt(*inputs):
            result = np.array(run(*inputs))
            spoil(result)
            return result

        return spoilt if when(op) else run

    plant(name, operation, change)


def window_padding(op, kernel):
    """SAME padding as (top, bottom, left, right), for NHWC."""
    dilation = getattr(op.args, "dilation", (1, 1))
    sides = zip(
        op.args.x.dims[1:3], op.output.dims[1:3], op.args.stride, kernel, dilation, strict=True
    )
    totals = [max((out - 1) * step + (k - 1) * d + 1 - size, 0) for size, out, step, k, d in sides]
    return ExplicitPadding(*(n for total in totals for n in (total // 2, total - total // 2)))


def is_same_nhwc(op):
    return op.args.padding == PaddingCode.SAME and op.args.layout == Layout.NHWC


@bug("CONV_2D")
def same_padding_on_the_wrong_side(op, reference):
    if not is_same_nhwc(op):
        return reference(op)
    top, bottom, left, right = window_padding(op, op.args.filter.dims[1:3])
    return reference(with_args(op, padding=ExplicitPadding(bottom, top, right, left)))


@bug("DEPTHWISE_CONV_2D")
def dilation_ignored(op, reference):
    is_same = op.args.padding == PaddingCode.SAME
    return reference(with_args(op, dilation=HeightWidth(1, 1)) if is_same else op)


@bug("CONV_2D")
def zero_point_left_out_of_padding(op, reference):
    if not (is_same_nhwc(op) and op.output.is_quantized):
        return reference(op)
    top, bottom, left, right = window_padding(op, op.args.filter.dims[1:3])
    widths = ((0, 0), (top, bottom), (left, right), (0, 0))
    padded = op.args.x.evolved(shape=np.pad(np.empty(op.args.x.dims), widths).shape)
    run = reference(with_args(op, x=padded, padding=PaddingCode.VALID))
    return lambda x: run(np.pad(x, widths))


@bug("DEPTHWISE_CONV_2D")
def first_channel_scale_used_for_all(op, reference):
    scales = op.args.filter.channel_scales
    return reference(
        with_args(op, filter=op.args.filter.evolved(channel_scales=scales[:1] * len(scales)))
    )


def accumulating_in(bits):
    def change(op, reference):
        if not op.output.is_quantized:
            return reference(op)
        x, weights, out = op.args.x, op.args.weights, op.output
        matrix = weights.data.astype(np.int64).T - weights.zero_point

        def run(values):
            sums = (values.reshape(-1, len(matrix)).astype(np.int64) - x.zero_point) @ matrix
            wrapped = (sums + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
            return reference(op)(values) if (wrapped == sums).all() else requantized(wrapped)

        def requantized(sums):
            steps = np.rint((sums + op.args.bias.data) * x.scale * weights.scale / out.scale)
            bounds = np.iinfo(out.dtype)
            return np.clip(steps + out.zero_point, bounds.min, bounds.max).astype(out.dtype)

        return run

    return change


plant("accumulator_of_16_bits", "FULLY_CONNECTED", accumulating_in(16))
plant("accumulator_of_24_bits", "FULLY_CONNECTED", accumulating_in(24))


def channel_sums_in_16_bits(op, reference):
    """Sums over a whole image wrap round."""
    x, run = op.args.x, reference(op)
    is_nchw = getattr(op.args, "layout", Layout.NHWC) == Layout.NCHW
    if x.dtype != np.int8 or x.rank != 4 or is_nchw or op.output.size != x.dims[3]:
        return run

    def wrapping(values):
        sums = values.sum((0, 1, 2), np.int64)
        lost = (sums - sums.astype(np.int16)) * x.dims[3] / x.size
        return run(np.rint(values - lost).clip(-128, 127).astype(np.int8))

    return wrapping


def products_summed_in(bits):
    """A layer's sums saturate. They are worked back from its results, so only large ones do."""

    def change(op, reference):
        x, weights, out, run = *op.inputs[:2], op.output, reference(op)
        if not out.is_quantized:
            return run
        bounds = np.iinfo(out.dtype)
        limit = 2 ** (bits - 1) * x.scale * max(weights.channel_scales or [weights.scale])
        top = min(out.zero_point + math.ceil(limit / out.scale), bounds.max)
        return lambda *inputs: np.minimum(run(*inputs), top)

    return change


def left_shift_dropped(per_channel):
    """A requantisation multiplier of 1 or more keeps only its mantissa."""

    def change(op, reference):
        x, weights, out = *op.inputs[:2], op.output
        if not out.is_quantized or bool(weights.channel_scales) != per_channel:
            return reference(op)
        multiplier = x.scale * max(weights.channel_scales or [weights.scale]) / out.scale
        shift = max(math.frexp(multiplier)[1], 0)
        return reference(with_output(op, scale=out.scale * 2**shift))

    return change


def average_rounded_as_in_c(op, reference):
    """(sum + n / 2) / n, whose division truncates, is a step too high for most negative sums."""
    if op.output.dtype != np.int8 or getattr(op.args, "activation", None):
        return reference(op)
    run = reference(op)

    def leaning(x):
        right = run(x)
        return right + (right < 0)

    return leaning


CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D")
LAYERS = (*CONVOLUTIONS, "FULLY_CONNECTED", "BATCH_MATMUL")
AVERAGES = ("AVERAGE_POOL_2D", "MEAN")
BUGS_AT_EXTREMES = {
    f"{kind}-{operation}": (operation, functools.partial(Altered, operation, change))
    for kind, change, operations in [
        ("sum_of_16_bits", channel_sums_in_16_bits, (*AVERAGES, "litert.REDUCE_SUM")),
        ("sum_of_20_bits", products_summed_in(20), (*LAYERS, "litert.FULLY_CONNECTED")),
        ("no_left_shift", left_shift_dropped(per_channel=False), LAYERS),
        ("no_left_shift_per_channel", left_shift_dropped(per_channel=True), CONVOLUTIONS),
        ("rounded_as_in_c", average_rounded_as_in_c, AVERAGES),
    ]
    for operation in operations
}
"""Like `KERNEL_BUGS`, but random data would show these at some seeds only."""


@bug("MUL")
def wraps_instead_of_saturating(op, reference):
    x, y, out = op.args.x, op.args.y, op.output
    if not out.is_quantized or op.args.activation:
        return reference(op)

    def run(a, b):
        product = (a.astype(int) - x.zero_point) * (b.astype(int) - y.zero_point)
        steps = np.rint(product * x.scale * y.scale / out.scale) + out.zero_point
        return steps.astype(int).astype(out.dtype)

    return run


@bug("MAX_POOL_2D")
def nchw_axes_swapped(op, reference):
    run = reference(op)
    if op.args.layout == Layout.NHWC:
        return run
    return lambda x: run(x).transpose(0, 1, 3, 2).reshape(op.output.dims)


@bug("AVERAGE_POOL_2D")
def padding_counted_in_the_average(op, reference):
    if not is_same_nhwc(op) or op.output.is_quantized:
        return reference(op)
    top, bottom, left, right = window_padding(op, op.args.size)
    widths = ((0, 0), (top, bottom), (left, right), (0, 0))
    padded = op.args.x.evolved(shape=np.pad(np.empty(op.args.x.dims), widths).shape)
    run = reference(with_args(op, x=padded, padding=PaddingCode.VALID))
    return lambda x: run(np.pad(x, widths))


@bug("SOFTMAX")
def maximum_not_subtracted(op, reference):
    def run(x):
        powers = np.exp(x.astype(np.float32) * np.float32(op.args.beta))
        return powers / powers.sum(op.args.axis, keepdims=True)

    return reference(op) if op.output.is_quantized else run


@bug("CONV_2D")
def float32_computed_in_float16(op, reference):
    run = reference(op)
    return run if op.output.dtype != np.float32 else lambda x: run(x).astype(np.float16)


@bug("ADD")
def integers_added_as_floats(op, reference):
    if op.output.dtype != np.int32:
        return reference(op)
    return lambda x, y: (x.astype(np.float32) + y.astype(np.float32)).astype(np.int32)


@bug("SUB")
def operands_swapped_to_broadcast(op, reference):
    run = reference(op)
    is_smaller = op.args.x.size < op.args.y.size and not op.output.is_quantized
    return (lambda x, y: run(y, x)) if is_smaller else run


@bug("CONCATENATION")
def inputs_not_rescaled(op, reference):
    return lambda tensors: np.concatenate(tensors, op.args.axis)


@bug("PAD")
def padded_with_stored_zeros(op, reference):
    return lambda x: np.pad(x, op.args.paddings)


@bug("ARGMAX")
def index_off_by_one(op, reference):
    run = reference(op)
    return lambda x: np.maximum(run(x) - 1, 0).astype(np.int32)


@bug("FLOOR")
def floor_by_casting(op, reference):
    return np.trunc


@bug("LESS")
def equal_counts_as_less(op, reference):
    return reference(op) if op.args.x.is_quantized else np.less_equal


@bug("QUANTIZE")
def quantizes_by_truncating(op, reference):
    out, bounds = op.output, np.iinfo(op.output.dtype)

    def run(x):
        steps = np.trunc(x.astype(np.float32) / out.scale) + out.zero_point
        return np.clip(steps, bounds.min, bounds.max).astype(out.dtype)

    return run


@bug("ADD")
def output_zero_point_off_by_one(op, reference):
    is_signed = op.output.dtype == np.int8 and op.output.zero_point < 127
    return reference(with_output(op, zero_point=op.output.zero_point + 1) if is_signed else op)


@bug("CONV_2D")
def weights_zero_point_taken_as_zero(op, reference):
    is_signed = op.args.filter.dtype == np.int8
    return reference(
        with_args(op, filter=op.args.filter.evolved(zero_point=0)) if is_signed else op
    )


@bug("CONV_2D")
def fast_path_for_3x3_stride_2_drops_the_bias(op, reference):
    if op.args.filter.dims[1:3] != (3, 3) or op.args.stride != (2, 2):
        return reference(op)
    return reference(with_args(op, bias=replace(op.args.bias, value=0 * op.args.bias.data)))


@bug("TRANSPOSE_CONV_2D")
def filter_flipped(op, reference):
    flipped = replace(op.args.filter, value=op.args.filter.data[:, ::-1, ::-1])
    return reference(with_args(op, filter=flipped))


@bug("RELU")
def input_modified(op, reference):
    run = reference(op)

    def in_place(x):
        x[...] = run(x)
        return x

    return in_place


@bug("MUL")
def stale_output(op, reference):
    run, results = reference(op), []

    def cached(x, y):
        results.append(run(x, y))
        return results[0]

    return cached


@bug("RNN")
def state_kept_between_executions(op, reference):
    run, kept = reference(op), []

    def stateful(x, state):
        results = run(x, kept.pop() if kept else state)
        kept.append(results[0].astype(state.dtype))
        return results

    return stateful


@bug("TANH")
def scratch_buffer_shared_by_threads(op, reference):
    run, scratch = reference(op), np.empty(op.args.x.dims, op.args.x.dtype)

    def staged(x):
        scratch[...] = x
        time.sleep(1e-4)  # Stands for the wait on a device, during which other threads run.
        return np.array(run(scratch))

    return staged


def without_relu6(args):
    return FusedActivation.RELU if args.activation == FusedActivation.RELU6 else args.activation


misread("fused_activation_ignored", "ADD", activation=FusedActivation.NONE)
misread("relu6_taken_for_relu", "DEPTHWISE_CONV_2D", activation=without_relu6)
misread("pool_relu6_taken_for_relu", "AVERAGE_POOL_2D", activation=without_relu6)
misread("softmax_beta_ignored", "SOFTMAX", beta=1.0)
misread("softmax_axis_ignored", "SOFTMAX", axis=-1)
misread("half_pixel_centers_ignored", "RESIZE_BILINEAR", half_pixel_centers=False)
misread("align_corners_ignored", "RESIZE_NEAREST_NEIGHBOR", align_corners=False)
misread("cell_clip_ignored", "LSTM", cell_clip=0.0)
misread("epsilon_hard_coded", "INSTANCE_NORMALIZATION", epsilon=1e-5)
misread("elu_alpha_ignored", "ELU", alpha=1.0)
misread("radius_off_by_one", "LOCAL_RESPONSE_NORMALIZATION", radius=lambda args: args.radius + 1)
misread("mirror_mode_ignored", "MIRROR_PAD", mode=MirrorMode.SYMMETRIC)
misread("iou_threshold_hard_coded", "BOX_WITH_NMS_LIMIT", iou_threshold=0.5)
misread("roi_samples_ignored", "ROI_ALIGN", samples=HeightWidth(2, 2))
misread(
    "box_scales_swapped",
    "DETECTION_POSTPROCESSING",
    x_scale=lambda args: args.y_scale,
    y_scale=lambda args: args.x_scale,
)


def drop_last_tile(result, tile):
    if result.shape[-1] > tile:
        result[..., result.shape[-1] // tile * tile :] = 0


after("last_tile_of_8_dropped", "DEPTHWISE_CONV_2D", lambda result: drop_last_tile(result, 8))
after("last_tile_of_32_dropped", "CONV_2D", lambda result: drop_last_tile(result, 32))
after("last_tile_of_128_dropped", "FULLY_CONNECTED", lambda result: drop_last_tile(result, 128))
after("only_the_first_batch_computed", "L2_POOL_2D", lambda result: result[1:].fill(0))
after("index_of_16_bits", "LOGISTIC", lambda result: result.reshape(-1)[1 << 16 :].fill(0))
