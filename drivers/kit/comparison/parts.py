"""Which operations of a model to run together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from drivers.kit.cases import ORACLE
from drivers.kit.judging import Violation, call_beside, support_answers
from hal import (
    DeviceError,
    Driver,
    Model,
    Operation,
    PreparedModel,
    Runtime,
    Support,
)

Operations = tuple[int, ...]
Steps = list[tuple[bool, Operations]]
"""The runtime's steps in order: whether the driver has it, and its operations."""

_RUN_LENGTHS = (4, 12)
"""Runs overlap by half, so some run holds any fusion of up to seven operations in a row."""


class _StandIn(Driver):
    """Gives the runtime a driver's answers, under a name that cannot be the oracle's."""

    name = "tested"

    def __init__(self, answers: Sequence[Support]) -> None:
        self._answers = answers

    def supports(self, op: Operation) -> Support:
        return self._answers[op.index]

    def prepare(self, model: Model) -> PreparedModel:
        raise DeviceError("only plans")


def partitioned(model: Model, driver: Driver) -> tuple[Steps, list[Support]]:
    """The steps, and the driver's answer for each operation."""
    try:
        answers = call_beside(driver, support_answers, model)
    except Violation as violation:
        raise DeviceError(str(violation), where=driver.name) from None
    stand_in = _StandIn(answers)
    plan = Runtime([stand_in, ORACLE]).plan(model, devices=[stand_in.name, ORACLE.name])
    steps = [(step.device == stand_in.name, tuple(sorted(step.operations))) for step in plan.steps]
    return [step for step in steps if step[1]], answers


def fusable_pairs(model: Model, operations: Operations) -> Iterator[Operations]:
    """Each operation whose one result has one reader among `operations`, with that reader."""
    for op in (model.operations[index] for index in operations):
        readers = model.main.consumers[op.output.index]
        if len(op.outputs) == len(readers) == 1 and readers[0] in operations:
            yield op.index, readers[0]


def overlapping_runs(operations: Operations) -> Iterator[Operations]:
    """Runs that are short enough for rounding not to hide a fault."""
    for length in (length for length in _RUN_LENGTHS if length < len(operations)):
        for start in range(0, len(operations) - length // 2, length // 2):
            yield operations[start : start + length]
