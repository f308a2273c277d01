"""Small ONNX models, and what nnhal and ONNX Runtime make of them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from drivers import CpuDriver
from hal.formats.onnx.reading import model_from_onnx
from tests.support.onnx_runtime import session_of


def described(name, like):
    """`like` is an array, a shape of float32, or None to say nothing of the type."""
    if like is None:
        return helper.make_value_info(name, onnx.TypeProto())
    if isinstance(like, np.ndarray | np.generic):
        element_type = helper.np_dtype_to_tensor_dtype(like.dtype)
        return helper.make_tensor_value_info(name, element_type, like.shape)
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, like)


def node(op_type, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and `_` is one that is left out."""
    reads, writes = (["" if n == "_" else n for n in names.split()] for names in (inputs, outputs))
    return helper.make_node(op_type, reads, writes, **attributes)


def graph_of(nodes, inputs, outputs="y", constants=None):
    if isinstance(outputs, str):
        outputs = dict.fromkeys(outputs.split())
    return helper.make_graph(
        nodes,
        "graph",
        [described(*entry) for entry in inputs.items()],
        [described(*entry) for entry in outputs.items()],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )


def proto_of(nodes, inputs, outputs="y", constants=None, opset=20, functions=()):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    graph = graph_of(nodes, inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=10)


def model_of(*args, **kwargs):
    return model_from_onnx(proto_of(*args, **kwargs))


def computed(model, *inputs):
    """The reference driver's outputs, for the model as it is."""
    return CpuDriver().prepare(model).execute(inputs)


def by_onnx_runtime(proto, inputs):
    return session_of(proto.SerializeToString()).run(None, inputs)


def assert_close(actual, expected):
    """Floats agree within 1e-4 of the tensor's largest value, and all else exactly."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs)
            continue
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0.01)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * largest)


def assert_agrees(proto, inputs):
    """nnhal computes what ONNX Runtime does, before and after it is told the inputs' sizes."""
    model, expected = model_from_onnx(proto), by_onnx_runtime(proto, inputs)
    arrays = [inputs[operand.name] for operand in model.inputs]
    sized = model.with_input_shapes([array.shape for array in arrays])
    for each in dict.fromkeys([sized, model]):
        assert_close(computed(each, *arrays), expected)
    return sized


def operation_names(model):
    return [op.type.name for op in model.operations]


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)
