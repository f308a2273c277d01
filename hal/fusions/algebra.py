"""Elementwise arithmetic as polynomials, so that every way of spelling a formula looks the same."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hal.fusions.wiring import Parts, Wiring, name_of, number
from hal.model import Operand, Operation

Monomial = frozenset[tuple[Hashable, int]]
"""Symbols, each with its power."""

# No spelling of the formulas comes near these, and they keep the search linear in the graph's size.
_MAX_DEPTH = 10
_MAX_TERMS = 8
_MAX_FOLLOWERS = 24

_UNARY = ("NEG", "litert.SQUARE", "RESHAPE")
_BINARY = ("ADD", "SUB", "MUL", "DIV", "POW", "litert.SQUARED_DIFFERENCE")


class Polynomial:
    def __init__(self, terms: Iterable[tuple[Monomial, float]]) -> None:
        sums: dict[Monomial, float] = defaultdict(float)
        for monomial, factor in terms:
            sums[monomial] += factor
        self.terms = {monomial: factor for monomial, factor in sums.items() if factor}

    @property
    def symbols(self) -> set[Hashable]:
        return {name for monomial in self.terms for name, _ in monomial}

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + constant(-1) * other

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial(
            (_product(ours, theirs), first * second)
            for ours, first in self.terms.items()
            for theirs, second in other.terms.items()
        )

    def to_the(self, power: float | None) -> Polynomial | None:
        if power == -1 and len(self.terms) == 1:
            [(monomial, factor)] = self.terms.items()
            return Polynomial([(frozenset((name, -n) for name, n in monomial), 1 / factor)])
        return math.prod([self] * int(power), start=constant(1)) if power in (2.0, 3.0) else None

    def is_close(self, other: Polynomial, tolerance: float) -> bool:
        return self.terms.keys() == other.terms.keys() and all(
            math.isclose(factor, other.terms[monomial], rel_tol=tolerance)
            for monomial, factor in self.terms.items()
        )


def constant(value: float) -> Polynomial:
    return Polynomial([(frozenset(), value)])


def symbol(name: Hashable, power: int = 1) -> Polynomial:
    return Polynomial([(frozenset({(name, power)}), 1.0)])


def _product(first: Monomial, second: Monomial) -> Monomial:
    powers = Counter(dict(first))
    powers.update(dict(second))
    return frozenset((name, power) for name, power in powers.items() if power)


class Expression(NamedTuple):
    """What a tensor is, and the operations that make it so."""

    polynomial: Polynomial
    parts: Parts = frozenset()


class Expansion:
    """Writes tensors in terms of some known ones."""

    def __init__(self, wiring: Wiring, known: Mapping[Operand, Expression]) -> None:
        self.wiring = wiring
        self._found: dict[Operand, Expression | None] = dict(known)

    def of(self, tensor: Operand, depth: int = _MAX_DEPTH) -> Expression | None:
        if tensor not in self._found:
            if not depth:
                return None
            self._found[tensor] = self._expanded(tensor, depth) or self.leaf(tensor)
        return self._found[tensor]

    def define(self, tensor: Operand, expression: Expression) -> None:
        self._found[tensor] = expression

    def following(self, start: Operand) -> Iterator[tuple[Operand, Expression]]:
        """The tensors that are computed from `start` and can be expanded, the nearest first."""
        reached = [start]
        for tensor in reached:
            for op in self.wiring.readers[tensor]:
                if len(reached) > _MAX_FOLLOWERS:
                    return
                if op.output not in reached and (found := self.of(op.output)):
                    reached.append(op.output)
                    yield op.output, found

    def leaf(self, tensor: Operand) -> Expression | None:
        """What a tensor is that no arithmetic explains."""
        value = number(tensor)
        return None if value is None else Expression(constant(value))

    def allows(self, op: Operation, inputs: Sequence[Polynomial]) -> bool:
        """Whether the operation brings together the elements that belong together."""
        return name_of(op) != "RESHAPE"

    def _expanded(self, tensor: Operand, depth: int) -> Expression | None:
        op = self.wiring.written_by(tensor, *_UNARY, *_BINARY)
        if op is None:
            return None
        inputs, parts = [], {op}
        for operand in _operands(op):
            if not (found := self.of(operand, depth - 1)):
                return None
            inputs.append(found.polynomial)
            parts |= found.parts
        result = _applied(op, inputs[0], inputs[-1]) if self.allows(op, inputs) else None
        if result is None or len(result.terms) > _MAX_TERMS:
            return None
        return Expression(result, frozenset(parts))


def _operands(op: Operation) -> Sequence[Operand]:
    return op.inputs[: 1 if name_of(op) in _UNARY else 2]


def _applied(op: Operation, x: Polynomial, y: Polynomial) -> Polynomial | None:
    match name_of(op):
        case "ADD":
            return x + y
        case "SUB":
            return x - y
        case "MUL" | "litert.SQUARE":
            return x * y
        case "DIV":
            inverse = y.to_the(-1)
            return inverse and x * inverse
        case "POW":
            return x.to_the(number(op.inputs[1]))
        case "litert.SQUARED_DIFFERENCE":
            return (x - y).to_the(2)
        case "NEG":
            return constant(-1) * x
    return x


def sources(wiring: Wiring, tensor: Operand) -> Iterator[Operand]:
    """The tensors that arithmetic makes `tensor` from, the nearest first, and itself before all."""
    reached = [tensor]
    for each in reached:
        yield each
        if len(reached) < _MAX_DEPTH and (op := wiring.written_by(each, *_UNARY, *_BINARY)):
            operands = dict.fromkeys(_operands(op))
            reached += [o for o in operands if o.is_variable and o not in reached]
