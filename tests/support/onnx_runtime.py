"""ONNX Runtime, as the independent judge of what nnhal writes and reads."""

import os

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from onnx import helper, numpy_helper


def session_of(contents, *, optimized=False):
    """Without `optimized` it runs the file's nodes as they stand, and fuses none."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Some processors would otherwise saturate sums of 8-bit products in 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])


def run_onnx(contents, inputs, *, optimized=False):
    """The outputs of a file, given as its bytes or its path, for inputs in its order."""
    session = session_of(contents, optimized=optimized)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def assert_agrees(actual, expected, *, steps=0, what=""):
    """Floats within 1e-4 of the tensor's largest value, and integers within `steps`."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind == "f":
        share = 2e-3 if expected.dtype == np.float16 else 1e-4
        steps = share * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    wide = (each.astype(np.float64) for each in (actual, expected))
    np.testing.assert_allclose(*wide, rtol=0, atol=steps, err_msg=what)


def model_of(nodes, inputs, constants=None, *, opset=21):
    """A file's bytes. `inputs` are arrays by name, and whatever no node reads is an output."""
    read = {name for node in nodes for name in node.input}
    outputs = [name for node in nodes for name in node.output if name and name not in read]
    described = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    untyped = [onnx.ValueInfoProto(name=name) for name in outputs]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "test", described, untyped, stored)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
