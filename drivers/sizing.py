"""Models with every size settled, as costs need them, and a warning for each that was assumed."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from drivers.cpu.shape_arithmetic import with_computed_shapes
from drivers.models import load_model
from hal import BadInput, HalWarning, Model, Operation
from hal.formats.model_files import refuse_precision, refuse_signature
from hal.io.files import StrPath
from hal.model import (
    Dims,
    NoMatch,
    Shapes,
    format_shape,
    meaning_of,
    warn_of_assumed_sizes,
    with_sizes,
)
from hal.operations import UNKNOWN_OPERATION

Entries = Mapping[tuple[str, str], Any]
"""Each value of a choice by its argument and name, as `NoMatch.choice` has them."""


class ModelChoice(TypedDict, total=False):
    """Which of a file's graphs is meant, and at which sizes: the arguments of `load_model`."""

    signature: str | None
    dims: Dims | None
    shapes: Shapes | None
    precision: str | None


class SizedModel(NamedTuple):
    model: Model
    warnings: Sequence[str]
    unmatched: Mapping[tuple[str, str], NoMatch]
    """What it does not have, of a choice that was made for several models."""


def settled(
    model: Model, shapes: Sequence[Sequence[int]] | None = None, other_flag: str | None = None
) -> Model:
    """The model with inputs of these shapes, or else with their unknown sizes taken as 1.

    `other_flag` is one more flag with which the user could have chosen them.
    """
    if shapes is not None:
        return with_computed_shapes(model.with_input_shapes(shapes))
    warn_of_assumed_sizes(model.inputs, other_flag)
    try:
        return with_computed_shapes(model.with_input_shapes())
    except BadInput as error:
        if not all(operand.is_sized for operand in model.inputs):
            error.hint = "the inputs' unknown sizes were taken as 1: pass `--dim` or `--shape`"
        raise


def warn_of_open_sizes(model: Model) -> None:
    """Costs also take as 1 a size that only the execution shows, whatever the inputs' shapes."""
    if causes := [op for op in model.operations if _opens_a_size(op)]:
        output = next(operand for operand in causes[0].outputs if not operand.is_sized)
        others = f", as do {len(causes) - 1:,} more" if len(causes) > 1 else ""
        warnings.warn(
            f"{causes[0]} gives a shape that only the execution shows{others}; in the costs, "
            f"{format_shape(output.shape)} is taken as {format_shape(output.nominal_shape)}",
            HalWarning,
            stacklevel=2,
        )


def load_sized(source: StrPath | Model, shared: ModelChoice, own: ModelChoice) -> SizedModel:
    """One of several models, which takes what it has of `shared`, and must have all of `own`."""
    unmatched: dict[tuple[str, str], NoMatch] = {}
    offered = {**_entries(shared), **_entries(own)}
    while True:
        chosen = {key: value for key, value in offered.items() if key not in unmatched}
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", HalWarning)
                model = settled(_load(source, chosen))
                warn_of_open_sizes(model)
                _warn_of_fixed_batch(offered, unmatched)
        except NoMatch as error:
            if error.choice in _entries(own) or error.choice not in chosen:
                raise
            # Without its traceback, which would keep the model in memory.
            unmatched[error.choice] = error.with_traceback(None)
        else:
            told = (str(each.message) for each in caught if issubclass(each.category, HalWarning))
            return SizedModel(model, list(dict.fromkeys(told)), unmatched)


def first_unmatched(shared: ModelChoice, models: Iterable[SizedModel]) -> NoMatch | None:
    """A name that none of the models has is a mistake. They are asked for only while needed."""
    if not _entries(shared):
        return None
    errors: Mapping[tuple[str, str], NoMatch] | None = None
    for model in models:
        errors = model.unmatched if errors is None else errors
        errors = {choice: error for choice, error in errors.items() if choice in model.unmatched}
        if not errors:
            break
    return next(iter(errors.values())) if errors else None


def _entries(choice: ModelChoice) -> Entries:
    entries: dict[tuple[str, str], Any] = {}
    if (signature := choice.get("signature")) is not None:
        entries["signature", signature] = signature
    if (precision := choice.get("precision")) is not None:
        entries["precision", precision] = precision
    entries |= {("dims", name): size for name, size in (choice.get("dims") or {}).items()}
    entries |= {("shapes", name): shape for name, shape in (choice.get("shapes") or {}).items()}
    return entries


def _load(source: StrPath | Model, entries: Entries) -> Model:
    def values_of(argument: str) -> dict[str, Any]:
        return {name: value for (kind, name), value in entries.items() if kind == argument}

    # A model's own signature or precision comes after a shared one.
    precision = next(reversed(values_of("precision")), None)
    signature = next(reversed(values_of("signature")), None)
    dims, shapes = values_of("dims"), values_of("shapes")
    if isinstance(source, Model):
        refuse_signature(signature, source.name or "the model")
        refuse_precision(precision, source.name or "the model")
        return with_sizes(source, dims, shapes)
    return load_model(
        source,
        allow_unknown=True,
        signature=signature,
        dims=dims,
        shapes=shapes,
        precision=precision,
    )


def _warn_of_fixed_batch(offered: Entries, unmatched: Iterable[tuple[str, str]]) -> None:
    """Nobody expects an image model to take `sequence`, but every model has a batch."""
    for argument, name in unmatched:
        if argument == "dims" and meaning_of(name) == "batch" and offered[argument, name] != 1:
            message = f"its batch is not an unknown size, so `{name}` does not change it"
            warnings.warn(message, HalWarning, stacklevel=2)


def _opens_a_size(op: Operation) -> bool:
    inputs = [operand for operand in op.inputs if operand.is_variable]
    shapes = [operand.shape for operand in op.outputs if not operand.is_sized]
    if op.type == UNKNOWN_OPERATION and inputs and inputs[0].nominal_shape[:1] == (1,):
        # A placeholder's outputs are as the file states them, with the batch still unknown.
        shapes = [shape for shape in shapes if not shape or len(shape) < 2 or None in shape[1:]]
    return bool(shapes) and all(operand.is_sized for operand in inputs)
