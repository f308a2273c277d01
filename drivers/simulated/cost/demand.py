"""What an operation asks of any device: arithmetic and memory traffic, counted from its shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hal import Layout, Operand, OperandType, Operation, OperationType
from hal.model import UNKNOWN, Shape
from hal.operations import TWIN_VENDOR


class OperationClass(StrEnum):
    """Operations that run at one rate."""

    DEFAULT = "default"
    CONV = "conv"
    POINTWISE = "pointwise"
    GROUPED = "grouped"
    DEPTHWISE = "depthwise"
    DENSE = "dense"
    POOL = "pool"
    ELEMENTWISE = "elementwise"
    NONLINEAR = "nonlinear"
    REDUCE = "reduce"
    MOVEMENT = "movement"
    EPILOGUE = "epilogue"
    """Not operations, but the bias, activation and rescaling of each result of a weighted one."""

    @cached_property
    def lineage(self) -> tuple[OperationClass, ...]:
        """This class, then those whose rate stands in for its own."""
        if self in (OperationClass.DEFAULT, OperationClass.EPILOGUE):
            return (self,)
        return (self, *_PARENTS.get(self, OperationClass.DEFAULT).lineage)


_PARENTS = {
    OperationClass.POINTWISE: OperationClass.CONV,
    OperationClass.GROUPED: OperationClass.CONV,
    OperationClass.DENSE: OperationClass.CONV,
    OperationClass.NONLINEAR: OperationClass.ELEMENTWISE,
    OperationClass.REDUCE: OperationClass.ELEMENTWISE,
    OperationClass.MOVEMENT: OperationClass.ELEMENTWISE,
}
WEIGHTED_CLASSES = (
    OperationClass.CONV,
    OperationClass.POINTWISE,
    OperationClass.GROUPED,
    OperationClass.DEPTHWISE,
    OperationClass.DENSE,
)


class Precision(StrEnum):
    """The arithmetic that an operation runs in. Other types count as the one of their width."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    INT8 = "int8"
    UINT8 = "uint8"

    @property
    def signed(self) -> Precision:
        """Most devices run both kinds of 8-bit tensor at one speed, which goes by `int8`."""
        return Precision.INT8 if self is Precision.UINT8 else self


_BY_WIDTH = {1: Precision.INT8, 2: Precision.FLOAT16}


class Demand(NamedTuple):
    kind: OperationClass
    precision: Precision
    arithmetic: int
    """A multiply-accumulate counts as two operations, as in a data sheet's TOPS."""
    results: int
    """The elements that go through the epilogue."""
    activation_bytes: int
    weight_bytes: int


# Planning, sweeps and layer lists ask about the same operations many times over.
_DEMANDS: WeakKeyDictionary[Operation, dict[tuple[int, bool], Demand]] = WeakKeyDictionary()


def demand_of(op: Operation, channel_multiple: int = 1, *, halved: bool = False) -> Demand:
    """With `halved`, float32 tensors are held and computed in float16."""
    known = _DEMANDS.get(op) or _DEMANDS.setdefault(op, {})
    if (channel_multiple, halved) not in known:
        known[channel_multiple, halved] = _count(op, channel_multiple, halved)
    return known[channel_multiple, halved]


def _count(op: Operation, channel_multiple: int, halved: bool) -> Demand:
    name = op.type.name.removeprefix(f"{TWIN_VENDOR}.")
    tensors = [o for o in (*op.inputs, *op.outputs) if o.is_variable]
    kind, arithmetic = _COUNTERS.get(name, _elementwise)(op, channel_multiple)
    moved = () if name in _VIEWS else tensors
    traffic = sum(_stored(op, o, channel_multiple) * _item_bytes(o, halved) for o in moved)
    weights = bytes_of(filter(_is_weight, op.inputs), halved=halved)
    if kind is OperationClass.MOVEMENT:
        # A look-up reads only the rows that it returns.
        weights = min(weights, traffic)
    precision = _BY_WIDTH.get(_item_bytes(tensors[0], halved), Precision.FLOAT32)
    if tensors[0].dtype == np.uint8:
        precision = Precision.UINT8
    results = _stored(op, op.output, channel_multiple) if kind in WEIGHTED_CLASSES else 0
    return Demand(kind, precision, arithmetic, results, traffic, weights)


