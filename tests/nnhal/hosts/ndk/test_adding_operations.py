"""What `addOperation` refuses at once, and what it leaves to the execution, as Android does."""

from typing import NamedTuple

import pytest

from hal import OperandType as T
from hal import OperationType as Op
from hal import ResultCode
from tests.support.ndk import Draft, Refused, unary_model


class Described(NamedTuple):
    type: T
    shape: tuple = ()
    scale: float = 0.0
    channel_axis: int | None = None


def floats(*shape):
    return Described(T.TENSOR_FLOAT32, shape)


def ints(*shape):
    return Described(T.TENSOR_INT32, shape)


def quant(*shape, scale=0.5):
    return Described(T.TENSOR_QUANT8_ASYMM, shape, scale)


def per_channel(*shape, axis=None):
    return Described(T.TENSOR_QUANT8_SYMM_PER_CHANNEL, shape, channel_axis=axis)


def rank(count):
    return floats(*[1] * count)


INT, BOOL, FLOAT = Described(T.INT32), Described(T.BOOL), Described(T.FLOAT32)
ANY, HALVES = floats(), Described(T.TENSOR_FLOAT16)
CELL = Described(T.TENSOR_QUANT16_SYMM, scale=0.5)
IMAGE, WINDOW = quant(1, 3, 3, 2), [INT] * 4
RNN = [ANY] * 5 + [INT]
TWO_WAY_RNN = [ANY] * 12 + [INT, BOOL, BOOL]
QUANTIZED_GATES = [quant()] * 9
NMS = [FLOAT, INT, INT, FLOAT, FLOAT, FLOAT]
NMS_OUTPUTS = [ANY, ANY, ints(), ints()]

# fmt: off
ACCEPTED = {
    "sizes that do not broadcast": (Op.ADD, [floats(2), floats(3), INT], [floats(4)]),
    "rank 5 beside an unknown rank": (Op.ADD, [rank(5), ANY, INT], [ANY]),
    "a pool of rank 2": (Op.MAX_POOL_2D, [rank(2)] + [INT] * 6, [ANY]),
    "a depthwise filter of rank 1": (Op.DEPTHWISE_CONV_2D, [rank(1)] * 3 + [INT] * 5, [ANY]),
    "a sigmoid's scale": (Op.LOGISTIC, [quant(2)], [quant(2)]),
    "a bias's scale": (Op.CONV_2D, [IMAGE, quant(2, 1, 1, 2), ints(2), *WINDOW], [quant()]),
    "channel scales": (
        Op.CONV_2D, [IMAGE, per_channel(2, 1, 1, 2, axis=0), ints(2), *WINDOW], [quant()]),
    "scales that may follow": (Op.DEQUANTIZE, [per_channel(2)], [ANY]),
    "a dense layer's output": (
        Op.FULLY_CONNECTED, [floats(2, 3), floats(4, 2), floats(4), INT], [floats(9)]),
    "any number of parts": (Op.SPLIT, [ANY, INT, INT], [ANY] * 5),
    "a recurrent layer": (Op.RNN, RNN, [ANY] * 2),
    "merged sequences and two states": (Op.BIDIRECTIONAL_SEQUENCE_RNN, TWO_WAY_RNN, [ANY] * 3),
    "a quantised LSTM": (
        Op.QUANTIZED_16BIT_LSTM, [*QUANTIZED_GATES, *[ints()] * 4, CELL, quant()], [CELL, quant()]),
    "boxes": (Op.BOX_WITH_NMS_LIMIT, [ANY, ANY, ints(), *NMS], NMS_OUTPUTS),
    "packed vectors": (Op.PACK, [INT, floats(2), floats(3)], [rank(2)]),
    "a reversal": (Op.REVERSE, [quant(2), ints(1)], [quant(3)]),
}
REFUSED = {
    "an extra output": (Op.RELU, [ANY], [ANY] * 2),
    "an extra output beside unset values": (Op.RESHAPE, [floats(2), ints(1)], [ANY] * 2),
    "five sequences": (Op.BIDIRECTIONAL_SEQUENCE_RNN, TWO_WAY_RNN, [ANY] * 5),
    "LiteRT's flag": (Op.RNN, [*RNN, BOOL], [ANY] * 2),
    "LiteRT's dilation": (Op.GROUPED_CONV_2D, [ANY] * 3 + [INT] * 5 + [BOOL, INT, INT], [ANY]),
    "a filter without scales": (
        Op.CONV_2D, [IMAGE, per_channel(2, 1, 1, 2), ints(2), *WINDOW], [quant()]),
    "scales on the wrong axis": (
        Op.CONV_2D, [IMAGE, per_channel(2, 1, 1, 2, axis=3), ints(2), *WINDOW], [quant()]),
    "per-channel where none can be": (Op.ADD, [ANY, per_channel(2), INT], [ANY]),
    "integers times quantised values": (Op.MUL, [quant(), ints(), INT], [quant()]),
    "a product's scale": (Op.MUL, [quant(), quant(), INT], [quant(scale=0.25)]),
    "recurrent weights of another type": (Op.RNN, [ANY, HALVES, *RNN[2:]], [ANY] * 2),
    "quantised biases": (
        Op.QUANTIZED_16BIT_LSTM, [*QUANTIZED_GATES, *[quant()] * 4, CELL, quant()],
        [CELL, quant()]),
    "float batch indices": (Op.BOX_WITH_NMS_LIMIT, [ANY, ANY, ANY, *NMS], NMS_OUTPUTS),
    "hash weights of another type": (Op.LSH_PROJECTION, [ANY, ANY, HALVES, INT], [ints()]),
    "an activation of rank 5": (Op.RELU, [rank(5)], [ANY]),
    "a sum of rank 5": (Op.ADD, [rank(1), rank(5), INT], [ANY]),
    "joining rank 5": (Op.CONCATENATION, [ANY, rank(5), INT], [ANY]),
    "a filter of rank 3": (Op.CONV_2D, [ANY, rank(3), ANY, *WINDOW], [ANY]),
    "rows that do not divide": (
        Op.FULLY_CONNECTED, [floats(3, 3), floats(4, 2), floats(4), INT], [ANY]),
    "a short bias": (Op.FULLY_CONNECTED, [floats(2, 3), floats(4, 2), floats(3), INT], [ANY]),
    "a cast to another shape": (Op.CAST, [floats(2)], [ints(3)]),
    "packing two ranks": (Op.PACK, [INT, rank(1), rank(2)], [ANY]),
    "a reversal to another scale": (Op.REVERSE, [quant(2), ints(1)], [quant(2, scale=1)]),
    "two axes to reverse": (Op.REVERSE, [ANY, ints(2)], [ANY]),
    "paddings for another rank": (Op.MIRROR_PAD, [rank(2), ints(3, 2), INT], [ANY]),
}
# fmt: on


