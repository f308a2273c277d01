"""The ONNX nodes for each operation, by family."""
