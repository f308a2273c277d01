"""What a JSON model may hold."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from hal.enums import Arithmetic, OperandLifeTime, OperandType, OperationType
from hal.io.records import FieldError, Record, named, shown


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _checked_size(size: object) -> object:
    if size is None or (isinstance(size, int) and size < 0):
        raise FieldError(f"a size cannot be {shown(size)}", "write 0 for an unknown size")
    return size


def _checked_operation_type(value: object) -> object:
    if type(value) not in (str, int):
        raise FieldError('should be a name, such as "ADD", or an NNAPI code')
    return value


Values = Annotated[list[Any], BeforeValidator(_as_list)]
_Size = Annotated[
    int,
    Field(ge=0),
    BeforeValidator(_checked_size),
    WithJsonSchema({"minimum": 0, "type": "integer"}),
]
_OperationName = Annotated[
    str | int,
    BeforeValidator(_checked_operation_type),
    WithJsonSchema({"type": ["string", "integer"], "examples": list(OperationType.__members__)}),
]


class BlocksRecord(Record):
    shape: list[int] = Field(description="a block's size along each axis")
    scales: list[float] = Field(description="one for each block, row-major")
    zero_points: list[float] | None = None
    weight_only: bool = Field(False, description="whether layers leave their float input as it is")


class OperandRecord(Record):
    type: Annotated[OperandType, named(OperandType)]
    lifetime: Annotated[OperandLifeTime, named(OperandLifeTime)] = (
        OperandLifeTime.TEMPORARY_VARIABLE
    )
    shape: list[_Size] | None = Field(
        None, description="0 is an unknown size, [] is rank 0, and no shape is an unknown rank"
    )
    scale: float = 0
    zero_point: int = 0
    channel_scales: list[float] = Field(default_factory=list)
    channel_dim: int = 0
    blocks: BlocksRecord | None = None
    bits: int = Field(0, description="2 or 4, if each element fits so few bits")
    value: Values | None = Field(None, description="a constant's raw elements, row-major")
    subgraph: int | None = Field(None, description="an index into `referenced`")
    name: str = ""
    alias: str = Field("", description="what applications call an input or an output")


class SourceRecord(Record):
    index: int
    name: str


class OperationRecord(Record):
    type: _OperationName
    inputs: list[int] = Field(default_factory=list)
    outputs: list[int] = Field(default_factory=list)
    source: SourceRecord | None = None


class GraphRecord(Record):
    operands: list[OperandRecord]
    operations: list[OperationRecord]
    inputs: list[int] = Field(default_factory=list)
    outputs: list[int] = Field(default_factory=list)


class ModelRecord(Record):
    """An nnhal model."""

    editor_schema: str = Field("", alias="$schema", description="for editors; nnhal ignores it")
    format: Literal[1] = 1
    name: str = ""
    signature: str = Field("", description="the name by which applications call the model")
    relaxed: bool = False
    arithmetic: Annotated[Arithmetic, named(Arithmetic)] = Arithmetic.NNAPI
    main: GraphRecord
    referenced: list[GraphRecord] = Field(default_factory=list)
    state: list[Values] = Field(
        default_factory=list, description="initial values of the last inputs of `main`"
    )
