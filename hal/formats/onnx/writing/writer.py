"""Writing a model as an `.onnx` file."""

from itertools import zip_longest
from pathlib import Path

from onnx import ModelProto

from hal.errors import InvalidModel
from hal.formats.onnx import RELAXED_KEY
from hal.formats.onnx.writing.graphs import translated
from hal.formats.onnx.writing.packing import DataFile, needs_data_file, packed
from hal.formats.onnx.writing.values import Body, Port, Value
from hal.io.files import StrPath, errors_inside, replacing, write_file
from hal.model import Model, Operand
from hal.plugins import import_submodules


def model_to_onnx(model: Model) -> bytes:
    """The file for a model. An operation that no operators compute exactly is refused.

    A file does not say how to round: that is up to the kernels that run it.
    """
    return _serialized(packed(_main_graph(model), model.name), model)


def write_onnx(model: Model, path: StrPath) -> None:
    """Weights that would take the file past its limit go beside it, in `NAME.onnx.data`."""
    with errors_inside(path):
        graph = _main_graph(model)
    if not needs_data_file(graph):
        write_file(path, _serialized(packed(graph, model.name), model))
        return
    data_path = Path(f"{path}.data")
    with replacing(data_path) as scratch, scratch.open("wb") as stream:
        proto = packed(graph, model.name, DataFile(data_path.name, stream))
        # Should the weights not fit on the disk, the old model must stay with its own.
        stream.flush()
        write_file(path, _serialized(proto, model))


def _serialized(proto: ModelProto, model: Model) -> bytes:
    if model.relaxed:
        proto.metadata_props.add(key=RELAXED_KEY, value="true")
    contents: bytes = proto.SerializeToString()
    return contents


def _main_graph(model: Model) -> Body:
    import_submodules("hal.formats.onnx.writing.translations")
    model.require_weights()
    if model.state:
        raise InvalidModel(
            "ONNX keeps no state from one execution to the next",
            hint="`dataclasses.replace(model, state=())` has the state as its last inputs and "
            "outputs, for the caller to carry",
        )
    inputs = [
        Port(Value(operand.dtype), _named_sizes(operand), operand.name or f"input_{position}")
        for position, operand in enumerate(model.inputs)
    ]
    results = translated(model.main, [port.value for port in inputs], model.arithmetic)
    outputs = [
        Port(result, operand.shape, operand.name or f"output_{position}")
        for position, (operand, result) in enumerate(zip(model.outputs, results, strict=True))
    ]
    return Body(inputs, outputs)


def _named_sizes(operand: Operand) -> list[int | str | None] | None:
    if operand.shape is None:
        return None
    pairs = zip_longest(operand.shape, operand.size_names)
    return [name if size is None else size for size, name in pairs]
