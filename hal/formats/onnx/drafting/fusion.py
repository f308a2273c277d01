"""Joining neighbouring operations into one layer, as a converter to `.tflite` would.

A rule is asked about each step in turn. It gives the step that is to write the same outputs in
its place, or None. Steps that nothing reads any more are dropped.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hal.enums import FusedActivation, PaddingCode
from hal.formats.onnx.drafting.draft import Draft, Step
from hal.model import Operand
from hal.operations import ExplicitPadding

Rule = Callable[[Draft, Step], Step | None]

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D")
_LAYERS = (*_CONVOLUTIONS, "TRANSPOSE_CONV_2D", "FULLY_CONNECTED")
_TAKE_ACTIVATION = (*_LAYERS, "ADD", "SUB", "MUL", "DIV", "AVERAGE_POOL_2D", "MAX_POOL_2D")
_NONE = FusedActivation.NONE


def changed(draft: Draft, layer: Step, instead_of: Step, **changes: Any) -> Step:
    """`layer` with other arguments, to write the outputs of the step that it absorbs."""
    draft.source = layer.source
    return draft.checked(layer.name, layer.arguments | changes, instead_of.outputs)


def _open_layer(draft: Draft, operand: Operand, *names: str) -> Step | None:
    """The float layer that writes `operand` for one reader alone, and has no activation yet."""
    layer = draft.graph.sole_producer(operand, *names)
    is_open = layer and layer.arguments.get("activation", _NONE) == _NONE
    return layer if is_open and operand.dtype.kind == "f" else None


def fuse_activation(draft: Draft, step: Step) -> Step | None:
    if step.name not in ("RELU", "RELU1", "RELU6"):
        return None
    layer = _open_layer(draft, step["x"], *_TAKE_ACTIVATION)
    return layer and changed(draft, layer, step, activation=FusedActivation[step.name])


def _layer_and_channels(draft: Draft, step: Step) -> tuple[Step, Operand] | None:
    """For arithmetic between a layer's output and one constant for each channel, those two."""
    pairs = [(step["x"], step["y"]), (step["y"], step["x"])]
    for result, constant in pairs if step.name in ("ADD", "MUL") else pairs[:1]:
        layer = _open_layer(draft, result, *_LAYERS)
        if not (layer and draft.is_fixed(constant) and constant.is_sized and constant.rank == 1):
            continue
        if result.shape == step.output.shape and step.arguments.get("activation", _NONE) == _NONE:
            return layer, constant
    return None


def fuse_bias(draft: Draft, step: Step) -> Step | None:
    found = _layer_and_channels(draft, step) if step.name in ("ADD", "SUB") else None
    if found is None:
        return None
    layer, constant = found
    bias = layer["bias"]
    is_zero = bias.value is not None and not bias.value.any()
    if is_zero and step.name == "ADD" and constant.shape == bias.shape:
        return changed(draft, layer, step, bias=constant)
    if not (bias.is_constant and constant.is_constant):
        return None
    return changed(draft, layer, step, bias=draft.add(step.name, bias, constant))


def fuse_scale(draft: Draft, step: Step) -> Step | None:
    """Batch normalisation goes into the weights. A large matrix is left mapped."""
    found = _layer_and_channels(draft, step) if step.name == "MUL" else None
    if found is None:
        return None
    layer, factor = found
    parameter = "weights" if layer.name == "FULLY_CONNECTED" else "filter"
    weights, bias = layer[parameter], layer["bias"]
    if not (weights.is_constant and bias.is_constant and factor.is_constant):
        return None
    if weights.is_quantized or (parameter == "weights" and factor.size == 1):
        return None
    if factor.value is not None and not np.isfinite(factor.value).all():
        return None
    by_output = factor
    if layer.name != "DEPTHWISE_CONV_2D":
        by_output = draft.add("RESHAPE", factor, (-1, *[1] * (weights.rank - 1)))
    scaled = draft.add("MUL", weights, by_output)
    # In float16 the scaled weights may overflow, where the scaled sums would not.
    if not scaled.is_constant or (scaled.value is not None and not np.isfinite(scaled.value).all()):
        return None
    return changed(draft, layer, step, bias=draft.add("MUL", bias, factor), **{parameter: scaled})


