"""The ONNX Runtime plug-in provider."""
