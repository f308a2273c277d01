"""Builtins that take more than a line of the table to become HAL operations.

Many are here so that accelerators see plain NNAPI operations, as they would on Android.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hal.enums import OperandType
from hal.errors import HalWarning, InvalidModel
from hal.formats.tflite.bfloat16 import rounded_results
from hal.formats.tflite.builtins import DETECTION_POSTPROCESS, forms_of_builtin
from hal.formats.tflite.layers import LAYERS
from hal.formats.tflite.step import Results, Rewrite, Step, is_plain
from hal.formats.tflite.tensors import (
    blank_like,
    differently_quantized,
    in_floats,
    with_value,
)
from hal.model import Operand
from hal.operations.type_sets import FLOAT, FLOAT32, INT32, INT64, QUANT8

_REWRITES: dict[str, Rewrite] = dict(LAYERS)


def rewrite(*builtins: str) -> Callable[[Rewrite], Rewrite]:
    """Register a function that adds a builtin's operations and returns its outputs."""

    def register(function: Rewrite) -> Rewrite:
        _REWRITES.update(dict.fromkeys(builtins, function))
        return function

    return register


def lowered(step: Step) -> Results:
    """Add the operations for a builtin that the table knows."""
    name, activation = step.operator.name, step.options.get("fused_activation_function")
    only_clamps = not any(family in name for family in ("LSTM", "RNN", "SVDF", "FULLY_CONNECTED"))
    if activation in ("TANH", "SIGN_BIT") and only_clamps:
        message = f"the fused {activation} of {name} is ignored, as it is in LiteRT"
        warnings.warn(message, HalWarning, stacklevel=2)
        step.options["fused_activation_function"] = "NONE"
    return rounded_results(step, _REWRITES.get(name, Step.as_listed)(step))


def is_known(builtin: str) -> bool:
    return builtin in _REWRITES or bool(forms_of_builtin(builtin))


@rewrite("DEQUANTIZE")
def _dequantize(step: Step) -> Results:
    """Compressed weights are expanded now, so that the layers that use them have constants."""
    x, output = step.x, step.output()
    if x.is_constant and output.type in FLOAT32 and (x.is_quantized or x.type in FLOAT):
        return [in_floats(x, output.name)]
    return step.as_listed()


@rewrite("QUANTIZE")
def _quantize(step: Step) -> Results:
    x, output = step.x, step.output()
    before, after = step.operator.inputs[0], step.operator.outputs[0]
    fits_operands = x.type in FLOAT or (x.is_quantized and output.is_quantized)
    if fits_operands or not (before and before.scales and after.scales):
        return step.as_listed()
    arguments = {
        "x": x,
        "scale": before.scales[0],
        "zero_point": before.zero_point,
        "output_scale": after.scales[0],
        "output_zero_point": after.zero_point,
    }
    return step.finish("litert.REQUANTIZE", arguments)


@rewrite("DENSIFY")
def _densify(step: Step) -> Results:
    if step.x.missing_file:
        return [replace(step.output(step.x.shape), missing_file=step.x.missing_file)]
    if step.x.value is None:
        raise InvalidModel("its input must be a constant")
    return [with_value(step.output(step.x.shape), step.x.value)]


@rewrite("DIV")
def _div(step: Step) -> Results:
    # NNAPI rounds integer quotients down, and LiteRT toward zero.
    return step.as_extension() if step.x.type in INT32 else step.as_listed()


@rewrite("CAST")
def _cast(step: Step) -> Results:
    types = [tensor.type for tensor in (*step.operator.inputs, *step.operator.outputs) if tensor]
    if types == ["FLOAT32", "BFLOAT16"]:
        return [step.x]
    if types == ["BFLOAT16", "FLOAT32"] and step.x.is_constant:
        return [in_floats(step.x, step.output().name)]
    # NNAPI clamps integers that do not fit 8 bits, and LiteRT wraps them round.
    narrows = step.output().type in QUANT8 and step.x.type in INT32
    return step.as_extension() if narrows else step.as_listed()


@rewrite("RESHAPE")
def _reshape(step: Step) -> Results:
    shape = step.inputs[1] if len(step.inputs) > 1 else None
    if shape is not None and shape.rank in (1, None) and shape.type in INT32:
        return step.as_listed()
    # Old files give the shape as an option, in which [0] stands for a scalar.
    sizes = () if step.options["new_shape"] == (0,) else step.options["new_shape"]
    return step.finish("RESHAPE", {"x": step.x, "shape": sizes})


@rewrite("SQUEEZE")
def _squeeze(step: Step) -> Results:
    axes = step.options["squeeze_dims"] or None
    may_leave_rank_0 = axes is None and not step.x.is_sized
    return step.finish("SQUEEZE", {"x": step.x, "axes": axes}, twin=may_leave_rank_0)


@rewrite("STRIDED_SLICE")
def _strided_slice(step: Step) -> Results:
    # NNAPI reads the end of an axis that it removes, and LiteRT does not.
    mask = step.options["shrink_axis_mask"]
    unchecked = any(
        size is None and mask >> axis & 1 for axis, size in enumerate(step.x.shape or ())
    )
    return step.as_extension() if unchecked else step.as_listed()


