"""Published models against LiteRT's reference kernels, at every layer."""

import functools

import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from hal.driver import ExecuteOptions
from hal.formats.model_files import read_model, write_model
from tests.support.litert import assert_same, invoke, litert_interpreter, random_values
from tests.support.shared import shared

QUANTIZED, FLOAT, DYNAMIC_RANGE = 1e-5, 5e-5, 1e-3

# Integers must be equal. These are for float tensors, as a share of their largest value.
TOLERANCES = {
    "anomaly_autoencoder_int8": QUANTIZED,
    "blazeface_short_fp16w": FLOAT,
    "conformer_f32": FLOAT,
    "deeplabv3_mnv2_dm05_uint8": QUANTIZED,
    "kws_dscnn_dynrange": DYNAMIC_RANGE,
    "kws_dscnn_int16x8": QUANTIZED,
    "kws_dscnn_int8": QUANTIZED,
    "lstm_mnist_f32": FLOAT,
    "lstm_mnist_int8": QUANTIZED,
    "mobilenet_v1_0.25_128_uint8": QUANTIZED,
    "mobilenet_v1_0.25_224_f32": FLOAT,
    "mobilenet_v2_1.0_224_int8": QUANTIZED,
    "mobilenet_v2_1.0_224_uint8": QUANTIZED,
    "movenet_lightning_int8": QUANTIZED,
    "resnet8_cifar10_int8": QUANTIZED,
    "ssd_mobilenet_v1_coco_uint8": QUANTIZED,
    "ssd_mobilenet_v3_int8": QUANTIZED,
}
# Its scales overflow LiteRT's arithmetic, so LiteRT's own kernels disagree on it.
TRAFFIC = "traffic_detector_uint8"


def path_of(name):
    return shared(f"models/{name}.tflite")


@functools.cache
def model_of(name):
    return read_model(path_of(name))


def random_input(operand):
    return random_values(np.random.default_rng(operand.index), operand.nominal_shape, operand.dtype)


def smooth_input(operand):
    """Slow waves along every axis, which is nearer to an image or a sound than noise is."""
    axes = np.indices(operand.nominal_shape, sparse=True)
    wave = sum(np.sin(0.07 * (axis + 1) * steps + axis) for axis, steps in enumerate(axes))
    wave = wave / len(axes)
    if operand.dtype.kind == "b":
        return wave > np.median(wave)
    if operand.dtype.kind == "f":
        return wave.astype(operand.dtype)
    bounds = np.iinfo(operand.dtype)
    return np.interp(wave, (-1, 1), (bounds.min, bounds.max)).astype(operand.dtype)


@pytest.mark.parametrize("name", TOLERANCES)
def test_every_layer_agrees_with_litert(name):
    model = model_of(name)
    prepared = CpuDriver().prepare(model)
    interpreter = litert_interpreter(path_of(name).read_bytes(), keep_tensors=True)
    # Where an operator became several operations, the last one gives its result.
    last_operations = {op.source.position: op for op in model.operations}
    compared = []

    def compare(op, _, results):
        if last_operations[op.source.position] is op:
            indices = interpreter._get_op_details(op.source.position)["outputs"]
            for index, result in zip(indices, results, strict=False):
                expected = interpreter.get_tensor(index)
                assert_same(result, expected, tolerance=TOLERANCES[name], what=str(op))
            compared.append(op)

    state = model.state
    for make_input in (random_input, smooth_input):
        inputs = [make_input(operand) for operand in model.inputs]
        invoke(interpreter, inputs)
        results = prepared.execute_with([*inputs, *state], ExecuteOptions(observer=compare))
        state = results[len(model.outputs) :]

    assert len(compared) == 2 * len(last_operations)


def test_traffic_detector_runs_and_gives_litert_s_shapes():
    model = model_of(TRAFFIC)
    inputs = [smooth_input(operand) for operand in model.inputs]

    outputs = CpuDriver().prepare(model).execute(inputs)

    expected = invoke(litert_interpreter(path_of(TRAFFIC).read_bytes(), "optimized"), inputs)
    assert [(o.dtype, o.shape) for o in outputs] == [(e.dtype, e.shape) for e in expected]


@pytest.mark.parametrize("name", [*TOLERANCES, TRAFFIC])
def test_a_trip_through_json_computes_the_same_bits(name, tmp_path):
    model = model_of(name)
    write_model(model, tmp_path / "model.json")
    inputs = [*(random_input(operand) for operand in model.inputs), *model.state]

    before = CpuDriver().prepare(model).execute(inputs)
    after = CpuDriver().prepare(read_model(tmp_path / "model.json")).execute(inputs)

    assert [array.tobytes() for array in after] == [array.tobytes() for array in before]


@pytest.mark.parametrize("name", ["kws_dscnn_int8", "resnet8_cifar10_int8", "kws_dscnn_int16x8"])
def test_a_dynamic_batch_can_be_larger_than_the_file_s(name):
    (operand,) = model_of(name).inputs
    batch = random_values(np.random.default_rng(0), (3, *operand.shape[1:]), operand.dtype)

    (actual,) = CpuDriver().prepare(model_of(name)).execute([batch])

    (expected,) = invoke(litert_interpreter(path_of(name).read_bytes()), [batch])
    assert_same(actual, expected)


@pytest.mark.parametrize(
    "name",
    [
        "blazeface_short_fp16w",
        "kws_dscnn_int8",
        "lstm_mnist_f32",
        "mobilenet_v1_0.25_224_f32",
        "mobilenet_v2_1.0_224_uint8",
    ],
)
def test_ordinary_models_become_plain_nnapi(name):
    assert {op.kind for op in model_of(name).operations} == {"nnapi"}
