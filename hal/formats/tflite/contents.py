"""What a `.tflite` file holds, as plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from hal.model import Array, PartialShape, Shape


@dataclass(frozen=True)
class SparseAxis:
    """One level of a sparse tensor's storage. Without `segments` it is dense."""

    size: int
    segments: Array | None = None
    indices: Array | None = None


@dataclass(frozen=True)
class Sparsity:
    traversal_order: Sequence[int]
    block_map: Sequence[int]
    axes: Sequence[SparseAxis]


@dataclass(frozen=True)
class FileBlocks:
    """Quantisation in blocks of `shape`, or in the older form, of `size` along the last axis."""

    scales: FileTensor
    zero_points: FileTensor | None = None
    size: int = 0
    shape: Shape = ()


@dataclass(frozen=True, eq=False)
class FileTensor:
    type: str
    shape: Shape
    _: KW_ONLY
    name: str = ""
    signature: PartialShape = None
    """The shape with None for each size that can change, if the file gives it."""
    scales: Sequence[float] = ()
    zero_points: Sequence[int] = ()
    channel_dim: int = 0
    data: Array | None = None
    """A constant's bytes."""
    sparsity: Sparsity | None = None
    is_variable: bool = False
    blocks: FileBlocks | None = None
    other_quantization: str = ""
    """The schema's name for a way of quantising it that nnhal does not read."""
    missing_file: str = ""
    """The absent file that should hold a constant's bytes."""

    @property
    def is_constant(self) -> bool:
        return self.data is not None or bool(self.missing_file)

    @property
    def zero_point(self) -> int:
        return next(iter(self.zero_points), 0)


@dataclass(frozen=True, eq=False)
class FileOperator:
    """`options` has the schema's fields in snake case, and enumerations' values by name."""

    name: str
    inputs: Sequence[FileTensor | None]
    outputs: Sequence[FileTensor]
    options: Mapping[str, Any] = field(default_factory=dict)
    intermediates: Sequence[FileTensor] = ()
    unread: str = ""
    """What the file says of it that nnhal does not understand."""


@dataclass(frozen=True, eq=False)
class FileSubgraph:
    operators: Sequence[FileOperator]
    inputs: Sequence[FileTensor]
    outputs: Sequence[FileTensor]


@dataclass(frozen=True)
class FileSignature:
    """A subgraph that applications call by name, and their names for its inputs and outputs."""

    name: str
    subgraph: int
    inputs: Mapping[str, FileTensor | None]
    outputs: Mapping[str, FileTensor | None]


@dataclass(frozen=True)
class FileContents:
    subgraphs: Sequence[FileSubgraph]
    signatures: Sequence[FileSignature]
    unread: Sequence[str]
    """What nnhal does not understand of the file, apart from its operators."""
    byte_count: int
    """Of the file, and of the files that hold its weights."""
