"""What a declaration states its operand rules with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from hal.enums import FeatureLevel, OperandType
from hal.errors import InvalidModel
from hal.model.operand import QUANTIZED_TYPES, Operand, Shape, format_shape
from hal.model.unknown import UNKNOWN
from hal.operations.type_sets import V1_0, Types, TypeSet, as_type_set, describe_types, join_or

Quantization = tuple[float, int]
"""A scale and a zero point."""


@dataclass(frozen=True)
class OutputRequest:
    """What a builder's user chose for the outputs that the rules leave open."""

    type: OperandType | None = None
    scale: float | None = None
    zero_point: int | None = None
    count: int | None = None


class Rules:
    """What the function under `@operation` checks its operands with. nnhal passes it in.

    The function first states its outputs, then its rules, and returns the output shapes. A broken
    rule raises `InvalidModel`. A size or attribute that only the execution will supply passes each
    rule for now, so compare attributes with `==`, never with `is`.
    """

    inputs: Sequence[Operand]
    """Internal: the operand list, before it is decoded."""
    outputs: list[Operand]
    """Internal: the outputs stated so far."""
    widened: bool
    """Internal: whether this is a `litert.` operation, to which `nnapi` rules do not apply."""
    level: FeatureLevel
    """Internal: the feature level that the rules so far need."""

    def __init__(
        self,
        inputs: Sequence[Operand],
        outputs: Sequence[Operand] | OutputRequest,
        spans: Mapping[str, slice],
        *,
        widened: bool,
    ) -> None:
        """Internal: `spans` says which of `inputs` spell each parameter."""
        self.inputs = inputs
        self.outputs = []
        self.widened = widened
        self.level = V1_0
        self._given = outputs
        self._spans = spans

    @property
    def output_count(self) -> int | None:
        """How many outputs the model gives the operation; None if a builder leaves that open."""
        return self._given.count if isinstance(self._given, OutputRequest) else len(self._given)

    def output(
        self,
        types: Types,
        *,
        quantization: Quantization | None = None,
        default: Quantization | None = None,
    ) -> Operand:
        """State the next output, which has this type or one of these, and return it.

        If it is quantised, it must have the (scale, zero point) of `quantization`. Without that
        any will do, and a builder takes `out_scale` and `out_zero_point`, or else `default`.
        """
        allowed = as_type_set(types)
        position = len(self.outputs)
        if isinstance(self._given, OutputRequest):
            output = _requested_output(self._given, allowed, quantization, default)
        elif position < len(self._given):
            output = self._given[position]
        else:
            raise InvalidModel(f"output {position} is missing")
        self.outputs.append(output)
        self.type(output, allowed)
        if quantization is not None:
            self.quantization(output, *quantization)
        return output

    def output_like(self, operand: Operand) -> Operand:
        """State the next output, which has the type and quantisation of `operand`."""
        return self.nnapi_output(operand.type, (operand.scale, operand.zero_point))

    def require(
        self, holds: bool, message: str, operand: Operand | None = None, *, hint: str | None = None
    ) -> None:
        """Refuse the operation unless `holds`. The message follows the name of `operand`."""
        if holds is not UNKNOWN and not holds:
            subject = "" if operand is None else f"{self._label(operand)} "
            raise InvalidModel(subject + message, hint=hint)

    def positive(self, **numbers: float) -> None:
        """Require each number to be above zero. Its keyword names it in the message."""
        for name, number in numbers.items():
            self.require(number > 0, f"`{name}` must be positive, not {number}")

    def type(self, operand: Operand, types: Types) -> None:
        """Require `operand` to have this type, or one of these."""
        allowed = as_type_set(types)
        if operand.type not in allowed:
            message = f"must be {describe_types(allowed)}, not {operand.type.name}"
            self.require(False, message, operand)

    def quantization(self, operand: Operand, scale: float, zero_point: int) -> None:
        """Require `operand`, if it is quantised, to have this scale and zero point."""
        if operand.is_quantized and not _has_quantization(operand, scale, zero_point):
            message = (
                f"must have scale {scale:.9g} and zero point {zero_point}, "
                f"not {operand.scale:.9g} and {operand.zero_point}"
            )
            self.require(False, message, operand)

    def rank(self, operand: Operand, *ranks: int) -> None:
        """Require `operand` to have one of these ranks."""
        if operand.rank is not None and operand.rank not in ranks:
            wanted = join_or([str(rank) for rank in ranks])
            message = f"must have rank {wanted}, not shape {format_shape(operand.shape)}"
            self.require(False, message, operand)

    def shape(self, operand: Operand, expected: Sequence[int | None]) -> None:
        """Require `operand` to have this shape, in which None stands for any size."""
        sizes = [None if size is UNKNOWN else size for size in expected]
        if not operand.accepts_shape(sizes):
            message = f"must have shape {format_shape(sizes)}, not {format_shape(operand.shape)}"
            self.require(False, message, operand)

    def axis(self, axis: int, rank: int) -> int:
        """Require `axis` to be in range for `rank`, and return it counted from the front."""
        self.require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def broadcast(self, *operands: Operand) -> Shape:
        """Require the operands to broadcast together, and return the shape that they make."""
        shape = broadcast_shapes(*(operand.dims for operand in operands))
        if shape is None:
            described = [f"{self._label(o)} {format_shape(o.shape)}" for o in operands]
            raise InvalidModel(f"{' and '.join(described)} do not broadcast")
        return shape

    def nnapi(self, holds: bool, message: str, operand: Operand | None = None) -> None:
        """Internal: a restriction that NNAPI makes and that the kernel does not need."""
        if not self.widened:
            self.require(holds, message, operand)

    def nnapi_output(self, types: Types, quantization: Quantization) -> Operand:
        """Internal: state an output whose quantisation is fixed in NNAPI and free in LiteRT."""
        if self.widened:
            return self.output(types, default=quantization)
        return self.output(types, quantization=quantization)

    def since(self, level: FeatureLevel, *, when: bool = True) -> None:
        """Internal: this form of the operation needs `level`."""
        if level > self.level and (when is UNKNOWN or when):
            self.level = level

    def _label(self, operand: Operand) -> str:
        """How messages name an operand, such as "`filter` (input 1)"."""
        for name, span in self._spans.items():
            for position in range(span.start, span.stop):
                if self.inputs[position] is operand:
                    return f"`{name}` (input {position})"
        return f"output {self.outputs.index(operand)}"


