"""The geometry that convolutions and pools share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hal.enums import PaddingCode
from hal.formats.onnx.drafting import Tensor, require
from hal.formats.onnx.lowerings.node import Node
from hal.operations import ExplicitPadding

Pads = list[tuple[int, int]]
"""What comes before and after each spatial axis."""


@dataclass(frozen=True)
class Window:
    """A size, a stride and a dilation for each spatial axis."""

    sizes: list[int]
    strides: list[int]
    dilations: list[int]

    @classmethod
    def of(cls, node: Node, x: Tensor, sizes: Sequence[int]) -> Window:
        count = x.rank - 2
        require(count >= 1, "its input needs a batch, channels and a further axis")
        lists = {"kernel_shape": list(sizes)} | {
            name: node.get(name) or [1] * count for name in ("strides", "dilations")
        }
        for name, values in lists.items():
            is_valid = len(values) == count and min(values) > 0
            require(is_valid, f"`{name}` must be {count} positive numbers, not {values}")
        stated = node.get("kernel_shape") or list(sizes)
        require(stated == list(sizes), f"`kernel_shape` is {stated}, but the weights' is {sizes}")
        return cls(*lists.values())

    @property
    def extents(self) -> list[int]:
        """How many elements the dilated window spans."""
        return [(size - 1) * gap + 1 for size, gap in zip(self.sizes, self.dilations, strict=True)]

    def pads(self, node: Node, x: Tensor) -> Pads:
        """The padding of a window that slides over `x`."""
        mode = auto_pad(node)
        if not mode.startswith("SAME"):
            return stated_pads(node, len(self.sizes))
        return [halves(self.shortfall(x, axis), mode) for axis in range(len(self.sizes))]

    def shortfall(self, x: Tensor, axis: int) -> int:
        """The padding that gives a position for each stride along a spatial axis."""
        stride, extent = self.strides[axis], self.extents[axis]
        return max(extent - 1 - (0 if stride == 1 else (x.length(axis + 2) - 1) % stride), 0)

    def padding(self, x: Tensor, pads: Pads) -> PaddingCode | ExplicitPadding:
        """The argument of NNAPI's, as a code wherever one says the same."""
        if not any(map(any, pads)):
            return PaddingCode.VALID
        is_known = None not in x.shape[2:] or max(self.strides) == 1
        if is_known and pads == [halves(self.shortfall(x, axis)) for axis in range(len(pads))]:
            return PaddingCode.SAME
        rows, columns = planar(pads, (0, 0))
        return ExplicitPadding(*rows, *columns)

    def reaches(self, pads: Pads) -> bool:
        """Whether every window holds some of the input, as NNAPI requires."""
        return all(max(pair) < extent for pair, extent in zip(pads, self.extents, strict=True))


def auto_pad(node: Node) -> str:
    if not node.get("auto_pad", ""):
        return "NOTSET"
    mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    require(mode == "NOTSET" or not any(node.get("pads", ())), "it has both `auto_pad` and `pads`")
    return mode


def stated_pads(node: Node, count: int) -> Pads:
    pads = node.get("pads") or [0] * 2 * count
    is_valid = len(pads) == 2 * count and min(pads) >= 0
    require(is_valid, f"`pads` must be {2 * count} numbers of 0 or more, not {pads}")
    return list(zip(pads[:count], pads[count:], strict=True))


def halves(total: int, mode: str = "SAME_UPPER") -> tuple[int, int]:
    smaller, larger = total // 2, total - total // 2
    return (smaller, larger) if mode == "SAME_UPPER" else (larger, smaller)


def planar(values: Sequence[Any], filler: Any = 1) -> tuple[Any, Any]:
    """For a height and a width. One spatial axis is the width."""
    height, width = (filler, *values)[-2:]
    return height, width


def by_axis(pads: Pads) -> dict[int, tuple[int, int]]:
    return dict(enumerate(pads, start=2))
