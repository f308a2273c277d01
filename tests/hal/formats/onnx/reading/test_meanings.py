"""Where ONNX means something else than the NNAPI or LiteRT operation of the same name."""

import numpy as np
import pytest

from hal import BadInput, HalWarning, InvalidModel
from tests.support.onnx_files import assert_agrees, computed, floats, model_of, node, proto_of

INF = np.inf


@pytest.fixture(params=["inputs", "constants"])
def result(request):
    """Computes one node, by its kernel or by folding."""

    def compute(op_type, *arrays, outputs="y", opset=20, **attributes):
        named = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
        nodes = [node(op_type, " ".join(named), outputs, **attributes)]
        inputs, constants = ({}, named) if request.param == "constants" else (named, {})
        model = model_of(nodes, inputs, outputs, constants, opset)
        return [output.tolist() for output in computed(model, *inputs.values())]

    return compute


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_quotients_round_toward_zero(result, dtype):
    x, y = np.array([[-7, 7, -7], [2, -2, -2]], dtype)

    assert result("Div", x, y) == [[-3, -3, 3]]
    assert result("Mod", x, y) == [[1, -1, -1]]
    assert result("Mod", x, y, fmod=1) == [[-1, 1, -1]]


def test_wide_numbers_keep_every_bit(result):
    assert result("Add", np.uint64([2**63 + 1]), np.uint64([2])) == [[2**63 + 3]]
    assert result("Exp", np.float64([1])) == [[np.e]]


def test_negative_indices_count_from_the_end(result):
    assert result("Gather", np.float32([10, 20, 30]), [-1, -3, 1]) == [[30, 10, 20]]


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_is_an_error(result, index):
    with pytest.raises(BadInput, match=r"out of range|must be from 0 to 2"):
        result("Gather", np.float32([10, 20, 30]), [index])


def test_of_equal_elements_the_first_ranks_first(result):
    x = np.float32([1, 5, 1, 5])

    assert result("TopK", x, [3], outputs="y i") == [[5, 5, 1], [1, 3, 0]]
    assert result("TopK", x, [3], outputs="y i", largest=0) == [[1, 1, 5], [0, 2, 1]]
    assert result("ArgMax", x, keepdims=0, select_last_index=1) == [3]


def test_a_full_reduction_is_a_scalar(result):
    assert result("ReduceSum", np.float32([[1, 2], [3, 4]]), keepdims=0) == [10]


def test_the_largest_of_nothing_is_minus_infinity(result):
    assert result("ReduceMax", np.zeros((2, 0), np.float32), [1], keepdims=0) == [[-INF, -INF]]


def test_padding_counts_in_an_average_only_when_asked(result):
    x, window = np.float32([[[2, 4]]]), {"kernel_shape": [2], "pads": [1, 0]}

    assert result("AveragePool", x, **window) == [[[[2, 3]]]]
    assert result("AveragePool", x, **window, count_include_pad=1) == [[[[1, 3]]]]


def test_softmax_before_opset_13_spans_all_later_axes(result):
    assert result("Softmax", np.zeros((1, 2, 2), np.float32), opset=11) == [[[[0.25] * 2] * 2]]


def test_a_backward_slice_from_before_the_start_takes_the_first_element(result):
    assert result("Slice", np.float32([1, 2, 3]), [-9], [-(2**63)], [0], [-1]) == [[1]]


def test_float16_sums_do_not_overflow(result):
    spread, ones = np.float16([[-500, 500]]), np.float16([1, 1])

    assert result("LayerNormalization", spread, ones) == [[[-1, 1]]]
    assert set(*result("Softmax", np.zeros(2**17, np.float16))) == {2**-17}


def test_noise_has_its_distribution_and_is_said_to_be_fixed():
    with pytest.warns(HalWarning, match="same noise each time"):
        model = model_of([node("RandomNormalLike", "x", mean=5.0, scale=2.0)], {"x": [10_000]})

    (noise,) = computed(model, floats(10_000))
    assert (noise.mean(), noise.std()) == pytest.approx((5, 2), abs=0.1)


def test_random_choices_are_refused():
    with pytest.raises(InvalidModel, match="no random choices"):
        model_of([node("Bernoulli", "x")], {"x": [3]})


@pytest.mark.parametrize("seed", range(6))
def test_boxes_agree_with_onnx_runtime(seed):
    corners = np.random.default_rng(seed).uniform(-2, 12, (1, 30, 2, 2)).astype(np.float32)
    inputs = {"x": floats(2, 3, 8, 9), "boxes": np.sort(corners, 2).reshape(1, 30, 4)}
    inputs["scores"] = floats(1, 2, 30, seed=seed).round(1)
    settings = {"sampling_ratio": seed % 3, "mode": ("avg", "max")[seed % 2], "output_width": 3}
    nodes = [
        node("NonMaxSuppression", "boxes scores most overlap", "kept", center_point_box=seed % 2),
        node("Squeeze", "boxes", "rois"),
        node("RoiAlign", "x rois items", output_height=2, spatial_scale=0.8, **settings),
    ]
    constants = {"most": [9], "overlap": np.float32([0.3]), "items": np.arange(30) % 2}

    assert_agrees(proto_of(nodes, inputs, "kept y", constants, (10, 16)[seed > 2]), inputs)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, -2.0]}),
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 3]}),
    ],
)
def test_the_experimental_operations_of_early_files(op_type, attributes):
    inputs = {"x": floats(1, 2, 5, 6)}

    assert_agrees(proto_of([node(op_type, "x", **attributes)], inputs, opset=8), inputs)


def test_the_sign_of_nan_is_nan(result):
    np.testing.assert_equal(result("Sign", np.float32([np.nan, -2, 0])), [[np.nan, -1, 0]])


@pytest.mark.parametrize(("op_type", "rows"), [("RNN", 2), ("GRU", 6), ("LSTM", 8)])
def test_an_item_of_no_steps_ends_with_zeros(op_type, rows):
    inputs = {"x": floats(2, 2, 3), "lengths": np.int32([1, 0]), "h": floats(1, 2, 2)}
    reads, writes = ("h h", "y last cell") if op_type == "LSTM" else ("h", "y last")
    layer = node(op_type, f"x w r _ lengths {reads}", writes, hidden_size=2)
    weights = {"w": floats(1, rows, 3), "r": floats(1, rows, 2)}

    assert_agrees(proto_of([layer], inputs, writes, weights), inputs)
