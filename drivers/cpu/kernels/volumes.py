"""Convolutions over three axes, one tap of the filter at a time."""

import itertools

import numpy as np

from drivers.cpu.images import taps_of
from drivers.cpu.quantization import activation_range
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation
from hal.interpreter import Run
from hal.model import Array, Shape
from hal.operations.declared.volumes import volume_slides


@kernel("litert.CONV_3D", "litert.CONV_3D_TRANSPOSE")
def conv_3d(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    is_transposed = op.type.name == "litert.CONV_3D_TRANSPOSE"
    taps = _taps(op, op.output.dims if is_transposed else args.x.dims)
    if is_transposed:
        taps = [(weights.T, positions, elements) for weights, elements, positions in taps]
    bias = 0 if args.bias is None else args.bias.data
    low, high = activation_range(args.activation, op.output)

    def run(x: Array) -> Array:
        sums = np.zeros(op.output.dims, np.float32)
        for weights, source, target in taps:
            sums[:, *target] += x[:, *source] @ weights
        return np.asarray(np.clip(sums + bias, low, high))

    return run


def _taps(op: Operation, volume: Shape) -> list[tuple[Array, tuple[slice, ...], tuple[slice, ...]]]:
    """Each tap's matrix, the elements of `volume` that it meets, and the window's positions."""
    args = op.args
    slides = volume_slides(volume, args.filter, args.padding, args.stride, args.dilation)
    taps = []
    for by_axis in itertools.product(*map(taps_of, slides)):
        tap, positions, elements = zip(*by_axis, strict=True)
        taps.append((args.filter.data[tap], elements, positions))
    return taps
