"""From a recipe's arguments to an operation with known results, and from those to a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from drivers.kit.cases import (
    ORACLE,
    describe_mismatch,
    is_random,
    real_results_of,
    strict_tolerance,
)
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Draw
from drivers.kit.generation.recipes import Arguments, Recipe, recipe_for
from hal import Graph, HalError, InvalidModel, Model, Operand, OperandLifeTime
from hal.model import Array, Node
from hal.operations import AnyOperationType, OutputRequest, check_operation

_LARGEST_HALF = 60_000
_HUGE_SCALE = 1e9
_MAX_ELEMENTS = 4_000_000
"""In the outputs. Guessed weights can ask for a result that would fill the memory."""
_NUDGES = 4
_RESCALING = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "MUL", "SUB")
"""The commonest operations that always leave their output's scale open, so need not be asked."""
_ATTEMPTS_NEAR_EXACT = 30


@dataclass(frozen=True, eq=False)
class DrawnOperation:
    """An operation whose operands all hold their values. Those in `fed` are the model's inputs."""

    type: AnyOperationType
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    fed: Sequence[Operand]
    results: Sequence[Array] = ()
    """The oracle's outputs. Before the oracle has run, the real ones, if they were needed."""


class Assembly(NamedTuple):
    model: Model
    inputs: list[Array]


def assemble(
    operations: Sequence[DrawnOperation],
    outputs: Sequence[Operand],
    relaxed: bool,
    reorder: Callable[[list[Operand]], None] = lambda inputs: None,
) -> Assembly:
    """The model of `operations`. What they feed, or read from one left out, is an input."""
    positions: dict[Operand, int] = {}

    def numbered(operands: Sequence[Operand]) -> list[int]:
        return [positions.setdefault(operand, len(positions)) for operand in operands]

    nodes = [
        Node(drawn.type, numbered(drawn.inputs), numbered(drawn.outputs)) for drawn in operations
    ]
    written = {operand for drawn in operations for operand in drawn.outputs}
    fed = {operand for drawn in operations for operand in drawn.fed} - written
    inputs = [operand for operand in positions if operand in fed]
    reorder(inputs)
    operands = [
        o.evolved(value=None, lifetime=OperandLifeTime.TEMPORARY_VARIABLE)
        if o in written or o in fed
        else o
        for o in positions
    ]
    graph = Graph(operands, nodes, numbered(inputs), numbered(outputs))
    return Assembly(Model(graph, relaxed=relaxed), [operand.data for operand in inputs])


def draw_operation(draw: Draw) -> tuple[DrawnOperation, Assembly]:
    """Draw one operation by its recipe and compute it, or raise `Unsuitable`."""
    draft, alone = drafted(draw, recipe_for(draw.declaration))
    return finished(draw, draft, alone), alone


def drafted(draw: Draw, recipe: Recipe) -> tuple[DrawnOperation, Assembly]:
    """A valid operation and its model, of which a driver can be asked before the oracle runs."""
    try:
        with np.errstate(all="ignore"):
            drawn = _unfinished(draw, recipe(draw))
        return drawn, assemble([drawn], drawn.outputs, draw.flavour.relaxed)
    except HalError as error:
        raise Unsuitable(str(error)) from error


def finished(draw: Draw, draft: DrawnOperation, alone: Assembly) -> DrawnOperation:
    """The draft with the oracle's results, if those are fair to ask of any driver."""
    drawn = computed(draft, alone)
    for result in drawn.results:
        draw.require(result.size)
        if result.dtype.kind == "f":
            draw.require(abs(result).max() < (_LARGEST_HALF if draw.half else np.inf))
    draw.require(draw.attempt >= _ATTEMPTS_NEAR_EXACT or is_near_exact(drawn, draft.results))
    if draw.fragile:
        draw.require(is_steady(draw, alone, drawn.results))
    return drawn


