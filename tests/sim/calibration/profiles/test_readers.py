"""Profiles of one small network, as ONNX Runtime really writes and as Vela and AI Hub lay out."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from hal import BadInput, HalWarning
from sim.calibration import read_profile


def write_network(path, side=16, named=True):
    """Three convolutions, each with a ReLU, of which the last follows a residual sum; a softmax."""
    wiring = [
        ("Conv", ["x", "w0"]),
        ("Relu", ["t0"]),
        ("Conv", ["t1", "w1"]),
        ("Relu", ["t2"]),
        ("Conv", ["t3", "w2"]),
        ("Add", ["t4", "t1"]),
        ("Relu", ["t5"]),
        ("Softmax", ["t6"]),
    ]
    nodes = [
        helper.make_node(kind, inputs, [f"t{at}"], f"/block{at}/{kind}" if named else "")
        for at, (kind, inputs) in enumerate(wiring)
    ]
    weights = [numpy_helper.from_array(np.ones((16, 16, 1, 1), "f"), f"w{n}") for n in range(3)]
    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 16, side, side])
        for n in ("x", "t7")
    )
    graph = helper.make_graph(nodes, "net", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path


@pytest.fixture
def network(tmp_path):
    return write_network(tmp_path / "net.onnx")


def timed(measurements):
    """Each measurement's operations, other than changes of layout, with its microseconds."""
    return [
        (
            [op.base_type.name for op in m.timed_operations if "TRANSPOSE" not in op.type.name],
            round(m.latency_ns / 1e3, 3),
        )
        for m in measurements
    ]


