"""Making quantised operations of the float ones that stand between DEQUANTIZE and QUANTIZE.

Lowerings see only floats and plain integers: QuantizeLinear becomes QUANTIZE and a CAST that drops
the scale, and DequantizeLinear a CAST that adds it and DEQUANTIZE. That graph is already right.
What no quantised operation can express is left as it is.
"""

from hal.formats.onnx.drafting.qdq.passes import (
    fold_other_weights,
    fuse_quantization,
    keep_weights_quantized,
)

__all__ = ["fold_other_weights", "fuse_quantization", "keep_weights_quantized"]
