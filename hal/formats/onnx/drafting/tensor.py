"""A tensor as the file sees it, whatever the layout of the operand that holds it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hal.errors import InvalidModel
from hal.formats.onnx.drafting import layout
from hal.formats.onnx.drafting.draft import Draft, constant_operand
from hal.formats.onnx.drafting.layout import Axes
from hal.formats.onnx.element_types import operand_type_of
from hal.model import Array, Operand, Shape, format_shape
from hal.model.unknown import NotYetKnown


def require(holds: object, message: str) -> None:
    """Refuse the node unless `holds`."""
    if not holds:
        raise InvalidModel(message)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Axes are always counted as in the file. Arithmetic broadcasts, and takes Python numbers.

    Asking for what only the execution will know, such as `dims` or `array`, raises `NotYetKnown`.
    The node is then lowered at execution.
    """

    draft: Draft
    operand: Operand
    order: Axes | None = None
    """The layout, unless it is the file's."""
    entries: tuple[int | None, ...] | None = None
    """What is known of the elements of a shape that has unknown sizes."""
    narrow_type: int = 0
    """For a constant whose element type nnhal lacks, that type. The operand's is wider."""

    @classmethod
    def constant(cls, draft: Draft, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype).view()
        draft.count_bytes(array.nbytes if all(array.strides) else 0)
        return cls(draft, constant_operand(array))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.operand.dtype

    @property
    def axes(self) -> Axes:
        return layout.natural(self.rank) if self.order is None else self.order

    @cached_property
    def shape(self) -> tuple[int | None, ...]:
        """The sizes, with None for each that is unknown."""
        stored = self.operand.shape
        if stored is None:
            raise NotYetKnown
        if self.order is None:
            return stored
        sizes = dict(zip(self.order, stored, strict=True))
        sizes.pop(None, None)
        return tuple(sizes[axis] for axis in range(len(sizes)))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dims(self) -> Shape:
        return tuple(map(self.length, range(self.rank)))

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def is_sized(self) -> bool:
        return self.operand.is_sized

    @property
    def is_known(self) -> bool:
        """Whether `array` is at hand."""
        return self.operand.value is not None

    @property
    def is_fixed(self) -> bool:
        """Whether it depends on constants alone, even absent or quantised ones."""
        return self.draft.is_fixed(self.operand)

    @property
    def natural(self) -> Operand:
        """The operand in the file's layout."""
        return self.operand if self.order is None else self.arranged(layout.natural(self.rank))

    @property
    def array(self) -> Array:
        if not self.is_known:
            raise NotYetKnown
        return self.natural.data

    def ints(self) -> list[int]:
        require(self.dtype.kind in "iu", f"it needs integers, not {self.dtype}")
        require(self.size <= 1 << 16, f"it needs a short list, not {self.size:,} numbers")
        return list(self.array.ravel().tolist())

    def item(self) -> Any:
        require(self.size == 1, f"it needs one number, not shape {format_shape(self.shape)}")
        return self.array.item()

    def length(self, axis: int) -> int:
        size = self.shape[axis]
        if size is None:
            raise NotYetKnown
        return size

    def axis(self, axis: int, added: int = 0) -> int:
        """`axis` counted from the front, in a tensor that has `added` axes more."""
        rank = self.rank + added
        require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def stored_axis(self, axis: int) -> int:
        return self.axes.index(self.axis(axis))

    def like(self, values: Tensor | ArrayLike) -> Tensor:
        """Numbers as a constant of this tensor's type."""
        if isinstance(values, Tensor):
            return values
        return Tensor.constant(self.draft, values, self.dtype)

    def holding(self, operand: Operand, axes: Axes | None = None) -> Tensor:
        """The tensor that `operand` stores in the layout `axes`, by default this one's."""
        axes = self.order if axes is None else axes
        is_natural = axes is None or axes == layout.natural(len(axes))
        return Tensor(self.draft, operand, None if is_natural else axes)

    def needs_transpose(self, target: Axes) -> bool:
        if (self.operand, self.axes, target) in self.draft.graph.arranged:
            return False
        return layout.significant(self.shape, self.axes) != layout.significant(self.shape, target)

    def arranged(self, target: Axes) -> Operand:
        """The operand in another layout, which may leave out axes of size 1."""
        if target == self.axes:
            return self.operand
        made, key = self.draft.graph.arranged, (self.operand, self.axes, target)
        if key not in made:
            made[key] = self._rearranged(target)
        return made[key]

    def transposed(self, permutation: Sequence[int]) -> Tensor:
        """This adds no operation."""
        is_valid = sorted(permutation) == list(range(self.rank))
        require(is_valid, f"{list(permutation)} is no order of {self.rank} axes")
        axes = tuple(None if axis is None else permutation.index(axis) for axis in self.axes)
        return self.holding(self.operand, axes)

    def moved(self, axis: int, position: int) -> Tensor:
        others = [other for other in range(self.rank) if other != self.axis(axis)]
        others.insert(self.axis(position), self.axis(axis))
        return self.transposed(others)

    def reshaped(self, shape: Iterable[int]) -> Tensor:
        """One size can be -1."""
        sizes = tuple(shape)
        if not self.is_sized:
            return Tensor(self.draft, self.draft.add("RESHAPE", self.natural, sizes))
        misfit = f"shape {format_shape(self.shape)} cannot become {format_shape(sizes)}"
        given = math.prod(size for size in sizes if size != -1)
        require(min(sizes, default=0) >= -1 and sizes.count(-1) <= (given != 0), misfit)
        sizes = tuple(self.size // given if size == -1 else size for size in sizes)
        require(math.prod(sizes) == self.size, misfit)
        before, after = layout.around_reshape(self.dims, self.axes, sizes)
        operand = self._with_shape(self.arranged(before), layout.stored_shape(sizes, after))
        return self.holding(operand, after)

    def unsqueezed(self, *added: int) -> Tensor:
        positions = sorted({self.axis(axis, len(added)) for axis in added})
        require(len(positions) == len(added), f"{list(added)} names an axis twice")
        renamed = [axis for axis in range(self.rank + len(added)) if axis not in positions]
        before: list[int | None] = [axis for axis in self.axes if axis is not None]
        after: list[int | None] = [renamed[axis] for axis in self.axes if axis is not None]
        for position in positions:
            before.insert(position, None)
            after.insert(position, position)
        result = self.holding(self.arranged(tuple(before)), tuple(after))
        return replace(result, entries=self.entries)

    def squeezed(self, *removed: int) -> Tensor:
        positions = {self.axis(axis) for axis in removed}
        for axis in positions:
            require(self.shape[axis] in (1, None), f"axis {axis} has size {self.shape[axis]}")
        kept = [axis for axis in range(self.rank) if axis not in positions]
        before = [axis for axis in self.axes if axis is not None and axis in kept]
        if any(self.shape[axis] is None for axis in positions):
            gone = tuple(i for i, axis in enumerate(self.axes) if axis not in kept)
            operand = self.draft.add("SQUEEZE", self.operand, gone, twin=not kept)
        else:
            operand = self.arranged(tuple(before))
        result = self.holding(operand, tuple(map(kept.index, before)))
        return replace(result, entries=self.entries)

    def cast(self, dtype: DTypeLike) -> Tensor:
        target = np.dtype(dtype)
        if target == self.dtype:
            return replace(self, narrow_type=0)
        result = self.holding(self.draft.add("CAST", self.operand, type=operand_type_of(target)))
        keeps_sizes = target in (np.int32, np.int64)
        return replace(result, entries=self.entries) if keeps_sizes else result

    def __add__(self, other: Tensor | ArrayLike) -> Tensor:
        return elementwise("ADD", self, self.like(other))

    def __sub__(self, other: Tensor | ArrayLike) -> Tensor:
        return elementwise("SUB", self, self.like(other))

    def __rsub__(self, other: ArrayLike) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Tensor | ArrayLike) -> Tensor:
        return elementwise("MUL", self, self.like(other))

    def __truediv__(self, other: Tensor | ArrayLike) -> Tensor:
        # NNAPI rounds integer quotients down; LiteRT, like ONNX, toward zero.
        return elementwise("DIV", self, self.like(other), twin=self.dtype.kind != "f")

    def __rtruediv__(self, other: ArrayLike) -> Tensor:
        return self.like(other) / self

    def __neg__(self) -> Tensor:
        return elementwise("NEG", self)

    def __lt__(self, other: Tensor | ArrayLike) -> Tensor:
        return elementwise("LESS", self, self.like(other))

    def __gt__(self, other: Tensor | ArrayLike) -> Tensor:
        return elementwise("GREATER", self, self.like(other))

    def _rearranged(self, target: Axes) -> Operand:
        sizes, axes, operand = self.shape, self.axes, self.operand
        order, shape = layout.significant(sizes, axes), layout.stored_shape(sizes, target)
        if order == layout.significant(sizes, target):
            return self._with_shape(operand, shape)
        if len(axes) != len(target):
            axes = (*[None] * (len(target) - len(order)), *order)
            operand = self._with_shape(operand, layout.stored_shape(sizes, axes))
        return self.draft.add("TRANSPOSE", operand, layout.permutation(sizes, axes, target))

    def _with_shape(self, operand: Operand, shape: tuple[int | None, ...]) -> Operand:
        """If it has unknown sizes, `shape` only adds, moves or removes axes of size 1."""
        if operand.shape == shape:
            return operand
        if shape.count(None) <= (0 not in shape):
            return self.draft.add("RESHAPE", operand, tuple(-1 if n is None else n for n in shape))
        if ones := tuple(axis for axis, size in enumerate(operand.shape or ()) if size == 1):
            operand = self.draft.add("SQUEEZE", operand, ones)
        for axis, size in enumerate(shape):
            if size == 1:
                operand = self.draft.add("EXPAND_DIMS", operand, axis)
        return operand