def fuse_padding(draft: Draft, step: Step) -> Step | None:
    """Zeros around an image become its convolution's own padding."""
    border = draft.graph.sole_producer(step["x"], "PAD") if step.name in _CONVOLUTIONS else None
    if border is None or step["padding"] != PaddingCode.VALID or not step["filter"].is_sized:
        return None
    batch, rows, columns, channels = border["paddings"]
    sizes = step["filter"].dims[1:3]
    dilations = step.arguments.get("dilation", (1, 1))
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations, strict=True)]
    if any((*batch, *channels)) or max(rows) >= extents[0] or max(columns) >= extents[1]:
        return None
    if 0 in border["x"].shape:
        return None
    return changed(draft, step, step, x=border["x"], padding=ExplicitPadding(*rows, *columns))


def _three_factors(draft: Draft, step: Step) -> Iterator[tuple[Operand, ...]]:
    """For a product of three, its factors in each order whose first has the product's shape."""
    if step.name != "MUL" or "activation" in step.arguments:
        return
    for one, other in itertools.permutations((step["x"], step["y"])):
        if inner := _open_layer(draft, one, "MUL"):
            orders = itertools.permutations((inner["x"], inner["y"], other))
            yield from (order for order in orders if order[0].shape == step.output.shape)


def fuse_hard_swish(draft: Draft, step: Step) -> Step | None:
    """Before opset 14, exporters spell it `x * relu6(x + 3) / 6`, or with HardSigmoid."""
    for x, gate, sixth in _three_factors(draft, step):
        shift = draft.graph.sole_producer(gate, "ADD")
        if not shift or shift.arguments.get("activation") != FusedActivation.RELU6:
            continue
        if shift["x"] is x and _is_number(shift["y"], 3) and _is_number(sixth, 1 / 6):
            return draft.checked("HARD_SWISH", {"x": x}, step.outputs)
    return None


def fuse_gelu(draft: Draft, step: Step) -> Step | None:
    """Before opset 20, exporters spell it `x * (erf(x / sqrt(2)) + 1) * 0.5`."""
    for x, gate, half in _three_factors(draft, step):
        if _is_number(half, 0.5) and _is_erf_gate(draft, gate, x):
            return draft.checked("litert.GELU", {"x": x}, step.outputs)
    return None


def fuse_rsqrt(draft: Draft, step: Step) -> Step | None:
    """ONNX has no RSQRT, and spells it `1 / sqrt(x)`."""
    if step.name != "DIV" or step.arguments.get("activation", _NONE) != _NONE:
        return None
    root = draft.graph.sole_producer(step["y"], "SQRT")
    if not (root and _is_number(step["x"], 1) and root.output.shape == step.output.shape):
        return None
    return draft.checked("RSQRT", {"x": root["x"]}, step.outputs)


def _is_erf_gate(draft: Draft, gate: Operand, x: Operand) -> bool:
    total = _open_layer(draft, gate, "ADD")
    for term, one in itertools.permutations((total["x"], total["y"])) if total else ():
        erf = draft.graph.sole_producer(term, "onnx.ERF")
        scaling = erf and _open_layer(draft, erf["x"], "MUL", "DIV")
        if scaling and scaling["x"] is x and _is_number(one, 1):
            return _is_number(scaling["y"], 2**0.5 if scaling.name == "DIV" else 2**-0.5)
    return False


def _is_number(operand: Operand, number: float) -> bool:
    """Whether it is this number, to the last bit but one of its type."""
    value = operand.value
    if value is None or value.size != 1 or value.dtype.kind != "f":
        return False
    return bool(abs(value.item() - number) <= number * float(np.finfo(value.dtype).eps))


def fuse_channel_shuffle(draft: Draft, step: Step) -> Step | None:
    swap = draft.graph.sole_producer(step["x"], "TRANSPOSE") if step.name == "RESHAPE" else None
    grouping = swap and draft.graph.sole_producer(swap["x"], "RESHAPE")
    if not (swap and grouping) or tuple(swap["permutation"]) != (0, 1, 2, 4, 3):
        return None
    x, grouped = grouping["x"], grouping.output
    if not x.is_sized or x.dtype not in (np.float32, np.float16):
        return None
    if not x.shape == step.output.shape == (*grouped.dims[:3], grouped.dims[3] * grouped.dims[4]):
        return None
    return draft.checked("CHANNEL_SHUFFLE", {"x": x, "groups": grouped.dims[3]}, step.outputs)