@rewrite("CONCATENATION", "PACK")
def _join(step: Step) -> Results:
    if step.options["axis"] < 0 and step.x.rank is not None:
        rank = step.x.rank + (step.operator.name == "PACK")
        step.options["axis"] = _from_front(step.options["axis"], rank)
    return step.as_listed()


@rewrite("REVERSE_V2")
def _reverse(step: Step) -> Results:
    arguments = step.arguments()
    if isinstance(arguments["axes"], np.ndarray) and step.x.rank:
        axes = arguments["axes"].ravel().tolist()
        arguments["axes"] = [_from_front(axis, step.x.rank) for axis in axes]
    return step.finish("REVERSE", arguments)


@rewrite("BATCH_TO_SPACE_ND")
def _batch_to_space(step: Step) -> Results:
    crops = step.input(2).value
    if crops is not None and not crops.any():
        uncropped = replace(step, inputs=step.inputs[:2])
        with suppress(InvalidModel):
            return uncropped.finish("BATCH_TO_SPACE_ND", uncropped.arguments())
    return step.as_extension()


@rewrite("PAD", "PADV2")
def _pad(step: Step) -> Results:
    """Under either name, LiteRT pads with the third input if there is one."""
    builtin = "PADV2" if any(step.inputs[2:]) else "PAD"
    step.operator = replace(step.operator, name=builtin)
    if builtin == "PADV2" and step.x.type in INT64:
        return step.as_extension()
    return step.as_listed()


@rewrite("MAXIMUM", "MINIMUM", "SELECT", "SELECT_V2")
def _choice(step: Step) -> Results:
    name, choices = step.operator.name, (step.input(-2), step.input(-1))
    if name == "SELECT_V2" and not all(o.is_sized and o.shape == step.x.shape for o in choices):
        return step.as_listed()
    # NNAPI rescales the value that it picks, and LiteRT copies it as it is stored.
    differ = differently_quantized(*choices, step.output())
    return step.finish(name.removesuffix("_V2"), step.arguments(), twin=differ)


@rewrite("LEAKY_RELU")
def _leaky_relu(step: Step) -> Results:
    if step.x.type not in FLOAT32 or not step.x.rank:
        return step.as_listed()
    return step.finish("PRELU", {"x": step.x, "alpha": [step.options["alpha"]]})


@rewrite("SQUARE")
def _square(step: Step) -> Results:
    if step.x.type not in FLOAT32 or not is_plain(step.x):
        return step.as_listed()
    return step.finish("MUL", {"x": step.x, "y": step.x})


@rewrite("SQUARED_DIFFERENCE")
def _squared_difference(step: Step) -> Results:
    x, y = step.x, step.input(1)
    if x.type not in FLOAT32 or not is_plain(x) or not is_plain(y):
        return step.as_listed()
    (difference,) = step.add("SUB", {"x": x, "y": y}, blank_like(x))
    return step.finish("MUL", {"x": difference, "y": difference})


@rewrite("UNPACK")
def _unpack(step: Step) -> Results:
    """Merging the axis with the next one makes it a split."""
    x, count = step.x, step.options["num"]
    axis = _from_front(step.options["axis"], x.rank or 0)
    if not (is_plain(x) and x.is_sized and 0 <= axis < len(x.dims) - 1 and x.dims[axis] == count):
        return step.as_listed()
    shape = (*x.dims[:axis], count * x.dims[axis + 1], *x.dims[axis + 2 :])
    (merged,) = step.add("RESHAPE", {"x": x, "shape": shape}, blank_like(x))
    return step.finish("SPLIT", {"x": merged, "axis": axis, "num_splits": count})


@rewrite("SPLIT_V")
def _split_v(step: Step) -> Results:
    x, sizes, axes = step.x, step.input(1).value, step.input(2).value
    if not is_plain(x) or not x.is_sized or sizes is None or axes is None or axes.size != 1:
        return step.as_listed()
    if "f" in (sizes.dtype.kind, axes.dtype.kind):
        raise InvalidModel("its sizes and its axis must be integers")
    axis = _from_front(int(axes.item()), len(x.dims))
    total = x.dims[axis] if 0 <= axis < len(x.dims) else 0
    given = [int(size) for size in sizes.ravel()]
    rest = total - sum(size for size in given if size != -1)
    lengths = [rest if size == -1 else size for size in given]
    if len(lengths) != len(step.operator.outputs) or sum(lengths) != total or min(lengths) < 1:
        return step.as_listed()
    results: list[Operand] = []
    begin, size = [0] * len(x.dims), list(x.dims)
    for position, length in enumerate(lengths):
        size[axis] = length
        output = step.output(position=position)
        results += step.add("SLICE", {"x": x, "begin": begin, "size": size}, output)
        begin[axis] += length
    return results


@rewrite(DETECTION_POSTPROCESS)
def _detection_postprocess(step: Step) -> Results:
    step.options = {"detections_per_class": 100, "use_regular_nms": False} | step.options
    # Files leave the outputs' shapes, and sometimes their types, for the kernel to set.
    outputs = [Operand(OperandType.TENSOR_FLOAT32, name=t.name) for t in step.operator.outputs]
    return step.add(step.form().operation, step.arguments(), *outputs)


def _from_front(axis: int, rank: int) -> int:
    return axis + rank if -rank <= axis < 0 else axis
