"""ONNX files: `reading` one lowers its nodes into a draft, and `writing` makes one of a model."""

RELAXED_KEY = "nnhal.relaxed"
"""In a file's metadata, it lets devices compute float32 operands in float16."""
