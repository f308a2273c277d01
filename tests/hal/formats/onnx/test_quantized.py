"""Quantised ONNX files become quantised operations, and agree with ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from drivers import CpuDriver, load_driver, load_model, load_platform, zoo_names
from hal import InvalidModel, random_inputs, read_model
from hal.formats.onnx.reading import model_from_onnx
from hal.formats.onnx.writing import model_to_onnx
from tests.support.onnx_layers import assert_agrees_by_layer, assert_same_outputs, run_nnhal
from tests.support.onnx_runtime import model_of, run_onnx
from tests.support.shared import shared

INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))


class File:
    """Builds a file from expressions."""

    def __init__(self):
        self.nodes, self.inputs, self.constants = [], {}, {}
        self.rng = np.random.default_rng(0)

    def input(self, values):
        self.inputs[name := f"x{len(self.inputs)}"] = values
        return name

    def node(self, op_type, *inputs, outputs=1, **attributes):
        names = []
        for each in inputs:
            if not isinstance(each, str):
                self.constants[f"c{len(self.constants)}"] = each
            names.append(each if isinstance(each, str) else f"c{len(self.constants) - 1}")
        results = [f"y{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def integers(self, shape, dtype):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def real(self, shape, dtype=np.uint8, scale=0.02, zero_point=None):
        """A quantised input, dequantised."""
        x = self.input(self.integers(shape, dtype))
        return self.node("DequantizeLinear", x, *grid(dtype, scale, zero_point))

    def weights(self, shape, dtype=np.int8, axis=None, zero_point=0):
        scale = self.rng.uniform(1e-3, 2e-3, () if axis is None else shape[axis])
        parameters = scale.astype(np.float32), np.full(scale.shape, zero_point, dtype)
        return self.node("DequantizeLinear", self.integers(shape, dtype), *parameters, axis=axis)

    def result(self, y, dtype=np.uint8, scale=0.03, zero_point=None):
        return self.node("QuantizeLinear", y, *grid(dtype, scale, zero_point))

    @property
    def contents(self):
        return model_of(self.nodes, self.inputs, self.constants)

    def operations(self, steps=1):
        """Once it is seen to agree with ONNX Runtime. Layout changes are left out."""
        self.model = assert_same_outputs(self.contents, list(self.inputs.values()), steps=steps)
        names = [op.type.name for op in self.model.operations]
        return [name for name in names if not name.endswith(("TRANSPOSE", "RESHAPE"))]

    def runs_on_the_dsp(self):
        return all(load_driver("dsp").supported_operations(self.model))


def grid(dtype, scale, zero_point=None):
    usual = {"uint8": 120, "int8": -8, "int16": 0, "uint16": 30000}[np.dtype(dtype).name]
    scale /= 256 ** (np.dtype(dtype).itemsize - 1)
    return np.float32(scale), dtype(usual if zero_point is None else zero_point)


@pytest.fixture
def f():
    return File()


@pytest.mark.parametrize("activations", [np.uint8, np.int8])
@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize(("weights", "zero_point"), [(np.int8, 0), (np.uint8, 128)])
@pytest.mark.parametrize("groups", [1, 4])
def test_the_dsp_takes_a_convolution_of_any_bytes(
    f, activations, axis, weights, zero_point, groups
):
    x = f.real((1, 4, 7, 7), activations)
    filters = f.weights((4, 4 // groups, 3, 3), weights, axis, zero_point)
    bias = f.node("DequantizeLinear", np.int32([900, -4000, 0, 77]), np.float32(3e-5))
    f.result(f.node("Relu", f.node("Conv", x, filters, bias, group=groups)), activations)

    assert f.operations() == ["CONV_2D" if groups == 1 else "DEPTHWISE_CONV_2D"]
    assert f.runs_on_the_dsp()


@pytest.mark.parametrize(("axis", "operation"), [(None, "FULLY_CONNECTED"), (1, "CONV_2D")])
def test_the_dsp_takes_a_matrix_product_and_its_bias(f, axis, operation):
    product = f.node("MatMul", f.real((2, 3, 16)), f.weights((16, 5), axis=axis))
    f.result(f.node("Add", product, np.float32([0.5, -1, 0, 0.2, 1])))

    assert f.operations() == [operation]
    assert f.runs_on_the_dsp()


def test_float_weights_that_the_file_quantises_are_folded(f):
    parameters = np.float32([0.01, 0.02]), np.int8([0, 0])
    stored = f.node("QuantizeLinear", np.float32(f.rng.normal(size=(2, 3, 1))), *parameters, axis=0)
    filters = f.node("DequantizeLinear", stored, *parameters, axis=0)
    f.result(f.node("Conv", f.real((1, 3, 9)), filters))

    assert f.operations() == ["CONV_2D"]


@pytest.mark.parametrize(
    ("bounds", "after"), [((-9, 9), []), ((0, 6), []), ((-0.3, 0.4), ["MAXIMUM", "MINIMUM"])]
)
def test_a_clip_is_dropped_where_the_range_does_its_work(f, bounds, after):
    total = f.node("Add", f.real((8, 8)), f.real((8,), scale=0.01))
    f.result(f.node("Clip", total, *map(np.float32, bounds)))

    assert f.operations() == ["ADD", *after]
    assert f.runs_on_the_dsp()


@pytest.mark.parametrize(
    ("op_type", "attributes", "scale", "zero_point", "operations"),
    [
        ("Sigmoid", {}, 1 / 256, 0, ["LOGISTIC"]),
        ("Sigmoid", {}, 1 / 300, 0, ["litert.LOGISTIC"]),
        ("Softmax", {}, 1 / 256, 0, ["SOFTMAX"]),
        ("Softmax", {}, 1 / 900, 0, ["DEQUANTIZE", "SOFTMAX", "QUANTIZE"]),
        ("HardSwish", {}, 0.01, 40, ["HARD_SWISH"]),
        ("LeakyRelu", {"alpha": 0.1}, 0.01, 40, ["PRELU"]),
        ("Identity", {}, 0.01, 40, ["litert.QUANTIZE"]),
        ("GlobalAveragePool", {}, 0.02, 120, ["MEAN"]),
        ("GlobalAveragePool", {}, 0.004, 100, ["litert.MEAN"]),
        ("MaxPool", {"kernel_shape": [2, 2]}, 0.02, 120, ["MAX_POOL_2D"]),
        ("MaxPool", {"kernel_shape": [2, 2]}, 0.01, 9, ["MAX_POOL_2D", "litert.QUANTIZE"]),
        ("AveragePool", {"kernel_shape": [3, 3]}, 0.02, 120, ["AVERAGE_POOL_2D"]),
        ("AveragePool", {"kernel_shape": [3, 3]}, 0.004, 99, ["DEPTHWISE_CONV_2D"]),
        (
            "AveragePool",
            {"kernel_shape": [3, 3], "pads": [1] * 4},
            0.004,
            99,
            ["DEQUANTIZE", "AVERAGE_POOL_2D", "QUANTIZE"],
        ),
    ],
)
def test_an_output_of_any_scale(f, op_type, attributes, scale, zero_point, operations):
    f.result(f.node(op_type, f.real((1, 3, 6, 6)), **attributes), np.uint8, scale, zero_point)

    assert f.operations() == operations


def test_a_product_of_two_unsigned_tensors(f):
    f.result(f.node("MatMul", f.real((2, 4, 8)), f.real((2, 8, 3))), scale=0.1)

    assert "BATCH_MATMUL" in f.operations()
    assert all(op.output.is_quantized for op in f.model.operations)


def test_weights_with_a_zero_point_for_each_channel_are_computed_in_floats(f):
    parameters = np.float32([0.01, 0.02]), np.uint8([3, 250])
    filters = f.node("DequantizeLinear", f.integers((2, 3, 1, 1), np.uint8), *parameters, axis=0)
    f.result(f.node("Conv", f.real((1, 3, 4, 4)), filters), scale=0.1)

    assert f.operations() == ["DEQUANTIZE", "CONV_2D", "QUANTIZE"]


def test_a_bias_that_the_products_cannot_count_is_not_rounded(f):
    x, weights = f.real((4, 1), scale=1), f.node("DequantizeLinear", np.int8([[0]]), np.float32(1))
    f.result(f.node("Gemm", x, weights, np.float32([0.4])), scale=0.01)

    f.operations(steps=0)


@pytest.mark.parametrize(
    ("dtype", "zero_point"), [(np.int16, 0), (np.int16, 300), (np.uint16, 30000)]
)
def test_16_bit_activations(f, dtype, zero_point):
    features = f.node("Conv", f.real((1, 4, 6, 6), dtype), f.weights((3, 4, 3, 3), axis=0))
    f.result(features, dtype, zero_point=zero_point)

    assert (f.operations() == ["litert.CONV_2D"]) == (zero_point == 0)


def test_ties_go_to_the_even_step(f):
    f.result(f.input(np.float32([0.5, 1.5, 2.5, -0.5, -1.5])), np.int8, 1, 0)

    model, (steps,) = run_nnhal(f.contents, f.inputs.values())

    assert [op.type.name for op in model.operations] == ["QUANTIZE"]
    assert steps.tolist() == [0, 2, 2, 0, -2]


def test_integers_that_are_also_read_as_they_are(f):
    x = f.input(f.integers((2, 4), np.uint8))
    for scale in (0.1, 0.3):
        f.node("DequantizeLinear", x, *grid(np.uint8, scale))
    f.node("Add", x, np.uint8(200))
    f.node("Cast", f.result(f.node("Cast", x, to=TensorProto.FLOAT), scale=3), to=TensorProto.INT32)

    f.operations(steps=0)


def test_the_operator_form_stays_quantised_through_operations_on_bytes(f):
    first, second = grid(np.uint8, 0.02), grid(np.uint8, 0.05, 90)
    # With all eight bits, ONNX Runtime's sums saturate on some processors.
    weights = (
        f.integers((4, 3, 3, 3), np.int8) >> 1,
        np.float32([1, 2, 1, 3]) / 900,
        np.int8([0] * 4),
    )
    x = f.input(f.integers((1, 3, 8, 8), np.uint8))
    x = f.node("QLinearConv", x, *first, *weights, *second, np.int32([5, -900, 3000, 0]))
    x = f.node("Pad", f.node("MaxPool", x, kernel_shape=[2, 2]), [0, 0, 1, 1] * 2, second[1])
    x = f.node("Resize", x, "", np.float32([1, 1, 2, 2]))
    x = f.node("QLinearAdd", x, *second, x, *second, *first, domain="com.microsoft")
    f.node("Flatten", f.node("Concat", x, x, axis=1))

    assert f.operations() == [
        *("CONV_2D", "MAX_POOL_2D", "PAD", "RESIZE_NEAREST_NEIGHBOR", "ADD", "CONCATENATION")
    ]
    assert f.runs_on_the_dsp()


@pytest.mark.parametrize(("dtype", "zero_point"), [(INT4, None), (UINT4, 5), (np.int8, 3)])
def test_weights_in_blocks_stay_quantised(f, dtype, zero_point):
    stored = f.rng.integers(0, 8, (40, 6)).astype(dtype)
    parameters = [np.float32(f.rng.normal(size=(3, 6)))]
    if zero_point is not None:
        parameters.append(np.full((3, 6), zero_point).astype(dtype))
    weights = f.node("DequantizeLinear", stored, *parameters, axis=0, block_size=16)
    f.node("MatMul", f.input(np.float32(f.rng.normal(size=(2, 40)))), weights)

    assert f.operations() == ["litert.FULLY_CONNECTED"]
    weights = f.model.operations[0].args.weights
    assert (weights.blocks.shape, weights.bits) == ((1, 16), 0 if dtype is np.int8 else 4)


def test_a_quantised_table_is_not_dequantised_whole(f):
    f.node("Gather", f.weights((50, 8), axis=0), f.input(np.int64([[3, -1, 7]])))

    assert f.operations()[-1] == "litert.EMBEDDING_LOOKUP"


@pytest.mark.parametrize(
    ("op_type", "dtype", "channels", "zero_point"),
    [
        ("MatMulInteger", np.int8, (), 0),
        ("MatMulInteger", np.int8, (4,), 0),
        ("MatMulInteger", np.uint8, (4,), 117),
        ("ConvInteger", np.uint8, (), 131),
    ],
)
def test_dynamic_quantisation_is_one_layer(f, op_type, dtype, channels, zero_point):
    x = f.input(np.float32(f.rng.normal(size=(2, 4, 5, 6)) * [1, 9, 1, 1, 3, 1]))
    steps, scale, offset = f.node("DynamicQuantizeLinear", x, outputs=3)
    weights = f.integers((6, 4) if op_type == "MatMulInteger" else (3, 4, 3, 3), dtype)
    sums = f.node(op_type, steps, weights, offset, np.full(channels, zero_point, dtype))
    scales = f.node("Mul", scale, np.float32(f.rng.uniform(0.01, 0.02, channels)))
    f.node("Mul", f.node("Cast", sums, to=TensorProto.FLOAT), scales)

    assert f.operations() in (["litert.FULLY_CONNECTED"], ["litert.CONV_2D"])
    (written,) = run_onnx(model_to_onnx(f.model), f.inputs.values())
    np.testing.assert_allclose(written, run_onnx(f.contents, f.inputs.values())[0], atol=1e-3)


def test_sums_of_integers_past_the_precision_of_floats_are_exact(f):
    x, y = (f.rng.integers(200, 256, shape, np.uint8) for shape in ((2, 3001), (3001, 2)))
    f.node("MatMulInteger", f.input(x), f.input(y))

    _, (sums,) = run_nnhal(f.contents, [x, y])

    assert sums.tolist() == (x.astype(np.int64) @ y).tolist()


def test_scales_that_do_not_fit_are_refused(f):
    f.node("DequantizeLinear", f.input(f.integers((2, 3), np.int8)), np.float32([1, 2]))

    with pytest.raises(InvalidModel, match=r"scales of shape \[1, 2\] do not fit \[2, 3\]"):
        model_from_onnx(f.contents)


def test_absent_quantised_weights_are_planned_as_present_ones(f, tmp_path):
    f.result(f.node("Conv", f.real((1, 8, 4, 4)), f.weights((300, 8, 1, 1), axis=0)))
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(f.contents), path, save_as_external_data=True, location="gone")
    (tmp_path / "gone").unlink()

    model = read_model(path)

    assert all(load_driver("dsp").supported_operations(model))
    with pytest.raises(InvalidModel, match="gone"):
        CpuDriver().prepare(model)


def assert_reads_back(original):
    original = original.with_input_shapes()
    proto = onnx.load_from_string(model_to_onnx(original))
    runtime = load_platform("phone")

    network, written = original, proto
    if "DETECTION_POSTPROCESS" in original.operations[-1].type.name:
        # ONNX has no such operator, and devices may take some of the arithmetic that spells it.
        network = original.extract(range(len(original.operations) - 1)).model
        written = model_to_onnx(network)

    before, after = runtime.plan(network), runtime.plan(model_from_onnx(written))

    assert [step.device for step in after.steps] == [step.device for step in before.steps]
    assert after.latency_ns == pytest.approx(before.latency_ns, rel=0.05)
    assert_agrees_by_layer(proto, random_inputs(original, 0))


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if "kws" in n else pytest.mark.slow) for n in zoo_names()]
)
def test_the_zoo_reads_back_and_plans_as_before(name):
    assert_reads_back(load_model(f"zoo:{name}"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "anomaly_autoencoder_int8",
        "deeplabv3_mnv2_dm05_uint8",
        "mobilenet_v2_1.0_224_int8",
        "resnet8_cifar10_int8",
        "ssd_mobilenet_v3_int8",
    ],
)
def test_shared_models_read_back_and_plan_as_before(name):
    assert_reads_back(read_model(shared(f"models/{name}.tflite")))


@pytest.mark.slow
def test_activations_that_a_tflite_file_left_apart_come_back_fused():
    original = read_model(shared("models/blazeface_short_fp16w.tflite"))
    contents, phone = model_to_onnx(original), load_platform("phone")

    model = assert_same_outputs(contents, random_inputs(original, 0))

    kept = [op.type.name for op in original.operations if op.type.name != "RELU"]
    assert sorted(op.type.name for op in model.operations) == sorted(kept)
    assert [[step.device for step in phone.plan(m).steps] for m in (original, model)] == [
        ["gpu"]
    ] * 2
