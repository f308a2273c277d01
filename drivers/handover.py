"""Handing a model to another runtime or compiler, as a file in its format."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum

import numpy as np

from hal import (
    DeviceError,
    Graph,
    InvalidModel,
    Model,
    Operand,
    OperandLifeTime,
    Operation,
    OperationType,
    ResultCode,
    Support,
    Supported,
    Unsupported,
)
from hal.model import Node, with_inner_operations


class ModelFormat(StrEnum):
    TFLITE = "tflite"
    ONNX = "onnx"
    JSON = "json"

    @property
    def file_name(self) -> str:
        return f"model.{self.value}"


class ModelDeclined(DeviceError):
    """A runtime that cannot be asked beforehand does not take the model. That is no fault."""

    code = ResultCode.BAD_DATA


def as_file(model: Model, model_format: ModelFormat) -> bytes:
    """The file, with any state as further inputs and outputs, or else `ModelDeclined`."""
    model = replace(model, state=())
    try:
        model.require_weights()
        if model_format is ModelFormat.TFLITE:
            from hal.formats.tflite.writer import model_to_tflite

            return model_to_tflite(model)
        if model_format is ModelFormat.ONNX:
            from hal.formats.onnx.writing import model_to_onnx

            return model_to_onnx(model)
        from hal.formats.json.model import model_to_text

        return model_to_text(model).encode()
    except InvalidModel as error:
        raise ModelDeclined(error.message) from error


def refusal_of(attempt: Callable[[Model], object], model: Model) -> str | None:
    """Why `attempt` declines the model, if it does. Any other failure is for `prepare` to show."""
    try:
        attempt(model)
    except ModelDeclined as refusal:
        return refusal.message
    except DeviceError as error:
        if error.code is ResultCode.UNAVAILABLE_DEVICE:
            raise
    return None


def support_by_trying(
    model: Model, attempt: Callable[[Model], object], known: Sequence[str | None] = ()
) -> list[Support]:
    """The answers of a runtime that can only be tried. `known` has the refusals so far.

    The whole model is tried first, as it is usually taken, and prepared next.
    """
    reasons = list(known) or [None] * len(model.operations)
    together = None
    if not any(reasons) and not model.missing_files:
        together = refusal_of(attempt, model)
        if together is None or len(reasons) == 1:
            return [support_for(together)] * len(reasons)
    for op in model.operations:
        reasons[op.index] = reasons[op.index] or refusal_of(attempt, _part(model, op))
    return [support_for(reason if any(reasons) else together) for reason in reasons]


def support_for(refusal: str | None) -> Support:
    return Unsupported(refusal) if refusal else Supported()


def has_loop(op: Operation) -> bool:
    return any(each.base_type is OperationType.WHILE for each in with_inner_operations(op))


def alone(op: Operation) -> Model:
    """A model of just this operation."""
    positions = {operand: i for i, operand in enumerate(dict.fromkeys((*op.inputs, *op.outputs)))}
    temporary = OperandLifeTime.TEMPORARY_VARIABLE
    operands = [o.evolved(lifetime=temporary) if o.is_variable else _present(o) for o in positions]
    reads, writes = ([positions[operand] for operand in side] for side in (op.inputs, op.outputs))
    inputs = [index for index in dict.fromkeys(reads) if operands[index].is_variable]
    node = Node(op.type, reads, writes, op.source, op.origin)
    return Model(Graph(operands, [node], inputs, writes, allow_internal=True))


def _part(model: Model, op: Operation) -> Model:
    if model.missing_files:
        return replace(model, main=alone(op).main, state=())
    return model.extract([op.index]).model


def _present(constant: Operand) -> Operand:
    """Whether an operation is taken does not depend on its weights, which may be absent."""
    if not constant.missing_file:
        return constant
    ones = np.broadcast_to(constant.dtype.type(1), constant.dims)
    return constant.evolved(value=ones, missing_file="")