def elementwise(name: str, *tensors: Tensor, **settings: Any) -> Tensor:
    """An operation on each element of tensors that broadcast, in the layout that costs least."""
    axes = common_layout(tensors)
    rank = max(tensor.rank for tensor in tensors)
    some_vary = any(tensor.rank == rank and not tensor.is_fixed for tensor in tensors)
    operands = [t.arranged(_lined_up(t, axes, rank, some_vary and t.is_fixed)) for t in tensors]
    return tensors[0].holding(tensors[0].draft.add(name, *operands, **settings), axes)


def common_layout(tensors: Sequence[Tensor]) -> Axes:
    """Of the layouts that the tensors have, the one that transposes the fewest elements."""
    rank = max(tensor.rank for tensor in tensors)
    varying = [tensor for tensor in tensors if not tensor.is_fixed]
    leaders = sorted((t for t in varying if t.rank == rank), key=lambda t: -t.operand.size)
    layouts = list(dict.fromkeys(tensor.axes for tensor in leaders)) or [layout.natural(rank)]

    def cost(axes: Axes) -> int:
        return sum(t.operand.size for t in varying if t.needs_transpose(_lined_up(t, axes, rank)))

    return layouts[0] if len(layouts) == 1 else min(layouts, key=cost)


def _lined_up(tensor: Tensor, axes: Axes, rank: int, shortest: bool = False) -> Axes:
    """The layout in which `tensor` broadcasts against one of `rank` that is stored as `axes`."""
    missing = rank - tensor.rank
    own = tuple(None if axis is None or axis < missing else axis - missing for axis in axes)
    # NNAPI has no tensors of rank 0, so one axis stays.
    while len(own) > 1 and (
        (missing and own[0] is None) or (shortest and (own[0] is None or tensor.shape[own[0]] == 1))
    ):
        own = own[1:]
    return own
