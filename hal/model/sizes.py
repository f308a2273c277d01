"""The sizes that a model's inputs leave open: those that users choose, and those assumed."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

from hal.errors import BadInput, HalWarning
from hal.model.model import Model
from hal.model.operand import Operand, PartialShape, Shape, format_shape
from hal.names import suggest

Dims = Mapping[str, int]
"""Sizes by name: `{"sequence": 128}`."""
Shapes = Mapping[str, str | Sequence[int]]
"""Shapes by an input's name or position: `{"image": "1x224x224x3", "1": [1, 128]}`."""

_MEANINGS = {
    "batch": re.compile(r"batch(_?size|_?dim)?|bsz?", re.IGNORECASE),
    "sequence": re.compile(r"(sequence|seq)(_?length|_?len)?", re.IGNORECASE),
    "height": re.compile(r"height|h", re.IGNORECASE),
    "width": re.compile(r"width|w", re.IGNORECASE),
}
# What exporters call a size that the author did not name, and the letters that stand for any size.
_MEANINGLESS = re.compile(r"unk_*\d+|s\d+|.*dynamic.*|none|[nb?]|-1|", re.IGNORECASE)


class NoMatch(BadInput):
    """A chosen name matches nothing in this model, though it may in another."""

    choice: tuple[str, str]
    """The argument and the name, as in `("dims", "sequence")`."""

    @classmethod
    def of(cls, argument: str, name: str, hint: str) -> NoMatch:
        noun = {"dims": "unknown size", "shapes": "input"}.get(argument, argument)
        error = cls(f"the model has no {noun} `{name}`", hint=hint)
        error.choice = (argument, name)
        return error


class _Size(NamedTuple):
    """An unknown size of an input."""

    position: int
    axis: int
    name: str
    meaning: str | None
    """One of `_MEANINGS`, as far as its name or, without one, its place shows."""


def with_sizes(model: Model, dims: Dims | None = None, shapes: Shapes | None = None) -> Model:
    """The model with the chosen sizes fixed. The others stay unknown."""
    if not dims and not shapes:
        return model
    return model.with_input_shapes(chosen_shapes(model.inputs, dims, shapes))


def chosen_shapes(
    inputs: Sequence[Operand], dims: Dims | None = None, shapes: Shapes | None = None
) -> list[PartialShape]:
    """The shape of each input, with the sizes that `dims` and `shapes` give filled in."""
    given = _given_shapes(inputs, shapes or {})
    sizes = _unknown_sizes(inputs)
    values = {size: given[size.position][size.axis] for size in sizes if size.position in given}
    for name, value in (dims or {}).items():
        _check_dim(name, value)
        for size in _sizes_called(name, sizes, inputs, given):
            if values.setdefault(size, int(value)) != value:
                where = _describe([size], inputs)
                raise BadInput(f"{where} is given as {values[size]}, but `{name}` is {value}")
    _share_by_name(values, sizes, inputs)

    filled = {(size.position, size.axis): value for size, value in values.items()}
    return [
        given.get(position)
        if operand.shape is None
        else tuple(filled.get((position, axis), n) for axis, n in enumerate(operand.shape))
        for position, operand in enumerate(inputs)
    ]


def warn_of_assumed_sizes(inputs: Sequence[Operand], other_flag: str | None = None) -> None:
    """Say which unknown sizes are about to be taken as 1. Only of a batch do people expect that.

    `other_flag` is one more flag with which the user could have chosen them.
    """
    sizes = [size for size in _unknown_sizes(inputs) if size.meaning != "batch"]
    told: set[str] = set()
    for position, operand in enumerate(inputs):
        own = [size for size in sizes if size.position == position and size.name not in told]
        told |= {size.name for size in own if size.name.isidentifier()}
        if not own and operand.shape is not None:
            continue
        flags = [other_flag] if other_flag else []
        if own and all(size.name or size.meaning for size in own):
            names = dict.fromkeys(size.name or size.meaning for size in own)
            flags.append(" ".join(f"--dim {name}=N" for name in names))
        flags.append(_shape_flag(position, operand))
        warnings.warn(
            f"{_label(position, operand)} has the shape {_format_named(operand)}, which is taken "
            f"as {format_shape(operand.nominal_shape)}; to choose another, pass "
            + " or ".join(f"`{flag}`" for flag in flags),
            HalWarning,
            stacklevel=3,
        )


