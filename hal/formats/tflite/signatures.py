"""Signatures: which graph an application calls, and its names for the inputs and outputs."""

import warnings
from collections.abc import Mapping, Sequence

from hal.errors import HalWarning
from hal.formats.tflite.contents import FileSignature, FileSubgraph, FileTensor
from hal.model import Model, NoMatch, Operand

DEFAULT_SIGNATURE = "serving_default"
NO_SIGNATURE = FileSignature("", 0, {}, {})


def chosen_signature(
    signatures: Sequence[FileSignature], wanted: str | None, model_name: str
) -> FileSignature:
    """A file without signatures is called by its first graph."""
    by_name = {signature.name: signature for signature in reversed(signatures)}
    listed = ", ".join(f"`{signature.name}`" for signature in signatures)
    if wanted is not None:
        if wanted not in by_name:
            hint = f"it has {listed}" if signatures else "it has no signatures"
            raise NoMatch.of("signature", wanted, hint)
        return by_name[wanted]
    if DEFAULT_SIGNATURE in by_name:
        return by_name[DEFAULT_SIGNATURE]
    if len(signatures) > 1:
        warnings.warn(
            f"{model_name} has the signatures {listed}, and the first is taken; "
            "to choose another, pass `--signature NAME`",
            HalWarning,
            stacklevel=2,
        )
    return signatures[0] if signatures else NO_SIGNATURE


def aliases_of(names: Mapping[str, FileTensor | None], tensors: Sequence[FileTensor]) -> list[str]:
    """For each of a graph's inputs, or each of its outputs, its name in a signature, or ""."""
    aliases = [""] * len(tensors)
    positions: dict[FileTensor | None, list[int]] = {}
    for position, listed in enumerate(tensors):
        positions.setdefault(listed, []).append(position)
    for name, tensor in names.items():
        if tensor not in positions:
            message = f"the signature's `{name}` is ignored: it is no input or output of the graph"
            warnings.warn(message, HalWarning, stacklevel=2)
        elif positions[tensor]:
            aliases[positions[tensor].pop(0)] = name
    return aliases


def signature_of(model: Model, main: FileSubgraph) -> FileSignature:
    """The signature of a file that is being written."""
    return FileSignature(
        model.signature or DEFAULT_SIGNATURE,
        0,
        dict(zip(_distinct_names(model.inputs, "input"), main.inputs, strict=True)),
        dict(zip(_distinct_names(model.outputs, "output"), main.outputs, strict=True)),
    )


def _distinct_names(operands: Sequence[Operand], side: str) -> list[str]:
    given = [operand.alias or operand.name for operand in operands]
    names: dict[str, None] = {}
    for position, name in enumerate(given):
        if not name or name in names:
            name = f"{side}_{position}"
            while name in given:
                name += "_"
        names[name] = None
    return list(names)