def broadcast_shapes(*shapes: Shape) -> Shape | None:
    """NumPy's rule, for shapes that may have unknown sizes. None if they do not broadcast."""
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        known = {size for size in sizes if size is not UNKNOWN} - {1}
        if len(known) > 1:
            return None
        if known:
            result.append(known.pop())
        else:
            result.append(UNKNOWN if any(size is UNKNOWN for size in sizes) else 1)
    return tuple(reversed(result))


def check_request_met(request: OutputRequest, outputs: Sequence[Operand]) -> None:
    """A builder's choice serves the outputs that are open to it, but cannot be ignored by all."""
    if request.type is not None and all(output.type is not request.type for output in outputs):
        given = describe_types(frozenset(output.type for output in outputs))
        raise InvalidModel(f"`out_type` cannot be {request.type.name}: it gives {given}")
    quantized = [output for output in outputs if output.is_quantized]
    for output in quantized:
        if _has_quantization(output, *_chosen(request, (output.scale, output.zero_point))):
            return
    if quantized:
        raise InvalidModel(
            f"the output must have scale {quantized[0].scale:.9g} "
            f"and zero point {quantized[0].zero_point}",
            hint="leave out `out_scale` and `out_zero_point`",
        )


def _requested_output(
    request: OutputRequest,
    allowed: TypeSet,
    fixed: Quantization | None,
    default: Quantization | None,
) -> Operand:
    chosen = request.type if request.type is not None and len(allowed) > 1 else min(allowed)
    if chosen not in QUANTIZED_TYPES:
        return Operand(chosen)
    if fixed is None and default is None and request.scale is None:
        raise InvalidModel(
            "the quantised output needs a scale", hint="pass `out_scale` and `out_zero_point`"
        )
    scale, zero_point = fixed or _chosen(request, default or (0, 0))
    return Operand(chosen, scale=scale, zero_point=zero_point)


def _chosen(request: OutputRequest, default: Quantization) -> Quantization:
    """A scale without a zero point has the zero point 0, as in `Operand`."""
    if request.scale is not None:
        return request.scale, request.zero_point or 0
    return default[0], default[1] if request.zero_point is None else request.zero_point


def _has_quantization(operand: Operand, scale: float, zero_point: int) -> bool:
    """An operand's scale is a float32, so `scale` is rounded to one first."""
    return (operand.scale, operand.zero_point) == (float(np.float32(scale)), zero_point)
