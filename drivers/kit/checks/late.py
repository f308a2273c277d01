"""Axes, shapes, paddings and bounds that a model only gets at execution."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from drivers.kit.cases import Case
from drivers.kit.checks.series import Series
from drivers.kit.checks.variants import valid_case
from drivers.kit.judging import Declined, Raised, judge, outputs_for
from hal import Declaration, Driver, Graph, HalError, Operand, OperandLifeTime
from hal.operations.parameters import IntTensorCodec

Executions = Sequence[Case]
"""Cases of one model."""

_CASES_OF_A_TYPE = 4


def listed_options(declaration: Declaration) -> list[str]:
    """The options that are tensors of integers, which converters do not always fold."""
    return [p.name for p in declaration.signature.parameters if isinstance(p.codec, IntTensorCodec)]


def with_late_options(row: Sequence[Series], driver: Driver) -> Iterator[Executions]:
    """Cases that the driver passes, with each such option in turn as an input."""
    for series in row:
        for case in islice(series.passed_by(driver), _CASES_OF_A_TYPE):
            [op] = case.model.operations
            spans = (op.spans[name] for name in listed_options(op.declaration) if name in op.spans)
            for [operand] in (op.inputs[span] for span in spans):
                if operand.value is not None:
                    with suppress(HalError):
                        yield _with_input(case, operand)


def try_late_options(models: Sequence[Executions], driver: Driver) -> None:
    """An error counts as a refusal: the runtime falls back, and no wrong result gets out."""
    refusals = []
    for cases in models:
        try:
            results = outputs_for(cases[0].model, [case.inputs for case in cases], driver)
        except (Declined, Raised) as refusal:
            refusals.append(str(refusal))
            continue
        for case, outputs in zip(cases, results, strict=True):
            judge(case, outputs, f"{case.name}: ")
    if len(refusals) == len(models):
        raise Declined(refusals[0])


def _with_input(case: Case, option: Operand) -> Executions:
    """On the option's own value and then, if that is valid, on another."""
    model, operands = case.model, list(case.model.operands)
    operands[option.index] = option.evolved(value=None, lifetime=OperandLifeTime.SUBGRAPH_INPUT)
    inputs, outputs = ([o.index for o in side] for side in ((*model.inputs, option), model.outputs))
    model = replace(model, main=Graph(operands, model.main.nodes(), inputs, outputs))
    name = f"{case.name}, with operand {option.index} as an input"
    first = replace(case, name=name, model=model, inputs=[*case.inputs, option.data])
    second = valid_case(first, model, [*case.inputs, np.flip(np.atleast_1d(option.data), -1)])
    return [first, second] if second else [first]
