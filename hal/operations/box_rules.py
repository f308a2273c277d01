"""Parameters and rules that the operations on bounding boxes share."""

from typing import Annotated

from hal.enums import OperandType
from hal.model.operand import Operand
from hal.model.unknown import UNKNOWN
from hal.operations.parameters import FLOAT_CODEC, INT_CODEC, Factors, HeightWidth, PerAxisCodec
from hal.operations.rules import Rules

# Quantised coordinates count eighths of a pixel.
_COORDINATE_SCALE = 0.125

# Unlike the others, these operations put the height's operand before the width's.
HeightFirst = Annotated[HeightWidth, PerAxisCodec(INT_CODEC, HeightWidth)]
FeatureStride = Annotated[Factors, PerAxisCodec(FLOAT_CODEC, Factors)]
"""The size of an element of a feature map, in the units of the boxes."""


def check_feature_stride(rules: Rules, stride: Factors) -> None:
    if stride is not UNKNOWN:
        for step in stride:
            rules.positive(stride=step)


def coordinate_type(lead: Operand) -> OperandType:
    return OperandType.TENSOR_QUANT16_ASYMM if lead.is_quantized else lead.type


def output_coordinates(rules: Rules, lead: Operand) -> None:
    rules.output(coordinate_type(lead), quantization=(_COORDINATE_SCALE, 0))


def check_coordinates(rules: Rules, coordinates: Operand, operand_type: OperandType) -> None:
    rules.type(coordinates, operand_type)
    rules.rank(coordinates, 2)
    rules.quantization(coordinates, _COORDINATE_SCALE, 0)


def check_batch_indices(rules: Rules, batch_indices: Operand, boxes: Operand) -> None:
    rules.type(batch_indices, OperandType.TENSOR_INT32)
    rules.shape(batch_indices, (boxes.shape or (None,))[:1])
