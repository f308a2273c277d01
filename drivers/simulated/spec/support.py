"""What a simulated device supports: the `supports:` section of a device file."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from typing import Annotated

from pydantic import Field

from drivers.simulated.names import BaseName, OperationName
from drivers.simulated.spec.ranks import merged_rank
from hal import Operand, OperandType, Operation, OperationKind, Work
from hal.fusions import Fusion, find_fusions, fusable_types
from hal.io.fields import Count, OneOrMore
from hal.io.records import Record, named, parsed_by
from hal.io.units import BYTES, Bytes
from hal.model import with_inner_operations
from hal.operations import Role, Sizes

_IMAGE_RANK = 4


def _fused_name(value: object) -> str:
    return fusable_types([str(value)])[0]


FusedName = Annotated[str, parsed_by(_fused_name, str, {"type": "string"})]


class Float32(StrEnum):
    """When a device takes float32 tensors."""

    ALWAYS = "always"
    RELAXED = "relaxed"


class Limits(Record):
    """The largest that a device takes. Constants are not held to the limits on tensors."""

    max_rank: Count | None = None
    """The most axes of a tensor."""
    max_kernel: Count | None = None
    """The longest side of a convolution's filter or a pool's window."""
    max_stride: Count | None = None
    """The longest stride of a convolution or a pool, on either axis."""
    max_dilation: Count | None = None
    """The largest dilation of a convolution, on either axis."""
    max_tensor: Bytes | None = None
    """The size of the largest tensor."""
    max_batch: Count | None = None
    """The longest first axis of a tensor of rank 4 or more."""
    max_channels: Count | None = None
    """The longest channel axis: a tensor's last, or the second of a channels-first image."""
    max_dimension: Count | None = None
    """The longest axis of any kind."""


class Supports(Limits):
    """Each key narrows what the device accepts. Naming an operation also names its twin."""

    operations: OneOrMore[OperationName] | None = None
    """The only operations that it takes. `CONV_2D` also covers `litert.CONV_2D`."""
    excluded: OneOrMore[OperationName] = Field(default=(), alias="except")
    """Operations that it declines, named in the same way."""
    extensions: bool = True
    """Whether it takes what NNAPI lacks. If not, `operations` can still list such a full name."""
    types: OneOrMore[Annotated[OperandType, named(OperandType)]] | None = None
    """The types allowed for tensors that are not constants."""
    float32: Annotated[Float32, named(Float32)] = Float32.ALWAYS
    """With `relaxed`, it takes float32 tensors only if it may compute them in float16."""
    merge_axes: bool = False
    """Whether neighbouring axes are merged, where that brings an operation within `max_rank`."""
    limits: dict[BaseName, Limits] = Field(default_factory=dict)
    """For one kind of operation, the limits that take the place of the general ones."""
    dynamic_shapes: bool = True
    """Whether it takes tensors whose size is not known before execution."""
    variable_weights: bool = True
    """Whether it takes weights that are not constants."""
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

    @cached_property
    def _limits_by_operation(self) -> dict[str, Limits]:
        general = Limits.model_construct(**{key: getattr(self, key) for key in Limits.model_fields})
        return {
            name: general.model_copy(update={k: getattr(own, k) for k in own.model_fields_set})
            for name, own in self.limits.items()
        }

    def _limit_refusals(self, op: Operation, relaxed: bool) -> Iterator[str]:
        limits = self._limits_by_operation.get(op.base_type.name, self) if self.limits else self
        for operand in (*op.inputs, *op.outputs):
            if operand.is_tensor and operand.is_variable:
                yield from self._tensor_refusals(operand, op, limits, relaxed)
        for what, limit in (
            ("kernel", limits.max_kernel),
            ("stride", limits.max_stride),
            ("dilation", limits.max_dilation),
        ):
            if limit and (largest := _largest(_window_sizes(op, what))) > limit:
                yield f"a {what} of {largest} is over the limit of {limit}"
        if not self.variable_weights and _has_variable_weights(op):
            yield "weights must be constants"

    def _tensor_refusals(
        self, tensor: Operand, op: Operation, limits: Limits, relaxed: bool
    ) -> Iterator[str]:
        if self.types is not None and tensor.type not in self.types:
            yield f"{tensor.type.name} is not supported"
        needs_relaxing = self.float32 is Float32.RELAXED and not relaxed
        if needs_relaxing and tensor.type is OperandType.TENSOR_FLOAT32:
            yield "float32 is supported only in relaxed models"
        if limits.max_rank and (tensor.rank or 0) > limits.max_rank:
            merged = merged_rank(op) if self.merge_axes else None
            if merged is None or merged > limits.max_rank:
                yield f"rank {tensor.rank} is over the limit of {limits.max_rank}"
        if not self.dynamic_shapes and not tensor.is_sized:
            yield "shapes must be known before execution"
        if limits.max_tensor is not None and tensor.nbytes > limits.max_tensor:
            size, limit = BYTES.format(tensor.nbytes, 3), BYTES.format(limits.max_tensor, 3)
            yield f"a tensor of {size} is over the limit of {limit}"
        if limits.max_batch or limits.max_channels or limits.max_dimension:
            yield from _axis_refusals(tensor, op, limits)


def _axis_refusals(tensor: Operand, op: Operation, limits: Limits) -> Iterator[str]:
    shape = tensor.nominal_shape or (1,)
    is_image = len(shape) == _IMAGE_RANK
    channels = Sizes(op.inputs, op.outputs, op.args, 1).channels(tensor) if is_image else shape[-1]
    for what, size, limit in (
        ("batch", shape[0] if len(shape) >= _IMAGE_RANK else 1, limits.max_batch),
        ("channel count", channels, limits.max_channels),
        ("dimension", max(shape), limits.max_dimension),
    ):
        if limit and size > limit:
            yield f"a {what} of {size} is over the limit of {limit}"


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
