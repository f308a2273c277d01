"""Images and sound as a model's inputs."""

from __future__ import annotations

import math
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivers.kit.cases import along, real_values, stored_values
from hal import BadInput, Operand
from hal.model import Array, format_shape, limits

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".ppm", ".pgm", ".tif", ".tiff")
SOUND_SUFFIXES = (".wav",)

_MAX_PIXELS = 1 << 27
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])


class Scaling(NamedTuple):
    """The real numbers that black and white become, or a sound's lowest and highest level."""

    low: float | Array
    high: float | Array
    name: str

    @classmethod
    def between(cls, low: float, high: float) -> Scaling:
        return cls(low, high, f"{low:.4g}..{high:.4g}")

    @classmethod
    def parse(cls, text: str) -> Scaling:
        if text.strip().lower() == "imagenet":
            low, high = ((end - _IMAGENET_MEAN) / _IMAGENET_DEVIATION for end in (0, 1))
            return cls(low, high, "ImageNet's mean and deviation")
        try:
            low, high = map(float, re.split(r"\.\.|,", text.strip(" []")))
        except ValueError:
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            hint = "give the lowest and the highest value, as in `-1..1` or `0..255`, or `imagenet`"
            raise BadInput(f"`{text}` is no scaling", hint=hint)
        return cls.between(float(low), float(high))


class Reading(NamedTuple):
    tensor: Array
    note: str
    """How the file became the tensor."""
    is_guessed: bool


def is_media(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES + SOUND_SUFFIXES


def fits(path: Path, operand: Operand) -> bool:
    """Whether an input has the form of what the file holds."""
    if operand.shape is None or operand.dtype.kind == "b":
        return False
    return (_time_axis(operand) if _is_sound(path) else _image_axes(operand)) is not None


def read_media(path: Path, operand: Operand, scaling: Scaling | None) -> Reading:
    if not fits(path, operand):
        kind = "a waveform" if _is_sound(path) else "an image"
        raise BadInput(
            f"the model takes {format_shape(operand.shape)}, which is not the shape of {kind}",
            hint="compute the features that it expects, and save them with `numpy.save`",
        )
    is_guessed = scaling is None and operand.dtype.kind == "f" and not _is_sound(path)
    scaling = scaling or _usual_scaling(operand, is_sound=_is_sound(path))
    try:
        read = _read_sound if _is_sound(path) else _read_image
        real, how = read(path, operand, scaling)
    except BadInput:
        raise
    except Exception as error:
        # Decoders raise many kinds, from OSError to struct's own.
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot read the file: {cause}") from error
    if operand.dtype.kind != "f":
        real = stored_values(real, operand.type, (operand.scale or 1, operand.zero_point))
    return Reading(real.astype(operand.dtype), f"{how}, and scaled to {scaling.name}", is_guessed)


def _is_sound(path: Path) -> bool:
    return path.suffix.lower() in SOUND_SUFFIXES


def _usual_scaling(operand: Operand, *, is_sound: bool) -> Scaling:
    """A quantised input was calibrated on such data, so the data spans it."""
    if operand.dtype.kind == "f" or (is_sound and operand.is_quantized and operand.scale < 2**-6):
        return Scaling.between(-1, 1)
    stored = operand.dtype if operand.dtype.itemsize <= 2 else np.int16 if is_sound else np.uint8
    bounds = np.iinfo(stored)
    low, high = real_values(operand, np.array([bounds.min, bounds.max]))
    return Scaling.between(float(low), float(high))


def _image_axes(operand: Operand) -> str | None:
    """Its layout, by one letter for each axis."""
    shape = operand.shape or ()
    for axes in ("nhwc", "nchw", "hwc", "chw", "nhw", "hw"):
        sizes = dict(zip(axes, shape, strict=False))
        has_area = len(axes) == len(shape) and 1 not in (sizes["h"], sizes["w"])
        if has_area and sizes.get("c", 1) in _MODES:
            return axes
    return None


def _read_image(path: Path, operand: Operand, scaling: Scaling) -> tuple[Array, str]:
    from PIL import Image, ImageOps

    axes = _image_axes(operand) or ""
    sizes = dict(zip(axes, operand.shape or (), strict=True))
    mode = _MODES[sizes.get("c") or 1]
    if np.size(scaling.low) not in (1, len(mode)):
        raise BadInput(f"{scaling.name} are for three channels, but the model takes {len(mode)}")
    with Image.open(path) as file:
        if file.width * file.height > _MAX_PIXELS:
            found = f"{file.width:,} by {file.height:,} pixels"
            raise BadInput(f"the image has {found}; the limit is {_MAX_PIXELS:,} in all")
        if file.mode == "F":
            hint = "save them with `numpy.save`"
            raise BadInput("the pixels are floats, whose range is unknown", hint=hint)
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I"):
        # Converting would clip 16 bits to 8, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    size = sizes["w"] or image.width, sizes["h"] or image.height
    if size[0] * size[1] * len(mode) * np.float64().itemsize > limits.MAX_TENSOR_BYTES:
        raise BadInput(f"{size[0]:,} by {size[1]:,} pixels are too many for one tensor")
    pixels = np.asarray(image.convert(mode).resize(size, Image.Resampling.BILINEAR)) / 255
    real = scaling.low + np.atleast_3d(pixels) * (scaling.high - scaling.low)
    batch = np.broadcast_to(real, (sizes.get("n") or 1, *real.shape))
    how = f"Images are read as {'grey' if mode == 'L' else mode}"
    if sizes["w"] or sizes["h"]:
        how += f", resized to {size[0]} by {size[1]}"
    return np.einsum(f"nhwc->{axes}", batch), how


def _time_axis(operand: Operand) -> int | None:
    """The one long axis of a waveform. An unknown size before it is a batch."""
    shape = operand.shape or ()
    long = [axis for axis, size in enumerate(shape) if size and size > 2]
    unknown = [axis for axis, size in enumerate(shape) if size is None]
    return None if len(long) > 1 else next(iter(long + unknown[::-1]), None)


def _read_sound(path: Path, operand: Operand, scaling: Scaling) -> tuple[Array, str]:
    from scipy.io import wavfile

    if np.size(scaling.low) > 1:
        raise BadInput(f"{scaling.name} are for images")
    if path.stat().st_size > limits.MAX_TENSOR_BYTES:
        raise BadInput(f"the file is over the limit of {limits.MAX_TENSOR_BYTES:,} bytes a tensor")
    # Editors add chunks of their own, which hold no sound.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Chunk .* not understood", wavfile.WavFileWarning)
        rate, stored = wavfile.read(path)
    if not stored.size:
        raise BadInput("the file has no samples")
    axis, shape = _time_axis(operand) or 0, list(operand.nominal_shape)
    known = (operand.shape or ())[axis]
    shape[axis] = known or len(stored)
    levels = stored[: shape[axis]].astype(np.float64).reshape(min(shape[axis], len(stored)), -1)
    if stored.dtype.kind != "f":
        half = 2.0 ** (8 * stored.dtype.itemsize - 1)
        levels = levels / half - (stored.dtype.kind == "u")
    mono = np.pad(levels.mean(axis=1), (0, shape[axis] - len(levels)))
    real = scaling.low + (mono + 1) / 2 * (scaling.high - scaling.low)
    how = f"Sound is mixed to mono at its own {rate:,} Hz"
    if known:
        how += f", cut or padded to {known:,} samples"
    return np.broadcast_to(along(real, axis, len(shape)), shape), how
