"""Which HAL operations a builtin becomes, and that they compute what LiteRT does."""

from dataclasses import replace

import numpy as np
import pytest

from drivers import CpuDriver
from hal.errors import HalWarning
from hal.formats.tflite.reader import model_from_tflite
from hal.formats.tflite.writer import model_to_tflite
from tests.support.litert import (
    Op,
    Subgraph,
    Tensor,
    assert_agrees,
    assert_agrees_on,
    constant,
    fed,
    narrow,
    random_tensor,
    run_litert,
    tflite_file,
)

INT8 = {"dtype": "int8", "scale": 0.05, "zero_point": -3}
UINT8 = {"dtype": "uint8", "scale": 0.05, "zero_point": 120}
WINDOW = {"padding": "VALID", "stride_w": 1, "stride_h": 1}


def data(*shape, **fields):
    return random_tensor(np.random.default_rng(shape), shape, **fields)


def weights(*shape, **fields):
    return data(*shape, constant=True, **fields)


def dynamic(*shape):
    """An input whose first size the file leaves open."""
    return replace(data(*shape), shape=(None, *shape[1:]))


def floats(*shape):
    return Tensor("float32", shape)


def int8s(*shape, scale=0.05):
    return Tensor("int8", shape, scale=scale, zero_point=-3)


def case(title, becomes, builtin, inputs, outputs, **options):
    return pytest.param(becomes.split(), builtin, inputs, outputs, options, id=title)


