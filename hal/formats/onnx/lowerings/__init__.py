"""What each of ONNX's operations becomes. Every module here is imported for its `@lowering`s."""

from hal.formats.onnx.lowerings.node import (
    NEWEST_OPSET,
    Lowering,
    Node,
    Scope,
    Value,
    lowering_of,
)

__all__ = ["NEWEST_OPSET", "Lowering", "Node", "Scope", "Value", "lowering_of"]
