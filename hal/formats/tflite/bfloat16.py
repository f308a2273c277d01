"""The HAL has no bfloat16 type, so such a tensor is a float32 one whose values are rounded."""

from hal.formats.tflite.contents import FileTensor
from hal.formats.tflite.step import Results, Step
from hal.formats.tflite.tensors import blank_like
from hal.model import ModelBuilder, Operand, Source

ROUND_TO_BFLOAT16 = "litert.ROUND_TO_BFLOAT16"

# From bfloat16 numbers these give only bfloat16 numbers.
_EXACT = """
    ABS BROADCAST_TO CEIL CONCATENATION DYNAMIC_UPDATE_SLICE EXPAND_DIMS FLOOR GATHER GATHER_ND
    MAXIMUM MINIMUM NEG PACK PAD PADV2 RESHAPE REVERSE_V2 ROUND SELECT SELECT_V2 SLICE SPLIT SPLIT_V
    SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK
"""


def rounded(
    builder: ModelBuilder, value: Operand, tensor: FileTensor, source: Source | None = None
) -> Operand:
    """`value` as `tensor` holds it."""
    if tensor.type != "BFLOAT16":
        return value
    output = blank_like(value, value.shape, tensor.name)
    return builder.lower(ROUND_TO_BFLOAT16, {"x": value}, [output], source)[0]


def rounded_results(step: Step, results: Results) -> Results:
    tensors = step.operator.outputs
    if step.operator.name in _EXACT.split() or len(results) != len(tensors):
        return results
    pairs = zip(results, tensors, strict=True)
    return [rounded(step.builder, value, tensor, step.source) for value, tensor in pairs]
