"""Reading and replacing rectangular parts of a tensor."""

from collections.abc import Sequence

from hal.enums import OperationType
from hal.errors import InvalidModel
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import ELEMENTWISE, MOVING
from hal.operations.movement import MOVABLE
from hal.operations.parameters import INT_TENSOR, Ints
from hal.operations.requirements import nnapi_rank, require_at_least, require_entries
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import COMMON_SINCE_V1_2, V1_1, float_and_quant8_since

Subscript = tuple[slice | int | None, ...]
"""What NumPy takes between brackets: a range or a position for each axis, and None for new ones."""


@declare(OperationType.SLICE, MOVING, since=COMMON_SINCE_V1_2, wider=MOVABLE)
def slice_(rules: Rules, x: Operand, begin: Ints, size: Ints) -> Shape:
    """Take `size[i]` elements from `begin[i]` on each axis i. A size of -1 takes all the rest."""
    rules.output_like(x)
    nnapi_rank(rules, x)
    require_at_least(rules, "begin", begin, 0)
    require_at_least(rules, "size", size, -1)
    require_entries(rules, "begin", begin, len(x.dims))
    require_entries(rules, "size", size, len(x.dims))
    shape = []
    for axis, (available, start, wanted) in enumerate(zip(x.dims, begin, size, strict=True)):
        end = start + max(wanted, 0)
        message = f"has size {available} on axis {axis}, but the slice ends at {end}"
        rules.require(end <= available, message, x)
        shape.append(available - start if wanted == -1 else wanted)
    return tuple(shape)


@declare(OperationType.STRIDED_SLICE, MOVING, since=float_and_quant8_since(V1_1))
def strided_slice(
    rules: Rules,
    x: Operand,
    begin: Ints,
    end: Ints,
    strides: Ints,
    begin_mask: int = 0,
    end_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Shape:
    """Take `begin[i]:end[i]:strides[i]` on each axis i, as Python would.

    Bit i of `begin_mask` or `end_mask` leaves that bound open. Bit i of `shrink_axis_mask` removes
    the axis, whose slice must have one element. Where no axis remains, the shape is [1].
    """
    rules.output_like(x)
    nnapi_rank(rules, x, 4)
    require_entries(rules, "begin", begin, len(x.dims))
    ranges = strided_subscript(x.dims, begin, end, strides, begin_mask, end_mask)
    shape = []
    for axis, size in enumerate(_sliced_shape(x.dims, ranges)):
        if _bit(shrink_axis_mask, axis):
            rules.require(
                (size == 1) & (strides[axis] > 0),
                f"`shrink_axis_mask` removes axis {axis}, which needs a forward slice of one "
                f"element, not {size} with stride {strides[axis]}",
            )
        else:
            shape.append(size)
    return tuple(shape) or (1,)


@declare("litert.STRIDED_SLICE", MOVING, since=MOVABLE)
def litert_strided_slice(
    rules: Rules,
    x: Operand,
    begin: Ints,
    end: Ints,
    strides: Ints,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Shape:
    """Subscript a tensor as Python would, with entry i being `begin[i]:end[i]:strides[i]`.

    Bit i of a mask leaves a bound open, or makes the entry `...`, a new axis or the single
    position `begin[i]`. With `offset`, `end` counts from `begin`.
    """
    rules.output_like(x)
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    return _sliced_shape(x.dims, strided_subscript(x.dims, begin, end, strides, *masks, offset))


@declare("litert.DYNAMIC_UPDATE_SLICE", ELEMENTWISE, since=MOVABLE)
def dynamic_update_slice(rules: Rules, x: Operand, update: Operand, begin: Operand) -> Shape:
    """Write `update` over a copy of `x` at `begin`, which is moved as far as needed to fit."""
    rules.output_like(x)
    rules.type(update, x.type)
    rules.type(begin, INT_TENSOR)
    rules.rank(update, len(x.dims))
    rules.shape(begin, [len(x.dims)])
    for axis, (size, available) in enumerate(zip(update.dims, x.dims, strict=True)):
        message = f"has size {size} on axis {axis}, where `x` has only {available}"
        rules.require(size <= available, message, update)
    return x.dims


def strided_subscript(
    dims: Shape,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Subscript:
    """The subscript that a strided slice stands for, with an entry for every axis of `dims`."""
    if not len(begin) == len(end) == len(strides):
        raise InvalidModel("`begin`, `end` and `strides` must be equally long")
    skipped = _axes_skipped(len(dims), len(begin), ellipsis_mask, new_axis_mask)
    subscript: list[slice | int | None] = []
    axis = 0
    for entry, stride in enumerate(strides):
        if _bit(ellipsis_mask, entry):
            subscript += [slice(None)] * skipped
            axis += skipped
            continue
        if _bit(new_axis_mask, entry):
            subscript.append(None)
            continue
        if stride == 0:
            raise InvalidModel(f"`strides` cannot be 0, as it is for axis {axis}")
        start = None if _bit(begin_mask, entry) else begin[entry]
        stop = None if _bit(end_mask, entry) else end[entry]
        if offset and stop is not None:
            stop += slice(start, None, stride).indices(dims[axis])[0]
        shrunk = _bit(shrink_axis_mask, entry)
        subscript.append(_position(start, dims, axis) if shrunk else slice(start, stop, stride))
        axis += 1
    return (*subscript, *[slice(None)] * (len(dims) - axis))


def _axes_skipped(rank: int, entries: int, ellipsis_mask: int, new_axis_mask: int) -> int:
    """How many axes no entry speaks of, and so an ellipsis covers."""
    if sum(_bit(ellipsis_mask, entry) for entry in range(entries)) > 1:
        raise InvalidModel("`ellipsis_mask` can have only one bit set")
    named = sum(not _bit(ellipsis_mask | new_axis_mask, entry) for entry in range(entries))
    if named > rank:
        raise InvalidModel(f"`begin` slices {named} axes, but `x` has only {rank}")
    return rank - named


def _position(start: int | None, dims: Shape, axis: int) -> int:
    position, size = start or 0, dims[axis]
    if size is not UNKNOWN and not -size <= position < size:
        raise InvalidModel(f"`begin` is {position} for axis {axis}, which has size {size}")
    return position


def _sliced_shape(dims: Shape, subscript: Subscript) -> Shape:
    sizes = iter(dims)
    shape = []
    for entry in subscript:
        size = 1 if entry is None else next(sizes)
        if isinstance(entry, slice) and size is not UNKNOWN:
            shape.append(len(range(size)[entry]))
        elif not isinstance(entry, int):
            shape.append(size)
    return tuple(shape)


def _bit(mask: int, position: int) -> bool:
    return bool(int(mask) >> position & 1)
