import dataclasses
import pickle

import numpy as np
import pytest

from drivers import CpuDriver
from hal import (
    Arithmetic,
    FusedActivation,
    InvalidModel,
    Layout,
    ModelBuilder,
    Operand,
    OperandType,
    OperationType,
)
from hal.model.graph import Graph, Node
from hal.model.operand import cast_exactly
from hal.operations.declared.opaque import PERMUTE
from tests.support.devices import CHAIN_ANSWER, X, chain

FLOAT = OperandType.TENSOR_FLOAT32
QUANT8 = OperandType.TENSOR_QUANT8_ASYMM


def convolution(shape, **arguments):
    b = ModelBuilder()
    return b.build(b.conv_2d(b.input(shape), np.ones((8, 3, 3, 3)), np.zeros(8), **arguments))


def test_the_builder_spells_arguments_as_nnapis_operands():
    op = convolution((1, 9, 7, 3), stride=(2, 1), activation=FusedActivation.RELU6).operations[0]
    # SAME, stride width, stride height, RELU6.
    assert [operand.value.item() for operand in op.inputs[3:]] == [1, 1, 2, 3]
    assert (op.args.stride.height, op.output.shape) == (2, (1, 5, 7, 8))


def test_shape_inference_carries_unknown_sizes_through():
    model = convolution((None, 9, None, 3), stride=2, padding="valid")
    assert model.outputs[0].shape == (None, 4, None, 8)
    assert model.with_input_shapes([(2, 9, 5, 3)]).outputs[0].shape == (2, 4, 2, 8)


def test_optional_operands_raise_the_level_only_when_they_matter():
    assert convolution((1, 4, 4, 3), layout=Layout.NHWC).level == 27
    assert convolution((1, 3, 4, 4), layout=Layout.NCHW).level == 29


def test_a_model_cannot_be_changed_even_through_the_array_it_was_built_from():
    weights = np.ones(4, np.float32)
    b = ModelBuilder()
    model = b.build(b.mul(b.input((4,)), weights))
    weights[:] = 0
    constant = model.operations[0].args.y
    assert constant.value.tolist() == [1, 1, 1, 1]
    with pytest.raises(ValueError, match="read-only"):
        constant.value[0] = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.relaxed = True


def test_the_arithmetic_mode_can_be_given_by_name():
    assert chain(arithmetic="XNNPACK").arithmetic is Arithmetic.XNNPACK


def test_a_model_crosses_to_another_process():
    copy = pickle.loads(pickle.dumps(chain()))
    np.testing.assert_allclose(CpuDriver().prepare(copy).execute([X])[0], CHAIN_ANSWER, rtol=1e-6)


def test_a_part_keeps_the_whole_models_indices_in_its_messages():
    part = chain().extract([1, 2])
    assert str(part.model.operations[0]) == "operation 1 (TANH)"
    assert [o.index for o in (*part.inputs, *part.outputs)] == [1, 3]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b, x: b.relu(x, slope=2), "unexpected keyword argument 'slope'"),
        (lambda b, x: b.add(x, np.ones(3)), "do not broadcast"),
        (lambda b, x: b.add(x, x, activation="relu7"), "unknown fused activation"),
        (lambda b, x: b.add(x, np.ones(4, np.uint8)), "cannot tell the operand type"),
        (lambda b, x: b.quantize(x), "needs a scale"),
        (lambda b, x: b.relu(ModelBuilder().input((4,))), "not made by this builder"),
    ],
)
def test_the_builder_refuses_a_mistake_where_it_is_made(build, message):
    b = ModelBuilder()
    with pytest.raises(InvalidModel, match=rf"operation 0 \(\w+\): .*{message}"):
        build(b, b.input((4,)))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([Node(OperationType.RELU, [1], [2]), Node(OperationType.RELU, [2], [1])], "before any"),
        ([Node(OperationType.RELU, [0], [2])] * 2, "already has a value"),
        ([Node(OperationType.RELU, [0], [0])], "already has a value"),
        ([Node(OperationType.RELU, [0], [1])], "no operation writes the output"),
        ([Node(OperationType.RELU, [-1], [2])], "there is no operand -1"),
        ([Node(OperationType.RELU, [0, 0], [2])], "takes 1 input, not 2"),
        ([Node(OperationType.RELU, [0], [1, 2])], "must have 1 output, not 2"),
        ([Node(OperationType.ADD, [0, 0, 0], [2])], r"`activation` \(input 2\) must be INT32"),
        ([Node(PERMUTE, [0], [2])], "a model cannot contain it"),
        ([], "at least one operation"),
    ],
)
def test_a_malformed_graph_is_refused(nodes, message):
    with pytest.raises(InvalidModel, match=message):
        Graph([Operand(FLOAT, (4,))] * 3, nodes, [0], [2])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": QUANT8, "shape": (2,)}, "needs a positive scale"),
        ({"type": QUANT8, "scale": 1, "zero_point": 256}, "from 0 to 255"),
        ({"type": QUANT8, "scale": 1, "value": [300]}, "300 does not fit uint8"),
        ({"type": FLOAT, "scale": 1}, "cannot have a scale"),
        ({"type": FLOAT, "shape": (3,), "value": [1, 2]}, "needs 3 values"),
        ({"type": FLOAT, "shape": (10**6, 10**6)}, "over the limit"),
        ({"type": FLOAT, "shape": (-1,)}, "negative size"),
        ({"type": OperandType.INT32, "shape": (2,)}, "scalar type"),
    ],
)
def test_a_malformed_operand_is_refused(fields, message):
    with pytest.raises(InvalidModel, match=message):
        Operand(**fields)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda b, x: b.input([-1, 4]), "a size that varies is None"),
        (lambda b, x: b.input([1.5, 4]), "a size is a whole number, not 1.5"),
        (lambda b, x: b.input([4], "float32"), "did you mean `TENSOR_FLOAT32`"),
        (lambda b, x: b.input([4], QUANT8, scale=1, zero_point=0.5), "a zero point is a whole"),
        (lambda b, x: b.build([b.relu(x)]), "build(*outputs)"),
        (lambda b, x: b.build(x), "an output is an operation's result"),
        (lambda b, x: b.update(x, b.relu(x)), "is not a state"),
    ],
    ids=["minus-one", "fraction", "scalar-type", "zero-point", "list", "input", "update"],
)
def test_a_newcomers_mistake_with_the_builder_is_named(mistake, words):
    b = ModelBuilder()
    with pytest.raises(InvalidModel) as raised:
        mistake(b, b.input([4]))
    assert words in f"{raised.value} {raised.value.hint}"


def test_an_operand_type_can_be_given_by_name():
    assert ModelBuilder().input([4], "tensor_float16").type is OperandType.TENSOR_FLOAT16


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([1, 2**64 - 1], np.uint64), ([1, 2**63 + 1], np.uint64), ([1.0, 2**62 + 1], np.int64)],
)
def test_large_integers_beside_small_ones_keep_every_digit(values, dtype):
    assert cast_exactly(values, np.dtype(dtype)).tolist() == values


@pytest.mark.parametrize("values", [[-1, 2**63], [1.5, 2**63], [np.nan], [np.inf], [2.0**64]])
def test_what_no_integer_of_the_type_equals_is_refused(values):
    with pytest.raises(InvalidModel):
        cast_exactly(values, np.dtype(np.uint64))
