"""One operation in both layouts at once, for which a driver may have compiled one program."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from drivers.kit.cases import Case
from drivers.kit.checks.further import one_of_each_kind
from drivers.kit.checks.series import Series
from drivers.kit.checks.variants import valid_case
from hal import Declaration, Driver, Graph, HalError, Layout, OperandLifeTime
from hal.model import Node
from hal.operations import costs

_MOST_ELEMENTS = 2_000


def has_layout(declaration: Declaration) -> bool:
    """Those that interpolate or rank are left out, as only their own cases are fair to ask."""
    names = {parameter.name for parameter in declaration.signature.parameters}
    is_delicate = declaration.cost in (costs.INTERPOLATING, costs.SORTING)
    return names >= {"x", "layout"} and not (is_delicate or "RESIZE" in declaration.name)


def in_both_layouts(
    row: Sequence[Series], driver: Driver
) -> Iterator[tuple[Case, list[tuple[str, Case]]]]:
    """Every small case of two types, as each special form may have a program of its own."""
    for cases in one_of_each_kind(row, driver, row[0].count):
        for case in cases:
            is_small = all(x is not None and x.size <= _MOST_ELEMENTS for x in case.inputs)
            with suppress(HalError):
                if is_small and (other := _in_other_layout(case)):
                    yield case, [("`layout`", other)]


def _in_other_layout(case: Case) -> Case | None:
    [op] = case.model.operations
    if case.model.inputs != (op.args.x,) or case.inputs[0] is None:
        return None
    is_nhwc = op.args.layout is Layout.NHWC
    image = case.inputs[0].transpose((0, 3, 1, 2) if is_nhwc else (0, 2, 3, 1)).copy()
    x = op.args.x.evolved(shape=image.shape)
    changes = {"x": x, "layout": Layout.NCHW if is_nhwc else Layout.NHWC}
    given = {name: value for name, value in vars(op.args).items() if name in op.spans}
    inputs = op.declaration.signature.encode(given | changes, x.type)
    output = op.output.evolved(shape=None, lifetime=OperandLifeTime.TEMPORARY_VARIABLE)
    node = Node(op.type, range(len(inputs)), [len(inputs)])
    graph = Graph([*inputs, output], [node], [inputs.index(x)], node.outputs)
    return valid_case(case, replace(case.model, main=graph), [image])
