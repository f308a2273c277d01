import math

import numpy as np
import pytest

from drivers import CpuDriver
from hal import FeatureLevel, InvalidModel, ModelBuilder, OperandType

ONE, ZERO = np.ones((1, 1)), np.zeros(1)
PLAIN_CELL = {
    "input_weights": [ONE * 0.5, ONE, ONE * 2, -ONE],
    "recurrent_weights": [ONE] * 4,
    "peephole_weights": None,
    "biases": [ZERO] * 4,
    "projection_weights": None,
    "projection_bias": None,
    "output_state": ONE * 0.25,
    "cell_state": ONE * 0.5,
}


def execute(b, outputs, *inputs):
    arrays = [None if x is None else np.asarray(x, np.float32) for x in inputs]
    return CpuDriver().prepare(b.build(*outputs)).execute(arrays)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def test_an_lstm_step_follows_the_formula():
    b = ModelBuilder()

    _, _, memory, output = execute(b, b.lstm(b.input((1, 1)), **PLAIN_CELL), ONE)

    expected = sigmoid(1.25) * 0.5 + sigmoid(0.75) * math.tanh(2.25)
    assert memory.item() == pytest.approx(expected)
    assert output.item() == pytest.approx(sigmoid(-0.75) * math.tanh(expected))


def test_each_request_decides_whether_optional_weights_are_there():
    b = ModelBuilder()
    x, projection = b.input((1, 1)), b.input((1, 1))
    output = b.lstm(x, **PLAIN_CELL | {"projection_weights": projection})[3]
    prepared = CpuDriver().prepare(b.build(output))
    one = ONE.astype(np.float32)

    (plain,) = prepared.execute([one, None])
    (tripled,) = prepared.execute([one, 3 * one])

    assert tripled.item() == pytest.approx(3 * plain.item()) != 0


def test_a_request_cannot_omit_part_of_the_input_gate():
    b = ModelBuilder()
    x, bias = b.input((1, 1)), b.input((1,))
    outputs = b.lstm(x, **PLAIN_CELL | {"biases": [bias, ZERO, ZERO, ZERO]})

    with pytest.raises(InvalidModel, match="input gate's weights and bias must be given or"):
        execute(b, outputs, ONE, None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"biases": [ZERO, None, ZERO, ZERO]}, "the forget gate's `bias` cannot be omitted"),
        ({"biases": [ZERO] * 3}, "`biases` cannot be"),
        ({"input_weights": [None, ONE, ONE, ONE]}, "the input gate's weights and bias must"),
        ({"peephole_weights": [None, ZERO, ZERO]}, "peephole weights must be given or omitted"),
        ({"layer_norm_weights": [ZERO, ZERO, None, ZERO]}, "layer norm weights must be given"),
        ({"projection_bias": ZERO}, "`projection_bias` and its weights must be given"),
        ({"cell_state": np.ones((2, 1))}, r"`cell_state` \(input 19\) must have shape \[1, 1\]"),
        (
            {"input_weights": [ONE, ONE, np.ones((1, 2)), ONE]},
            r"`input_weights` \(input 3\) must have shape \[1, 1\], not \[1, 2\]",
        ),
        ({"cell_clip": -1}, "`cell_clip` must be 0 or more"),
        ({"activation": 5}, "`activation`"),
    ],
)
def test_a_malformed_lstm_is_refused_by_name(changes, message):
    b = ModelBuilder()

    with pytest.raises(InvalidModel, match=message):
        b.lstm(b.input((1, 1)), **PLAIN_CELL | changes)


@pytest.mark.parametrize(
    ("count", "level"), [(1, FeatureLevel.FEATURE_LEVEL_3), (3, FeatureLevel.FEATURE_LEVEL_4)]
)
def test_state_outputs_need_a_later_feature_level(count, level):
    b = ModelBuilder()
    outputs = b.unidirectional_sequence_lstm(b.input((1, 2, 1)), **PLAIN_CELL, outputs=count)

    assert b.build(outputs[0] if count > 1 else outputs).level == level


