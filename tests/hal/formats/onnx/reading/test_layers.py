"""A network from ONNX has the operations that a converter to `.tflite` would give it."""

import numpy as np
import pytest

from hal import FusedActivation, PaddingCode
from tests.support.onnx_files import assert_agrees, floats, node, operation_names, proto_of

IMAGE = floats(1, 4, 6, 6)
CONV = node("Conv", "x w", "c", pads=[1, 1, 1, 1])
CONSTANTS = {"w": floats(4, 4, 3, 3), "zero": np.float32(0), "six": np.float32(6)}


def read(nodes, x=IMAGE, opset=20, **constants):
    proto = proto_of(nodes, {"x": x}, "y", CONSTANTS | constants, opset)
    return assert_agrees(proto, {"x": x})


def names(model):
    return " ".join(operation_names(model))


def test_a_residual_block_is_transposed_only_at_its_ends():
    model = read(
        [
            CONV,
            node("BatchNormalization", "c scale shift mean variance", "n"),
            node("Clip", "n zero six", "r"),
            node("Conv", "r depthwise", "d", group=4, auto_pad="SAME_UPPER"),
            node("Add", "d x", "sum"),
            node("Relu", "sum"),
        ],
        **dict(zip(("scale", "shift", "mean"), floats(3, 4), strict=True)),
        variance=abs(floats(4)),
        depthwise=floats(4, 1, 3, 3),
    )

    _, conv, _, add, _ = model.operations
    assert names(model) == "TRANSPOSE CONV_2D DEPTHWISE_CONV_2D ADD TRANSPOSE"
    assert (conv.args.padding, conv.args.activation) == (PaddingCode.SAME, FusedActivation.RELU6)
    assert add.args.activation is FusedActivation.RELU


def test_a_layer_whose_output_is_read_twice_keeps_its_activation_apart():
    model = read([CONV, node("Relu", "c", "r"), node("Sub", "r c")])

    assert names(model) == "TRANSPOSE CONV_2D RELU SUB TRANSPOSE"


def test_a_channels_last_network_has_no_transposes():
    nodes = [
        node("Transpose", "x", "t", perm=[0, 3, 1, 2]),
        node("Pad", "t pads", "p"),
        node("Conv", "p w", "c", strides=[2, 2]),
        node("Transpose", "c", perm=[0, 2, 3, 1]),
    ]

    model = read(nodes, floats(1, 6, 6, 4), pads=[0, 0, 1, 2, 0, 0, 0, 1])

    assert names(model) == "CONV_2D"
    assert model.operations[0].args.padding == (1, 0, 2, 1)


def test_convolutions_along_one_axis_are_conv_2d():
    nodes = [node("Conv", "x w", "c"), node("Relu", "c", "r"), node("Conv", "r w")]

    model = read(nodes, floats(1, 4, 9), w=floats(4, 4, 3))

    assert names(model) == "RESHAPE TRANSPOSE CONV_2D CONV_2D RESHAPE TRANSPOSE"


def test_patches_become_tokens_without_a_transpose():
    nodes = [
        CONV,
        node("Reshape", "c tokens", "flat"),
        node("Transpose", "flat", "t", perm=[0, 2, 1]),
        node("MatMul", "t matrix", "m"),
        node("Add", "bias m"),
    ]

    model = read(nodes, tokens=[1, 4, -1], matrix=floats(4, 5), bias=floats(5))

    assert names(model) == "TRANSPOSE CONV_2D RESHAPE FULLY_CONNECTED RESHAPE"


def test_a_dense_layer_on_a_flattened_image_reorders_its_weights():
    nodes = [CONV, node("Flatten", "c", "f"), node("Gemm", "f matrix bias", transB=1)]

    model = read(nodes, matrix=floats(5, 144), bias=floats(5))

    assert names(model) == "TRANSPOSE CONV_2D FULLY_CONNECTED"


def test_a_channel_shuffle_is_one_operation():
    nodes = [
        node("Conv", "x w", "c"),
        node("Reshape", "c grouped", "g"),
        node("Transpose", "g", "t", perm=[0, 2, 1, 3, 4]),
        node("Reshape", "t whole"),
    ]

    model = read(nodes, w=floats(6, 4, 1, 1), grouped=[1, 2, 3, 6, 6], whole=[1, 6, 6, 6])

    assert names(model) == "TRANSPOSE CONV_2D CHANNEL_SHUFFLE TRANSPOSE"


@pytest.mark.parametrize(
    ("half", "expected"), [(0.5, "litert.GELU"), (0.6, "MUL onnx.ERF ADD MUL MUL")]
)
def test_a_spelt_out_gelu_is_one_operation(half, expected):
    nodes = [
        node("Div", "x root", "d"),
        node("Erf", "d", "e"),
        node("Add", "e one", "gate"),
        node("Mul", "x gate", "m"),
        node("Mul", "m half"),
    ]
    numbers = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(half)}

    assert names(read(nodes, opset=13, **numbers)) == expected


@pytest.mark.parametrize(
    "nodes",
    [
        [node("HardSigmoid", "x", "gate", alpha=1 / 6), node("Mul", "x gate", "h")],
        [
            node("Add", "x three", "a"),
            node("Clip", "a zero six", "gate"),
            node("Mul", "x gate", "m"),
            node("Div", "m six", "h"),
        ],
    ],
)
def test_a_spelt_out_hard_swish_is_one_operation(nodes):
    model = read([*nodes, node("Tanh", "h")], IMAGE * 3, three=np.float32(3))

    assert names(model) == "HARD_SWISH TANH"


@pytest.mark.parametrize(("last", "division"), [("Floor", "DIV"), ("Softmax", "MUL")])
def test_a_division_becomes_a_product_only_where_its_last_bit_cannot_matter(last, division):
    multiples = np.arange(200, dtype=np.float32) * 41

    model = read([node("Div", "x n", "q"), node(last, "q")], multiples, n=np.float32(41))

    assert operation_names(model)[0] == division


@pytest.mark.parametrize(
    ("mode", "mapping", "expected"),
    [
        ("linear", "half_pixel", "RESIZE_BILINEAR"),
        ("linear", "align_corners", "RESIZE_BILINEAR"),
        ("nearest", "asymmetric", "RESIZE_NEAREST_NEIGHBOR"),
    ],
)
def test_usual_resizes_are_nnapis(mode, mapping, expected):
    resize = node("Resize", "x _ scales", mode=mode, coordinate_transformation_mode=mapping)

    model = read([resize], scales=np.float32([1, 1, 2, 2]))

    assert names(model) == f"TRANSPOSE {expected} TRANSPOSE"


def test_a_usual_lstm_is_nnapis():
    lstm = node("LSTM", "x weights recurrent", hidden_size=2)

    model = read([lstm], floats(5, 1, 3), weights=floats(1, 8, 3), recurrent=floats(1, 8, 2))

    assert names(model) == "UNIDIRECTIONAL_SEQUENCE_LSTM RESHAPE"


def test_a_layer_normalisation_has_its_axis_stored_last():
    nodes = [node("Transpose", "x", "t", perm=[1, 2, 0]), node("LayerNormalization", "t scale")]
    inputs = {"x": floats(4, 2, 3)}

    model = assert_agrees(proto_of(nodes, inputs, constants={"scale": floats(4)}), inputs)

    assert {tuple(op.args.axes) for op in model.operations if op.type.name == "MEAN"} == {(2,)}
