"""A case in the terms that a driver's author thinks in, to say what the failing ones share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum

import numpy as np

from drivers.kit.cases.case import Case, main_type, type_label
from drivers.kit.cases.traits import terms_of
from hal import Layout, Operand, Operation
from hal.model import Array
from hal.operations import Role
from hal.operations.parameters import ExplicitPadding, HeightWidth

Feature = str | bool | int | float
Features = Mapping[str, Feature]
"""By name, those that a person would think of first coming first."""

_SAMPLE_SIZE = 8_192

MAX_DESCRIBED = 4
"""Of a graph of more operations, only the size is told."""


def features_of(case: Case) -> Features:
    model = case.model
    operations = model.operations
    features: dict[str, Feature] = {"type": type_label(main_type(operations[0]), model.relaxed)}
    if len(operations) > 1:
        features |= {"operations": len(operations), "outputs": len(model.outputs)}
    for op in operations if len(operations) <= MAX_DESCRIBED else ():
        owner = f"{op.type.name}'s " if len(operations) > 1 else ""
        for name, value in _of_operation(op):
            features.setdefault(owner + name, value)
    floats = [x for x in case.inputs if x is not None and x.size and x.dtype.kind == "f"]
    integers = [x for x in case.inputs if x is not None and x.size and x.dtype.itemsize >= 4]
    return features | dict(_of_values(floats or integers))


def _of_operation(op: Operation) -> Iterator[tuple[str, Feature]]:
    tensors: dict[str, Operand] = {}
    for parameter in op.declaration.signature.parameters:
        name, value = parameter.name, getattr(op.args, parameter.name, None)
        if parameter.codec.role is Role.ATTRIBUTE:
            yield from _of_attribute(name, value)
        elif isinstance(value, Operand):
            tensors[name] = value
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Operand):
            tensors["first tensor"] = value[0]
            yield f"count of {name}", len(value)
        elif value is None:
            yield name, "omitted"
    main = tensors.get("x") or next(iter(tensors.values()), op.output)
    if main.rank == 4:
        yield from _of_image("", main, op)
    computed = [o for o in tensors.values() if o.is_variable and o.is_sized]
    if "y" in tensors:
        yield "the ranks differ", tensors["y"].rank != main.rank
        yield "the shapes differ", tensors["y"].shape != main.shape
        yield "the computed tensors' ranks differ", len({o.rank for o in computed}) > 1
    if (filter := tensors.get("filter")) and filter.rank == 4:
        yield from _of_attribute("filter size", HeightWidth(*filter.nominal_shape[1:3]))
    if op.output.rank == 4:
        yield from _of_image("output ", op.output, op)
    for name, operand in (tensors | {"the output": op.output}).items():
        yield from _of_tensor(name, operand)
    if (terms := terms_of(op)) > 1:
        yield "the number of values added for each result", terms
    if main.is_quantized and op.output.scale:
        weights = tensors.get("filter") or tensors.get("weights")
        weight_scale = max(weights.channel_scales, default=weights.scale) if weights else 1
        yield "the multiplier", main.scale * weight_scale / op.output.scale


def _of_attribute(name: str, value: object) -> Iterator[tuple[str, Feature]]:
    match value:
        case Enum():
            yield name, value.name
        case ExplicitPadding():
            yield name, "explicit"
        case HeightWidth():
            yield name, max(value)
            yield f"the sides of {name} differ", value.height != value.width
            yield f"{name} height", value.height
            yield f"{name} width", value.width
        case bool():
            yield name, str(value).lower()
        case int() | float():
            yield name, value
        case list() | tuple() if all(isinstance(item, int) for item in value):
            yield f"count of {name}", len(value)
            yield f"one of {name} is negative", min(value, default=0) < 0
            yield name, str(list(value))


def _of_image(prefix: str, image: Operand, op: Operation) -> Iterator[tuple[str, Feature]]:
    is_nchw = getattr(op.args, "layout", None) is Layout.NCHW
    names = ("channels", "height", "width") if is_nchw else ("height", "width", "channels")
    # Other operations' tensors of rank 4 need not be images, and are told by their axes.
    if hasattr(op.args, "layout"):
        for name, size in zip(("batches", *names), image.nominal_shape, strict=True):
            yield prefix + name, size


def _of_tensor(name: str, operand: Operand) -> Iterator[tuple[str, Feature]]:
    shape = operand.nominal_shape
    yield f"rank of {name}", len(shape)
    if shape:
        yield f"last axis of {name}", shape[-1]
        yield f"rows of {name}", operand.size // max(shape[-1], 1)
        yield f"first axis of {name}", shape[0]
    yield f"elements of {name}", operand.size
    yield f"bytes of {name}", operand.nbytes
    yield (
        f"type of {name}",
        type_label(operand.type) + (f" of {operand.bits} bits" * bool(operand.bits)),
    )
    yield f"{name} is constant", operand.is_constant
    if operand.is_quantized:
        yield f"zero point of {name}", operand.zero_point


def _of_values(tensors: list[Array]) -> Iterator[tuple[str, Feature]]:
    if tensors:
        samples = [x.ravel()[:: x.size // _SAMPLE_SIZE | 1].astype(np.float64) for x in tensors]
        ends = np.array([end for x in samples for end in (x.min(), x.max())])
        yield "an input is infinite", bool(np.isinf(ends).any())
        yield "an input is negative", bool(ends.min() < 0)
        yield "the highest input", float(ends.max())
        yield "the lowest input", float(ends.min())
        yield "the largest input, sign aside,", float(abs(ends).max())
