"""Cases of several operations, where faults of fusion and of memory planning show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from drivers.kit.cases import Case, case_expecting, decides, is_random
from drivers.kit.generation.choices import Choices, Unsuitable
from drivers.kit.generation.draw import Draw, Flavour
from drivers.kit.generation.drawn import DrawnOperation, assemble, drafted, finished
from drivers.kit.generation.recipes import recipe_for
from drivers.kit.generation.single import is_telling
from hal import Declaration, Model, Operand, declaration_of
from hal.interpreter import CONTROL_FLOW

Accepts = Callable[[Model], bool]
"""Whether a driver takes a model of one operation."""

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_EPILOGUES = ("ADD", "MUL", "SUB", "RELU", "RELU6")

_ATTEMPTS = 30
_ATTEMPTS_AT_AN_OPERATION = 8
_MAX_ELEMENTS = 20_000


class _Growth:
    """A graph that is being grown, one operation at a time."""

    def __init__(
        self, flavour: Flavour, series: str, number: int, attempt: int, accepts: Accepts
    ) -> None:
        self.choices = Choices(series, number, attempt)
        self.drawn: list[DrawnOperation] = []
        self._flavour = flavour
        self._series = series
        self._accepts = accepts

    @property
    def computed(self) -> list[Operand]:
        return [output for drawn in self.drawn for output in drawn.outputs if output.is_tensor]

    def add(self, declaration: Declaration, given: Operand | None) -> bool:
        """Try to add an operation that reads `given`, or else a new input."""
        if (given.type if given else self._flavour.type) not in declaration.levels:
            return False
        tensors = [
            o for drawn in self.drawn for o in drawn.inputs if o in drawn.fed
        ] + self.computed
        others = [tensor for tensor in dict.fromkeys(tensors) if tensor is not given]
        series, number = f"{self._series}/{len(self.drawn)}", self.choices.number
        first = self.choices.attempt * _ATTEMPTS_AT_AN_OPERATION
        was_declined = False
        for attempt in range(first, first + _ATTEMPTS_AT_AN_OPERATION):
            # The first attempts all pick the same options, which a driver may have just declined.
            turn = attempt + _ATTEMPTS_AT_AN_OPERATION * was_declined
            draw = Draw(
                declaration, self._flavour, series, number, turn, given=given, others=others
            )
            with suppress(Unsuitable):
                draft, alone = drafted(draw, recipe_for(declaration))
                if not self._accepts(alone.model):
                    was_declined = True
                elif self._fits(drawn := finished(draw, draft, alone), alone.model, given):
                    self.drawn.append(drawn)
                    return True
        return False

    def add_chain(self, operations: Sequence[Declaration], *, fork: bool) -> bool:
        given = None
        for declaration in operations:
            if not self.add(declaration, given):
                return False
            given = self.computed[0 if fork else -1]
        return True

    def add_any(self, operations: Sequence[Declaration]) -> None:
        """Try to add one of `operations`, favouring the sequences that drivers fuse."""
        choices, computed = self.choices, self.computed
        follows_layer = bool(self.drawn) and self.drawn[-1].type.name in LAYERS
        favoured = ("ADD", *_EPILOGUES) if follows_layer else ("CONV_2D", *LAYERS)
        candidates = [d for d in map(declaration_of, favoured) if d in operations]
        if candidates and choices.chance(0.6 if follows_layer or not computed else 0.25):
            reads_latest = True
        else:
            candidates, reads_latest = list(operations), choices.chance(0.4)
        readable = computed[-1:] if reads_latest else computed
        given = choices.random.choice(readable) if readable else None
        self.add(choices.random.choice(candidates), given)

    def _fits(self, drawn: DrawnOperation, model: Model, given: Operand | None) -> bool:
        op = model.operations[0]
        if is_random(op) or op.base_type in CONTROL_FLOW or not all(o.is_sized for o in op.outputs):
            return False
        if (given and given not in drawn.inputs) or not is_telling(drawn):
            return False
        if decides(op) and set(drawn.inputs).intersection(self.computed):
            return False
        return sum(output.size for output in drawn.outputs) <= _MAX_ELEMENTS

    def case(self, name: str) -> Case:
        read = {operand for drawn in self.drawn for operand in drawn.inputs}
        # A tensor that is both read and an output is one that a fusion must not remove.
        share = 0 if self.choices.plain else 0.35
        written = [output for drawn in self.drawn for output in drawn.outputs]
        outputs = [o for o in written if o not in read or self.choices.chance(share)]
        whole = assemble(self.drawn, outputs, self._flavour.relaxed)
        model = replace(whole.model, name=name)
        return case_expecting(name, model, whole.inputs, [output.data for output in outputs])


def chain_case(
    name: str,
    flavour: Flavour,
    number: int,
    seed: int,
    operations: Sequence[Declaration],
    accepts: Accepts,
    *,
    fork: bool = False,
) -> Case:
    """These operations, each reading the one before, or with `fork` all reading the first."""
    series = f"{seed}/{name.rpartition('/')[0]}"
    for attempt in range(_ATTEMPTS):
        growth = _Growth(flavour, series, number, attempt, accepts)
        if growth.add_chain(operations, fork=fork):
            return growth.case(name)
    raise Unsuitable


def random_graph_case(
    name: str,
    flavour: Flavour,
    number: int,
    seed: int,
    operations: Sequence[Declaration],
    accepts: Accepts,
    max_operations: int,
) -> Case:
    """A graph with branches, of `operations`, which a list may repeat to favour some."""
    for attempt in range(_ATTEMPTS):
        growth = _Growth(flavour, f"{seed}/graph/{flavour.label}", number, attempt, accepts)
        choices = growth.choices
        wanted = choices.between(min(3, max_operations), max_operations)
        for _ in range(4 * wanted):
            growth.add_any(operations)
            if len(growth.drawn) == wanted:
                break
        if len(growth.drawn) >= 2:
            return growth.case(name)
    raise Unsuitable
