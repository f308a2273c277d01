"""Comparing an ONNX file with ONNX Runtime, tensor by tensor."""

import numpy as np
import onnx

from drivers import CpuDriver
from hal.formats.onnx.reading import model_from_onnx
from tests.support.onnx_runtime import assert_agrees, run_onnx

_MASKED = 1e4


def run_nnhal(source, inputs):
    """The model for these inputs, and its outputs."""
    inputs = [np.asarray(x) for x in inputs]
    model = model_from_onnx(source).with_input_shapes([x.shape for x in inputs])
    return model, CpuDriver().prepare(model).execute(inputs)


def assert_same_outputs(contents, inputs, *, steps=0):
    """Gives the model."""
    model, outputs = run_nnhal(contents, inputs)
    for ours, theirs in zip(outputs, run_onnx(contents, inputs), strict=True):
        assert_agrees(ours, theirs, steps=steps)
    return model


def _showing(proto, names):
    shown = onnx.ModelProto()
    shown.CopyFrom(proto)
    del shown.graph.output[:]
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return shown


def _every_tensor(proto, inputs, op_types=None):
    nodes = [node for node in proto.graph.node if not op_types or node.op_type in op_types]
    names = [name for node in nodes for name in node.output if name]
    values = run_onnx(_showing(proto, names).SerializeToString(), inputs)
    return {n: value for n, value in zip(names, values, strict=True) if hasattr(value, "dtype")}


def _assert_agrees_unmasked(ours, theirs, what):
    if theirs.dtype.kind == "f" and ours.shape == theirs.shape:
        masked = (ours <= -_MASKED) & (theirs <= -_MASKED)
        ours, theirs = (np.where(masked, 0, each).astype(each.dtype) for each in (ours, theirs))
    assert_agrees(ours, theirs, what=what)


def assert_agrees_throughout(proto, inputs, op_types=None):
    """For floats: the file's outputs, and then those of every node, or of every one of `op_types`.

    Gives how many tensors that was.
    """
    assert_same_outputs(proto.SerializeToString(), inputs)
    expected = _every_tensor(proto, inputs, op_types)
    _, outputs = run_nnhal(_showing(proto, expected), inputs)
    for (name, theirs), ours in zip(expected.items(), outputs, strict=True):
        _assert_agrees_unmasked(ours, theirs, name)
    return len(expected)


def assert_agrees_by_layer(proto, inputs):
    """Rounding adds up, so the file is cut wherever it rounds, and fed ONNX Runtime's tensors.

    Gives the model that the pieces make, which has the layers of the whole.
    """
    expected = _every_tensor(proto, inputs)
    cuts = {}
    for node in proto.graph.node:
        if node.op_type == "DynamicQuantizeLinear":
            cuts[node.input[0]] = None
        elif node.op_type.startswith(("QuantizeLinear", "QLinear", "QGemm")):
            cuts[node.output[0]] = None
    cuts = [name for name in cuts if name in expected]
    names = list(dict.fromkeys([*cuts, *(output.name for output in proto.graph.output)]))
    pieces = _showing(proto, names)
    for node in pieces.graph.node:
        node.input[:] = [f"given {name}" if name in cuts else name for name in node.input]
    for name in cuts:
        element = onnx.helper.np_dtype_to_tensor_dtype(expected[name].dtype)
        given = onnx.helper.make_tensor_value_info(f"given {name}", element, expected[name].shape)
        pieces.graph.input.append(given)
    model, outputs = run_nnhal(pieces, [*inputs, *(expected[name] for name in cuts)])
    for name, ours in zip(names, outputs, strict=True):
        assert_agrees(ours, expected[name], steps=int(name in cuts), what=name)
    return model
