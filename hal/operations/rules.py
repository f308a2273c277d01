"""What a declaration states its operand rules with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NoReturn

from hal.enums import FeatureLevel, OperandType
from hal.errors import InvalidModel
from hal.operand import QUANTIZED_TYPES, Operand, Shape, format_shape
from hal.operations.signature import describe_types, join_or
from hal.operations.type_sets import TypeSet
from hal.unknown import UNKNOWN, NotYetKnown

Quantization = tuple[float, int]


@dataclass(frozen=True)
class OutputRequest:
    """What a builder's user chose for the outputs that the rules leave open."""

    type: OperandType | None = None
    scale: float | None = None
    zero_point: int | None = None
    count: int | None = None


class Rules:
    """Checks one operation while its declaration runs.

    A declaration first states its outputs, then its rules, and returns the output shapes. Any
    condition may be `UNKNOWN`, so compare attributes with `==`, never with `is`.
    """

    def __init__(
        self,
        inputs: Sequence[Operand],
        outputs: Sequence[Operand] | OutputRequest,
        spans: Mapping[str, slice],
        *,
        widened: bool,
    ) -> None:
        self.inputs = inputs
        self.outputs: list[Operand] = []
        """The outputs stated so far."""
        self.widened = widened
        """Whether this is a `litert.` operation, to which `nnapi` rules do not apply."""
        self.level = FeatureLevel.FEATURE_LEVEL_1
        self._given = outputs
        self._spans = spans

    @property
    def output_count(self) -> int | None:
        """How many outputs the model gives the operation; None if a builder leaves it to us."""
        return self._given.count if isinstance(self._given, OutputRequest) else len(self._given)

    def output(
        self,
        types: OperandType | TypeSet,
        quantization: Quantization | None = None,
        *,
        nnapi_only: bool = False,
        default: Quantization | None = None,
    ) -> Operand:
        """State the next output: its type, and its scale and zero point if those are fixed.

        With `nnapi_only`, the twin may have any quantisation. `default` is what a builder uses
        for a free quantisation that its user leaves out.
        """
        allowed = frozenset({types}) if isinstance(types, OperandType) else types
        position = len(self.outputs)
        if isinstance(self._given, OutputRequest):
            output = _requested_output(self._given, allowed, quantization or default)
        elif position < len(self._given):
            output = self._given[position]
        else:
            raise InvalidModel(f"output {position} is missing")
        self.outputs.append(output)
        self.type(output, allowed)
        if quantization and output.is_quantized and not (nnapi_only and self.widened):
            scale, zero_point = quantization
            self.require(
                (output.scale, output.zero_point) == (scale, zero_point),
                f"must have scale {scale:.9g} and zero point {zero_point}, "
                f"not {output.scale:.9g} and {output.zero_point}",
                output,
            )
        return output

    def output_like(self, operand: Operand) -> Operand:
        """State the next output, which has the type and quantisation of `operand`."""
        return self.output(operand.type, (operand.scale, operand.zero_point), nnapi_only=True)

    def require(
        self, holds: bool, message: str, operand: Operand | None = None, *, hint: str | None = None
    ) -> None:
        """Refuse the operation unless `holds`. The message follows the name of `operand`."""
        if holds is not UNKNOWN and not holds:
            subject = "" if operand is None else f"{self.label(operand)} "
            raise InvalidModel(subject + message, hint=hint)

    def nnapi(self, holds: bool, message: str, operand: Operand | None = None) -> None:
        """A restriction that NNAPI makes and that the kernel does not need."""
        if not self.widened:
            self.require(holds, message, operand)

    def positive(self, **numbers: float) -> None:
        for name, number in numbers.items():
            self.require(number > 0, f"`{name}` must be positive, not {number}")

    def since(self, level: FeatureLevel, *, when: bool = True) -> None:
        """This form of the operation needs `level`."""
        if when is UNKNOWN or when:
            self.level = max(self.level, level)

    def postpone(self) -> NoReturn:
        """Leave the remaining rules, and the output shapes, until execution."""
        raise NotYetKnown

    def type(self, operand: Operand, types: OperandType | TypeSet) -> None:
        allowed = frozenset({types}) if isinstance(types, OperandType) else types
        if operand.type not in allowed:
            message = f"must be {describe_types(allowed)}, not {operand.type.name}"
            self.require(False, message, operand)

    def same_quantization(self, operand: Operand, other: Operand) -> None:
        self.require(
            (operand.scale, operand.zero_point) == (other.scale, other.zero_point),
            f"must have the scale and zero point of {self.label(other)}",
            operand,
        )

    def rank(self, operand: Operand, *ranks: int) -> None:
        if operand.rank is not None and operand.rank not in ranks:
            wanted = join_or([str(rank) for rank in ranks])
            message = f"must have rank {wanted}, not shape {format_shape(operand.shape)}"
            self.require(False, message, operand)

    def nnapi_max_rank(self, operand: Operand, rank: int = 4) -> None:
        if operand.rank is not None:
            message = f"must have rank {rank} or less, not {operand.rank}"
            self.nnapi(operand.rank <= rank, message, operand)

    def shape(self, operand: Operand, expected: Sequence[int]) -> None:
        sizes = [None if size is UNKNOWN else size for size in expected]
        if not operand.accepts_shape(sizes):
            message = f"must have shape {format_shape(sizes)}, not {format_shape(operand.shape)}"
            self.require(False, message, operand)

    def axis(self, axis: int, rank: int) -> int:
        """`axis` counted from the front."""
        self.require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def broadcast(self, *operands: Operand) -> Shape:
        """The shape that the operands broadcast to."""
        shape = []
        for sizes in zip_longest(*(reversed(o.dims) for o in operands), fillvalue=1):
            known = {size for size in sizes if size is not UNKNOWN} - {1}
            if len(known) > 1:
                described = [f"{self.label(o)} {format_shape(o.shape)}" for o in operands]
                raise InvalidModel(f"{' and '.join(described)} do not broadcast")
            any_unknown = any(size is UNKNOWN for size in sizes)
            shape.append(known.pop() if known else UNKNOWN if any_unknown else 1)
        return tuple(reversed(shape))

    def label(self, operand: Operand) -> str:
        """How messages name an operand, such as "`filter` (input 1)"."""
        for name, span in self._spans.items():
            for position in range(span.start, span.stop):
                if self.inputs[position] is operand:
                    return f"`{name}` (input {position})"
        return f"output {self.outputs.index(operand)}"


def _requested_output(
    request: OutputRequest, allowed: TypeSet, quantization: Quantization | None
) -> Operand:
    chosen = request.type if request.type is not None and len(allowed) > 1 else min(allowed)
    if chosen not in QUANTIZED_TYPES:
        return Operand(chosen)
    if request.scale is not None:
        quantization = (request.scale, request.zero_point or 0)
    if quantization is None:
        raise InvalidModel(
            "the quantised output needs a scale", hint="pass `out_scale` and `out_zero_point`"
        )
    return Operand(chosen, scale=quantization[0], zero_point=quantization[1])
