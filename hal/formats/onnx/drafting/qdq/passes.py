"""The passes over a graph that rewrite its quantised parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hal.enums import OperandType
from hal.formats.onnx.drafting.draft import Draft, Step
from hal.formats.onnx.drafting.folding import VIEWS
from hal.formats.onnx.drafting.qdq.layers import quantized
from hal.formats.onnx.drafting.qdq.moving import Follower
from hal.formats.onnx.drafting.weights import Grid, as_floats, in_blocks
from hal.model import Operand

Rewrite = Callable[[Step], Operand | None]
"""Gives the operand to read in place of a step's output, or None to keep the step."""


def fuse_quantization(
    draft: Draft, inputs: Sequence[Operand], outputs: Sequence[Operand], *, is_main: bool
) -> tuple[list[Operand], list[Operand]]:
    """The graph's inputs and outputs afterwards. A main graph's integers may become quantised."""
    follower = Follower(draft, set(inputs) if is_main else set())

    def rewrite(step: Step) -> Operand | None:
        if step.name == "QUANTIZE":
            return quantized(follower, step["x"], Grid.of(step.output))
        if step.name == "DEQUANTIZE" and step["x"].is_variable and step["x"].scale:
            _substitute(step, {step["x"]: follower.on_grid(step["x"], Grid.of(step["x"]))})
        stored = follower.stored(step["x"]) if step.name in ("ARGMAX", "ARGMIN") else None
        if stored and stored.is_variable and stored.dtype.itemsize == 1:
            return _changed(draft, step, x=stored)
        return None

    outputs = _rewritten(draft, rewrite, outputs)
    for position, output in enumerate(outputs if is_main else ()):
        if output.dtype.kind in "iu" and (grid := follower.grid_behind(output)):
            outputs[position] = follower.on_grid(output, grid)
    return [follower.new_inputs.get(operand, operand) for operand in inputs], outputs


def keep_weights_quantized(draft: Draft, outputs: Sequence[Operand]) -> list[Operand]:
    """Give float layers their matrices and tables as they are stored."""
    follower = Follower(draft, set())

    def weights_of(operand: Operand) -> Operand | None:
        stored = follower.stored(operand) if draft.is_fixed(operand) else None
        return stored if stored and stored.is_constant else None

    def rewrite(step: Step) -> Operand | None:
        if draft.is_fixed(step.output):
            return None
        matrix = weights_of(step["weights"]) if step.name == "FULLY_CONNECTED" else None
        table = weights_of(step["x"]) if step.name in ("GATHER", "litert.GATHER") else None
        draft.source = step.source
        if table and table.dtype.itemsize == 1 and (rows := _looked_up(draft, step, table)):
            return rows
        if matrix and matrix.dtype.itemsize == 1:
            return _changed(draft, step, weights=in_blocks(matrix))
        return None

    return _rewritten(draft, rewrite, outputs)


def fold_other_weights(draft: Draft, outputs: Sequence[Operand]) -> list[Operand]:
    """Dequantise the remaining constants now, and not at each execution."""

    def rewrite(step: Step) -> Operand | None:
        if len(step.outputs) > 1 or any(operand.is_variable for operand in step.inputs):
            return None
        if step.name == "DEQUANTIZE" and draft.may_fold(step.output.nbytes):
            return as_floats(step["x"], step.output.type)
        return _changed(draft, step) if step.name in VIEWS else None

    return _rewritten(draft, rewrite, outputs)


def _changed(draft: Draft, step: Step, **changes: Any) -> Operand:
    draft.source = step.source
    return draft.add_several(step.name, outputs=step.outputs, **step.arguments | changes)[0]


def _looked_up(draft: Draft, step: Step, table: Operand) -> Operand | None:
    """A gather that dequantises only the rows that it reads."""
    shape = step.output.shape
    is_by_rows = step.arguments.get("axis", 0) == step.arguments.get("batch_dims", 0) == 0
    if not is_by_rows or len(table.dims) < 2 or shape is None or shape.count(None) > 1:
        return None
    indices = draft.add("RESHAPE", step["indices"], (-1,))
    if indices.type is not OperandType.TENSOR_INT32:
        indices = draft.add("CAST", indices, type=OperandType.TENSOR_INT32)
    rows = draft.add("EMBEDDING_LOOKUP", indices, in_blocks(table), type=step.output.type)
    return draft.add("RESHAPE", rows, tuple(-1 if size is None else size for size in shape))


def _rewritten(draft: Draft, rewrite: Rewrite, outputs: Sequence[Operand]) -> list[Operand]:
    graph = draft.graph
    if not any(step.name in ("QUANTIZE", "DEQUANTIZE") for step in graph.steps):
        return list(outputs)
    steps, graph.steps = graph.steps, []
    instead: dict[Operand, Operand] = {}
    for step in steps:
        _substitute(step, instead)
        draft.source = step.source
        if (result := rewrite(step)) is None:
            graph.steps.append(step)
            continue
        instead[step.output] = result
        if step.output in draft.names:
            draft.names.setdefault(result, draft.names[step.output])
    return [instead.get(output, output) for output in outputs]


def _substitute(step: Step, instead: Mapping[Operand, Operand]) -> None:
    """Let the step read other operands, of the same type and shape."""

    def replaced(argument: Any) -> Any:
        if isinstance(argument, list):
            return [replaced(item) for item in argument]
        return instead.get(argument, argument) if isinstance(argument, Operand) else argument

    if any(operand in instead for operand in step.inputs):
        step.inputs = replaced(list(step.inputs))
        step.arguments = {name: replaced(argument) for name, argument in step.arguments.items()}
