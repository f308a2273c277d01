"""A graph in the making: tensors that hide their layout, folded constants and fused layers."""

from hal.formats.onnx.drafting.algebra import (
    along,
    broadcast_to,
    concatenate,
    gather,
    matmul,
    pad,
    reduce,
    select,
    split,
    take_slices,
)
from hal.formats.onnx.drafting.draft import Draft, GraphDraft, OverLimit, Step, constant_operand
from hal.formats.onnx.drafting.finishing import finished
from hal.formats.onnx.drafting.layout import Axes, channels_last
from hal.formats.onnx.drafting.tensor import Tensor, elementwise, require

__all__ = [
    "Axes",
    "Draft",
    "GraphDraft",
    "OverLimit",
    "Step",
    "Tensor",
    "along",
    "broadcast_to",
    "channels_last",
    "concatenate",
    "constant_operand",
    "elementwise",
    "finished",
    "gather",
    "matmul",
    "pad",
    "reduce",
    "require",
    "select",
    "split",
    "take_slices",
]
