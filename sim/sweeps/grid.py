"""The alternatives and seeds of a sweep."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from drivers.simulated.spec import Source
from hal import BadInput
from hal.io.document import Document
from hal.io.fields import Seed
from hal.io.records import Record
from sim.scenario import load_study
from sim.sweeps.points import Variant

MAX_SWEEP_POINTS = 10_000
DEFAULT_SEEDS = 5


@dataclass(frozen=True)
class Grid:
    settings: Sequence[Mapping[str, Any]]
    """For each alternative, the values of the varied keys."""
    variants: Sequence[Variant | BadInput]
    """For each alternative, its scenario, or why those values do not go together."""
    seeds: Sequence[int]


class _Seeds(Record):
    seed: list[Seed]


def build_grid(
    source: Source,
    vary: Mapping[str, Sequence[Any]],
    overrides: Mapping[str, Any],
    seeds: int | None,
    *,
    allow_code: bool,
) -> Grid:
    """The last key varies fastest."""
    if not isinstance(vary, Mapping):
        hint = 'write it as in `{"streams.*.fallback": ["cpu", "next"]}`'
        raise BadInput("`vary` should map key paths to lists of values", hint=hint)
    for key, values in vary.items():
        _check_axis(key, values, overrides)
    if seeds is not None:
        _check_seed_count(seeds, vary)
    _check_size(math.prod(map(len, vary.values())) * (seeds or 1))

    axes = {key: [Document.of(value, "vary") for value in values] for key, values in vary.items()}
    listed = axes.pop("seed", None)
    choices = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    loading = (_variant(source, {**overrides, **each}, allow_code) for each in choices)
    # The first scenario that loads gives the seeds, and so the size, before the rest are loaded.
    variants = list(_through_first_valid(loading))
    if isinstance(first := variants[-1], BadInput):
        raise next(error for error in variants if isinstance(error, BadInput))
    chosen = _listed_seeds(listed) if listed else _counted_seeds(first, seeds)
    _check_size(len(choices) * len(chosen))
    variants += loading
    _refuse_hopeless_values(choices, variants)
    settings = [{key: value.plain() for key, value in each.items()} for each in choices]
    return Grid(settings, variants, chosen)


def _check_axis(key: str, values: object, overrides: Mapping[str, Any]) -> None:
    if isinstance(values, str | Mapping) or not isinstance(values, Sized) or not len(values):
        raise BadInput("needs a list of one or more values", where=key)
    if key == "replications":
        raise BadInput("cannot be varied", where=key, hint="give the number of seeds instead")
    if key in overrides:
        raise BadInput("is both set and varied", where=key)


def _check_seed_count(seeds: object, vary: Mapping[str, object]) -> None:
    if not isinstance(seeds, Integral) or seeds < 1:
        hint = "to list the seeds, vary `seed`"
        raise BadInput("the number of seeds should be a whole number, at least 1", hint=hint)
    if "seed" in vary:
        raise BadInput("the number of seeds is given, but `seed` is varied too")


def _check_size(points: int) -> None:
    if points > MAX_SWEEP_POINTS:
        raise BadInput(
            f"the sweep would have {points:,} points; the limit is {MAX_SWEEP_POINTS:,}",
            hint="a point is one alternative with one seed: vary fewer values, or use fewer seeds",
        )


def _variant(source: Source, settings: Mapping[str, Any], allow_code: bool) -> Variant | BadInput:
    try:
        study = load_study(source, settings, allow_code=allow_code)
        return Variant.of(study)
    except BadInput as error:
        return error


def _through_first_valid(variants: Iterator[Variant | BadInput]) -> Iterator[Variant | BadInput]:
    for variant in variants:
        yield variant
        if isinstance(variant, Variant):
            return


def _listed_seeds(listed: list[Document]) -> list[int]:
    seeds = Document({"seed": Document(listed)}).validate(_Seeds).seed
    if len(set(seeds)) < len(seeds):
        raise BadInput("a seed is repeated, which would make the intervals too narrow")
    return seeds


def _counted_seeds(first: Variant, count: int | None) -> list[int]:
    scenario = first.scenario
    if count is None:
        stated = "replications" in scenario.model_fields_set
        count = scenario.replications if stated else DEFAULT_SEEDS
    return list(range(scenario.seed, scenario.seed + count))


def _refuse_hopeless_values(
    choices: Sequence[Mapping[str, Document]], variants: Sequence[Variant | BadInput]
) -> None:
    """A value that is wrong in every alternative is a mistake, and better found before the work."""
    used = [{(key, repr(value.plain())) for key, value in each.items()} for each in choices]
    pairs = list(zip(used, variants, strict=True))
    workable = set().union(*(values for values, v in pairs if isinstance(v, Variant)))
    for values, variant in pairs:
        if isinstance(variant, BadInput) and values - workable:
            raise variant