def parse_shape(shape: object) -> Shape:
    """The sizes in `1x3x224x224`, in `1,3,224,224` or in a list."""
    sizes = shape
    if isinstance(shape, str):
        parts = re.split(r"[xX\u00d7,]", shape.strip().strip("[]()").rstrip(","))
        sizes = [int(p) if re.fullmatch(r"\s*\d{1,18}\s*", p) else None for p in parts]
    elif isinstance(shape, Integral):
        sizes = [shape]
    if not isinstance(sizes, Sequence) or not all(_is_size(size) for size in sizes):
        raise BadInput(f"`{shape}` is not a shape", hint="write every size, as in `1x3x224x224`")
    return tuple(int(size) for size in sizes)


def _is_size(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def _check_dim(name: str, value: object) -> None:
    # A cache of past tokens may be empty, but a batch, a sequence or an image may not.
    least = 1 if meaning_of(name) else 0
    if not _is_size(value) or (least and value == 0):
        raise BadInput(f"the size `{name}` should be a whole number from {least}, not {value!r}")


def _given_shapes(inputs: Sequence[Operand], shapes: Shapes) -> dict[int, Shape]:
    """By the input's position."""
    positions = {str(position): position for position in range(len(inputs))}
    positions |= {o.alias: position for position, o in enumerate(inputs) if o.alias}
    positions |= {operand.name: position for position, operand in enumerate(inputs) if operand.name}
    given: dict[int, Shape] = {}
    for name, written in shapes.items():
        if (position := positions.get(str(name))) is None:
            listed = (
                f"`{o.alias or o.name or n}` {_format_named(o)}" for n, o in enumerate(inputs)
            )
            hint = "its inputs are " + ", ".join(listed)
            raise NoMatch.of("shapes", name, hint)
        operand, shape = inputs[position], parse_shape(written)
        if not operand.accepts_shape(shape):
            raise BadInput(
                f"{_label(position, operand)} has the shape {_format_named(operand)}, "
                f"so it cannot be {format_shape(shape)}",
                hint="only the sizes that the file leaves unknown can be chosen",
            )
        if given.setdefault(position, shape) != shape:
            raise BadInput(f"{_label(position, operand)} is given two shapes")
    return given


def _unknown_sizes(inputs: Sequence[Operand]) -> list[_Size]:
    # Inputs share their batch. If one of them fixes it, what varies in another is something else.
    is_batch_fixed = any(o.shape and len(o.shape) > 1 and o.shape[0] == 1 for o in inputs)
    sizes = []
    for position, operand in enumerate(inputs):
        shape, names = operand.shape or (), _size_names(operand)
        axes = [axis for axis, size in enumerate(shape) if size is None]
        meanings: dict[int, str] = {}
        if axes[:1] == [0] and len(shape) > 1 and not is_batch_fixed:
            meanings[0] = "batch"
        others = [axis for axis in axes if axis not in meanings]
        if len(others) == 1:
            meanings[others[0]] = "sequence"
        elif len(shape) == 4 and others in ([1, 2], [2, 3]):
            meanings |= zip(others, ("height", "width"), strict=True)
        for axis in axes:
            name = names[axis]
            meaning = meanings.get(axis) if _MEANINGLESS.fullmatch(name) else meaning_of(name)
            sizes.append(_Size(position, axis, name, meaning))
    return sizes


def meaning_of(name: str) -> str | None:
    """`batch` for `batch_size`, and so on for the sizes that have a usual name."""
    return next((meaning for meaning, names in _MEANINGS.items() if names.fullmatch(name)), None)


def _sizes_called(
    name: str, sizes: Sequence[_Size], inputs: Sequence[Operand], given: Mapping[int, Shape]
) -> list[_Size]:
    """The sizes with this name, or else with its meaning, which is a reading and so is told."""
    if named := [size for size in sizes if name and size.name == name]:
        return named
    meaning = meaning_of(name)
    meant = [size for size in sizes if meaning and size.meaning == meaning]
    if not meant:
        raise NoMatch.of("dims", name, _choices(name, sizes, inputs))
    # An input that was given its whole shape needs no reading.
    meant = [size for size in meant if size.position not in given] or meant
    is_guessed = any(_MEANINGLESS.fullmatch(size.name) for size in meant)
    if is_guessed and len({size.axis for size in meant}) > 1:
        raise BadInput(
            f"`{name}` could be {_describe(meant, inputs, ' or ')}, as the file does not name them",
            hint=_shape_hint(meant, inputs),
        )
    names = dict.fromkeys(f"`{size.name}`" for size in meant)
    taken = _describe(meant, inputs) if is_guessed else " and ".join(names)
    message = f"the file calls no size `{name}`, so it is taken as {taken}"
    warnings.warn(message, HalWarning, stacklevel=2)
    return meant


def _share_by_name(
    values: dict[_Size, int], sizes: Sequence[_Size], inputs: Sequence[Operand]
) -> None:
    """Sizes with one name are equal, and one named `past + sequence` is that sum."""
    by_name: dict[str, int] = {}
    for size, value in values.items():
        if size.name.isidentifier() and by_name.setdefault(size.name, value) != value:
            where = _describe([size], inputs)
            raise BadInput(f"{where} is given as {value}, but is {by_name[size.name]} elsewhere")
    for size in sizes:
        terms = [term.strip() for term in size.name.split("+")]
        if all(term in by_name or term.isdecimal() for term in terms):
            values.setdefault(size, sum(by_name[t] if t in by_name else int(t) for t in terms))


def _choices(name: str, sizes: Sequence[_Size], inputs: Sequence[Operand]) -> str:
    if not sizes:
        return "every size is fixed; its inputs are " + ", ".join(
            format_shape(operand.shape) for operand in inputs
        )
    names = dict.fromkeys(called for size in sizes if (called := size.name or size.meaning))
    by_name, by_shape = suggest(name, names), _shape_hint(sizes, inputs)
    return f"{by_name.rstrip('?')}, or {by_shape}" if by_name else by_shape


def _shape_hint(sizes: Iterable[_Size], inputs: Sequence[Operand]) -> str:
    positions = dict.fromkeys(size.position for size in sizes)
    flags = " ".join(_shape_flag(position, inputs[position]) for position in positions)
    return f"give whole shapes: `{flags}`"


def _shape_flag(position: int, operand: Operand) -> str:
    sizes = "x".join("N" if size is None else str(size) for size in operand.shape or (None, None))
    return f"--shape {operand.alias or operand.name or position}={sizes}"


def _describe(sizes: Iterable[_Size], inputs: Sequence[Operand], joint: str = " and ") -> str:
    return joint.join(
        f"axis {size.axis}{f' (`{size.name}`)' if size.name else ''} of "
        + _label(size.position, inputs[size.position])
        for size in sizes
    )


def _label(position: int, operand: Operand) -> str:
    return f"input {position}" + (f" ({name})" if (name := operand.alias or operand.name) else "")


def _format_named(operand: Operand) -> str:
    if operand.shape is None:
        return format_shape(None)
    pairs = zip(operand.shape, _size_names(operand), strict=True)
    return "[" + ", ".join((name or "?") if n is None else str(n) for n, name in pairs) + "]"


def _size_names(operand: Operand) -> list[str]:
    names = operand.size_names or [None] * (operand.rank or 0)
    return [name or "" for name in names]
