"""Whole models as ONNX files."""

from collections import Counter
from dataclasses import replace

import numpy as np
import onnx
import pytest

from drivers import CpuDriver, load_model, zoo_names
from hal import (
    Blocks,
    ExecuteOptions,
    InvalidModel,
    ModelBuilder,
    Operand,
    OperandType,
    random_inputs,
    read_model,
    write_model,
)
from hal.formats.onnx.writing import model_to_onnx, packing
from tests.support.onnx_runtime import assert_agrees, run_onnx
from tests.support.shared import SHARED, shared

REFUSED = {
    "kws_dscnn_int16x8": "SOFTMAX.*in 16 bits",
    "lstm_mnist_f32": "keeps no state",
    "lstm_mnist_int8": "keeps no state",
}


def oracle(model, inputs):
    return CpuDriver().prepare(model).execute(inputs)


def assert_agrees_whole(model, inputs, contents=None):
    actual = run_onnx(contents or model_to_onnx(model), inputs, optimized=True)
    for ours, theirs in zip(oracle(model, inputs), actual, strict=True):
        assert_agrees(theirs, ours)


def assert_agrees_by_layer(model):
    """Rounding adds up along a quantised network, so each layer gets the oracle's inputs."""
    onnx.checker.check_model(model_to_onnx(model), full_check=True)
    model = model.with_input_shapes()
    inputs = random_inputs(model, 0)
    if not any(operand.is_quantized for operand in model.operands):
        return assert_agrees_whole(model, inputs)
    values = dict(zip(model.inputs, inputs, strict=True))

    def record(op, elapsed_ns, results):
        values.update(zip(op.outputs, results, strict=True))

    CpuDriver().prepare(model).execute_with(inputs, ExecuteOptions(observer=record))
    for op in model.operations:
        layer = model.extract([op.index])
        actual = run_onnx(model_to_onnx(layer.model), [values[x] for x in layer.inputs])
        for operand, theirs in zip(layer.outputs, actual, strict=True):
            assert_agrees(theirs, values[operand], steps=int(operand.is_quantized), what=str(op))
    return None


def node_types(model):
    return Counter(n.op_type for n in onnx.load_from_string(model_to_onnx(model)).graph.node)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if "kws" in n else pytest.mark.slow) for n in zoo_names()],
)
def test_the_zoo(name):
    assert_agrees_by_layer(load_model(f"zoo:{name}"))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in SHARED.glob("models/*.tflite")))