def test_a_sequence_lstm_gives_both_states_or_neither():
    b = ModelBuilder()

    with pytest.raises(InvalidModel, match="must have 1 or 3 outputs, not 2"):
        b.unidirectional_sequence_lstm(b.input((1, 2, 1)), **PLAIN_CELL, outputs=2)


@pytest.mark.parametrize(
    ("steps", "sums", "last"), [([1, 2, 3], [11, 13, 16], 16), ([4], [14], 14), ([], [], 10)]
)
def test_a_sequence_can_have_any_length_even_none(steps, sums, last):
    b = ModelBuilder()
    x = b.input((1, None, 1))
    outputs = b.unidirectional_sequence_rnn(x, ONE, ONE, ZERO, 10 * ONE, "none", outputs=2)

    sequence, state = execute(b, outputs, np.reshape(steps, (1, len(steps), 1)))

    assert (sequence.ravel().tolist(), state.item()) == (sums, last)


def test_an_unweighted_auxiliary_input_is_what_the_backward_layer_reads():
    b = ModelBuilder()
    x, aux_x = b.input((1, 2, 1)), b.input((1, 2, 1))
    summing = (ONE, ONE, ZERO, 0 * ONE)
    outputs = b.bidirectional_sequence_rnn(x, *summing, *summing, aux_x, activation="none")

    forward, backward = execute(b, outputs, [[[1], [2]]], [[[10], [20]]])

    assert (forward.ravel().tolist(), backward.ravel().tolist()) == ([1, 3], [30, 20])


def test_svdf_weighs_recent_features_and_shifts_them_along():
    b = ModelBuilder()
    outputs = b.svdf(b.input((1, 1)), 2 * ONE, [[100.0, 10, 1]], None, [[3.0, 4, 9]], rank=1)

    state, output = execute(b, outputs, ONE)

    assert (state.tolist(), output.item()) == ([[4, 2, 0]], 342)


def test_svdf_rank_must_divide_the_filters():
    b = ModelBuilder()

    with pytest.raises(InvalidModel, match="`rank` 2 does not divide the 1 filters"):
        b.svdf(b.input((1, 1)), ONE, ONE, None, ONE, rank=2)


def quantized_lstm(b, cell_scale=2**-11):
    """PLAIN_CELL with a bias of 0.5 on each gate, and peepholes of 0.25."""

    def weights(group):
        return [b.constant(w * 32, OperandType.TENSOR_QUANT8_SYMM, scale=1 / 32) for w in group]

    int8, int16 = OperandType.TENSOR_QUANT8_ASYMM_SIGNED, OperandType.TENSOR_QUANT16_SYMM
    return b.quantized_lstm(
        b.constant([[64]], int8, scale=1 / 64),
        weights(PLAIN_CELL["input_weights"]),
        weights(PLAIN_CELL["recurrent_weights"]),
        [b.constant([1024], int16, scale=2**-12)] * 3,
        [[1024]] * 4,
        None,
        None,
        b.constant([[32]], int8, scale=1 / 128),
        b.constant([[1024]], int16, scale=cell_scale),
    )


def test_a_quantised_lstm_without_layer_norm_still_has_biases_and_peepholes():
    b = ModelBuilder()

    _, memory, output = execute(b, quantized_lstm(b))

    expected = sigmoid(1.875) * 0.5 + sigmoid(1.375) * math.tanh(2.75)
    assert memory.item() == pytest.approx(2048 * expected, abs=1)
    revealed = sigmoid(-0.25 + 0.25 * expected) * math.tanh(expected)
    assert output.item() == round(128 * revealed)


def test_a_cell_state_may_have_more_than_15_fractional_bits():
    b = ModelBuilder()

    _, memory, output = execute(b, quantized_lstm(b, cell_scale=2**-16))

    assert memory.item() == 32767, "the cell state saturates, just under 0.5"
    assert output.item() == round(128 * sigmoid(-0.25 + 0.25 * 0.5) * math.tanh(0.5))


@pytest.mark.parametrize("scale", [0.0003, 0.5])
def test_a_quantised_cell_state_needs_a_small_power_of_two_as_its_scale(scale):
    with pytest.raises(InvalidModel, match="power of two from"):
        quantized_lstm(ModelBuilder(), scale)
