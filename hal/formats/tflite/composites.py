"""A composite operator, such as an attention block, brings its own definition."""

from dataclasses import replace

from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileOperator, FileSubgraph


def in_place_of(composite: FileOperator, definition: FileSubgraph) -> FileSubgraph:
    """The definition on the composite's own tensors, which have the names that users know."""
    inputs = [tensor for tensor in composite.inputs if tensor]
    if (len(inputs), len(composite.outputs)) != (len(definition.inputs), len(definition.outputs)):
        raise InvalidModel("its definition has another number of inputs or outputs")
    written = {tensor for operator in definition.operators for tensor in operator.outputs}
    results = zip(definition.outputs, composite.outputs, strict=True)
    outer = {inner: tensor for inner, tensor in results if inner in written}
    outer.update(zip(definition.inputs, inputs, strict=True))
    operators = [
        replace(
            operator,
            inputs=[tensor and outer.get(tensor, tensor) for tensor in operator.inputs],
            outputs=[outer.get(tensor, tensor) for tensor in operator.outputs],
        )
        for operator in definition.operators
    ]
    return FileSubgraph(operators, inputs, [outer.get(t, t) for t in definition.outputs])
