"""Resize. Where NNAPI's would read the same pixels it is that, and otherwise weighted gathers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hal.formats.onnx.drafting import Tensor, channels_last, gather, reduce, require, select
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.quantization import BYTES, as_plain, as_quantized
from hal.formats.onnx.lowerings.reductions import widened
from hal.formats.onnx.lowerings.shapes import positions
from hal.model import Array, Operand

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_MAPPINGS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
)
_NNAPI_FORMS: tuple[dict[str, Any], ...] = (
    {},
    {"half_pixel_centers": True},
    {"align_corners": True},
)
_SAME_PLACE = 1e-6
_MAX_TAPS = 1 << 23
"""Working out the places and weights takes some tens of bytes for each."""


@dataclass(frozen=True)
class _Axis:
    """An axis that is resized. `crop` is the part of it that is used, from 0 to 1."""

    axis: int
    length: int
    new_length: int
    scale: float
    crop: tuple[float, float]

    def places(self, mapping: str, real: type[np.floating[Any]]) -> Any:
        """Where each output element lies in the input."""
        out, scale, last = (
            positions(self.new_length).astype(real),
            real(self.scale),
            self.length - 1,
        )
        steps = self.new_length - 1
        if mapping == "asymmetric":
            return out / scale
        if mapping == "tf_half_pixel_for_nn":
            return (out + 0.5) / scale
        if mapping == "align_corners":
            return out * last / max(steps, 1)
        if mapping == "tf_crop_and_resize":
            start, end = map(real, self.crop)
            if not steps:
                return out + (start + end) * last / 2
            return start * last + out * (end - start) * last / steps
        if mapping == "pytorch_half_pixel" and not steps:
            return out
        offset = 0.0
        if mapping == "half_pixel_symmetric":
            offset = self.length / 2 * (1 - self.new_length / (self.scale * self.length))
        return offset + (out + 0.5) / scale - 0.5

    def nnapi_places(self, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
        inset = int(align_corners and self.new_length > 1)
        step = np.float32(self.length - inset) / np.float32(self.new_length - inset)
        return (positions(self.new_length).astype(np.float32) + 0.5 * half_pixel_centers) * step


@lowering("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    x, is_early = node.x, node.version < 11
    mode = node.choice("mode", "nearest", "linear", "cubic", *["bilinear"] * is_early)
    mapping = (
        "asymmetric" if is_early else node.choice("coordinate_transformation_mode", *_MAPPINGS)
    )
    axes = _axes(node, x, mapping)
    result = _nearest(node, axes, mapping) if mode == "nearest" else _blended(node, axes, mapping)
    outside = node.get("extrapolation_value", 0.0)
    for each in axes if mapping == "tf_crop_and_resize" else ():
        places = _along(each.places(mapping, np.float32), each.axis, x.rank)
        result = select(
            node.constant((places < 0) | (places > each.length - 1)), x.like(outside), result
        )
    return result


def _axes(node: Node, x: Tensor, mapping: str) -> list[_Axis]:
    listed = [x.axis(axis) for axis in node.get("axes") or range(x.rank)]
    lengths = [x.shape[axis] for axis in listed]
    roi, scales, sizes = (_numbers(node.optional(position)) for position in (1, 2, 3))
    if node.version < 11:
        roi, scales = [], node.get("scales") or roi
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    require(len(scales or sizes) == len(listed), f"it needs {len(listed)} scales or sizes")
    crops = [(0.0, 1.0)] * len(listed)
    if mapping == "tf_crop_and_resize":
        require(len(roi) == 2 * len(listed), f"its region needs {2 * len(listed)} numbers")
        require(all(map(math.isfinite, roi)), "its region is not finite")
        require(sizes or roi == [0] * len(listed) + [1] * len(listed), "it crops by scales")
        crops = list(zip(roi, roi[len(listed) :], strict=False))
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if sizes:
        scales = [size / x.length(axis) for size, axis in zip(sizes, listed, strict=True)]
        if policy != "stretch":
            scales = [(min if policy == "not_larger" else max)(scales)] * len(listed)
            sizes = [int(scales[0] * x.length(axis) + 0.5) for axis in listed]
    axes = []
    for i, (axis, scale) in enumerate(zip(listed, scales, strict=True)):
        require(0 < scale < math.inf, f"a scale cannot be {scale}")
        if scale == 1 and crops[i] == (0, 1) and (not sizes or sizes[i] == lengths[i]):
            continue
        length = x.length(axis)
        new_length = sizes[i] if sizes else int(np.float32(scale) * np.float32(length))
        require(new_length <= _MAX_TAPS // 2, f"it cannot resize an axis to {new_length:,}")
        axes.append(_Axis(axis, length, new_length, scale, crops[i]))
    shape = list(x.shape)
    for each in axes:
        shape[each.axis] = each.new_length
    Operand(x.operand.type, tuple(shape))
    return axes


def _numbers(tensor: Tensor | None) -> list[Any]:
    if tensor is None or tensor.operand.shape == (0,):
        return []
    require(tensor.size <= 64, "it has too many scales or sizes")
    return list(tensor.array.ravel().tolist())


def _nearest(node: Node, axes: list[_Axis], mapping: str) -> Tensor:
    # These only concern the modes that blend.
    node.ignore("cubic_coeff_a", "exclude_outside", "antialias")
    x, rounding = node.x, node.choice("nearest_mode", *_ROUNDINGS)
    sources = {}
    for each in axes:
        if node.version < 11:
            rounding = "floor" if each.scale >= 1 else "ceil"
        # In float32, as runtimes compute it: the rounding decides which pixel is read.
        rounded = _ROUNDINGS[rounding](each.places(mapping, np.float32))
        sources[each] = rounded.clip(0, each.length - 1).astype(np.int64)

    def is_same(each: _Axis, form: dict[str, bool]) -> bool:
        theirs = np.floor(each.nnapi_places(**form) + 0.5 * ("align_corners" in form))
        return np.array_equal(theirs.clip(0, each.length - 1), sources[each])

    if resized := _by_nnapi("RESIZE_NEAREST_NEIGHBOR", x, axes, is_same):
        return resized
    for each, indices in sources.items():
        x = gather(x, node.constant(indices), each.axis)
    return x


def _blended(node: Node, axes: list[_Axis], mapping: str) -> Tensor:
    node.ignore("nearest_mode")
    x, is_cubic, a = node.x, node["mode"] == "cubic", node.get("cubic_coeff_a", 0.0)
    excludes_outside, antialias = node.get("exclude_outside", 0), node.get("antialias", 0)
    require(math.isfinite(a), f"`cubic_coeff_a` cannot be {a}")
    require(x.dtype.kind == "f", "ONNX leaves open how blended integers are rounded")

    def is_same(each: _Axis, form: dict[str, bool]) -> bool:
        theirs = each.nnapi_places(**form) - 0.5 * ("half_pixel_centers" in form)
        ours, last = each.places(mapping, np.float64), each.length - 1
        is_plain = not is_cubic and not (antialias and each.scale < 1)
        return is_plain and np.allclose(
            ours.clip(0, last), theirs.clip(0, last), _SAME_PLACE, _SAME_PLACE
        )

    if resized := _by_nnapi("RESIZE_BILINEAR", x, axes, is_same):
        return resized
    result = widened(x)
    for each in axes:
        stretch = 1 / each.scale if antialias and each.scale < 1 else 1
        reach = math.ceil(stretch * (2 if is_cubic else 1))
        require(reach * each.new_length <= _MAX_TAPS, "it blends too many elements")
        places = each.places(mapping, np.float64)[:, np.newaxis]
        taps = np.floor(places) + np.arange(1 - reach, reach + 1)
        distances = abs(taps - places) / stretch
        weights = _cubic(distances, a) if is_cubic else np.maximum(1 - distances, 0)
        if excludes_outside:
            weights = np.where((taps < 0) | (taps >= each.length), 0, weights)
        totals = weights.sum(1, keepdims=True)
        weights = _along(weights / np.where(totals, totals, 1), each.axis, x.rank)
        indices = node.constant(taps.clip(0, each.length - 1), np.int64)
        terms = gather(result, indices, each.axis) * weights
        result = reduce("REDUCE_SUM", terms, [each.axis + 1], keep=False)
    return result.cast(x.dtype)


def _cubic(d: Array, a: float) -> Array:
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def _along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape(*values.shape, *[1] * (rank - 1 - axis))


def _by_nnapi(
    name: str, x: Tensor, axes: list[_Axis], is_same: Callable[[_Axis, dict[str, bool]], bool]
) -> Tensor | None:
    is_bytes = x.dtype in BYTES and name == "RESIZE_NEAREST_NEIGHBOR"
    resized = {each.axis: each.new_length for each in axes}
    if (
        x.is_known
        or not axes
        or x.rank not in (3, 4)
        or not (is_bytes or x.dtype in (np.float32, np.float16))
    ):
        return None
    layout = channels_last(x.rank)
    if x.rank == 4 and not resized.keys() <= {2, 3}:
        layout = (0, 1, 2, 3)
    if not resized.keys() <= set(layout[1:3]) or 0 in resized.values():
        return None
    size = [1 if axis is None else resized.get(axis) or x.length(axis) for axis in layout[1:3]]
    for form in _NNAPI_FORMS:
        if all(is_same(each, form) for each in axes):
            image = as_quantized(x) if is_bytes else x
            result = x.draft.add(name, image.arranged(layout), tuple(size), **form)
            return as_plain(x.holding(result, layout))
    return None