# fmt: off
CASES = [
    case("a missing bias is zero", "FULLY_CONNECTED",
         "FULLY_CONNECTED", [data(2, 5), weights(3, 5), None], [floats(2, 3)]),
    case("a missing quantised bias is zero", "FULLY_CONNECTED",
         "FULLY_CONNECTED", [data(2, 5, **INT8), weights(3, 5, dtype="int8", scale=0.01)],
         [int8s(2, 3, scale=0.2)]),
    case("kept dimensions are restored", "FULLY_CONNECTED RESHAPE",
         "FULLY_CONNECTED", [data(2, 4, 5), weights(3, 5), weights(3)], [floats(2, 4, 3)],
         keep_num_dims=True),
    case("hybrid weights stay quantised", "litert.FULLY_CONNECTED",
         "FULLY_CONNECTED", [data(2, 4, 5), weights(3, 5, dtype="int8", scale=0.01), None],
         [floats(2, 4, 3)], keep_num_dims=True, asymmetric_quantize_inputs=True),
    case("hybrid weights marked as unsigned", "litert.FULLY_CONNECTED",
         "FULLY_CONNECTED", [data(2, 5), weights(3, 5, dtype="uint8", scale=0.01), weights(3)],
         [floats(2, 3)]),
    case("a hybrid option without hybrid weights", "FULLY_CONNECTED",
         "FULLY_CONNECTED", [data(2, 5), weights(3, 5), None], [floats(2, 3)],
         asymmetric_quantize_inputs=True),
    case("a fused tanh", "litert.FULLY_CONNECTED TANH",
         "FULLY_CONNECTED", [data(2, 5), weights(3, 5, dtype="int8", scale=0.002), weights(3)],
         [floats(2, 3)], fused_activation_function="TANH"),
    case("groups", "GROUPED_CONV_2D",
         "CONV_2D", [data(1, 4, 4, 6), weights(4, 2, 2, 3), weights(4)], [floats(1, 3, 3, 4)],
         **WINDOW),
    case("a multiplier that is not filled in", "DEPTHWISE_CONV_2D",
         "DEPTHWISE_CONV_2D", [data(1, 4, 4, 2), weights(1, 2, 2, 6), weights(6)],
         [floats(1, 3, 3, 6)], **WINDOW, depth_multiplier=0),
    case("a transposed convolution without a bias", "TRANSPOSE_CONV_2D",
         "TRANSPOSE_CONV", [[1, 4, 4, 3], weights(3, 2, 2, 2), data(1, 3, 3, 2)],
         [floats(1, 4, 4, 3)], **WINDOW),
    case("a shape given as an option", "RESHAPE",
         "RESHAPE", [data(2, 6)], [floats(3, 4)], new_shape=[3, -1]),
    case("the old spelling of a scalar", "litert.RESHAPE",
         "RESHAPE", [data(1, 1)], [floats()], new_shape=[0]),
    case("a placeholder for a shape that the caller gives", "litert.RESHAPE",
         "RESHAPE", [data(2, 6), fed([3, 4])], [floats(1, 1)]),
    case("a shape that is left out", "RELU", "RELU", [data(2, 3)], [floats()]),
    case("a shape that is wrong", "RELU", "RELU", [data(2, 3)], [floats(7, 7)]),
    case("a range left on a float", "RELU",
         "RELU", [data(2, 3, scale=0.1, zero_point=5)], [Tensor("float32", (2, 3), scale=0.3)]),
    case("a reduction to rank 0", "litert.REDUCE_SUM", "SUM", [data(2, 3), [0, 1]], [floats()]),
    case("a reduction to rank 0 over given axes", "litert.MEAN",
         "MEAN", [data(2, 3), fed([0, 1])], [floats()]),
    case("a squeeze to rank 0", "litert.SQUEEZE", "SQUEEZE", [data(1, 1)], [floats()]),
    case("a slice of rank 0", "litert.STRIDED_SLICE",
         "STRIDED_SLICE", [data(3), [1], [2], [1]], [floats()], shrink_axis_mask=1),
    case("a gather of rank 0", "litert.GATHER", "GATHER", [data(3), fed(1)], [floats()]),
    case("the last of an unknown number", "litert.STRIDED_SLICE",
         "STRIDED_SLICE", [dynamic(5, 3), [-1, 0], [0, 3], [1, 1]], [floats(3)],
         shrink_axis_mask=1),
    case("a slice of each of a batch", "STRIDED_SLICE",
         "STRIDED_SLICE", [dynamic(5, 3), [0, 1], [0, 2], [1, 1]], [floats(None)],
         end_mask=1, shrink_axis_mask=2),
    case("a squeeze of unknown sizes", "litert.SQUEEZE", "SQUEEZE", [dynamic(1, 1)], [floats()]),
    case("a product that broadcasts over a batch", "litert.BATCH_MATMUL",
         "BATCH_MATMUL", [dynamic(3, 2, 4), weights(1, 4, 5)], [floats(None, 2, 5)]),
    case("a product within a batch", "BATCH_MATMUL",
         "BATCH_MATMUL", [dynamic(3, 2, 4), dynamic(3, 4, 5)], [floats(None, 2, 5)]),
    case("axes that the caller gives", "litert.TRANSPOSE",
         "TRANSPOSE", [data(3, 2), fed([-1, 0])], [floats(None, None)]),
    case("an output size that the caller gives", "litert.TRANSPOSE_CONV_2D",
         "TRANSPOSE_CONV", [fed([1, 8, 8, 2]), weights(2, 1, 1, 3), data(1, 4, 4, 3)],
         [floats(1, None, None, 2)], padding="VALID", stride_w=2, stride_h=2),
    case("an axis of a running sum that the caller gives", "litert.CUMSUM",
         "CUMSUM", [data(2, 3), fed(1)], [floats(2, 3)]),
    case("bits as a narrower type", "litert.BITCAST",
         "BITCAST", [data(2, 3)], [Tensor("uint8", (2, 3, 4))]),
    case("a scalar operand", "MUL", "MUL", [data(2, 3), 0.5], [floats(2, 3)]),
    case("an axis from the end", "CONCATENATION",
         "CONCATENATION", [data(2, 3), data(2, 1)], [floats(2, 4)], axis=-1),
    case("packing from the end", "PACK",
         "PACK", [data(2, 3), weights(2, 3)], [floats(2, 3, 2)], axis=-1, values_count=2),
    case("reversing from the end", "REVERSE", "REVERSE_V2", [data(2, 3), [-1]], [floats(2, 3)]),
    case("int64 amounts", "PAD",
         "PAD", [data(2, 3), constant([[1, 0], [0, 2]], "int64")], [floats(3, 5)]),
    case("a constant to pad with", "PAD_V2",
         "PADV2", [data(2, 3), [[1, 0], [0, 2]], 7.0], [floats(3, 5)]),
    case("a variable to pad with", "litert.PADV2",
         "PADV2", [data(2, 3), [[1, 0], [0, 2]], fed(7.0)], [floats(3, 5)]),
    case("no crops", "BATCH_TO_SPACE_ND",
         "BATCH_TO_SPACE_ND", [data(4, 2, 2, 1), [2, 2], [[0, 0], [0, 0]]], [floats(1, 4, 4, 1)]),
    case("crops", "litert.BATCH_TO_SPACE_ND",
         "BATCH_TO_SPACE_ND", [data(4, 2, 2, 1), [2, 2], [[1, 0], [0, 1]]], [floats(1, 3, 3, 1)]),
    case("a plain gather", "GATHER", "GATHER", [data(4, 3), fed([2, 0])], [floats(2, 3)]),
    case("a batched gather", "litert.GATHER",
         "GATHER", [data(2, 3), fed([[2], [0]])], [floats(2, 1)], axis=1, batch_dims=1),
    case("integer division", "litert.DIV",
         "DIV", [fed([-7, 7]), fed([2, 2])], [Tensor("int32", (2,))]),
    case("a cast that wraps round", "litert.CAST",
         "CAST", [fed([300, -1])], [Tensor("uint8", (2,), scale=1.0)]),
    case("a cast that clamps", "CAST",
         "CAST", [fed([300.0, -1.0, 7.9])], [Tensor("uint8", (3,), scale=1.0)]),
    case("int32 with a scale", "litert.REQUANTIZE",
         "QUANTIZE", [data(9, dtype="int32", scale=0.004)], [int8s(9)]),
    case("int16 with a zero point", "litert.REQUANTIZE",
         "QUANTIZE", [data(9, dtype="int16", scale=2**-16, zero_point=-32768)],
         [int8s(9, scale=0.01)]),
    case("a softmax from 8 to 16 bits", "litert.SOFTMAX",
         "SOFTMAX", [data(2, 9, **INT8)],
         [Tensor("int16", (2, 9), scale=2**-16, zero_point=-32768)], beta=1.0),
    case("a maximum of one scale", "MAXIMUM",
         "MAXIMUM", [data(6, **INT8), weights(1, **INT8)], [int8s(6)]),
    case("a maximum of two scales", "litert.MAXIMUM",
         "MAXIMUM", [data(6, **INT8), weights(1, dtype="int8", scale=0.5)], [int8s(6)]),
    case("a selection of one shape", "SELECT",
         "SELECT_V2", [data(2, 2, dtype="bool"), data(2, 2), weights(2, 2)], [floats(2, 2)]),
    case("a selection that broadcasts", "litert.SELECT_V2",
         "SELECT_V2", [fed([True, False]), data(2, 2), weights(2, 2)], [floats(2, 2)]),
    case("a leaky relu", "PRELU", "LEAKY_RELU", [data(2, 3)], [floats(2, 3)], alpha=0.1),
    case("a square", "MUL", "SQUARE", [data(2, 3)], [floats(2, 3)]),
    case("a squared difference", "SUB MUL",
         "SQUARED_DIFFERENCE", [data(2, 3), data(3)], [floats(2, 3)]),
    case("unpacking", "RESHAPE SPLIT",
         "UNPACK", [data(3, 2, 4, **UINT8)], [Tensor(shape=(3, 4), **UINT8) for _ in "ab"],
         num=2, axis=-2),
    case("unpacking the last axis", "litert.UNPACK",
         "UNPACK", [data(3, 2)], [floats(3), floats(3)], num=2, axis=1),
    case("uneven parts", "SLICE SLICE SLICE",
         "SPLIT_V", [data(2, 7), [1, -1, 2], -1], [floats(2, 1), floats(2, 4), floats(2, 2)],
         num_splits=3),
    case("an empty part", "litert.SPLIT_V",
         "SPLIT_V", [data(2, 7), [7, 0], 1], [floats(2, 7), floats(2, 0)], num_splits=2),
    case("float16 weights", "RESHAPE",
         "DEQUANTIZE", [weights(2, 3, dtype="float16")], [floats(2, 3)]),
    case("8-bit weights", "RESHAPE", "DEQUANTIZE", [weights(2, 3, **UINT8)], [floats(2, 3)]),
    case("per-channel weights", "RESHAPE",
         "DEQUANTIZE", [weights(2, 3, 2, dtype="int8", scale=[0.1, 0.2, 0.3], axis=1)],
         [floats(2, 3, 2)]),
]
# fmt: on


