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


class Forms:
    """The forms in which a driver has taken those operations of which it declines some."""

    def __init__(self) -> None:
        self._taken: dict[object, list[int]] = {}

    def suggest(self, key: object, choices: Choices) -> int | None:
        """Mostly a form that was taken, or else a new one. None while nothing was declined."""
        if key not in self._taken:
            return None
        if self._taken[key] and choices.chance(0.75):
            return choices.random.choice(self._taken[key])
        # Every third form is plain, which narrow drivers prefer.
        return choices.between(0, 9999) * (3 if choices.chance(0.5) else 1)

    def note(self, key: object, form: int | None, is_taken: bool) -> None:
        if not is_taken:
            self._taken.setdefault(key, [])
        elif form is not None and form not in self._taken[key]:
            self._taken[key].append(form)


class _Growth:
    """A graph that is being grown, one operation at a time."""

    def __init__(
        self,
        flavour: Flavour,
        series: str,
        number: int,
        attempt: int,
        accepts: Accepts,
        forms: Forms,
    ) -> None:
        self.choices = Choices(series, number, attempt)
        self.drawn: list[DrawnOperation] = []
        self._flavour = flavour
        self._series = series
        self._accepts = accepts
        self._forms = forms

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
        key = (declaration, given and given.type)
        first = self.choices.attempt * _ATTEMPTS_AT_AN_OPERATION
        for attempt in range(first, first + _ATTEMPTS_AT_AN_OPERATION):
            form = self._forms.suggest(key, self.choices)
            draw = self._draw(declaration, attempt, form, given, others)
            with suppress(Unsuitable):
                draft, alone = drafted(draw, recipe_for(declaration))
                is_taken = self._accepts(alone.model)
                self._forms.note(key, form, is_taken)
                if is_taken and self._fits(
                    drawn := finished(draw, draft, alone), alone.model, given
                ):
                    self.drawn.append(drawn)
                    return True
        return False

    def _draw(
        self,
        declaration: Declaration,
        attempt: int,
        form: int | None,
        given: Operand | None,
        others: Sequence[Operand],
    ) -> Draw:
        series, number = f"{self._series}/{len(self.drawn)}", self.choices.number
        if form is None:
            return Draw(
                declaration, self._flavour, series, number, attempt, given=given, others=others
            )
        series = f"{series}/{number}/{attempt}"
        draw = Draw(declaration, self._flavour, series, form, 0, given=given, others=others)
        draw.form_series = "forms"
        return draw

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
    forms = Forms()
    for attempt in range(_ATTEMPTS):
        growth = _Growth(flavour, series, number, attempt, accepts, forms)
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
    forms: Forms | None = None,
) -> Case:
    """A graph with branches, of `operations`, which a list may repeat to favour some."""
    series, forms = f"{seed}/graph/{flavour.label}", forms or Forms()
    for attempt in range(_ATTEMPTS):
        growth = _Growth(flavour, series, number, attempt, accepts, forms)
        choices = growth.choices
        wanted = choices.between(min(3, max_operations), max_operations)
        for _ in range(4 * wanted):
            growth.add_any(operations)
            if len(growth.drawn) == wanted:
                break
        if len(growth.drawn) >= 2:
            return growth.case(name)
    raise Unsuitable
