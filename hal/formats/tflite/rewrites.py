"""Builtins that take more than a line of the table to become HAL operations.

Many are here so that accelerators see plain NNAPI operations, as they would on Android.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hal.enums import OperandType
from hal.errors import HalWarning, InvalidModel
from hal.formats.tflite.builtins import DETECTION_POSTPROCESS, forms_of_builtin
from hal.formats.tflite.step import Results, Step
from hal.formats.tflite.tensors import blank_like, differently_quantized, with_value, zero_bias
from hal.model import Operand, PartialShape
from hal.operations.type_sets import FLOAT, FLOAT32, INT32, INT64, QUANT8, QUANT8_SIGNED

Rewrite = Callable[[Step], Results]

_REWRITES: dict[str, Rewrite] = {}

_QUANT8 = QUANT8 | QUANT8_SIGNED
_NNAPI_MAX_RANK = 4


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
    if name in ("CONV_2D", "FULLY_CONNECTED"):
        step.correct_old_hybrid_weights()
    return _REWRITES.get(name, Step.as_listed)(step)


def is_known(builtin: str) -> bool:
    return builtin in _REWRITES or bool(forms_of_builtin(builtin))


@rewrite("CONV_2D")
def _conv_2d(step: Step) -> Results:
    arguments = _with_bias(step, step.arguments(), step.x, channel_axis=0)
    channels, per_group = _size(step.x, 3), _size(step.input(1), 3)
    if channels and per_group and channels > per_group:
        return step.finish("GROUPED_CONV_2D", arguments | {"groups": channels // per_group})
    return step.finish("CONV_2D", arguments)


@rewrite("DEPTHWISE_CONV_2D")
def _depthwise_conv_2d(step: Step) -> Results:
    arguments = _with_bias(step, step.arguments(), step.x, channel_axis=3)
    # LiteRT goes by the shapes, so converters do not always fill this option in.
    channels, filters = _size(step.x, 3), _size(step.input(1), 3)
    if channels and filters:
        arguments["multiplier"] = filters // channels
    return step.finish("DEPTHWISE_CONV_2D", arguments)


@rewrite("TRANSPOSE_CONV")
def _transpose_conv(step: Step) -> Results:
    shape = step.input(0)
    step.inputs = [step.input(2), step.input(1), *step.inputs[3:]]
    arguments = _with_bias(step, step.arguments(), step.x, channel_axis=0)
    return step.finish("TRANSPOSE_CONV_2D", arguments | {"padding": (shape, arguments["padding"])})


@rewrite("FULLY_CONNECTED")
def _fully_connected(step: Step) -> Results:
    x, weights = step.x, step.input(1)
    arguments = _with_bias(step, step.arguments(), x, channel_axis=0)
    _drop_hybrid_option(arguments, x, weights)
    if x.rank == 2 and _size(x, 1) == _size(weights, 1):
        arguments.pop("keep_num_dims", None)
    if arguments["activation"] == "TANH" and x.type in FLOAT:
        (linear,) = step.add("FULLY_CONNECTED", arguments | {"activation": "NONE"}, blank_like(x))
        return step.finish("TANH", {"x": linear})
    shape = _reshape_target([*(x.shape or ())[:-1], _size(weights, 0)])
    if "keep_num_dims" in arguments and shape and _is_plain(x) and weights.type is x.type:
        del arguments["keep_num_dims"]
        (rows,) = step.add("FULLY_CONNECTED", arguments, blank_like(step.output()))
        return step.finish("RESHAPE", {"x": rows, "shape": shape})
    return step.finish("FULLY_CONNECTED", arguments)


@rewrite("BATCH_MATMUL")
def _batch_matmul(step: Step) -> Results:
    arguments = step.arguments()
    _drop_hybrid_option(arguments, step.x, step.input(1))
    # NNAPI does not broadcast. Two unknown first axes are taken to be the same batch.
    leading, others = ((step.input(i).shape or ())[:-2] for i in (0, 1))
    return step.finish("BATCH_MATMUL", arguments, twin=leading != others or None in leading[1:])


@rewrite("DEQUANTIZE")
def _dequantize(step: Step) -> Results:
    """Compressed weights are expanded now, so that the layers that use them have constants."""
    x, output = step.x, step.output()
    if x.value is None or output.type not in FLOAT32 or not (x.is_quantized or x.type in FLOAT):
        return step.as_listed()
    if not x.is_quantized:
        return [with_value(output, x.value)]
    scales = np.array(x.channel_scales or x.scale, np.float32)
    along_channels = scales.reshape(scales.shape + (1,) * (x.value.ndim - x.channel_dim - 1))
    with np.errstate(over="ignore"):
        real = (x.value.astype(np.float32) - x.zero_point) * along_channels
    return [with_value(output, real.reshape(x.value.shape))]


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
    if step.x.value is None:
        raise InvalidModel("its input must be a constant")
    return [with_value(step.output(step.x.shape), step.x.value)]


@rewrite("DIV")
def _div(step: Step) -> Results:
    # NNAPI rounds integer quotients down, and LiteRT toward zero.
    return step.as_extension() if step.x.type in INT32 else step.as_listed()


@rewrite("CAST")
def _cast(step: Step) -> Results:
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
    if step.x.type not in FLOAT32 or not _is_plain(step.x):
        return step.as_listed()
    return step.finish("MUL", {"x": step.x, "y": step.x})


@rewrite("SQUARED_DIFFERENCE")
def _squared_difference(step: Step) -> Results:
    x, y = step.x, step.input(1)
    if x.type not in FLOAT32 or not _is_plain(x) or not _is_plain(y):
        return step.as_listed()
    (difference,) = step.add("SUB", {"x": x, "y": y}, blank_like(x))
    return step.finish("MUL", {"x": difference, "y": difference})


@rewrite("UNPACK")
def _unpack(step: Step) -> Results:
    """Merging the axis with the next one makes it a split."""
    x, count = step.x, step.options["num"]
    axis = _from_front(step.options["axis"], x.rank or 0)
    if not (_is_plain(x) and x.is_sized and 0 <= axis < len(x.dims) - 1 and x.dims[axis] == count):
        return step.as_listed()
    shape = (*x.dims[:axis], count * x.dims[axis + 1], *x.dims[axis + 2 :])
    (merged,) = step.add("RESHAPE", {"x": x, "shape": shape}, blank_like(x))
    return step.finish("SPLIT", {"x": merged, "axis": axis, "num_splits": count})


@rewrite("SPLIT_V")
def _split_v(step: Step) -> Results:
    x, sizes, axes = step.x, step.input(1).value, step.input(2).value
    if not _is_plain(x) or not x.is_sized or sizes is None or axes is None or axes.size != 1:
        return step.as_listed()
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


def _with_bias(
    step: Step, arguments: dict[str, Any], x: Operand, *, channel_axis: int
) -> dict[str, Any]:
    """NNAPI needs a bias, and a quantised one must have the scale of the products."""
    weights, bias = step.input(1), arguments["bias"]
    channels = _size(weights, channel_axis)
    if bias is None and channels and weights.value is not None and x.type in FLOAT | _QUANT8:
        bias = zero_bias(x, weights, channels)
    elif bias is not None and bias.value is not None and bias.type in INT32 | INT64:
        bias = replace(bias, scale=x.scale * weights.scale)
    return arguments | {"bias": bias}


def _drop_hybrid_option(arguments: dict[str, Any], x: Operand, weights: Operand) -> None:
    if x.is_quantized or not weights.is_quantized:
        arguments.pop("asymmetric_quantize_inputs", None)


def _size(operand: Operand, axis: int) -> int | None:
    return operand.shape[axis] if operand.shape and axis < len(operand.shape) else None


def _from_front(axis: int, rank: int) -> int:
    return axis + rank if -rank <= axis < 0 else axis


def _is_plain(operand: Operand) -> bool:
    """Whether most of NNAPI's operations take it."""
    return operand.type in FLOAT | _QUANT8 and 1 <= (operand.rank or 0) <= _NNAPI_MAX_RANK


def _reshape_target(shape: list[int | None]) -> PartialShape:
    """The shape as RESHAPE spells it, if at most one size is unknown."""
    if shape.count(None) > 1 or 0 in shape:
        return None
    return tuple(size or -1 for size in shape)
