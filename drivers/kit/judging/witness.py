"""Showing that a deep graph's outputs are right, however far rounding has carried them.

The driver runs the graph again with every tensor as an output. If each operation is then right on
the results before it, and they end in the same outputs, nothing but rounding led there.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drivers.kit.cases import Case
from drivers.kit.judging.calls import call_beside, outputs_for
from drivers.kit.judging.outcomes import Declined, Violation
from drivers.kit.judging.outputs import hidden_tensors, judge_steps
from hal import DeadObject, Driver, Graph, Hung, InvalidModel, Model
from hal.model import Array


def showing_every_step(model: Model) -> Model:
    """The model with its hidden tensors as further outputs."""
    outputs = [operand.index for operand in (*model.outputs, *hidden_tensors(model))]
    inputs = [operand.index for operand in model.inputs]
    graph = Graph(model.operands, model.main.nodes(), inputs, outputs, allow_internal=True)
    return replace(model, main=graph)


def run_in_the_open(
    cases: Sequence[Case], driver: Driver
) -> tuple[Model, list[list[Array]]] | None:
    """One model's cases with every step shown, unless the driver cannot give so many outputs."""
    try:
        model = showing_every_step(cases[0].model)
        results = call_beside(driver, outputs_for, model, [case.inputs for case in cases])
    except (InvalidModel, Declined, Violation, DeadObject, Hung):
        return None
    return (model, results) if all(len(r) == len(model.outputs) for r in results) else None


def is_witnessed(case: Case, outputs: Sequence[Array], shown: Case, steps: Sequence[Array]) -> bool:
    """Whether the `steps` of the case that is `shown`, which are right, lead to these `outputs`."""
    differing = {}
    for operand, expected, actual, step in zip(
        case.model.outputs, case.outputs, outputs, steps, strict=False
    ):
        if expected and expected.value is not None and _overflowed(expected.value, actual):
            return False
        if expected and not (actual.dtype == step.dtype and np.array_equal(actual, step)):
            differing[operand.index] = actual
    try:
        return not differing or not judge_steps(shown, steps, differing).doubt
    except Violation:
        return False


def _overflowed(right: Array, actual: Array) -> bool:
    """Steps that are each right in float16 can still lose a result that it could hold."""
    if right.dtype.kind != "f" or actual.shape != right.shape:
        return False
    return bool((~np.isfinite(actual) & (abs(right) < np.finfo(np.float16).max)).any())