def trace_of(network, level="ORT_DISABLE_ALL"):
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.enable_profiling, options.intra_op_num_threads = True, 1
    options.profile_file_prefix = str(network.with_suffix(""))
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    session = ort.InferenceSession(network, options)
    for _ in range(2):
        session.run(None, {"x": np.ones(session.get_inputs()[0].shape, "f")})
    return Path(session.end_profiling())


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_onnx_runtimes_second_run_is_shared_out_among_all_the_operations(tmp_path, named, level):
    network = write_network(tmp_path / "net.onnx", named=named)
    trace = trace_of(network, level)
    events = json.loads(trace.read_text())
    durations = [e["dur"] for e in events if e["name"].endswith("_kernel_time")]
    found = timed(read_profile(trace, network))
    assert sum(us for _, us in found) == sum(durations[len(durations) // 2 :])
    assert [name for names, _ in found for name in names] == [*["CONV_2D"] * 3, "ADD", "SOFTMAX"]
    assert all(names.count("CONV_2D") <= 1 for names, _ in found)


def test_a_trace_at_another_size_is_refused(network, tmp_path):
    with pytest.raises(BadInput, match="4 times the model's size"):
        read_profile(trace_of(write_network(tmp_path / "large.onnx", side=32)), network)


def write_job(path, layers, whole_us, column="execution_time"):
    keys = ("name", "type", "compute_unit", column)
    detail = [dict(zip(keys, layer, strict=True)) for layer in layers]
    summary = {"estimated_inference_time": whole_us, "first_load_time": None}
    path.write_text(json.dumps({"execution_summary": summary, "execution_detail": detail}))
    return path


LAYERS = [
    ("Input", "", "NPU", 2),
    ("_block0_Conv", "Conv2d", "NPU", 8),
    ("_block1_Relu", "ElementWiseNeuron", "NPU", 0),
    ("_block2_Conv", "Conv2d", "NPU", 20),
    ("_block4_Conv", "Conv2d", "NPU", 30),
    ("_block5_Add", "ElementWiseAdd", "NPU", 0),
    ("_block7_Softmax", "Softmax", "NPU", 40),
]


def test_ai_hubs_layers_share_out_the_whole_inference(network, tmp_path):
    halves = [(["CONV_2D"], 5), (["CONV_2D"], 10), (["CONV_2D", "ADD"], 15), (["SOFTMAX"], 20)]
    with pytest.warns(HalWarning, match="add up to 100 us, and are scaled to the inference's 50"):
        assert timed(read_profile(write_job(tmp_path / "p.json", LAYERS, 50), network)) == halves
    cycles = write_job(tmp_path / "p.json", LAYERS, 50, "execution_cycles")
    assert timed(read_profile(cycles, network)) == halves


def test_layers_that_fell_back_are_left_out(network, tmp_path):
    layers = [*LAYERS[:-1], ("_block7_Softmax", "Softmax", "CPU", 40)]
    with pytest.warns(HalWarning, match="not run on NPU.*Softmax"):
        found = timed(read_profile(write_job(tmp_path / "p.json", layers, 100), network))
    assert found == [(["CONV_2D"], 10), (["CONV_2D"], 20), (["CONV_2D", "ADD"], 30)]


def test_another_models_layers_are_refused(network, tmp_path):
    layers = [(f"other{n}", "Conv2d", "NPU", 10) for n in range(10)]
    with pytest.raises(BadInput, match="layers that the model lacks"):
        read_profile(write_job(tmp_path / "p.json", layers, 100), network)


@pytest.mark.parametrize(
    "text", ["[]", "{}", '[{"cat": "Node", "dur": "x"}]', '{"execution', "[{}]"]
)
def test_other_json_is_refused(network, tmp_path, text):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(BadInput, match=r"p\.json"):
        read_profile(tmp_path / "p.json", network)


VELA = {
    "regor": """\
Original Operator,NNG Operator,Target,Op Cycles,Network% (cycles),MAC Count,Network% (MAC),Name
Conv2D,Conv2D,NPU,1000,10.0,65536,33.3,t1
Conv2D,Relu,NPU,0,0.0,0,0.0,t1
Conv2D,Conv2D,NPU,2000,20.0,65536,33.3,t3
Conv2D,Conv2D,NPU,3000,30.0,65536,33.3,t4
Add,Add,NPU,500,5.0,0,0.0,t6
Softmax,MaxPool,NPU,1500,15.0,12,0.0,t6_softmax_0
Softmax,Asr,NPU,2000,20.0,0,0.0,t7
""",
    "python": """\
TFLite_operator,NNG Operator,Op Cycles,Network%,MAC Count,Network%,Name
CONV_2D,Conv2DBias,1000.0,10.0,65536,33.3,t1
CONV_2D,Conv2DBias,2000.0,20.0,65536,33.3,t3
CONV_2D,Conv2DBias,3000.0,30.0,65536,33.3,t4
ADD,Add,500.0,5.0,0,0.0,t6
SOFTMAX,MaxPool,1500.0,15.0,12,0.0,t7_maxpool0
SOFTMAX,SHR,2000.0,20.0,0,0.0,t7_shr30
""",
}


@pytest.mark.parametrize("text", VELA.values(), ids=list(VELA))
def test_velas_cycles_become_times_by_the_summarys_clock(network, tmp_path, text):
    (layers := tmp_path / "net_per-layer.csv").write_text(text)
    with pytest.raises(BadInput, match="in cycles"):
        read_profile(layers, network)
    convolutions = [(["CONV_2D"], us) for us in (2, 4, 6)]
    expected = [*convolutions, (["ADD"], 1), (["SOFTMAX"], 7)]
    assert timed(read_profile(layers, network, clock="500 MHz")) == expected
    (tmp_path / "net_summary_Board.csv").write_text("network,core_clock\nnet,500000000.0\n")
    assert timed(read_profile(layers, network)) == expected


def test_a_trace_with_an_impossible_shape_is_refused(network, tmp_path):
    arguments = {"op_name": "Conv", "output_type_shape": [{"float": [1, 10**400]}]}
    event = {"cat": "Node", "name": "/block0/Conv_kernel_time", "dur": 5, "args": arguments}
    (tmp_path / "p.json").write_text(json.dumps([event]))
    with pytest.raises(BadInput, match="output_type_shape"):
        read_profile(tmp_path / "p.json", network)
