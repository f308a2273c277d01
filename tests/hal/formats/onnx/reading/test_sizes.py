"""Sizes that a file leaves open."""

import numpy as np
import onnx
import pytest

import hal
from drivers import CpuDriver
from hal.formats.onnx.reading import model_from_onnx
from tests.support.onnx_files import computed, floats, model_of, node, operation_names, proto_of

# As an exporter writes `x.reshape(batch, sequence, 2, -1)`.
HEADS = proto_of(
    [
        node("Shape", "x", "leading", end=2),
        node("Concat", "leading heads", "shape", axis=0),
        node("Reshape", "x shape"),
    ],
    {"x": ["batch", "sequence", 6]},
    constants={"heads": [2, -1]},
)


@pytest.fixture
def path(tmp_path):
    onnx.save(HEADS, tmp_path / "heads.onnx")
    return tmp_path / "heads.onnx"


def test_inputs_keep_the_names_of_their_sizes(path):
    (x,) = hal.read_model(path).inputs

    assert (x.name, x.shape, x.size_names) == ("x", (None, None, 6), ("batch", "sequence", None))


@pytest.mark.parametrize(
    "sized",
    [
        lambda path: hal.read_model(path, dims={"batch": 3, "sequence": 5}),
        lambda path: hal.read_model(path, shapes={"x": "3x5x6"}),
        lambda path: hal.read_model(path).with_input_shapes([(3, 5, 6)]),
        lambda path: hal.read_model(path, dims={"batch": 3}).with_input_shapes([(3, 5, 6)]),
    ],
)
def test_shape_arithmetic_is_folded_whenever_the_sizes_arrive(path, sized):
    model = sized(path)

    assert operation_names(model) == ["RESHAPE"]
    assert model.outputs[0].shape == (3, 5, 2, 3)


def test_run_folds_for_the_arrays_that_it_is_given(path):
    x = floats(3, 5, 6)

    result = hal.Runtime([CpuDriver()]).run(hal.read_model(path), x)

    assert [len(step.operations) for step in result.steps] == [1]
    np.testing.assert_array_equal(result.outputs[0], x.reshape(3, 5, 2, 3))


def test_one_compilation_takes_any_sizes_even_from_json(path):
    hal.write_model(hal.read_model(path), path.with_suffix(".json"))
    compilation = hal.Runtime([CpuDriver()]).compile(hal.read_model(path.with_suffix(".json")))

    for x in (floats(3, 5, 6), floats(1, 2, 6)):
        expected = x.reshape(*x.shape[:2], 2, 3)
        np.testing.assert_array_equal(compilation.execute(x).outputs[0], expected)


def test_a_size_that_the_data_decides_serves_later_nodes():
    nodes = [
        node("NonZero", "x", "places"),
        node("Shape", "places", "shape"),
        node("Gather", "shape one", "count"),
        node("Range", "zero count one"),
    ]
    model = model_of(nodes, {"x": [4]}, constants={"zero": 0, "one": 1})

    assert computed(model, np.float32([3, 0, 1, 2]))[0].tolist() == [0, 1, 2]
    assert computed(model, np.float32([0, 0, 0, 0]))[0].tolist() == []


def test_sizes_that_do_not_fit_are_named_with_the_node():
    conv = node("Conv", "x w", name="stem")
    model = model_of([conv], {"x": [1, 1, "h", "w"]}, constants={"w": floats(1, 1, 3, 3)})

    with pytest.raises(hal.InvalidModel, match=r"`x` as \[1, 1, 2, 2\].*Conv `stem` at 0"):
        model.with_input_shapes([(1, 1, 2, 2)])


def test_minus_one_and_a_missing_shape_are_unknown():
    proto = proto_of([node("Add", "x z")], {"x": [-1, 2], "z": [2]})
    proto.graph.input[1].type.tensor_type.ClearField("shape")
    model = model_from_onnx(proto)

    assert [operand.shape for operand in model.inputs] == [(None, 2), None]
    assert computed(model, np.float32([[1, 2]]), np.float32([10]))[0].tolist() == [[11, 12]]
