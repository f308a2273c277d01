"""The groups of types that LiteRT's element-wise operations accept."""

from hal.enums import OperandType
from hal.operations.type_sets import EXTENSION_TYPES, INT32, QUANT8, QUANT8_SIGNED, QUANT16_SYMM

INTEGER = INT32 | (EXTENSION_TYPES - {OperandType.TENSOR_FLOAT64})
QUANTIZED = QUANT8 | QUANT8_SIGNED | QUANT16_SYMM
