"""Dynamic-range quantisation: float inputs become 8-bit, like the weights, at each execution."""

import numpy as np

from drivers.cpu.fixed_point import round_half_away
from hal.model import Array


def quantize_dynamically(
    x: Array, axes: tuple[int, ...], *, asymmetric: bool
) -> tuple[Array, Array]:
    """Whole `steps` and a float32 `scale` for each slice over `axes`; x is near their product."""
    low = x.min(axes, keepdims=True, initial=0)
    high = x.max(axes, keepdims=True, initial=0)
    if not asymmetric:
        reach = np.where(low == high, 127, np.maximum(-low, high))
        return np.clip(round_half_away(x * (127 / reach)), -127, 127), reach / 127

    exact_scale = np.where(low == high, 1, (high.astype(np.float64) - low) / 255)
    zero_point = np.clip(round_half_away(-128 - low / exact_scale), -128, 127).astype(np.float32)
    scale = exact_scale.astype(np.float32)
    stored = np.clip(round_half_away(zero_point + x * (1 / scale)), -128, 127)
    return stored - zero_point, scale


def dynamic_quantize_linear(x: Array) -> tuple[Array, Array]:
    """As `quantize_dynamically`, in ONNX's way: one range for all of `x`, and ties to even."""
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / np.float32(255) if high > low else 1, np.float32)
    zero_point = np.rint(np.clip(-low / scale, 0, 255))
    return np.clip(np.rint(x / scale), -zero_point, 255 - zero_point), scale
