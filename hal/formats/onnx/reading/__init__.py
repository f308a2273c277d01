"""Reading an ONNX file: its tensors, its graphs and functions, and what cannot be computed."""

from hal.formats.onnx.reading.reader import deferred_model, model_from_onnx, read_onnx

__all__ = ["deferred_model", "model_from_onnx", "read_onnx"]
