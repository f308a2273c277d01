"""A graph that is written out by hand, and computed and calibrated as it is written."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivers.kit.cases import quantization_for
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Draw, Flavour, real, root_mean_square
from drivers.kit.generation.drawn import Assembly, DrawnOperation, computed, drafted
from drivers.kit.generation.graphs import Accepts
from drivers.kit.generation.recipes import Arguments
from drivers.kit.generation.weights import bias_holding
from hal import Declaration, FusedActivation, Operand, OperandType, declaration_of
from hal.model import Shape
from hal.operations import OutputRequest, Quantization, twin_of

_TYPICAL_SUM = 2.0
_WIDE_EVERY = 6
VARIED_IN_TURN = 300
_LARGEST_VIEW = 20_000


class Variant(IntEnum):
    """A change that any block can have. Each value is the first number of the cases with it."""

    NONE = 0
    VIEWS = 100
    """Its inputs are parts of larger ones."""
    BROADCASTS = 200
    """What is broadcast in it has more axes."""

    @classmethod
    def of(cls, number: int) -> Variant:
        """From `VARIED_IN_TURN`, where `fuzz` draws, they take turns."""
        return cls(100 * (number // 100 if number < VARIED_IN_TURN else number % 3))


class Refused(Unsuitable):
    """The driver declines one of the operations."""


class _Calibrating(Draw):
    def fitted(self, type: OperandType, low: float, high: float) -> Quantization:
        """As a converter does, but with room for a clamp to show."""
        return (
            super().fitted(type, low, high) if self.clamped else quantization_for(type, low, high)
        )


class Net(Draw):
    """Each method adds operations that the driver takes, and gives the last one's output."""

    def __init__(
        self, flavour: Flavour, series: str, number: int, attempt: int, accepts: Accepts
    ) -> None:
        super().__init__(declaration_of("ADD"), flavour, series, number, attempt)
        self.operations: list[DrawnOperation] = []
        self.is_exact = False
        """Whether no operation has anything to round, so that no error can build up."""
        self.is_wide = number % _WIDE_EVERY == _WIDE_EVERY // 2
        """Whether it has the sizes of a real network, which a fused kernel may work on in tiles."""
        self.variant = Variant.NONE
        self.is_varied = False
        """Whether the variant has changed anything."""
        self._accepts = accepts
        self._is_per_channel = self.flag()

    def input(self, *shape: int, reach: float = 2) -> Operand:
        return self.input_holding(self.arrays.uniform(-reach, reach, shape))

    def input_holding(self, values: ArrayLike, quantization: Quantization | None = None) -> Operand:
        tensor = self.holding(values, quantization=quantization)
        return self._viewed(tensor) if self.variant is Variant.VIEWS else self.feed(tensor)

    def constant(self, shape: Shape, low: float = -1, high: float = 1) -> Operand:
        return self.holding(self.arrays.uniform(low, high, shape))

    def number_of(self, value: float) -> Operand:
        """A constant of one element, which even 8 bits hold exactly."""
        zero_point = 128 if self.dtype.kind == "u" else 0
        return self.holding([value], quantization=(abs(value) / 64 or 1, zero_point))

    def apply(
        self, name: str, output: Operand | OutputRequest | None = None, **arguments: Any
    ) -> Operand:
        """`output` has the type and quantisation to give, where those are a choice."""
        return self.apply_for_all(name, output, **arguments)[0]

    def apply_for_all(
        self, name: str, output: Operand | OutputRequest | None = None, **arguments: Any
    ) -> Sequence[Operand]:
        if isinstance(output, Operand):
            output = OutputRequest(output.type, output.scale or None, output.zero_point)
        if self.variant is Variant.BROADCASTS and name in ("ADD", "SUB", "MUL"):
            x, y = arguments["x"], arguments["y"]
            arguments |= {"x": self._spread(x, y), "y": self._spread(y, x)}
        declaration = declaration_of(name)
        try:
            draft, alone = self._drafted(declaration, arguments, output)
        except Unsuitable:
            if not (twin := twin_of(declaration)):
                raise
            draft, alone = self._drafted(twin, arguments, output)
        if not self._accepts(alone.model):
            raise Refused(f"the driver takes no {draft.type.name} that this block needs")
        self.operations.append(computed(draft, alone))
        return self.operations[-1].outputs

    def add(self, x: Operand, y: Operand, activation: str = "none") -> Operand:
        return self.apply("ADD", x=x, y=y, activation=activation)

    def sub(self, x: Operand, y: Operand) -> Operand:
        return self.apply("SUB", x=x, y=y)

    def mul(self, x: Operand, y: Operand, activation: str = "none") -> Operand:
        return self.apply("MUL", x=x, y=y, activation=activation)

    def either_way(self, name: str, x: Operand, y: Operand) -> Operand:
        """An operation with its operands in this order or the other."""
        x, y = (y, x) if self.chance(0.4) else (x, y)
        return self.apply(name, x=x, y=y)

    def reshape(self, x: Operand, *shape: int) -> Operand:
        return self.apply("RESHAPE", x=x, shape=shape)

    def transpose(self, x: Operand, *order: int) -> Operand:
        return self.apply("TRANSPOSE", x=x, permutation=order)

    def mean(self, x: Operand, *axes: int) -> Operand:
        return self.apply("MEAN", x=x, axes=axes, keep_dims=True)

    def pool(self, name: str, x: Operand, size: int, stride: int, padding: str = "SAME") -> Operand:
        return self.apply(f"{name}_POOL_2D", x=x, size=size, stride=stride, padding=padding)

    def join(self, tensors: Sequence[Operand], axis: int = -1) -> Operand:
        """A concatenation whose output spans all its inputs."""
        output = None
        if self.quantized and len({(o.scale, o.zero_point) for o in tensors}) > 1:
            ends = [end for tensor in tensors for end in (real(tensor).min(), real(tensor).max())]
            output = OutputRequest(None, *quantization_for(self.type, min(ends), max(ends)))
        axis %= len(tensors[0].dims)
        return self.apply("CONCATENATION", output, tensors=list(tensors), axis=axis)

    def conv(
        self,
        x: Operand,
        units: int,
        kernel: int = 1,
        activation: str = "none",
        name: str = "CONV_2D",
        **options: Any,
    ) -> Operand:
        """With SAME padding, another kernel stands in for one that the driver declines."""
        options = {"padding": "SAME", "activation": activation} | options
        kernels = dict.fromkeys([kernel, 3, 1] if options["padding"] == "SAME" else [kernel])
        formats = [self._is_per_channel, not self._is_per_channel][: 1 + self.quantized]
        for side, is_per_channel in itertools.product(kernels, formats):
            is_depthwise = name.startswith("DEPTHWISE")
            shape = (1, side, side, units) if is_depthwise else (units, side, side, x.dims[3])
            filter, bias = self.weights(x, shape, 3 if is_depthwise else 0, is_per_channel)
            with suppress(Refused):
                return self.apply(name, x=x, filter=filter, bias=bias, **options)
        raise Refused(f"the driver takes no {name} that this block needs")

    def depthwise(
        self, x: Operand, kernel: int = 3, activation: str = "none", **options: Any
    ) -> Operand:
        return self.conv(x, x.dims[3], kernel, activation, "DEPTHWISE_CONV_2D", **options)

    def dense(self, x: Operand, units: int, activation: str = "none") -> Operand:
        weights, bias = self.weights(x, (units, x.dims[-1]))
        return self.apply("FULLY_CONNECTED", x=x, weights=weights, bias=bias, activation=activation)

    def weights(
        self, x: Operand, shape: Shape, axis: int = 0, is_per_channel: bool = False
    ) -> tuple[Operand, Operand]:
        """Weights and a bias that keep a layer's results at their usual size."""
        reach = _TYPICAL_SUM * math.sqrt(3 * shape[axis] / math.prod(shape)) / root_mean_square(x)
        values = self.arrays.uniform(-reach, reach, shape)
        if x.is_quantized and is_per_channel:
            weights = self.per_channel(values, axis)
        else:
            is_symmetric = x.is_quantized and x.dtype.kind == "i"
            weights = self.holding(values, x.type, (reach / 127, 0) if is_symmetric else None)
        return weights, self.bias(x, weights, shape[axis])

    def bias(self, x: Operand, weights: Operand, channels: int) -> Operand:
        return bias_holding(self, self.arrays.uniform(-1, 1, channels), x, weights)

    def _viewed(self, tensor: Operand) -> Operand:
        """The tensor as the second half of an input, which a driver may read where it lies."""
        if not tensor.dims or tensor.size > _LARGEST_VIEW:
            return self.feed(tensor)
        axis = self.random.choice([-1, -1, -1, -2]) % len(tensor.dims)
        values = np.concatenate([np.flip(tensor.data), tensor.data], axis)
        whole = self.feed(tensor.evolved(value=values, shape=values.shape))
        self.is_varied = True
        if self.chance(0.5):
            return self.apply_for_all("SPLIT", x=whole, axis=axis, num_splits=2)[1]
        begin = np.subtract(values.shape, tensor.dims)
        return self.apply("SLICE", x=whole, begin=begin, size=tensor.dims)

    def _spread(self, small: Operand, large: Operand) -> Operand:
        """A gain, a bias or a mask that differs along further axes, such as heads and batches."""
        is_computed = any(small in drawn.outputs for drawn in self.operations)
        if is_computed or not 1 < small.size < large.size or len(small.dims) > len(large.dims):
            return small
        sizes = [1] * (len(large.dims) - len(small.dims)) + list(small.dims)
        thin = [axis for axis, size in enumerate(large.dims[:-1]) if sizes[axis] < size]
        if not thin or sizes[-1] == 1:
            return small
        for axis in self.random.sample(thin, self.between(1, len(thin))):
            sizes[axis] = large.dims[axis]
        values = self.arrays.permuted(np.broadcast_to(small.data, sizes), axis=-1)
        spread = small.evolved(value=np.ascontiguousarray(values), shape=values.shape)
        self.is_varied = True
        return self.feed(spread) if small in self.fed else spread

    def _drafted(
        self, declaration: Declaration, arguments: Arguments, output: OutputRequest | None
    ) -> tuple[DrawnOperation, Assembly]:
        tensors = self.fed + [o for drawn in self.operations for o in drawn.outputs]
        main = arguments.get(declaration.typed_by or "")
        main = main[0] if isinstance(main, list) else main
        flavour = Flavour(main.type, self.flavour.relaxed) if main else self.flavour
        series = f"{self._series}/{len(self.operations)}"
        draw = _Calibrating(declaration, flavour, series, self.number, self.attempt, others=tensors)
        draw.outputs = output or OutputRequest()
        draw.clamped = arguments.get("activation", "none") not in ("none", FusedActivation.NONE)
        return drafted(draw, lambda _: arguments)
