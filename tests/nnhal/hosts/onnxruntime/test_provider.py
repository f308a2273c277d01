"""What the provider takes, and what it computes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node

import hal
from drivers import CpuDriver, load_model
from drivers.kit import generation
from hal.formats.onnx.reading import model_from_onnx
from hal.formats.onnx.writing import model_to_onnx
from tests.support.hosts import (
    ABS_SQRT_NEG,
    PROVIDER,
    X,
    assert_same_bits,
    declined,
    run,
    session_of,
    small_onnx,
)
from tests.support.onnx_runtime import assert_agrees, model_of, run_onnx

pytestmark = pytest.mark.filterwarnings("ignore:the application never reached")
ORACLE = hal.Runtime([CpuDriver()])


def with_free_rows(contents):
    model = onnx.load_from_string(contents)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return model.SerializeToString()


def without_cpu():
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return options


def test_the_device_computes_the_graph_under_the_providers_name(hosts):
    npu = hosts()

    session = session_of(small_onnx())

    assert onnxruntime.get_available_providers().count(PROVIDER) == 1
    assert session.get_providers() == [PROVIDER, "CPUExecutionProvider"]
    assert run(session, X)[0].tolist() == ABS_SQRT_NEG
    assert npu.summary().steps == {"npu": 1}
    assert npu.summary().plug_ins[0]["options"] == {"backend_type": "htp"}


def by_devices(options):
    onnxruntime.register_execution_provider_library(PROVIDER, "/opt/vendor/libqnn.so")
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
    assert [d.device.type for d in devices] == [onnxruntime.OrtHardwareDeviceType.NPU]
    options.add_provider_for_devices(devices, {})


def by_name(options):
    options.add_provider(PROVIDER, {})


def by_policy(options):
    options.set_provider_selection_policy(onnxruntime.OrtExecutionProviderDevicePolicy.PREFER_NPU)


@pytest.mark.parametrize("ask", [by_devices, by_name, by_policy])
def test_the_other_ways_of_asking_for_it(hosts, ask):
    npu, options = hosts(), onnxruntime.SessionOptions()
    ask(options)

    session = onnxruntime.InferenceSession(small_onnx(), options)

    assert run(session, X)[0].tolist() == ABS_SQRT_NEG
    assert npu.summary().steps == {"npu": 1}


def test_a_session_can_leave_the_provider_and_come_back(hosts):
    npu = hosts()
    session = session_of(small_onnx())

    for providers in (["CPUExecutionProvider"], onnxruntime.get_available_providers()):
        session.set_providers(providers)
        run(session, X)

    assert npu.summary().steps == {"npu": 1}


def test_a_path_through_a_declined_node_parts_the_groups(hosts):
    npu = hosts(supports={"except": ["SQRT"]})
    nodes = [
        make_node("Abs", ["x"], ["a"]),
        make_node("Sqrt", ["a"], ["b"]),
        make_node("Sub", ["b", "a"], ["y"]),
    ]

    (y,) = run(session_of(model_of(nodes, {"x": X})), X)

    assert y.tolist() == [[-2, 0, 0, -6]]
    assert npu.summary().steps == {"npu": 2}
    assert declined(npu) == {"Sqrt": "SQRT is not implemented"}


def convolution():
    x = np.arange(-9, 9, dtype=np.float32).reshape(1, 2, 3, 3)
    nodes = [make_node("Conv", ["x", "w"], ["c"]), make_node("Relu", ["c"], ["y"])]
    return model_of(nodes, {"x": x}, {"w": np.ones((2, 2, 2, 2), np.float32)}), x


@pytest.mark.parametrize(("operation", "left"), [("CONV_2D", set()), ("RELU", {"Conv"})])
def test_a_device_need_not_transpose_or_take_a_whole_fusion(hosts, operation, left):
    npu = hosts(supports={"operations": [operation]})
    contents, x = convolution()

    assert_same_bits(run(session_of(contents), x), run_onnx(contents, [x]))
    assert npu.summary().steps["npu"] == 1
    assert set(declined(npu)) == left


@pytest.fixture(scope="module")
def quantised():
    model = load_model("zoo:kws_int8").with_input_shapes()
    return model_to_onnx(model), hal.random_inputs(model)


def test_an_8_bit_device_takes_every_node_of_a_qdq_file(nnhal_hosts, quantised):
    dsp = nnhal_hosts("phone", providers={PROVIDER: "dsp"})
    contents, inputs = quantised

    session = onnxruntime.InferenceSession(contents, without_cpu(), [PROVIDER])

    assert_same_bits(run(session, *inputs), ORACLE.run(model_from_onnx(contents), *inputs).outputs)
    assert dsp.summary().steps == {"dsp": 1}


def test_a_declined_layer_keeps_its_quantisation_nodes(hosts, quantised):
    types = ["TENSOR_QUANT8_ASYMM_SIGNED"]
    npu = hosts(supports={"types": types, "except": ["DEPTHWISE_CONV_2D"]})
    contents, inputs = quantised

    (y,) = run(session_of(contents), *inputs)

    assert_agrees(y, run_onnx(contents, inputs)[0], steps=2)
    # Four depthwise layers part the other layers into five groups.
    assert npu.summary().steps["npu"] == 5
    (graph,) = npu.summary().graphs
    assert [d["nodes"] for d in graph["declined"] if d["operation"] == "Conv"] == [4]


def test_free_sizes_can_change_from_run_to_run(hosts):
    npu = hosts()
    session = session_of(with_free_rows(small_onnx()))

    for rows in (1, 3, 0, 2):
        assert run(session, np.repeat(X, rows, axis=0))[0].tolist() == ABS_SQRT_NEG * rows

    assert npu.summary().steps == {"npu": 4}


@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_device_for_fixed_shapes_needs_free_sizes_overridden(hosts, is_fixed):
    npu, options = hosts(supports={"dynamic_shapes": False}), onnxruntime.SessionOptions()
    if is_fixed:
        options.add_free_dimension_override_by_name("rows", 1)

    assert run(session_of(with_free_rows(small_onnx()), options), X)[0].tolist() == ABS_SQRT_NEG
    assert npu.summary().steps == {"npu": int(is_fixed)}


def test_the_branches_of_an_if_run_on_the_device(hosts):
    npu = hosts()

    def branch(op_type):
        result = onnx.helper.make_tensor_value_info("r", onnx.TensorProto.FLOAT, X.shape)
        return onnx.helper.make_graph([make_node(op_type, ["a", "k"], ["r"])], "b", [], [result])

    nodes = [
        make_node("Abs", ["x"], ["a"]),
        make_node("If", ["c"], ["y"], then_branch=branch("Add"), else_branch=branch("Mul")),
    ]
    contents = model_of(nodes, {"x": X, "c": np.array(True)}, {"k": np.float32([2])})
    session = session_of(contents)

    assert run(session, X, np.array(True))[-1].tolist() == [[6, 3, 2, 11]]
    assert run(session, X, np.array(False))[-1].tolist() == [[8, 2, 0, 18]]
    assert npu.summary().steps == {"npu": 4}


def test_strings_and_sequences_stay_with_the_host(hosts):
    npu = hosts()
    nodes = [
        make_node("Abs", ["x"], ["a"]),
        make_node("SplitToSequence", ["a"], ["s"], axis=1),
        make_node("SequenceAt", ["s", "last"], ["e"]),
        make_node("Cast", ["e"], ["y"], to=onnx.TensorProto.STRING),
    ]

    (y,) = run(session_of(model_of(nodes, {"x": X}, {"last": np.int64(3)})), X)

    assert y.tolist() == [["9"]]
    assert set(declined(npu)) == {"SplitToSequence", "SequenceAt", "Cast"}


def test_weights_in_external_data(hosts, tmp_path):
    npu, weights = hosts(), np.arange(4000, dtype=np.float32).reshape(4, 1000)
    contents = model_of([make_node("MatMul", ["x", "w"], ["y"])], {"x": X}, {"w": weights})
    onnx.save(onnx.load_from_string(contents), tmp_path / "m.onnx", save_as_external_data=True)

    assert_same_bits(run(session_of(tmp_path / "m.onnx"), X), [X @ weights])
    assert npu.summary().steps == {"npu": 1}


def test_threads_share_a_session(hosts):
    npu = hosts()
    session = session_of(small_onnx())

    def work(scale):
        return {run(session, X * scale**2)[0][0, 3] for _ in range(20)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [1, 2, 3, 4])) == [{-3}, {-6}, {-9}, {-12}]
    assert npu.summary().steps == {"npu": 80}


def files_of_single_operations():
    for declaration in generation.testable_operations():
        for number, flavour in enumerate(generation.flavours_of(declaration)[:3:2]):
            try:
                case = generation.single_case(declaration, flavour, number, seed=0)
                contents = model_to_onnx(case.model)
                inputs = [x for x in case.inputs if x is not None]
                expected = ORACLE.run(model_from_onnx(contents), *inputs).outputs
            except (generation.Unsuitable, hal.HalError):
                continue
            yield case.name, contents, inputs, expected


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_every_operation_gives_what_its_file_does(hosts):
    """The nodes come through the C API here, and from the file there."""
    npu, options = hosts(), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

    for name, contents, inputs, expected in files_of_single_operations():
        assert_same_bits(run(session_of(contents, options), *inputs), expected, name)

    assert set(declined(npu)) <= {"If", "Loop", "Scan"}
    assert npu.summary().steps["npu"] > 250
