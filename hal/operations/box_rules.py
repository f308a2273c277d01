"""Rules that the operations on bounding boxes share."""

from hal.enums import OperandType
from hal.operand import Operand
from hal.operations.rules import Rules

# Quantised coordinates count eighths of a pixel.
_COORDINATE_SCALE = 0.125


def coordinate_type(lead: Operand) -> OperandType:
    return OperandType.TENSOR_QUANT16_ASYMM if lead.is_quantized else lead.type


def output_coordinates(rules: Rules, lead: Operand) -> None:
    rules.output(coordinate_type(lead), (_COORDINATE_SCALE, 0))


def check_coordinates(rules: Rules, coordinates: Operand, operand_type: OperandType) -> None:
    rules.type(coordinates, operand_type)
    rules.rank(coordinates, 2)
    if coordinates.is_quantized:
        rules.require(
            (coordinates.scale, coordinates.zero_point) == (_COORDINATE_SCALE, 0),
            f"must have scale {_COORDINATE_SCALE} and zero point 0",
            coordinates,
        )


def check_batch_indices(rules: Rules, batch_indices: Operand, boxes: Operand) -> None:
    rules.type(batch_indices, OperandType.TENSOR_INT32)
    rules.shape(batch_indices, boxes.dims[:1])
