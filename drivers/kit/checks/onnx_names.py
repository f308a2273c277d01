"""What the checks call the common ONNX operators whose names differ, for a hint."""

_OPERATIONS = {
    "AveragePool GlobalAveragePool": "AVERAGE_POOL_2D",
    "Clip": "RELU6, RELU1, MAXIMUM or MINIMUM",
    "Concat": "CONCATENATION",
    "Conv QLinearConv": "CONV_2D, DEPTHWISE_CONV_2D or GROUPED_CONV_2D",
    "ConvTranspose": "TRANSPOSE_CONV_2D",
    "DequantizeLinear": "DEQUANTIZE",
    "Expand": "litert.BROADCAST_TO",
    "Flatten": "RESHAPE",
    "Gemm MatMul QLinearMatMul": "FULLY_CONNECTED or BATCH_MATMUL",
    "LayerNormalization": "block/layer-norm",
    "LRN": "LOCAL_RESPONSE_NORMALIZATION",
    "Max": "MAXIMUM",
    "MaxPool GlobalMaxPool": "MAX_POOL_2D",
    "Min": "MINIMUM",
    "QuantizeLinear": "QUANTIZE",
    "ReduceMean": "MEAN",
    "Resize Upsample": "RESIZE_BILINEAR or RESIZE_NEAREST_NEIGHBOR",
    "Sigmoid": "LOGISTIC",
    "Unsqueeze": "EXPAND_DIMS",
    "Where": "SELECT",
}


def onnx_hint(pattern: str) -> str | None:
    """The nearest spelling would mislead: that of `MatMul` is `MUL`."""
    for operators, operations in _OPERATIONS.items():
        if pattern.strip().lower() in operators.lower().split():
            return f"ONNX's `{pattern.strip()}` is tested as {operations}"
    return None
