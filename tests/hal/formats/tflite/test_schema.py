"""Each field of LiteRT's schema is honoured, harmless or refused, and so is any newer one."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from hal import HalWarning, InvalidModel
from hal.formats.tflite.builtins import forms_of_builtin
from hal.formats.tflite.reader import model_from_tflite
from hal.formats.tflite.schema import (
    BUILTIN_NAMES,
    OPTION_UNIONS,
    TYPE_NAMES,
    field_count,
    names_of,
    option_fields,
    option_table,
)
from tests.support.litert import (
    FileBlocks,
    Op,
    Subgraph,
    Tensor,
    assert_agrees,
    assert_agrees_on,
    constant,
    fed,
    narrow,
    one_operation,
    packed,
    random_tensor,
    tflite_object,
)

X = Tensor("float32", (1, 4))
MANUAL = Path(__file__).parents[4] / "docs" / "tflite.md"
GENERATED = inspect.getsource(schema)
FIELD_COUNTS = {
    table: int(count)
    for table, count in re.findall(r"def (\w+)Start\(builder\):\s+\S+Object\((\d+)", GENERATED)
}


def test_the_known_schema_is_litert_s():
    unread = {"MultiAxisQuantization"}
    tables = FIELD_COUNTS.keys() - unread
    assert {table: field_count(table) for table in tables} == {t: FIELD_COUNTS[t] for t in tables}
    assert names_of(schema.BuiltinOperator) == BUILTIN_NAMES
    assert names_of(schema.TensorType) == TYPE_NAMES
    assert {union: names_of(getattr(schema, union)) for union in OPTION_UNIONS} == OPTION_UNIONS


def test_the_manual_accounts_for_each_option_that_no_parameter_holds():
    manual, unspelt = MANUAL.read_text(), set()
    for builtin in BUILTIN_NAMES.values():
        for form in forms_of_builtin(builtin) if option_table(builtin) else ():
            spelt = {name for _, names in form.option_parameters for name in np.ravel(names)}
            unspelt |= option_fields(option_table(builtin)).keys() - spelt - form.only.keys()

    assert unspelt
    assert [name for name in sorted(unspelt) if f"`{name}`" not in manual] == []


def rich_file():
    """A file with one of each table."""
    blocks = FileBlocks(constant(np.ones((4, 1), np.float16)), size=4)
    weights = narrow(np.ones((4, 4)), "int4", blocks=blocks)
    hidden = X.like()
    ops = [Op("FULLY_CONNECTED", [X, weights, None], [hidden]), Op("NEG", [hidden], [X.like()])]
    file = tflite_object(Subgraph(ops))
    file.signatureDefs = [schema.SignatureDefT([schema.TensorMapT("x", 0)], [], "s")]
    file.metadata = [schema.MetadataT("note", 0)]
    file.externalBufferGroups = [schema.ExternalBufferGroupT("w.bin")]
    file.externalBuffers = [schema.ExternalBufferT(1)]
    return file


def with_newer_field(monkeypatch, table):
    """The file as a converter with one more field in this table would write it."""
    count = FIELD_COUNTS[table]

    def start(builder):
        builder.StartObject(count + 1)
        builder.PrependInt32Slot(count, 7, 0)

    monkeypatch.setattr(schema, f"{table}Start", start)
    return packed(rich_file())


@pytest.mark.parametrize(
    "table",
    [
        "Model",
        "SubGraph",
        "Tensor",
        "Buffer",
        "Operator",
        "OperatorCode",
        "QuantizationParameters",
        "Metadata",
        "TensorMap",
        "BlockwiseQuantization",
        "SignatureDef",
        "ExternalBuffer",
        "ExternalBufferGroup",
        "FullyConnectedOptions",
        "NegOptions",
    ],
)
def test_a_newer_field_is_refused_by_name_but_can_be_planned(monkeypatch, table):
    model_from_tflite(packed(rich_file()))
    contents = with_newer_field(monkeypatch, table)
    named = f"field {FIELD_COUNTS[table]} of {table} is newer than the schema"

    with pytest.raises(InvalidModel, match=named):
        model_from_tflite(contents)
    with pytest.warns(HalWarning, match=named):
        assert len(model_from_tflite(contents, allow_unknown=True).operations) == 2


def dense(file):
    return file.subgraphs[0].operators[0]


def quantization(file):
    return file.subgraphs[0].tensors[1].quantization


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        (dense, "builtinOptionsType", 200, "table 200 of BuiltinOptions is newer"),
        (lambda f: dense(f).builtinOptions, "quantSpec", [1, 2], "`quant_spec` is not supported"),
        (lambda f: dense(f).builtinOptions, "quantizedBiasType", 99, "99 of its option `quantized"),
        (lambda f: dense(f).builtinOptions, "fusedActivationFunction", 9, "9 of its option `fused"),
        (lambda f: dense(f).builtinOptions, "weightsFormat", 1, "`weights_format` must be DEFAULT"),
        (quantization, "detailsType", 1, "CustomQuantization is not supported"),
        (quantization, "detailsType", 3, "MultiAxisQuantization is not supported"),
        (quantization, "detailsType", 9, "quantisation of kind 9 is not supported"),
        (lambda f: f.subgraphs[0].tensors[0], "type", 40, "type 40 tensors are not supported"),
        (lambda f: f.operatorCodes[1], "builtinCode", 999, "builtin 999"),
        (lambda f: f.operatorCodes[1], "version", 2, "its version is 2, and nnhal knows 1"),
        (lambda f: f.metadata[0], "name", "COMPRESSION_METADATA", "weights are compressed"),
    ],
)
def test_a_value_that_is_not_understood_is_refused_by_name(part, field, value, message):
    file = rich_file()
    setattr(part(file), field, value)
    with pytest.raises(InvalidModel, match=message):
        model_from_tflite(packed(file))


def test_a_narrow_range_is_refused_as_in_litert():
    contents = one_operation("FAKE_QUANT", [X], [X.like()], max=1, num_bits=8, narrow_range=True)
    with pytest.raises(InvalidModel, match="`narrow_range` must be False"):
        model_from_tflite(contents)


def test_large_custom_options_follow_the_flatbuffer():
    options = dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), 5.0) | {
        "max_detections": 1,
        "max_classes_per_detection": 1,
        "num_classes": 1,
        "nms_score_threshold": 0.25,
        "nms_iou_threshold": 0.5,
    }
    inputs = [fed([[[1.0, 2, 0, 1]]]), fed([[[0.1, 0.9]]]), constant([[0.5, 0.5, 1, 1]])]
    graph = Subgraph([Op("TFLite_Detection_PostProcess", inputs, [X.like(()) for _ in range(4)])])
    file, encoded = tflite_object(graph), bytes(flexbuffers.Dumps(options))
    dense(file).customOptions = None
    dense(file).largeCustomOptionsOffset, dense(file).largeCustomOptionsSize = 4096, len(encoded)

    assert_agrees(packed(file).ljust(4096, b"\0") + encoded, graph.values)


@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_without_a_table_of_options_litert_has_zeros_and_not_the_schema_s_defaults(name):
    rng = np.random.default_rng(0)
    x, y = (random_tensor(rng, (64,), "int16", scale=scale) for scale in (2**-10, 2**-12))
    graph = Subgraph([Op(name, [x, y], [x.like()])])
    file = tflite_object(graph)
    dense(file).builtinOptionsType, dense(file).builtinOptions = 0, None

    assert_agrees(packed(file), graph.values)


def test_the_bias_type_of_a_16_bit_layer_without_a_bias_decides_its_rounding():
    rng = np.random.default_rng(0)
    x = random_tensor(rng, (1, 24, 24, 4), "int16", low=-99, high=99, scale=0.5)
    weights = random_tensor(rng, (8, 1, 1, 4), "int8", scale=[0.3] * 8, constant=True)
    inputs, output = [[1, 24, 24, 8], weights, x], x.like((1, 24, 24, 8), scale=0.7)
    options = {"stride_w": 1, "stride_h": 1, "quantized_bias_type": "int32"}

    assert_agrees_on("TRANSPOSE_CONV", inputs, [output], **options)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_variable_tensor_starts_as_in_litert(dtype):
    state = Tensor(dtype, (2,), scale=0.5, zero_point=9, variable=True)
    assert_agrees_on("ADD", [fed([50, 60], dtype, scale=0.5), state], [state.like()])


def test_a_variable_tensor_with_data_is_refused_as_in_litert():
    state = constant([1.0, 2, 3, 4], variable=True)
    with pytest.raises(InvalidModel, match="a variable tensor cannot have data"):
        model_from_tflite(one_operation("ADD", [X, state], [X.like()]))
