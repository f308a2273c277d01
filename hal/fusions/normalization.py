"""Recognising layer and RMS normalisation, from the square root that both have."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hal.fusions.algebra import Expansion, Expression, Polynomial, constant, sources, symbol
from hal.fusions.wiring import Fusion, Parts, Wiring, name_of, number, scaling, tolerance
from hal.model import Operand, Operation

_X, _MEAN = symbol("x"), symbol("mean")
_STATISTICS = {"mean", "deviation"}


def layer_norm(wiring: Wiring, root: Operation) -> Iterator[Fusion | None]:
    for parts, arguments in _normalizations(wiring, root, _X - _MEAN):
        yield wiring.fusion("nnhal.LAYER_NORM", parts, **arguments)


def rms_norm(wiring: Wiring, root: Operation) -> Iterator[Fusion | None]:
    for parts, arguments in _normalizations(wiring, root, _X):
        if arguments.pop("bias") is None:
            yield wiring.fusion("nnhal.RMS_NORM", parts, **arguments)


class _Average(NamedTuple):
    """Some operations that average each row of `source`."""

    source: Operand
    parts: Parts


def _normalizations(
    wiring: Wiring, root: Operation, centred: Polynomial
) -> Iterator[tuple[Parts, dict[str, Operand | float | None]]]:
    """Each way to read the root as `centred`'s deviation, the one with the most parts first."""
    power = _power_of_deviation(root)
    variance, epsilon, addition = _without_epsilon(wiring, root.inputs[0])
    average = _average(wiring, variance) if power else None
    if average is None or not _is_one_for_each_row(root.output, average.source):
        return
    for x in sources(wiring, average.source):
        if x.shape != average.source.shape:
            continue
        rows = _Rows(wiring, x)
        squares = rows.of(average.source)
        if not (squares and squares.polynomial.is_close(centred * centred, tolerance(x))):
            continue
        parts = squares.parts | average.parts | addition | {root}
        rows.define(root.output, Expression(symbol("deviation", power), parts))
        normal = centred * symbol("deviation", -1)
        for tensor, found in reversed(list(rows.following(root.output))):
            affine = _affine(found.polynomial, normal, tolerance(x))
            if affine and tensor.shape == x.shape:
                yield found.parts, {"x": x, "epsilon": epsilon, **affine}


def _power_of_deviation(root: Operation) -> int:
    """1 if the operation gives the deviation, -1 if its inverse, and otherwise 0."""
    if name_of(root) == "POW":
        return {0.5: 1, -0.5: -1}.get(number(root.inputs[1]) or 0, 0)
    return 1 if name_of(root) == "SQRT" else -1


def _without_epsilon(wiring: Wiring, tensor: Operand) -> tuple[Operand, float, Parts]:
    if addition := wiring.written_by(tensor, "ADD"):
        for variance, other in itertools.permutations(addition.inputs[:2]):
            epsilon = number(other)
            if epsilon is not None and epsilon >= 0:
                return variance, epsilon, frozenset({addition})
    return tensor, 0.0, frozenset()


def _average(wiring: Wiring, tensor: Operand) -> _Average | None:
    """A mean along the last axis, or a sum over the length, perhaps then reshaped."""
    parts, factor = [], 1.0
    if op := wiring.written_by(tensor, "RESHAPE"):
        parts.append(op)
        tensor = op.inputs[0]
    if (op := wiring.writer.get(tensor)) and (scaled := scaling(op)):
        parts.append(op)
        tensor, factor = scaled
    op = wiring.written_by(tensor, "MEAN", "REDUCE_SUM")
    if op is None or not op.inputs[0].shape or op.inputs[1].value is None:
        return None
    source, shape = op.inputs[0], op.inputs[0].shape
    *others, last = sorted({axis % len(shape) for axis in op.args.axes}) or [-1]
    if last != len(shape) - 1 or any(shape[axis] != 1 for axis in others):
        return None
    total = factor if name_of(op) == "MEAN" else factor * (shape[-1] or 0)
    is_mean = math.isclose(total, 1, rel_tol=tolerance(source))
    return _Average(source, frozenset({op, *parts})) if is_mean else None


def _is_column(statistic: Operand, x: Operand) -> bool:
    """Whether broadcasting gives each row of `x` its own element of the statistic."""
    if statistic.shape is None or not x.shape:
        return False
    return (1,) * (len(x.shape) - len(statistic.shape)) + statistic.shape == (*x.shape[:-1], 1)


def _is_one_for_each_row(statistic: Operand, x: Operand) -> bool:
    if statistic.is_sized and x.is_sized:
        return statistic.size == math.prod(x.dims[:-1])
    return _is_column(statistic, x)


class _Rows(Expansion):
    """Expands into `x`, the statistics of its rows, and vectors as long as a row."""

    def __init__(self, wiring: Wiring, x: Operand) -> None:
        super().__init__(wiring, {x: Expression(_X)})
        self._x = x

    def leaf(self, tensor: Operand) -> Expression | None:
        average = _average(self.wiring, tensor)
        if average and average.source is self._x and _is_one_for_each_row(tensor, self._x):
            return Expression(_MEAN, average.parts)
        is_vector = self._is_vector(tensor)
        return super().leaf(tensor) or (Expression(symbol(tensor)) if is_vector else None)

    def allows(self, op: Operation, inputs: Sequence[Polynomial]) -> bool:
        if all(each.symbols <= _STATISTICS for each in inputs):
            return _is_one_for_each_row(op.output, self._x)
        return name_of(op) != "RESHAPE" and all(
            _is_column(operand, self._x)
            for operand, each in zip(op.inputs, inputs, strict=False)
            if each.symbols and each.symbols <= _STATISTICS
        )

    def _is_vector(self, tensor: Operand) -> bool:
        """A computed one has a single axis, which tells it from a residual or a gate."""
        shape, rows = tensor.shape, self._x.shape
        if not (shape and rows and tensor.is_sized and tensor.size == shape[-1] == rows[-1]):
            return False
        return tensor.is_constant or len(shape) == 1 < len(rows)


def _affine(
    result: Polynomial, normal: Polynomial, tolerance: float
) -> dict[str, Operand | None] | None:
    """The scale and the bias that make `result` of `normal`, if any do."""
    vectors = [None, *(name for name in result.symbols if isinstance(name, Operand))]
    for scale, bias in itertools.product(vectors, vectors):
        scaled = normal * symbol(scale) if scale else normal
        if result.is_close(scaled + (symbol(bias) if bias else constant(0)), tolerance):
            return {"scale": scale, "bias": bias}
    return None
