"""The blocks by name, and how one becomes a case."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drivers.kit.cases import Case, case_expecting
from drivers.kit.generation.blocks.net import VARIED_IN_TURN, Net, Refused, Variant
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.drawn import assemble
from drivers.kit.generation.graphs import Accepts
from hal import Operand
from hal.plugins import import_submodules

Build = Callable[[Net], Operand | Sequence[Operand]]
"""Adds a block's operations, and gives its outputs."""

_ATTEMPTS = 4
_EXPOSED, _READ_AGAIN = 1, 2
"""The numbers of the cases in which a fusion must keep the tensors between the operations."""
_LARGEST_SHOWN = 1000


class Block(NamedTuple):
    name: str
    build: Build
    operations: tuple[str, ...]
    """Those that each of its cases has."""
    cases: int
    only_floats: bool
    is_range: bool = False
    """Whether it overflows a float16 accumulator, and so is of the kind `range`."""

    def suits(self, flavour: Flavour) -> bool:
        is_eight_bits = flavour.label in ("quant8_asymm", "quant8_asymm_signed")
        is_float = flavour.label in ("float32", "relaxed", "float16")
        if self.is_range:
            return flavour.is_half
        return is_float or (is_eight_bits and not self.only_floats)


_BLOCKS: dict[str, Block] = {}


def block(
    operations: str, *, cases: int = 4, only_floats: bool = False, is_range: bool = False
) -> Callable[[Build], Build]:
    """Register a block under its function's name."""

    def register(build: Build) -> Build:
        name = build.__name__.replace("_", "-")
        _BLOCKS[name] = Block(name, build, tuple(operations.split()), cases, only_floats, is_range)
        return build

    return register


@functools.cache
def blocks() -> list[Block]:
    import_submodules("drivers.kit.generation.blocks.written")
    return sorted(_BLOCKS.values(), key=lambda each: each.name)


def block_case(block: Block, flavour: Flavour, number: int, seed: int, accepts: Accepts) -> Case:
    """Raises `Refused` if the driver declines a part, and `Unsuitable` if there is no such case."""
    series = f"block/{block.name}/{flavour.label}"
    failure = Unsuitable()
    for attempt in range(_ATTEMPTS):
        net = Net(flavour, f"{seed}/{series}", number, attempt, accepts)
        net.variant = Variant.of(number)
        try:
            with np.errstate(all="ignore"):
                built = block.build(net)
        except Refused as refusal:
            failure = refusal
            # One more attempt has other sizes and orders; a missing operation stays missing.
            if attempt:
                break
        except Unsuitable as cause:
            failure = cause
        else:
            if net.variant and not net.is_varied and number < VARIED_IN_TURN:
                raise Unsuitable("the block has nothing for this variant to change")
            outputs = [built] if isinstance(built, Operand) else list(built)
            return _case(f"{series}/{number}", net, outputs)
    raise failure


def _case(name: str, net: Net, outputs: list[Operand]) -> Case:
    between = [o for drawn in net.operations for o in drawn.outputs if o not in outputs]
    between = list(filter(_is_shown, between))
    further = between if net.number == _EXPOSED else []
    if net.number == _READ_AGAIN and not net.is_exact:
        inputs = [o for o in net.fed if o.type is net.type and _is_shown(o)]
        further = [copy for tensor in between + inputs if (copy := _read_again(net, tensor))]
    whole = assemble(net.operations, outputs + further, net.flavour.relaxed)
    results = [output.data for output in outputs + further]
    case = case_expecting(name, replace(whole.model, name=name), whole.inputs, results)
    return replace(case, fair_rounding=not net.is_exact)


def _is_shown(tensor: Operand) -> bool:
    """A masked tensor may rightly hold an infinity or the lowest number, so it is not looked at."""
    return tensor.dtype.kind != "f" or bool(abs(tensor.data).max() < _LARGEST_SHOWN)


def _read_again(net: Net, tensor: Operand) -> Operand | None:
    readers: list[Callable[[], Operand]] = [
        lambda: net.add(tensor, tensor),
        lambda: net.reshape(tensor, 1, tensor.size),
        lambda: net.apply("RELU", x=tensor),
    ]
    for read in readers:
        with suppress(Unsuitable):
            return read()
    return None