def adding_code(draft, operation, inputs, outputs):
    def add(described):
        index = draft.operand(*described[:3])
        if (axis := described.channel_axis) is not None:
            draft.set_channel_scales(index, [0.5] * described.shape[axis], axis)
        return index

    indices = [[o if isinstance(o, int) else add(o) for o in side] for side in (inputs, outputs)]
    try:
        draft.operation(operation, *indices)
    except Refused as refusal:
        return refusal.code
    return ResultCode.NO_ERROR


@pytest.mark.parametrize("name", ACCEPTED)
def test_it_accepts(nn, name):
    assert adding_code(Draft(nn), *ACCEPTED[name]) is ResultCode.NO_ERROR


@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses(nn, name):
    assert adding_code(Draft(nn), *REFUSED[name]) is ResultCode.BAD_DATA


@pytest.mark.parametrize(
    ("condition_shape", "size", "has_model", "code"),
    [
        ((1,), 2, True, ResultCode.NO_ERROR),
        ((1,), 2, False, ResultCode.BAD_DATA),
        ((1,), 3, True, ResultCode.BAD_DATA),
        ((0,), 2, True, ResultCode.BAD_DATA),
    ],
)
def test_a_branch_must_be_there_and_fit(nn, condition_shape, size, has_model, code):
    draft = Draft(nn)
    branch = draft.operand(T.SUBGRAPH)
    if has_model:
        nn.Model_setOperandValueFromModel(draft.handle, branch, unary_model(nn, Op.NEG, 2))
    inputs = [Described(T.TENSOR_BOOL8, condition_shape), branch, branch, floats(size)]

    assert adding_code(draft, Op.IF, inputs, [floats(2)]) is code
