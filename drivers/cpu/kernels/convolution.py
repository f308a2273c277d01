"""Convolutions."""

from collections.abc import Callable

import numpy as np

from drivers.cpu.images import Patches, in_layout, taps_of
from drivers.cpu.layers import Layer, weighted_layer
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.declared.convolution import transposed_window
from hal.operations.windows import Image, Window, filter_size

_BAND_SUMS = 1 << 16
_BAND_PATCH_ELEMENTS = 1 << 20
_SMALL_IMAGE_SUMS = 1 << 14
_LONG_LOOP = 128
"""From this many elements, the cost of starting an inner loop of NumPy's no longer matters."""

Contract = Callable[[Array], Array]
"""From patches [row, column, window row, window column, channel] to the sums of those pixels."""


@kernel(OperationType.CONV_2D, OperationType.GROUPED_CONV_2D)
def conv_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    filter, window = op.args.filter, _window(op)
    groups = getattr(op.args, "groups", 1)

    def sum_products(layer: Layer) -> Run:
        contract = _dense(layer.weights) if groups == 1 else _grouped(layer.weights, groups)
        return _in_bands(layer, window, filter.dims[3] * groups, contract)

    # LiteRT quantises a float input symmetrically for a plain filter that has one scale.
    asymmetric = groups > 1 or len(set(filter.channel_scales)) > 1
    run = weighted_layer(op, arithmetic, filter, sum_products, asymmetric=asymmetric)
    return in_layout(op.args.layout, run)


@kernel(OperationType.DEPTHWISE_CONV_2D)
def depthwise_conv_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    window, multiplier = _window(op), op.args.multiplier

    def sum_products(layer: Layer) -> Run:
        contract = _depthwise(layer.weights[:, 0], window)
        run = _in_bands(layer, window, len(layer.weights), contract)
        return run if multiplier == 1 else lambda x: run(x.repeat(multiplier, axis=3))

    run = weighted_layer(op, arithmetic, op.args.filter, sum_products, channel_axis=3)
    return in_layout(op.args.layout, run)


@kernel(OperationType.TRANSPOSE_CONV_2D)
def transpose_conv_2d(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    image = Image.of(args.x.dims, args.layout)
    size = filter_size(args.filter)
    rows, columns = transposed_window(image, size, args.padding, args.stride, args.layout)
    row_taps, column_taps = taps_of(rows), taps_of(columns)

    def sum_products(layer: Layer) -> Run:
        taps = np.ascontiguousarray(layer.weights.transpose(1, 2, 3, 0))
        channels = taps.shape[3]
        store, row_length = layer.store(columns.length), columns.length * channels

        def run(x: Array) -> Array:
            pixels = layer.load(x).reshape(-1, image.channels)
            sums = np.zeros((len(x), rows.length, columns.length, channels), taps.dtype)
            for i, from_rows, to_rows in row_taps:
                for j, from_columns, to_columns in column_taps:
                    products = (pixels @ taps[i, j]).reshape(*x.shape[:3], channels)
                    sums[:, to_rows, to_columns] += products[:, from_rows, from_columns]
            result = np.empty(sums.shape, layer.dtype)
            store(sums.reshape(-1, row_length), result.reshape(-1, row_length))
            return result

        return run

    return in_layout(args.layout, weighted_layer(op, arithmetic, args.filter, sum_products))


def _window(op: Operation) -> Window:
    args = op.args
    image = Image.of(args.x.dims, args.layout)
    return Window.over(image, filter_size(args.filter), args.padding, args.stride, args.dilation)


def _in_bands(layer: Layer, window: Window, depth: int, contract: Contract) -> Run:
    """Convolve a few output rows at a time, so that patches and sums stay in the cache."""
    height, width, channels = window.rows.positions, window.columns.positions, len(layer.weights)
    patches = Patches(window, depth)
    patch_length = layer.weights[0].size
    band = max(1, min(_BAND_SUMS // channels, _BAND_PATCH_ELEMENTS // patch_length) // width)
    bands = [slice(top, top + band) for top in range(0, height, band)]

    # A small image is stored as one long row, which spares NumPy from broadcasting.
    is_small = len(bands) == 1 and height * width * channels <= _SMALL_IMAGE_SUMS
    pixels = height * width if is_small else width
    store, stored_shape = layer.store(pixels), (-1, pixels * channels)

    def run(x: Array) -> Array:
        result = np.empty((len(x), height, width, channels), layer.dtype)
        images = patches.view(layer.load(patches.pad(x, layer.zero_point)))
        for batch in range(len(x)):
            for rows in bands:
                sums = contract(images[batch, rows])
                store(sums.reshape(stored_shape), result[batch, rows].reshape(stored_shape))
        return result

    return run


def _dense(filter: Array) -> Contract:
    matrix = np.ascontiguousarray(filter.reshape(len(filter), -1).T)
    return lambda band: np.ascontiguousarray(band).reshape(-1, len(matrix)) @ matrix


def _grouped(filter: Array, groups: int) -> Contract:
    channels, *_, group_depth = filter.shape
    matrices = filter.reshape(groups, channels // groups, -1).transpose(0, 2, 1)

    def contract(band: Array) -> Array:
        by_group = np.moveaxis(band.reshape(*band.shape[:4], groups, group_depth), 4, 0)
        sums: Array = by_group.reshape(groups, -1, matrices.shape[1]) @ matrices
        return sums.transpose(1, 0, 2)

    return contract


def _depthwise(filter: Array, window: Window) -> Contract:
    taps = np.ascontiguousarray(filter.transpose(1, 2, 0))
    if window.columns.stride > 1 and len(filter) >= _LONG_LOOP:
        return lambda band: np.einsum("yxijc,ijc->yxc", band, taps)

    # Whole rows make long inner loops. With a stride of 1 they are even views of the image.
    row_taps = np.tile(taps, window.columns.positions)

    def contract(band: Array) -> Array:
        rows = band.transpose(0, 2, 3, 1, 4).reshape(len(band), *row_taps.shape)
        sums: Array = np.einsum("yijx,ijx->yx", rows, row_taps)
        return sums

    return contract
