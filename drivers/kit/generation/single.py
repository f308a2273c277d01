"""Cases of one operation."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from drivers.kit.cases import Case, case_expecting, why_blind
from drivers.kit.generation.choices import SMALL, Unsuitable
from drivers.kit.generation.draw import Draw, Flavour
from drivers.kit.generation.drawn import DrawnOperation, drafted, draw_operation
from drivers.kit.generation.recipes import case_count, recipe_for
from hal import Declaration, Model, OperandType, OperationKind
from hal.model import DTYPES, Array
from hal.operations import UNKNOWN_OPERATION, declarations
from hal.operations.type_sets import BLOCKS, EXTENSION_TYPES, NO_TYPES, RARE_INTEGERS

_ATTEMPTS = 500
_ATTEMPTS_FOR_A_TELLING_CASE = 10
_ATTEMPTS_FOR_A_FAILABLE_CASE = 20
_ATTEMPTS_AT_A_SKETCH = 50
_SAMPLE_SIZE = 500
_MAX_SHARE_OF_ONE_VALUE = 0.92
_LARGE = 6_000
_LARGE_IN_8_BITS = 80_000
"""Past what a 16-bit index reaches."""


def testable_operations() -> list[Declaration]:
    """Every declared operation whose meaning is known."""
    opaque = (OperationKind.OEM, OperationKind.INTERNAL)
    return [d for d in declarations() if d.kind not in opaque and d.type is not UNKNOWN_OPERATION]


def flavours_of(declaration: Declaration) -> list[Flavour]:
    # "Any tensor" in an NNAPI operation means any that NNAPI has.
    foreign = EXTENSION_TYPES if declaration.kind is OperationKind.NNAPI else NO_TYPES
    if declaration.name.startswith("litert."):
        foreign = RARE_INTEGERS
    types = sorted(declaration.levels.keys() - foreign - BLOCKS - {OperandType.TENSOR_OEM_BYTE})
    flavours = [Flavour(type) for type in types]
    if OperandType.TENSOR_FLOAT32 in types:
        flavours.insert(1, Flavour(OperandType.TENSOR_FLOAT32, relaxed=True))
    return flavours


def single_case(declaration: Declaration, flavour: Flavour, number: int, seed: int) -> Case:
    """A case that depends on nothing but these arguments. Raises `Unsuitable` if there is none."""
    name = f"{declaration.name}/{flavour.label}"
    elements = _elements(declaration, flavour, number)
    case, cause = None, ""
    for attempt in range(_ATTEMPTS):
        draw = Draw(declaration, flavour, f"{seed}/{name}", number, attempt, elements)
        try:
            drawn, alone = draw_operation(draw)
        except Unsuitable as refusal:
            cause = str(refusal) or cause
            continue
        model = replace(alone.model, name=f"{name}/{number}")
        case = case_expecting(model.name, model, alone.inputs, drawn.results)
        # A result of one element, as when every axis is reduced, is a form of its own.
        is_lone = drawn.results[0].size == 1 and not (draw.plain or draw.clamped)
        is_telling_enough = is_lone or is_telling(drawn) or attempt >= _ATTEMPTS_FOR_A_TELLING_CASE
        if is_telling_enough and (
            attempt >= _ATTEMPTS_FOR_A_FAILABLE_CASE or not why_blind(case, drawn.results)
        ):
            break
    if case is None:
        raise Unsuitable(cause)
    return case


def sketch(declaration: Declaration, flavour: Flavour, number: int) -> Model:
    """A small model in the form of that case, to ask a driver about. It is far quicker."""
    for attempt in range(_ATTEMPTS_AT_A_SKETCH):
        draw = Draw(declaration, flavour, f"0/{declaration.name}/{flavour.label}", number, attempt)
        with suppress(Unsuitable):
            return drafted(draw, recipe_for(declaration))[1].model
    raise Unsuitable


def is_telling(drawn: DrawnOperation) -> bool:
    """Whether the results vary enough for a fault to show, as they do not if all saturate."""
    if drawn.type.name.endswith(("FILL", "ZEROS_LIKE", "RANK", "SHAPE")):
        return True
    return any(varies(result) for result in drawn.results)


def varies(result: Array) -> bool:
    # An odd step does not stay in one channel of an even number of them.
    sample = np.sort(result.ravel()[:: result.size // _SAMPLE_SIZE | 1])
    # A value that has most of the places has the middle one.
    commonest = np.count_nonzero(sample == sample[sample.size // 2])
    return bool(commonest <= _MAX_SHARE_OF_ONE_VALUE * sample.size)


def _elements(declaration: Declaration, flavour: Flavour, number: int) -> int:
    """The fourth case of each twenty-four is large, and plain, so that most drivers take it."""
    if number % 24 != 3 or case_count(declaration) < 4:
        return SMALL
    return _LARGE_IN_8_BITS if DTYPES[flavour.type].itemsize == 1 else _LARGE
