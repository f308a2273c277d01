from dataclasses import replace

import numpy as np
import pytest

from drivers import CpuDriver, load_model
from drivers.kit import Share, compare
from drivers.kit.cases.files import read_cases
from drivers.kit.comparison.agreement import Agreement
from hal import Arithmetic, ModelBuilder, write_model
from tests.support.planted_drivers import BadConvAddFusion
from tests.support.shared import shared

ONE_BAD_LAYER = ("tests.support.planted_drivers:WrongInOneLayer", "--in-process")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_bug_in_one_layer_of_mobilenet_v2_is_found_and_saved(cli):
    model = shared("models/mobilenet_v2_1.0_224_int8.tflite")

    result = cli("compare", model, *ONE_BAD_LAYER, "--json")

    wrong = [layer["operations"] for layer in result.json["layers"] if layer["verdict"] != "passed"]
    assert (result.status, wrong, result.json["taken"]) == (1, [[23]], 68)
    assert "operation 23 (DEPTHWISE_CONV_2D)" in result.json["problems"][0]
    [case] = read_cases(result.json["case_file"])
    assert len(case.model.operations) == 1
    assert cli("conform", *ONE_BAD_LAYER, "--cases", result.json["case_file"]).status == 1
    assert cli("conform", "cpu", "--cases", result.json["case_file"]).status == 0


@pytest.mark.parametrize(
    "name",
    ["mobilenet_v1_0.25_128_uint8", "kws_dscnn_int8", "lstm_mnist_f32", "kws_dscnn_dynrange"],
)
def test_a_driver_with_other_rounding_passes_on_a_real_model(name):
    model = replace(load_model(shared(f"models/{name}.tflite")), relaxed=True)
    driver = CpuDriver(arithmetic=Arithmetic.XNNPACK, float16=True)

    comparison = compare(model, driver)

    assert comparison.problems == []
    assert len(comparison.taken) == len(model.operations)


def residual_model():
    b = ModelBuilder("residual")
    x = b.input([1, 4, 4, 2])
    weights = np.random.default_rng(0).uniform(-1, 1, (2, 3, 3, 2))
    return b.build(b.tanh(b.add(b.conv_2d(b.neg(x), weights, [0.0, 0.0], activation="relu"), x)))


def test_a_fusion_bug_is_traced_to_its_pair_of_layers():
    model = residual_model()

    comparison = compare(model, BadConvAddFusion())

    assert not any(layer.failed for layer in comparison.layers)
    assert comparison.first_failure.operations == (1, 2)
    assert comparison.partitions[0].failed


def test_the_table_shows_what_the_driver_took_and_the_agreement(cli):
    result = cli("compare", "zoo:kws_int8", "dsp", "--samples", 2)

    assert result.status == 0
    assert "top-1 agrees on 2 of 2" in result.stdout
    assert result.stdout.endswith("PASS\n")


def test_taking_none_of_the_model_is_a_failure(cli):
    result = cli("compare", "zoo:kws_int8", "gpu")

    assert result.status == 1
    assert "why unsupported" in result.stdout
    assert result.stdout.endswith("FAIL: the driver takes none of the model's operations\n")


def test_inputs_come_from_a_folder(cli, tmp_path):
    b = ModelBuilder()
    write_model(b.build(b.sub(b.input([None, 3]), b.input([3]))), "sub.json")
    for execution, rows in (("first", 1), ("second", 2)):
        (tmp_path / "data" / execution).mkdir(parents=True)
        np.save(tmp_path / "data" / execution / "input_9.npy", np.ones((rows, 3), np.float32))
        np.save(tmp_path / "data" / execution / "input_10.npy", np.arange(3, dtype=np.float32))

    report = cli("compare", "sub.json", "cpu", "--inputs", "data", "--json").json
    (tmp_path / "data/first/input_9.npy").unlink()
    incomplete = cli("compare", "sub.json", "cpu", "--inputs", "data")

    assert report["executions"] == 2
    assert report["outputs"] == [{"max_error": 0, "top_1": {"agreed": 3, "total": 3}}]
    assert incomplete.status == 2
    assert "input_10.npy: the model takes 2 inputs, not 1" in incomplete.stderr


def test_boxes_match_by_class_and_overlap_in_any_order():
    b = ModelBuilder()
    settings = (3, 1, 1, 2, 0.1, 0.5, 1.0, 1.0, 1.0, 1.0)
    outputs = b.litert_detection_postprocess(
        b.input([1, 3, 4]), b.input([1, 3, 2]), np.ones((3, 4)), *settings
    )
    agreement = Agreement(b.build(*outputs))

    def found(boxes, classes):
        tensors = (np.array([boxes]), np.array([classes]), np.ones((1, 3)), np.array([3.0]))
        return {output.index: tensor for output, tensor in zip(outputs, tensors, strict=True)}

    # The first moves a little, the second changes its class, and the third keeps a third.
    agreement.add(
        found([[0, 0, 2, 2], [3, 3, 4, 4], [6, 6, 8, 8]], [0, 0, 1]),
        found([[6, 7, 8, 9], [3, 3, 4, 4], [0, 0, 2, 2.5]], [1, 1, 0]),
    )

    assert agreement.boxes == Share(agreed=1, total=3)
