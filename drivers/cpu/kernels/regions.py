"""Reading feature maps inside regions of interest."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from drivers.cpu.boxes import check_corners
from drivers.cpu.elementwise import rescaler
from drivers.cpu.fixed_point import round_half_away
from drivers.cpu.images import channels_last
from drivers.cpu.indices import check_indices
from drivers.cpu.quantization import as_stored, centered, dequantize, quantize, scale_of
from drivers.cpu.registry import kernel
from hal import Arithmetic, BadInput, Layout, OperandType, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array, limits

# NNAPI's quantised ROI_ALIGN rounds its bilinear weights to multiples of this.
_WEIGHT_STEP = np.float32(1 / 255)
# How far, in elements, a fitted peak may lie from the largest element.
_MAX_PEAK_OFFSET = 1.5


@kernel(OperationType.ROI_ALIGN)
def roi_align(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    x = args.x

    def align(image: Array, box: Array) -> Array:
        extent = np.maximum(box[2:] - box[:2], 1)
        bin_width, bin_height = extent / np.array([args.size.width, args.size.height], np.float32)
        down = args.samples.height or math.ceil(bin_height)
        across = args.samples.width or math.ceil(bin_width)
        _check_sample_count(op, args.size.height * down * args.size.width * across * image.shape[2])
        rows = _sample_neighbors(box[1], bin_height, args.size.height, down, image.shape[0])
        columns = _sample_neighbors(box[0], bin_width, args.size.width, across, image.shape[1])

        total: Array = np.zeros(())
        for (row, row_weight), (column, column_weight) in itertools.product(rows, columns):
            values = image[row[:, :, None, None], column]
            weights = row_weight[:, :, None, None] * column_weight
            if x.is_quantized:
                values = centered(values, x)
                weights = round_half_away(weights / _WEIGHT_STEP)
            total = total + (values * weights[..., None]).sum(axis=(1, 3), dtype=np.float64)
        if not x.is_quantized:
            return np.asarray(total / (down * across))
        scale = scale_of(x) * _WEIGHT_STEP / op.output.scale / (down * across)
        return as_stored(rescaler(scale)(total.astype(np.int64)), op.output)

    return _for_each_region(op, align)


def _check_sample_count(op: Operation, count: int) -> None:
    most = limits.MAX_TENSOR_BYTES // 16
    if count > most:
        raise BadInput(f"a box needs {count:,} samples, over the limit of {most:,}", where=op)


def _sample_neighbors(
    start: float, bin_size: float, bins: int, samples: int, length: int
) -> list[tuple[Array, Array]]:
    """Along one axis, the index and weight of the element on each side of each bin's samples."""
    spacing = bin_size / samples
    bin_starts = bin_size * np.arange(bins, dtype=np.float32) + start
    positions = bin_starts[:, None] + spacing / 2 + spacing * np.arange(samples, dtype=np.float32)
    fraction, whole = np.modf(np.minimum(positions, length - 1))
    before = np.minimum(whole.astype(np.intp), length - 1)
    return [(before, 1 - fraction), (np.minimum(before + 1, length - 1), fraction)]


@kernel(OperationType.ROI_POOLING)
def roi_pooling(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args

    def maxima(values: Array, first: int, last: int, bins: int) -> Array:
        """Pool the first axis and make it the second. A bin outside the image gives zero."""
        edges = np.float32(last - first + 1) / bins * np.arange(bins + 1, dtype=np.float32) + first
        pooled = np.full((bins, *values.shape[1:]), args.x.zero_point, values.dtype)
        for index, (start, end) in enumerate(itertools.pairwise(edges)):
            inside = values[math.floor(start) : math.ceil(end)]
            if len(inside):
                pooled[index] = inside.max(axis=0)
        return pooled.swapaxes(0, 1)

    def pool(image: Array, box: Array) -> Array:
        left, top, right, bottom = round_half_away(box)
        return maxima(maxima(image, top, bottom, args.size.height), left, right, args.size.width)

    return _for_each_region(op, pool)


def _for_each_region(op: Operation, compute: Callable[[Array, Array], Array]) -> Run:
    """`compute` gets a channels-last image and a box that is measured in its elements."""
    args = op.args
    scales = 1 / np.array([args.stride.width, args.stride.height] * 2, np.float32)

    def run(x: Array, boxes: Array, batch_indices: Array) -> Array:
        x = channels_last(x, args.layout)
        batches, height, width, channels = x.shape
        boxes = dequantize(boxes, args.boxes)
        check_corners(op, "boxes", boxes)
        check_indices(op, batch_indices, batches, "batch_indices")
        scaled = boxes * scales
        inside = ((scaled >= 0) & (scaled <= [width, height] * 2)).all(axis=1)
        if not inside.all():
            box = boxes[~inside][0].tolist()
            raise BadInput(f"`boxes` holds {box}, which is not inside the image", where=op)
        regions = np.empty((len(boxes), *args.size, channels), x.dtype)
        for index, box in enumerate(scaled):
            regions[index] = compute(x[batch_indices[index]], box)
        return np.moveaxis(regions, -1, 1) if args.layout == Layout.NCHW else regions

    return run


@kernel(OperationType.HEATMAP_MAX_KEYPOINT)
def heatmap_max_keypoint(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    tolerance = 1e-3 if args.heatmaps.type is OperandType.TENSOR_FLOAT16 else 1e-5

    def run(heatmaps: Array, boxes: Array) -> list[Array]:
        heatmaps = channels_last(dequantize(heatmaps, args.heatmaps), args.layout)
        boxes = dequantize(boxes, args.boxes)
        check_corners(op, "boxes", boxes)
        count, size, _, keypoints = heatmaps.shape
        row, column = np.divmod(heatmaps.reshape(count, size * size, keypoints).argmax(1), size)
        mirrored = np.pad(np.arange(size), 1, mode="reflect")
        box, keypoint = np.indices((count, keypoints))
        around = [
            [heatmaps[box, mirrored[row + i], mirrored[column + j], keypoint] for j in range(3)]
            for i in range(3)
        ]
        scores, offsets = _fitted_peak(np.array(around), tolerance)
        relative = (np.stack([column, row], axis=-1).astype(np.float32) + offsets + 0.5) / size
        start, end = boxes[:, None, :2], boxes[:, None, 2:]
        points = relative * (end - start) + start
        return [quantize(scores, op.outputs[0]), quantize(points, op.outputs[1])]

    return run


def _fitted_peak(grid: Array, tolerance: float) -> tuple[Array, Array]:
    """One Newton step from the centre of 3 by 3 values: the value there, and the (x, y) offset."""
    center = grid[1, 1]
    dx, dy = (grid[1, 2] - grid[1, 0]) / 2, (grid[2, 1] - grid[0, 1]) / 2
    dxx, dyy = grid[1, 0] - 2 * center + grid[1, 2], grid[0, 1] - 2 * center + grid[2, 1]
    dxy = (grid[2, 2] - grid[2, 0] - grid[0, 2] + grid[0, 0]) / 4
    determinant = dxx * dyy - dxy * dxy
    flat = abs(determinant) < tolerance + tolerance * dxx * dyy
    step = np.where(flat, 0, np.array([dxy * dy - dyy * dx, dxy * dx - dxx * dy]) / determinant)
    x, y = step * np.minimum(1, _MAX_PEAK_OFFSET / abs(step).max(axis=0))
    value = center + dx * x + dy * y + ((dxx * x + dxy * y) * x + (dxy * x + dyy * y) * y) / 2
    return value, np.stack([x, y], axis=-1)
