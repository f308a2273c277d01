"""A driver that runs models in ONNX Runtime, on its own kernels or on an execution provider."""
