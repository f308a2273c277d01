"""Files that break ONNX's rules, to which runtimes would give different meanings or none."""

import numpy as np
import pytest
from onnx import AttributeProto

from hal import InvalidModel
from hal.formats.onnx.reading import model_from_onnx
from tests.support.onnx_files import floats, model_of, node, proto_of

CONSTANTS = {
    "w": floats(1, 2, 2),
    "lengths": np.int64([1, 2]),
    "sizes": np.int64([2, 2, 4]),
    "huge": np.int64([10**7, 2, 2]),
    "roi": np.float32([0, 0, np.nan, 1, 1, 1]),
}
CROPPING = {"coordinate_transformation_mode": "tf_crop_and_resize"}


@pytest.mark.parametrize(
    ("malformed", "message"),
    [
        (node("ReduceMax", "x", keepdims=2), "`keepdims` must be 0 or 1"),
        (node("MaxPool", "x", kernel_shape=[1], ceil_mode=-1), "`ceil_mode` must be 0 or 1"),
        (node("RNN", "x w w", hidden_size=2, clip=-1.0), "`clip` must be positive"),
        (node("ReverseSequence", "x lengths", time_axis=-1), "must be 0, and the other 1"),
        (node("Resize", "x _ _ sizes", mode="cubic", cubic_coeff_a=np.inf), "cannot be inf"),
        (node("Resize", "x _ _ huge", mode="linear"), "cannot resize an axis to 10,000,000"),
        (node("Resize", "x roi _ sizes", **CROPPING), "its region is not finite"),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_a_setting_outside_its_range_is_refused(malformed, message):
    with pytest.raises(InvalidModel, match=message):
        model_of([malformed], {"x": [2, 2, 2]}, constants=CONSTANTS)


def test_a_value_in_the_field_of_another_type_is_not_read_as_zero():
    leaky = node("LeakyRelu", "x")
    leaky.attribute.add(name="alpha", type=AttributeProto.FLOAT, i=1)

    with pytest.raises(InvalidModel, match="`alpha` holds another type than it states"):
        model_of([leaky], {"x": [2]})


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (np.int32([[1], [2]]), "declared as int32, but its initializer is float"),
        ([1, 2], r"declared as \[1, 2\], but its initializer is \[2, 1\]"),
        ([2], r"declared as \[2\], but"),
    ],
)
def test_an_initializer_must_fit_the_input_of_its_name(declared, message):
    def with_input(like):
        return proto_of([node("Add", "x w")], {"x": [2], "w": like}, constants={"w": floats(2, 1)})

    assert model_from_onnx(with_input(["rows", 1])).outputs[0].shape == (2, 2)
    with pytest.raises(InvalidModel, match=message):
        model_from_onnx(with_input(declared))