@pytest.mark.parametrize(("becomes", "builtin", "inputs", "outputs", "options"), CASES)
def test_builtin_becomes_operations_that_agree(becomes, builtin, inputs, outputs, options):
    model = assert_agrees_on(builtin, inputs, outputs, **options)

    assert [op.type.name for op in model.operations] == becomes


def test_operations_keep_their_source_and_tensors_their_names():
    x, y = data(2, 3, name="left"), data(3, name="right")

    model = assert_agrees_on("SQUARED_DIFFERENCE", [x, y], [x.like(name="distance")])

    assert [op.source for op in model.operations] == [(0, "SQUARED_DIFFERENCE")] * 2
    assert [o.name for o in (*model.inputs, *model.outputs)] == ["left", "right", "distance"]
    assert model.arithmetic == "litert-reference"


def test_default_options_do_not_raise_the_feature_level():
    inputs = [data(1, 4, 4, 3), weights(2, 2, 2, 3), weights(2)]

    model = assert_agrees_on("CONV_2D", inputs, [floats(1, 3, 3, 2)], **WINDOW)

    assert len(model.operations[0].inputs) == 7
    assert model.level.name == "FEATURE_LEVEL_1"


def test_a_fused_tanh_that_litert_ignores_is_ignored_with_a_warning():
    x = data(2, 3)

    with pytest.warns(HalWarning, match="fused TANH of ADD is ignored"):
        assert_agrees_on("ADD", [x, x], [x.like()], fused_activation_function="TANH")


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("name", ["ARG_MAX", "ARG_MIN", "EXPAND_DIMS", "SPLIT"])
def test_an_axis_may_be_computed(name, axis):
    x, given = fed([[1.0, 9, 3, 0], [4, 2, 8, 5]]), fed([-axis])
    computed, y = given.like(), x.like(())
    op = {
        "EXPAND_DIMS": Op(name, [x, computed], [y]),
        "SPLIT": Op(name, [computed, x], [y, y.like()], num_splits=2),
    }.get(name) or Op(name, [x, computed], [given.like(())], output_type="int32")
    graph = Subgraph([Op("NEG", [given], [computed]), op])

    model = assert_agrees(tflite_file(graph), graph.values)

    assert model.operations[-1].type.name.startswith("litert.")
    assert_agrees(model_to_tflite(model), graph.values)