def has_subgraphs(op: Operation) -> bool:
    return op.base_type in (OperationType.IF, OperationType.WHILE)


def weights_of(operations: Iterable[Operation]) -> list[Operand]:
    """The constant tensors that the operations and their subgraphs read, each once."""
    operands = dict.fromkeys(operand for op in operations for operand in op.inputs)
    graphs = [operand.subgraph for operand in operands if operand.subgraph is not None]
    for graph in dict.fromkeys(inner for outer in graphs for inner in (outer, *outer.referenced)):
        operands |= dict.fromkeys(graph.operands)
    return list(filter(_is_weight, operands))


def bytes_of(operands: Iterable[Operand], *, halved: bool = False) -> int:
    return sum(operand.size * _item_bytes(operand, halved) for operand in operands)


def _item_bytes(operand: Operand, halved: bool) -> int:
    return 2 if halved and operand.type is OperandType.TENSOR_FLOAT32 else operand.dtype.itemsize


def _is_weight(operand: Operand) -> bool:
    return operand.is_constant and operand.is_tensor


Count = tuple[OperationClass, int]
Counter = Callable[[Operation, int], Count]


def _padded(channels: int, multiple: int) -> int:
    return -(-channels // multiple) * multiple


def _shape(operand: Operand, rank: int) -> Shape:
    """The last `rank` sizes, with 1 for those that are missing or unknown."""
    return ((1,) * rank + operand.nominal_shape)[-rank:]


def _channels(op: Operation, image: Operand) -> int:
    return _shape(image, 4)[1 if getattr(op.args, "layout", None) is Layout.NCHW else 3]


def _pixels(op: Operation, image: Operand) -> int:
    return image.size // max(_channels(op, image), 1)


def _stored(op: Operation, tensor: Operand, multiple: int) -> int:
    """The elements that a tensor takes up, once an image's channels are padded."""
    if multiple == 1 or tensor.rank != 4:
        return tensor.size
    return _pixels(op, tensor) * _padded(_channels(op, tensor), multiple)


def _convolution(op: Operation, multiple: int) -> Count:
    outputs, height, width, inputs = _shape(op.inputs[1], 4)
    groups = max(_channels(op, op.inputs[0]) // max(inputs, 1), 1)
    if groups > 1:
        kind = OperationClass.GROUPED
    else:
        kind = OperationClass.POINTWISE if height * width == 1 else OperationClass.CONV
    # Each group is a matrix product whose depth is the whole window.
    pairs = _padded(height * width * inputs, multiple) * _padded(outputs // groups, multiple)
    return kind, 2 * _pixels(op, op.output) * groups * pairs


def _transposed_convolution(op: Operation, multiple: int) -> Count:
    outputs, height, width, inputs = _shape(op.inputs[1], 4)
    pairs = _padded(inputs, multiple) * _padded(outputs, multiple)
    return OperationClass.CONV, 2 * _pixels(op, op.inputs[0]) * height * width * pairs


def _volume_convolution(op: Operation, multiple: int) -> Count:
    """Each voxel of the output, or of the input if transposed, meets the whole filter."""
    volume = op.args.x if op.type.name.endswith("TRANSPOSE") else op.output
    return OperationClass.CONV, 2 * math.prod(volume.nominal_shape[:-1]) * op.args.filter.size


def _depthwise(op: Operation, multiple: int) -> Count:
    height, width, channels = _shape(op.inputs[1], 3)
    taps = height * width * _padded(channels, multiple)
    return OperationClass.DEPTHWISE, 2 * _pixels(op, op.output) * taps


def _fully_connected(op: Operation, multiple: int) -> Count:
    outputs, inputs = _shape(op.inputs[1], 2)
    rows = max(op.inputs[0].size // max(inputs, 1), 1)
    return OperationClass.DENSE, 2 * rows * _padded(inputs, multiple) * _padded(outputs, multiple)


def _matrix_product(op: Operation, multiple: int) -> Count:
    rows, _ = _shape(op.output, 2)
    depth = math.prod(_shape(op.inputs[0], 2)) // max(rows, 1)
    return OperationClass.DENSE, 2 * op.output.size * _padded(depth, multiple)


def _recurrent(op: Operation, multiple: int) -> Count:
    """Every weight is used once for each row of the input, at each step of a sequence."""
    rows = math.prod(op.inputs[0].nominal_shape[:-1])
    weights = sum(o.size for o in op.inputs[1:] if _is_weight(o) and o.rank == 2)
    return OperationClass.DENSE, 2 * rows * weights


def _pool(op: Operation, multiple: int) -> Count:
    window = op.args.size
    if window is UNKNOWN or any(size is UNKNOWN for size in window):
        return OperationClass.POOL, _largest(op, multiple)
    return OperationClass.POOL, _stored(op, op.output, multiple) * math.prod(window)


def _largest(op: Operation, multiple: int) -> int:
    return max(_stored(op, o, multiple) for o in (*op.inputs, *op.outputs) if o.is_variable)


def _per_element(kind: OperationClass, passes: int = 1) -> Counter:
    return lambda op, multiple: (kind, passes * _largest(op, multiple))


def _per_output(kind: OperationClass, passes: int = 1) -> Counter:
    return lambda op, multiple: (kind, passes * sum(_stored(op, o, multiple) for o in op.outputs))


_elementwise = _per_element(OperationClass.ELEMENTWISE)

# These give the same bytes another shape, or read no more than the shape.
_VIEWS = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "RANK", "SHAPE", "IF", "WHILE"})

# An operation that is not listed, such as a vendor's, is taken for one elementwise pass.
_COUNTERS: dict[str, Counter] = {
    name: counter
    for counter, names in [
        (_convolution, "CONV_2D GROUPED_CONV_2D"),
        (_transposed_convolution, "TRANSPOSE_CONV_2D"),
        (_volume_convolution, "CONV_3D CONV_3D_TRANSPOSE"),
        (_depthwise, "DEPTHWISE_CONV_2D"),
        (_fully_connected, "FULLY_CONNECTED"),
        (_matrix_product, "BATCH_MATMUL"),
        (
            _recurrent,
            "RNN LSTM SVDF QUANTIZED_LSTM QUANTIZED_16BIT_LSTM UNIDIRECTIONAL_SEQUENCE_RNN "
            "QUANTIZED_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_LSTM "
            "BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM",
        ),
        (_pool, "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D"),
        (_per_output(OperationClass.POOL, 4), "RESIZE_BILINEAR ROI_ALIGN ROI_POOLING"),
        (
            _per_element(OperationClass.NONLINEAR),
            "LOGISTIC TANH EXP LOG SIN COS SQRT RSQRT POW ELU GELU HARD_SWISH DIV",
        ),
        (
            _per_element(OperationClass.NONLINEAR, 3),
            "SOFTMAX LOG_SOFTMAX L2_NORMALIZATION INSTANCE_NORMALIZATION RANDOM_MULTINOMIAL "
            "LOCAL_RESPONSE_NORMALIZATION",
        ),
        (
            _per_element(OperationClass.REDUCE),
            "MEAN REDUCE_SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ALL REDUCE_ANY ARGMAX "
            "ARGMIN TENSORFLOW_MAX_EX CUMSUM HEATMAP_MAX_KEYPOINT",
        ),
        (
            _per_element(OperationClass.REDUCE, 8),
            "TOPK_V2 TOPK_V2_EX DETECTION_POSTPROCESSING DETECTION_POSTPROCESS BOX_WITH_NMS_LIMIT "
            "GENERATE_PROPOSALS",
        ),
        (
            _per_output(OperationClass.MOVEMENT),
            "CONCATENATION PACK UNPACK SPLIT SPLIT_V SLICE STRIDED_SLICE PAD PAD_V2 PADV2 "
            "MIRROR_PAD TRANSPOSE PERMUTE REVERSE TILE FILL BROADCAST_TO CHANNEL_SHUFFLE "
            "DEPTH_TO_SPACE SPACE_TO_DEPTH BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND "
            "RESIZE_NEAREST_NEIGHBOR GATHER GATHER_EX GATHER_ND EMBEDDING_LOOKUP HASHTABLE_LOOKUP",
        ),
        (_per_output(OperationClass.MOVEMENT, 0), " ".join(_VIEWS)),
    ]
    for name in names.split()
}
