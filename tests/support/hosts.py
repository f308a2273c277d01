"""Applications of LiteRT and ONNX Runtime, and platforms for them."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, load_delegate
from onnx import helper

from tests.support import litert
from tests.support.onnx_runtime import model_of

DELEGATE = "libQnnTFLiteDelegate.so"
PROVIDER = "QNNExecutionProvider"
NAMES = {"delegates": {DELEGATE: "npu"}, "providers": {PROVIDER: "npu"}}
APPLICATIONS = Path(__file__).parents[1] / "nnhal/hosts/launching/applications"

X = np.float32([[-4, -1, 0, 9]])
ABS_SQRT_NEG = [[-2, -1, 0, -3]]
"""What the two small models make of X."""


def platform(*faults, **npu):
    """Its NPU takes everything, unless told otherwise, and 2 ms for a step."""
    return {
        "devices": {"npu": {"latency": {"per_invoke": "2 ms"}} | npu},
        "faults": [{"device": "npu"} | fault for fault in faults],
    }


def small_tflite():
    x = litert.fed(X)
    a, b, y = x.like(), x.like(), x.like()
    ops = [litert.Op("ABS", [x], [a]), litert.Op("SQRT", [a], [b]), litert.Op("NEG", [b], [y])]
    return litert.tflite_file(litert.Subgraph(ops))


def small_onnx():
    steps = [("Abs", "x", "a"), ("Sqrt", "a", "b"), ("Neg", "b", "y")]
    return model_of([helper.make_node(op, [x], [y]) for op, x, y in steps], {"x": X})


def interpreter_of(contents, library=DELEGATE, **keywords):
    delegates = [load_delegate(library, {"backend_type": "htp"})]
    return Interpreter(model_content=contents, experimental_delegates=delegates, **keywords)


def session_of(contents, options=None):
    options = options or onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = [(PROVIDER, {"backend_type": "htp"}), "CPUExecutionProvider"]
    return onnxruntime.InferenceSession(contents, options, providers)


def run(session, *inputs):
    return session.run(None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)})


def application(name, *arguments):
    return [sys.executable, str(APPLICATIONS / f"{name}.py"), *map(str, arguments)]


def declined(hosts):
    """The reason for each kind of node that the device has declined."""
    return {d["operation"]: d["reason"] for g in hosts.summary().graphs for d in g["declined"]}


def assert_same_bits(actual, expected, what=""):
    assert len(actual) == len(expected), what
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(mine, theirs, err_msg=what, strict=True)