def computed(draft: DrawnOperation, alone: Assembly) -> DrawnOperation:
    """The draft with the oracle's results, which its outputs then hold."""
    try:
        results = ORACLE.prepare(alone.model).execute(alone.inputs)
    except HalError as error:
        raise Unsuitable(str(error)) from error
    outputs = [
        operand.evolved(value=result, shape=result.shape, lifetime=OperandLifeTime.CONSTANT_COPY)
        for operand, result in zip(draft.outputs, results, strict=True)
    ]
    return replace(draft, outputs=outputs, results=results)


def _unfinished(draw: Draw, arguments: Arguments) -> DrawnOperation:
    declaration = draw.declaration
    inputs = declaration.signature.encode(arguments, draw.type)
    fed = [*draw.fed, *draw.others, *([draw.given] if draw.given else [])]
    wanted = draw.outputs
    outputs = None
    if not isinstance(wanted, OutputRequest) or wanted.scale:
        outputs = check_operation(declaration, inputs, wanted).outputs
    elif not (declaration.name in _RESCALING and inputs[0].is_quantized):
        with suppress(InvalidModel):
            outputs = check_operation(declaration, inputs, wanted).outputs
    is_scale_open = outputs is None
    if outputs is None:
        # The rules leave the output's scale open. A huge one passes them all for now.
        assert isinstance(wanted, OutputRequest)
        outputs = check_operation(declaration, inputs, replace(wanted, scale=_HUGE_SCALE)).outputs
    draw.require(sum(output.size for output in outputs if output.is_sized) <= _MAX_ELEMENTS)
    drawn = DrawnOperation(declaration.type, inputs, outputs, fed)
    return _calibrated(draw, drawn) if is_scale_open else drawn


def _calibrated(draw: Draw, drawn: DrawnOperation) -> DrawnOperation:
    """The operation with its real results, and with output quantisations that suit those."""
    results = real_results_of(drawn.type, drawn.inputs, drawn.outputs)
    outputs = list(drawn.outputs)
    for position, output in enumerate(outputs):
        if output.is_quantized:
            is_known = results and (results[position].size or not output.is_sized)
            low, high = _range(results[position]) if results and is_known else (-4.0, 4.0)
            scale, zero_point = draw.fitted(output.type, low, high)
            outputs[position] = output.evolved(scale=scale, zero_point=zero_point)
    return replace(drawn, outputs=outputs, results=results or ())


def is_near_exact(drawn: DrawnOperation, real: Sequence[Array]) -> bool:
    """Whether 8-bit results are under a step from the real ones, so that exact rounding passes."""
    for output, values in zip(drawn.outputs, real, strict=False):
        if output.is_quantized and output.dtype.itemsize == 1 and values.size:
            bounds = np.iinfo(output.dtype)
            exact = np.clip(values / output.scale + output.zero_point, bounds.min, bounds.max)
            if abs(exact - output.data).max() >= 1:
                return False
    return True


def _range(values: Array) -> tuple[float, float]:
    if not values.size or not np.isfinite(values).all():
        raise Unsuitable
    return float(values.min()), float(values.max())


def is_steady(draw: Draw, alone: Assembly, results: Sequence[Array]) -> bool:
    """Whether the results stay in tolerance when the float inputs move by their last digit."""
    model = alone.model
    if is_random(model.operations[0]):
        return True
    prepared = ORACLE.prepare(model)
    last_digit = 2**-10 if draw.half else 2**-22
    for _ in range(_NUDGES):
        nudged = [
            np.asarray(x * (1 + last_digit * draw.arrays.uniform(-1, 1, x.shape)), x.dtype)
            if x.dtype.kind == "f"
            else x
            for x in alone.inputs
        ]
        try:
            moved = prepared.execute(nudged)
        except HalError:
            return False
        for operand, before, after in zip(model.outputs, results, moved, strict=True):
            tolerance = strict_tolerance(model, operand)
            if before.shape != after.shape or describe_mismatch(before, after, tolerance):
                return False
    return True
