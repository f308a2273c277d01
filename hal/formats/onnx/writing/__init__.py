"""Writing models as ONNX files: exactly, or not at all."""

from hal.formats.onnx.writing.writer import model_to_onnx, write_onnx

__all__ = ["model_to_onnx", "write_onnx"]
