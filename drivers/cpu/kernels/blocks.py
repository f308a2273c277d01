"""Moving blocks of an image's pixels to and from its channels or its batch."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from drivers.cpu.images import in_layout
from drivers.cpu.registry import kernel
from hal import Arithmetic, Layout, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array

Entry = TypeVar("Entry")


@kernel(OperationType.DEPTH_TO_SPACE)
def depth_to_space(op: Operation, arithmetic: Arithmetic) -> Run:
    block = op.args.block_size

    def run(x: Array) -> Array:
        batch, height, width, _ = x.shape
        blocks = x.reshape(batch, height, width, block, block, -1)
        return blocks.swapaxes(2, 3).reshape(batch, height * block, width * block, -1)

    return _on_nhwc(op, run)


@kernel(OperationType.SPACE_TO_DEPTH)
def space_to_depth(op: Operation, arithmetic: Arithmetic) -> Run:
    block = op.args.block_size

    def run(x: Array) -> Array:
        batch, rows, columns = len(x), x.shape[1] // block, x.shape[2] // block
        blocks = x.reshape(batch, rows, block, columns, block, -1)
        return blocks.swapaxes(2, 3).reshape(batch, rows, columns, -1)

    return _on_nhwc(op, run)


@kernel(OperationType.SPACE_TO_BATCH_ND)
def space_to_batch_nd(op: Operation, arithmetic: Arithmetic) -> Run:
    tall, wide = _for_both_axes(op.args.block_shape, 1)
    paddings = _for_both_axes(op.args.paddings, (0, 0))

    def run(x: Array) -> Array:
        padded = np.pad(x, [(0, 0), *paddings, (0, 0)], constant_values=op.output.zero_point)
        batch, height, width, channels = padded.shape
        rows, columns = height // tall, width // wide
        blocks = padded.reshape(batch, rows, tall, columns, wide, channels)
        return blocks.transpose(2, 4, 0, 1, 3, 5).reshape(-1, rows, columns, channels)

    return _on_nhwc(op, run)


@kernel(OperationType.BATCH_TO_SPACE_ND, "litert.BATCH_TO_SPACE_ND")
def batch_to_space_nd(op: Operation, arithmetic: Arithmetic) -> Run:
    tall, wide = _for_both_axes(op.args.block_shape, 1)
    (top, bottom), (left, right) = _for_both_axes(getattr(op.args, "crops", ()), (0, 0))

    def run(x: Array) -> Array:
        _, rows, columns, channels = x.shape
        height, width = rows * tall, columns * wide
        blocks = x.reshape(tall, wide, -1, rows, columns, channels)
        image = blocks.transpose(2, 3, 0, 4, 1, 5).reshape(-1, height, width, channels)
        return image[:, top : height - bottom, left : width - right]

    return _on_nhwc(op, run)


def _for_both_axes(given: Sequence[Entry], default: Entry) -> list[Entry]:
    """Entries for the height and the width. A tensor of rank 3 has none for the width."""
    return [*given, default, default][:2]


def _on_nhwc(op: Operation, run: Run) -> Run:
    """Adapt a function from one NHWC image to another, not empty, to the operation's tensors."""
    output = op.output
    if output.size == 0:
        return lambda x: np.empty(output.dims, output.dtype)
    if output.rank == 3:
        return lambda x: run(x[:, :, np.newaxis])[:, :, 0]
    return in_layout(getattr(op.args, "layout", Layout.NHWC), run)
