"""What a simulated device supports: the `supports:` section of a device file."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from drivers.simulated.names import OperationName
from hal import Operand, OperandType, Operation, OperationKind, Work
from hal.fusions import Fusion, find_fusions, fusable_types
from hal.io.fields import Count, OneOrMore
from hal.io.records import Record, named, parsed_by
from hal.io.units import BYTES, Bytes
from hal.model import with_inner_operations
from hal.operations import Role


def _fused_name(value: object) -> str:
    return fusable_types([str(value)])[0]


FusedName = Annotated[str, parsed_by(_fused_name, str, {"type": "string"})]


class Float32(StrEnum):
    """When a device takes float32 tensors."""

    ALWAYS = "always"
    RELAXED = "relaxed"


class Supports(Record):
    """Each key narrows what the device accepts. Naming an operation also names its twin."""

    operations: OneOrMore[OperationName] | None = None
    excluded: OneOrMore[OperationName] = Field(default=(), alias="except")
    extensions: bool = True
    """Whether it takes operations and forms that NNAPI lacks, other than those listed by name."""
    types: OneOrMore[Annotated[OperandType, named(OperandType)]] | None = None
    """The types allowed for tensors that are not constants."""
    float32: Annotated[Float32, named(Float32)] = Float32.ALWAYS
    max_rank: Count | None = None
    max_kernel: Count | None = None
    """The longest side of a convolution's filter or a pool's window."""
    max_stride: Count | None = None
    max_dilation: Count | None = None
    max_tensor: Bytes | None = None
    dynamic_shapes: bool = True
    variable_weights: bool = True
    fuses: OneOrMore[FusedName] = ()
    """The fused operations that it takes whole, whether or not it takes their parts."""

    def refusal(self, op: Operation, *, relaxed: bool) -> str | None:
        """Why the device declines `op`, if it does."""
        if op.kind is OperationKind.INTERNAL:
            return None
        for each in with_inner_operations(op):
            if reason := next(self._refusals(each, relaxed), None):
                return reason
        return None

    def fusions(self, work: Work) -> list[Fusion]:
        """The fused operations that the device finds in `work` and takes."""

        def is_within_limits(fusion: Fusion) -> bool:
            return not any(self._limit_refusals(fusion.operation, work.relaxed))

        if not self.fuses:
            return []
        return find_fusions(work.operations, work.outputs, self.fuses, is_within_limits)

    def refusals(self, work: Work) -> Iterator[tuple[Operation, str]]:
        """The operations that it takes neither alone nor in a fused one, each with the reason."""
        fused = {part for fusion in self.fusions(work) for part in fusion.parts}
        for op in work.operations:
            if op not in fused and (reason := self.refusal(op, relaxed=work.relaxed)):
                yield op, reason

    def _refusals(self, op: Operation, relaxed: bool) -> Iterator[str]:
        names = {op.type.name, op.base_type.name}
        listed = self.operations is None or not names.isdisjoint(self.operations)
        if not listed or not names.isdisjoint(self.excluded):
            yield f"{op.type.name} is not implemented"
        is_named = op.declaration.name in (self.operations or ())
        if not (self.extensions or is_named or op.kind is OperationKind.NNAPI):
            yield f"{op.type.name} is outside NNAPI"
        yield from self._limit_refusals(op, relaxed)

    def _limit_refusals(self, op: Operation, relaxed: bool) -> Iterator[str]:
        for operand in (*op.inputs, *op.outputs):
            if operand.is_tensor and operand.is_variable:
                yield from self._tensor_refusals(operand, relaxed)
        for what, limit in (
            ("kernel", self.max_kernel),
            ("stride", self.max_stride),
            ("dilation", self.max_dilation),
        ):
            if limit and (largest := _largest(_window_sizes(op, what))) > limit:
                yield f"a {what} of {largest} is over the limit of {limit}"
        if not self.variable_weights and _has_variable_weights(op):
            yield "weights must be constants"

    def _tensor_refusals(self, tensor: Operand, relaxed: bool) -> Iterator[str]:
        if self.types is not None and tensor.type not in self.types:
            yield f"{tensor.type.name} is not supported"
        needs_relaxing = self.float32 is Float32.RELAXED and not relaxed
        if needs_relaxing and tensor.type is OperandType.TENSOR_FLOAT32:
            yield "float32 is supported only in relaxed models"
        if self.max_rank and (tensor.rank or 0) > self.max_rank:
            yield f"rank {tensor.rank} is over the limit of {self.max_rank}"
        if not self.dynamic_shapes and not tensor.is_sized:
            yield "shapes must be known before execution"
        if self.max_tensor is not None and tensor.nbytes > self.max_tensor:
            size, limit = BYTES.format(tensor.nbytes, 3), BYTES.format(self.max_tensor, 3)
            yield f"a tensor of {size} is over the limit of {limit}"


def _window_sizes(op: Operation, what: str) -> object:
    """The kernel, stride or dilation of an operation that has one."""
    if what != "kernel":
        return getattr(op.args, what, None)
    weights = getattr(op.args, "filter", None)
    if isinstance(weights, Operand):
        return weights.nominal_shape[1:3]
    return getattr(op.args, "size", None) if "POOL_2D" in op.type.name else None


def _largest(sizes: object) -> int:
    """The largest of the sizes that are known before execution."""
    every = sizes if isinstance(sizes, tuple) else (sizes,)
    return max((size for size in every if type(size) is int), default=0)


def _has_variable_weights(op: Operation) -> bool:
    return any(
        operand.is_variable
        for parameter in op.declaration.signature.parameters
        if parameter.codec.role is Role.WEIGHTS and parameter.name in op.spans
        for operand in op.inputs[op.spans[parameter.name]]
    )