def fuse_log_softmax(draft: Draft, step: Step) -> Step | None:
    """`x - log(sum(exp(x)))`, which spelt out loses the probabilities that are near 1."""
    if step.name != "SUB" or step.arguments.get("activation", _NONE) != _NONE:
        return None
    log = draft.graph.sole_producer(step["y"], "LOG")
    total = log and draft.graph.sole_producer(log["x"], "REDUCE_SUM")
    exp = total and draft.graph.sole_producer(total["x"], "EXP")
    if not (total and exp and exp["x"] is step["x"] and total["keep_dims"]):
        return None
    if len(total["axes"]) != 1 or step.output.dtype.kind != "f":
        return None
    return draft.checked("LOG_SOFTMAX", {"x": step["x"], "axis": total["axes"][0]}, step.outputs)


def fuse_flattening(draft: Draft, step: Step) -> Step | None:
    """A dense layer on a flattened image reorders its weights, and not each image."""
    if step.name != "FULLY_CONNECTED" or not step["weights"].is_constant:
        return None
    flatten = draft.graph.sole_producer(step["x"], "RESHAPE")
    reorder = flatten and draft.graph.sole_producer(flatten["x"], "TRANSPOSE")
    if not reorder or tuple(reorder["permutation"]) != (0, 3, 1, 2) or step["x"].rank != 2:
        return None
    weights, image = step["weights"], reorder.output.nominal_shape[1:]
    is_whole = (reorder.output.shape or ())[1:] == image and np.prod(image) == weights.dims[1]
    if not is_whole or weights.blocks:
        return None
    by_channel = draft.add("RESHAPE", weights, (-1, *image))
    by_pixel = draft.add("RESHAPE", draft.add("TRANSPOSE", by_channel, (0, 2, 3, 1)), weights.dims)
    if not by_pixel.is_constant:
        return None
    arguments = {key: value for key, value in step.arguments.items() if key != "keep_num_dims"}
    return draft.checked(
        step.name, arguments | {"x": reorder["x"], "weights": by_pixel}, step.outputs
    )


def in_rows(draft: Draft, step: Step) -> Step | None:
    """NNAPI's FULLY_CONNECTED gives a matrix, which a reshape gives back its leading axes."""
    if step.name != "FULLY_CONNECTED" or "keep_num_dims" not in step.arguments:
        return None
    shape = step.output.shape
    if shape is None or shape.count(None) > 1:
        return None
    arguments = {key: value for key, value in step.arguments.items() if key != "keep_num_dims"}
    if len(shape) == 2:
        return draft.checked(step.name, arguments, step.outputs)
    if len(shape) > 4:
        arguments["x"] = draft.add("RESHAPE", step["x"], (-1, step["weights"].dims[1]))
    (rows,) = draft.add_several(step.name, outputs=[step.output.evolved(shape=None)], **arguments)
    sizes = tuple(-1 if size is None else size for size in shape)
    return draft.checked("RESHAPE", {"x": rows, "shape": sizes}, step.outputs)


def merge_reshapes(draft: Draft, step: Step) -> Step | None:
    earlier = draft.graph.producers.get(step["x"]) if step.name == "RESHAPE" else None
    if earlier is None or earlier.name != "RESHAPE":
        return None
    return changed(draft, step, step, x=earlier["x"])


PASSES: list[list[Rule]] = [
    [
        fuse_padding,
        fuse_scale,
        fuse_bias,
        fuse_activation,
        fuse_hard_swish,
        fuse_gelu,
        fuse_rsqrt,
        fuse_channel_shuffle,
        fuse_log_softmax,
    ],
    [fuse_flattening, in_rows],
    [merge_reshapes],
]
"""Each pass goes once through the graph, with its rules in order. `qdq` follows the first."""