def test_the_shared_models(name, tmp_path):
    model = read_model(shared(f"models/{name}.tflite"))
    if name not in REFUSED:
        return assert_agrees_by_layer(model)
    with pytest.raises(InvalidModel, match=REFUSED[name]):
        write_model(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    return None


def test_state_can_be_written_as_inputs_and_outputs():
    model = replace(read_model(shared("models/lstm_mnist_f32.tflite")), state=())

    assert_agrees_whole(model, random_inputs(model, 0))


def test_an_image_is_turned_channels_first_only_once():
    assert node_types(load_model("zoo:kws"))["Transpose"] == 1


def test_a_quantised_layer_is_dequantise_compute_quantise():
    b = ModelBuilder()
    x = b.input((1, 2), OperandType.TENSOR_QUANT8_ASYMM, scale=0.5, zero_point=128)
    weights = b.constant([[130, 124]], x.type, scale=0.25, zero_point=128)
    model = b.build(b.fully_connected(x, weights, b.bias([8], x, weights), out_scale=0.125))

    assert node_types(model) == {"DequantizeLinear": 3, "Gemm": 1, "QuantizeLinear": 1}
    # 4 * 0.5 + 1 * -1 + 1 is 2, which is 16 steps.
    assert run_onnx(model_to_onnx(model), [np.uint8([[136, 130]])])[0].tolist() == [[16]]


def test_inputs_and_outputs_keep_their_names_and_unknown_sizes(tmp_path):
    b = ModelBuilder()
    image, other = b.input((None, None, None, 2), name="image"), b.input((1,))
    features = b.conv_2d(image, np.ones((3, 3, 3, 2)), np.zeros(3), stride=2)
    named = Operand(OperandType.TENSOR_FLOAT32, name="image")
    model = b.build(b.add(features, other, outputs=[named]), features)

    write_model(model, tmp_path / "model.onnx")

    graph = onnx.load(tmp_path / "model.onnx").graph
    assert [each.name for each in graph.input] == ["image", "input_1"]
    assert [each.name for each in graph.output] == ["image_1", "output_1"]
    inputs = [np.arange(140, dtype=np.float32).reshape(2, 5, 7, 2), np.float32([3])]
    assert_agrees_whole(model, inputs, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    "type", [OperandType.TENSOR_FLOAT32, OperandType.TENSOR_QUANT8_ASYMM_SIGNED]
)
@pytest.mark.parametrize("size", [(1, 1), (2, 1), (2, 3)])
def test_a_stride_beyond_its_window_suits_every_size_of_image(type, size):
    b = ModelBuilder()
    scale = {} if type is OperandType.TENSOR_FLOAT32 else {"scale": 1}
    x = b.input((1, None, None, 1), type, **scale)
    ones = b.constant(np.ones((1, *size, 1)), type, **scale)
    bias, out = (b.bias([0], x, ones), {"out_scale": 5}) if scale else (np.zeros(1), {})
    where = {"padding": "SAME", "stride": (5, 4)}
    model = b.build(
        b.max_pool_2d(x, size=size, **where),
        b.average_pool_2d(x, size=size, **where),
        b.conv_2d(x, ones, bias, **where, **out),
    )
    contents = model_to_onnx(model)
    for side in range(5, 11):
        image = np.arange(side * side).reshape(1, side, side, 1).astype(x.dtype)
        actual = run_onnx(contents, [image], optimized=True)
        for ours, theirs in zip(oracle(model, [image]), actual, strict=True):
            np.testing.assert_allclose(theirs, ours, atol=1 if scale else 1e-5)


def test_a_long_sum_of_16_bit_values_is_within_a_step():
    b = ModelBuilder()
    x = b.input((200_000, 2), OperandType.TENSOR_QUANT16_SYMM, scale=0.001)
    model = b.build(b.litert_reduce_sum(x, [0], False, out_scale=200))
    (sums,) = run_onnx(model_to_onnx(model), [np.full(x.shape, 30_001, np.int16)])
    assert sums.tolist() == [30_001] * 2


def test_what_needs_its_sizes_says_so():
    b = ModelBuilder()
    model = b.build(b.resize_nearest_neighbor(b.input((1, None, 4, 1)), (6, 6)))

    with pytest.raises(InvalidModel, match=r"operation 0 .* sizes") as refusal:
        model_to_onnx(model)
    assert "with_input_shapes" in refusal.value.hint


@pytest.mark.parametrize("weight_only", [True, False])
@pytest.mark.parametrize("zero_point", [0, 3, 0.5])
def test_weights_in_4_bit_blocks(weight_only, zero_point):
    rng = np.random.default_rng(0)
    blocks = Blocks(
        (1, 16), rng.normal(size=(5, 3)), np.full((5, 3), zero_point), weight_only=weight_only
    )
    values = rng.integers(-8, 8, (5, 40))
    weights = Operand(OperandType.TENSOR_QUANT_BLOCKS, value=values, bits=4, blocks=blocks)
    b = ModelBuilder()
    model = b.build(b.litert_fully_connected(b.input((3, 40)), weights, None))

    stored = onnx.load_from_string(model_to_onnx(model)).graph.initializer
    assert any(each.data_type == onnx.TensorProto.INT4 for each in stored)
    inputs = random_inputs(model, 0)
    assert_agrees(run_onnx(model_to_onnx(model), inputs)[0], oracle(model, inputs)[0])


def test_weights_past_the_limit_go_to_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MAX_MODEL_FILE_BYTES", 0)
    model = load_model("zoo:kws")

    write_model(model, tmp_path / "kws.onnx")

    assert (tmp_path / "kws.onnx").stat().st_size < (tmp_path / "kws.onnx.data").stat().st_size
    assert_agrees_whole(model, random_inputs(model, 0), tmp_path / "kws.onnx")
