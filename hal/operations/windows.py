"""The geometry that operations on images share: layouts, and windows that slide over them."""

from typing import NamedTuple

from hal.enums import Layout, PaddingCode
from hal.model import limits
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.parameters import ExplicitPadding, HeightWidth
from hal.operations.rules import Rules

ONE_BY_ONE = HeightWidth(1, 1)
UNKNOWN_SIZE = HeightWidth(UNKNOWN, UNKNOWN)


class Image(NamedTuple):
    """The sizes of a 4-D tensor, whatever its layout."""

    batches: int
    height: int
    width: int
    channels: int

    @classmethod
    def of(cls, shape: Shape, layout: Layout) -> "Image":
        if layout == Layout.NCHW:
            return cls(shape[0], shape[2], shape[3], shape[1])
        return cls(*shape)

    def shape(self, layout: Layout) -> Shape:
        if layout == Layout.NCHW:
            return (self.batches, self.channels, self.height, self.width)
        return tuple(self)


class Slide(NamedTuple):
    """How a window moves along one axis of `length` elements, padded `before` and `after`."""

    length: int
    size: int
    stride: int
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def extent(self) -> int:
        """How many elements the dilated window spans."""
        return (self.size - 1) * self.dilation + 1

    @property
    def padded_length(self) -> int:
        return self.before + self.length + self.after

    @property
    def positions(self) -> int:
        return (self.padded_length - self.extent) // self.stride + 1

    def padded_same(self) -> "Slide":
        """With the padding that gives a position for every stride; an odd one out goes after."""
        shortfall = (self.length - 1) // self.stride * self.stride + self.extent - self.length
        total = shortfall * (shortfall > 0)  # Unlike `max`, this leaves an unknown size unknown.
        return self._replace(before=total // 2, after=total - total // 2)


class Window(NamedTuple):
    rows: Slide
    columns: Slide

    @classmethod
    def over(
        cls,
        image: Image,
        size: HeightWidth,
        padding: PaddingCode | ExplicitPadding,
        stride: HeightWidth,
        dilation: HeightWidth = ONE_BY_ONE,
    ) -> "Window":
        rows = Slide(image.height, size.height, stride.height, dilation.height)
        columns = Slide(image.width, size.width, stride.width, dilation.width)
        if isinstance(padding, ExplicitPadding):
            return cls(
                rows._replace(before=padding.top, after=padding.bottom),
                columns._replace(before=padding.left, after=padding.right),
            )
        if padding == PaddingCode.SAME:
            return cls(rows.padded_same(), columns.padded_same())
        return cls(rows, columns)


def filter_size(filter: Operand) -> HeightWidth:
    return HeightWidth(*filter.dims[1:3])


def checked_image(rules: Rules, x: Operand, layout: Layout) -> Image:
    """The sizes of an input image, of which only the batch may be empty."""
    rules.rank(x, 4)
    image = Image.of(x.dims, layout)
    for size in image[1:]:
        rules.require(size > 0, "can be empty only in its batch axis", x)
    return image


def windowed_shape(
    rules: Rules, image: Image, window: Window, layout: Layout, channels: int
) -> Shape:
    """The shape that has a pixel of `channels` for each position of the window over `image`."""
    for axis, slide in zip(("height", "width"), window, strict=True):
        rules.require(
            slide.extent <= slide.padded_length,
            f"the window's {axis} of {slide.extent} exceeds the padded input's, "
            f"{slide.padded_length}",
        )
        for padding in (slide.before, slide.after):
            rules.require(
                padding < slide.extent,
                f"`padding` of {padding} must be less than the window's {axis}, {slide.extent}",
            )
    rows, columns = window
    padded_size = image.batches * rows.padded_length * columns.padded_length * image.channels
    rules.require(
        padded_size <= limits.MAX_TENSOR_BYTES,
        f"the padded input is over the limit of {limits.MAX_TENSOR_BYTES:,} elements",
    )
    return Image(image.batches, rows.positions, columns.positions, channels).shape(layout)
