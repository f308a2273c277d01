"""Finding the fusions among some operations, and putting them in their parts' place."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from hal.errors import BadInput
from hal.fusions import activations, attention, normalization
from hal.fusions.wiring import Fusion, Wiring, name_of
from hal.model import Graph, Model, Node, Operand, Operation
from hal.names import canonical
from hal.operations import AnyOperationType

Recognizer = Callable[[Wiring, Operation], Iterator[Fusion | None]]
"""Gives the readings of the operations around an anchor, the best first."""

_ROOTS = ("RSQRT", "SQRT", "POW")
# A layer normalisation holds an RMS normalisation, and so comes before it.
_RECOGNIZERS: dict[str, tuple[Recognizer, tuple[str, ...]]] = {
    "nnhal.ATTENTION": (attention.attention, ("SOFTMAX",)),
    "nnhal.LAYER_NORM": (normalization.layer_norm, _ROOTS),
    "nnhal.RMS_NORM": (normalization.rms_norm, _ROOTS),
    "litert.GELU": (activations.gelu, ("onnx.ERF", "TANH")),
    "nnhal.SILU": (activations.silu, ("LOGISTIC",)),
}


def fusable_types(names: Iterable[str | AnyOperationType], *, strict: bool = True) -> list[str]:
    """The full names of these fused operations, which may come without their vendor.

    Any other name is an error if `strict`, and is otherwise left out.
    """
    spellings = {canonical(s): name for name in _RECOGNIZERS for s in (name, name.split(".")[1])}
    found = []
    for given in [names] if isinstance(names, str) else names:
        written = str(getattr(given, "name", given))
        if canonical(written) in spellings:
            found.append(spellings[canonical(written)])
        elif strict:
            hint = f"choose from {', '.join(_RECOGNIZERS)}"
            raise BadInput(f"`{written}` is not an operation that can be fused", hint=hint)
    return found


def find_fusions(
    operations: Sequence[Operation],
    outputs: Iterable[Operand],
    types: Collection[str] = _RECOGNIZERS.keys(),
    accepts: Callable[[Fusion], bool] = lambda fusion: True,
) -> list[Fusion]:
    """The accepted fusions of these types, in order. No two share a part.

    `operations` are some or all of one graph's, and `outputs` the tensors that are read elsewhere.
    """
    wiring = Wiring(operations, outputs)
    named = [(name_of(op), op) for op in operations]
    fusions: list[Fusion] = []
    taken: set[Operation] = set()
    for recognize, anchors in (entry for name, entry in _RECOGNIZERS.items() if name in types):
        for anchor in (op for name, op in named if name in anchors and op not in taken):
            readings = filter(None, recognize(wiring, anchor))
            # Only the best is offered, so that a part of the model shows the same as the whole.
            fusion = next((each for each in readings if taken.isdisjoint(each.parts)), None)
            if fusion and accepts(fusion):
                fusions.append(fusion)
                taken.update(fusion.parts)
    return sorted(fusions, key=lambda fusion: fusion.operation.index)


def with_fusions(model: Model, fusions: Sequence[Fusion]) -> Model:
    """The model with each fusion in place of its parts."""
    if not fusions:
        return model
    wholes = {fusion.parts[-1]: fusion.operation for fusion in fusions}
    dropped = {op for fusion in fusions for op in fusion.parts[:-1]}
    positions: dict[Operand, int] = {}

    def renumber(operands: Iterable[Operand]) -> list[int]:
        return [positions.setdefault(operand, len(positions)) for operand in operands]

    nodes = [
        Node(op.type, renumber(op.inputs), renumber(op.outputs), op.source, op.origin)
        for op in (wholes.get(op, op) for op in model.operations if op not in dropped)
    ]
    inputs, outputs = renumber(model.main.inputs), renumber(model.main.outputs)
    return replace(model, main=Graph(list(positions), nodes, inputs, outputs, allow_internal=True))
