"""Cases from plain arguments, for a process that shares no objects with the one that runs them."""

from __future__ import annotations

import functools

from drivers.kit.cases import Case, main_type
from drivers.kit.generation.blocks import Chains, block_case, blocks
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.hard import HardSeries
from drivers.kit.generation.single import single_case
from hal import Model, declaration_of

Parts = frozenset[tuple[str, int]]
"""Operations by name, each with the code of a type."""


def small_case(operation: str, flavour: Flavour, number: int, seed: int) -> Case:
    return single_case(declaration_of(operation), flavour, number, seed)


def hard_case(operation: str, flavour: Flavour, seed: int, thorough: bool, name: str) -> Case:
    return _hard_series(operation, flavour, seed, thorough).case(name)


def whole_block(
    name: str, flavour: Flavour, number: int, seed: int, parts: Parts | None = None
) -> Case:
    """The block for a driver that takes these parts in every form, or else everything."""

    def accepts(model: Model) -> bool:
        op = model.operations[0]
        return parts is None or (op.type.name, main_type(op)) in parts

    block = next(block for block in blocks() if block.name == name)
    return block_case(block, flavour, number, seed, accepts)


def whole_chain(operations: frozenset[str], flavour: Flavour, seed: int, number: int) -> Case:
    """The chain for a driver that takes these operations in every form."""
    return chains_of(operations, flavour, seed).case(
        number, lambda model: model.operations[0].type.name in operations
    )


@functools.lru_cache(maxsize=4)
def chains_of(operations: frozenset[str], flavour: Flavour, seed: int) -> Chains:
    return Chains(operations, flavour, seed)


@functools.lru_cache(maxsize=4)
def _hard_series(operation: str, flavour: Flavour, seed: int, thorough: bool) -> HardSeries:
    return HardSeries(declaration_of(operation), flavour, seed, thorough=thorough)
