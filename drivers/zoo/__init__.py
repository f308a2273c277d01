"""Well-known networks at their published sizes, with seeded weights in place of trained ones."""

import functools
from collections.abc import Callable, Sequence

from drivers.zoo import classifiers, ssd, transformers, yolo
from drivers.zoo.layers import Network
from drivers.zoo.precision import Precision
from hal import BadInput, Model, Operand
from hal.names import canonical, suggest

_Descriptions = dict[str, Callable[[Network], Sequence[Operand]]]

_CONVOLUTIONAL: _Descriptions = {
    "mobilenet_v1": classifiers.mobilenet_v1,
    "mobilenet_v2": classifiers.mobilenet_v2,
    "resnet18": classifiers.resnet18,
    "resnet50": classifiers.resnet50,
    "kws": classifiers.kws,
    "ssd_mobilenet_v1": ssd.ssd_mobilenet_v1,
}
# These have BATCH_MATMUL, which came after unsigned tensors had gone out of use.
_WITH_ATTENTION: _Descriptions = {
    "yolo11n": yolo.yolo11n,
    "vit_tiny": transformers.vit_tiny,
    "minilm": transformers.minilm,
    "whisper_tiny_encoder": transformers.whisper_tiny_encoder,
    "llama_15m": transformers.llama_15m,
}
_DESCRIPTIONS = _CONVOLUTIONAL | _WITH_ATTENTION
_VARIANTS = {
    network + precision.value: (network, precision)
    for network in _DESCRIPTIONS
    for precision in Precision
    if network in _CONVOLUTIONAL or precision is not Precision.UINT8
}


def zoo_names() -> list[str]:
    """The name of every built-in model, which `load_model` takes as `zoo:NAME`.

    Each network comes in float32 and as `_int8` (convolutions scaled per channel). Those without
    attention also come as `_uint8` (scaled per tensor).
    """
    return list(_VARIANTS)


def names_without_attention() -> list[str]:
    return [name for name, (network, _) in _VARIANTS.items() if network in _CONVOLUTIONAL]


def zoo_model(name: str) -> Model:
    """The model with one of the `zoo_names`. It has the same bytes on every machine."""
    known = canonical(name).lower()
    if known not in _VARIANTS:
        raise BadInput(f"the zoo has no model `{name}`", hint=_hint(known))
    return _built(known)


def _hint(name: str) -> str:
    """The nearest name, unless only the precision is wrong: `_float32` is nearest to `_int8`."""
    network, _, _ = name.rpartition("_")
    if network in _WITH_ATTENTION:
        return f"it comes as `{network}`, in float32, and as `{network}_int8`"
    nearest = None if network in _DESCRIPTIONS else suggest(name, _VARIANTS)
    choices = f"choose from {', '.join(_DESCRIPTIONS)}, in float32; add _int8 for 8 bits"
    return nearest or choices


@functools.cache
def _built(name: str) -> Model:
    description, precision = _VARIANTS[name]
    network = Network(name, precision, seed=description)
    return network.builder.build(*_DESCRIPTIONS[description](network))
