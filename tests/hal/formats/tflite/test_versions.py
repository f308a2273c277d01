"""The versions of builtins, against LiteRT's runtime and the files of its converter."""

import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from drivers import load_model
from hal import ModelBuilder
from hal.formats.tflite.contents import FileOperator, FileTensor
from hal.formats.tflite.parsing import parse_tflite
from hal.formats.tflite.schema import BUILTIN_CODES, BUILTIN_NAMES
from hal.formats.tflite.versions import newest_version, version_of
from hal.formats.tflite.writer import model_to_tflite
from tests.support.litert import Op, Subgraph, Tensor, packed, tflite_object
from tests.support.shared import shared


def stamped(contents):
    codes = schema.ModelT.InitFromPackedBuf(contents).operatorCodes
    return {(BUILTIN_NAMES[max(c.builtinCode, c.deprecatedBuiltinCode)], c.version) for c in codes}


def litert_has(builtin, version):
    x = Tensor("float32", (1,))
    file, code = tflite_object(Subgraph([Op("NEG", [x], [x.like()])])), BUILTIN_CODES[builtin]
    file.operatorCodes.append(schema.OperatorCodeT(min(code, 127), None, version, code))
    try:
        Interpreter(model_content=packed(file))
    except ValueError:
        return False
    return True


def test_the_newest_versions_are_litert_s():
    builtins = [name for name in BUILTIN_CODES if name != "CUSTOM" and litert_has(name, 1)]

    assert [name for name in builtins if litert_has(name, newest_version(name) + 1)] == []
    # LiteRT's converter writes one more version of these than its runtime has.
    ahead = [name for name in builtins if not litert_has(name, newest_version(name))]
    assert ahead == ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"]


@pytest.mark.parametrize(
    "name",
    [
        "conformer_f32",
        "deeplabv3_mnv2_dm05_uint8",
        "kws_dscnn_int8",
        "lstm_mnist_int8",
        "movenet_lightning_int8",
        "mobilenet_v2_1.0_224_int8",
    ],
)
def test_the_rules_give_what_the_converter_gave(name):
    contents = shared(f"models/{name}.tflite").read_bytes()
    highest = {}
    for operator in parse_tflite(contents).subgraphs[0].operators:
        highest[operator.name] = max(version_of(operator), highest.get(operator.name, 1))

    assert set(highest.items()) == stamped(contents)


@pytest.mark.parametrize(
    ("builtin", "types", "options", "version"),
    [
        ("CONV_2D", "INT16 INT8", {}, 4),
        ("CONV_2D", "INT8 INT4", {}, 7),
        ("DEPTHWISE_CONV_2D", "FLOAT32 INT8", {}, 4),
        ("FULLY_CONNECTED", "FLOAT32 INT8 FLOAT32", {"asymmetric_quantize_inputs": True}, 9),
        ("FULLY_CONNECTED", "FLOAT32 INT2 FLOAT32", {}, 14),
        ("ADD", "INT16 INT16", {}, 5),
        ("GATHER", "FLOAT32 INT32", {"batch_dims": 1}, 5),
        ("STRIDED_SLICE", "INT8", {"new_axis_mask": 1}, 6),
        ("RESIZE_NEAREST_NEIGHBOR", "FLOAT32", {"align_corners": True}, 3),
        ("TRANSPOSE_CONV", "INT32 FLOAT32 FLOAT32 FLOAT32", {}, 3),
        ("BROADCAST_TO", "FLOAT32", {}, 2),
    ],
)
def test_a_later_form_has_a_later_version(builtin, types, options, version):
    inputs = [FileTensor(name, (1, 1, 1, 1)) for name in types.split()]
    assert version_of(FileOperator(builtin, inputs, inputs[:1], options)) == version


def test_a_written_model_has_versions():
    assert {("CONV_2D", 3), ("SOFTMAX", 2)} < stamped(model_to_tflite(load_model("zoo:kws_int8")))


def test_each_use_of_a_builtin_has_its_own_version():
    b = ModelBuilder()
    low, high = b.input([2, 2]), b.input([1] * 5)
    model = b.build(b.transpose(low, [1, 0]), b.litert_transpose(high, [4, 3, 2, 1, 0]))
    assert stamped(model_to_tflite(model)) == {("TRANSPOSE", 1), ("TRANSPOSE", 4)}