@pytest.mark.parametrize(
    ("name", "inputs", "right", "cause"),
    [
        ("MUL", [fed([3], "int8"), fed([5], "int8")], [15], "8-bit integers to be quantised"),
        ("DIV", [fed([9], "uint8"), fed([2], "uint8")], [4], "8-bit integers to be quantised"),
        ("DIV", [fed([9], "int16"), fed([2], "int16")], [4], "16-bit integers to be quantised"),
        (
            "CONCATENATION",
            [fed([8], "int16", scale=1), fed([8], "int16", scale=2)],
            [8, 16],
            "without rescaling",
        ),
        (
            "CONV_2D",
            [fed([[[[127.0] * 4]]]), narrow([[[[1, 1, 1, 0]]]], "int2", scale=1), [0.0]],
            [381],
            "2-bit filter",
        ),
    ],
)
def test_where_litert_miscomputes_a_file_the_right_result_has_a_warning(name, inputs, right, cause):
    options = WINDOW if name == "CONV_2D" else {}
    graph = Subgraph([Op(name, inputs, [inputs[0].like(())], **options)])
    with pytest.warns(HalWarning, match=cause):
        model = model_from_tflite(tflite_file(graph))

    assert CpuDriver().prepare(model).execute(graph.values)[0].ravel().tolist() == right
    assert run_litert(tflite_file(graph), graph.values)[0].ravel().tolist() != right
