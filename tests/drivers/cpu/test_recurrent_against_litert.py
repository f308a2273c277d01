"""Seeded one-operation files, run several times so that the state matters too."""

import itertools

import numpy as np
import pytest

from hal import HalWarning
from tests.support.litert import Tensor, assert_agrees_on, random_tensor

BATCH, TIME, DEPTH, UNITS = 2, 5, 7, 6
EXECUTIONS = 3

WEIGHT_FORMS = pytest.mark.parametrize("form", ["float", "symmetric", "asymmetric"])
LSTM_FEATURES = pytest.mark.parametrize(
    "features",
    ["", "coupled", "peephole", "projection", "norm", "coupled peephole projection norm clip"],
)


class Floats:
    """Makes the tensors of a float layer, whose matrices are 8-bit unless `form` is "float"."""

    def __init__(self, form, seed=0):
        self.rng = np.random.default_rng(seed)
        self.hybrid = form != "float"
        self.options = {"asymmetric_quantize_inputs": form == "asymmetric"}

    def input(self, *shape):
        return random_tensor(self.rng, shape)

    def vector(self, *shape):
        return random_tensor(self.rng, shape, low=-0.5, high=0.5, constant=True)

    def matrix(self, *shape):
        if not self.hybrid:
            return self.vector(*shape)
        scale = self.rng.uniform(0.002, 0.005)
        return random_tensor(self.rng, shape, "int8", low=-127, scale=scale, constant=True)

    def states(self, *depths):
        return [Tensor("float32", (BATCH, depth), variable=True) for depth in depths]

    peephole = matrix
    bias = gain = vector


class Integers(Floats):
    """Makes the tensors of an 8-bit LSTM."""

    def input(self, *shape):
        return random_tensor(self.rng, shape, "int8", scale=0.02, zero_point=-9)

    def peephole(self, units):
        return random_tensor(self.rng, (units,), "int16", scale=2e-5, constant=True)

    gain = peephole

    def bias(self, units):
        return random_tensor(self.rng, (units,), "int32", low=-9000, high=9000, constant=True)

    def states(self, outputs, units):
        cell_scale = 2.0 ** self.rng.integers(-13, -9)
        return [
            Tensor("int8", (BATCH, outputs), scale=0.006, zero_point=5, variable=True),
            Tensor("int16", (BATCH, units), scale=cell_scale, variable=True),
        ]


def sequence(time_major, depth):
    return (TIME, BATCH, depth) if time_major else (BATCH, TIME, depth)


def gates(make, features, *shape):
    return [None if "coupled" in features else make(*shape), *(make(*shape) for _ in range(3))]


def lstm_weights(make, features, outputs, depth=DEPTH):
    peepholes = gates(make.peephole, features, UNITS)[:3] if "peephole" in features else [None] * 3
    projection = [make.matrix(outputs, UNITS), make.bias(outputs)]
    return [
        *gates(make.matrix, features, UNITS, depth),
        *gates(make.matrix, features, UNITS, outputs),
        *peepholes,
        *gates(make.bias, features, UNITS),
        *(projection if "projection" in features else [None, None]),
    ]


def check_lstm(make, features, time_major, outputs, **options):
    """A sequence LSTM, or with `time_major` None, a single step."""
    x = make.input(*((BATCH, DEPTH) if time_major is None else sequence(time_major, DEPTH)))
    states = make.states(outputs, UNITS)
    norms = gates(make.gain, features, UNITS) if "norm" in features else [None] * 4
    if time_major is not None:
        options["time_major"] = time_major
    if "clip" in features:
        options |= {"cell_clip": 0.4, "proj_clip": 0.3}
    assert_agrees_on(
        "LSTM" if time_major is None else "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *lstm_weights(make, features, outputs), *states, *norms],
        [states[0].like((*x.shape[:-1], outputs))],
        executions=EXECUTIONS,
        fused_activation_function="TANH",
        **options,
    )


@WEIGHT_FORMS
@LSTM_FEATURES
@pytest.mark.parametrize("time_major", [None, False, True])
def test_lstm_agrees(form, features, time_major):
    make = Floats(form)
    check_lstm(make, features, time_major, 4 if "projection" in features else UNITS, **make.options)


@LSTM_FEATURES
@pytest.mark.parametrize("time_major", [None, False, True])
@pytest.mark.parametrize("seed", range(2))
def test_integer_lstm_is_bit_exact(features, time_major, seed):
    # LiteRT's integer peepholes take the output's depth for the number of units.
    outputs = 4 if features == "projection" else UNITS
    intermediates = [Tensor("int16", scale=scale) for scale in (3e-4, 4e-4, 5e-4, 6e-4)]
    intermediates.append(Tensor("int8", scale=0.006, zero_point=5))
    check_lstm(
        Integers("symmetric", seed), features, time_major, outputs, intermediates=intermediates
    )


@WEIGHT_FORMS
@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"])
@pytest.mark.parametrize("time_major", [None, False, True])
def test_rnn_agrees(form, activation, time_major):
    make = Floats(form)
    x = make.input(*((BATCH, DEPTH) if time_major is None else sequence(time_major, DEPTH)))
    assert_agrees_on(
        "RNN" if time_major is None else "UNIDIRECTIONAL_SEQUENCE_RNN",
        [x, *rnn_layer(make, UNITS)],
        [x.like((*x.shape[:-1], UNITS))],
        executions=EXECUTIONS,
        fused_activation_function=activation,
        **make.options,
        **({} if time_major is None else {"time_major": time_major}),
    )


def rnn_layer(make, units):
    weights = [make.matrix(units, DEPTH), make.matrix(units, units), make.bias(units)]
    return weights + make.states(units)


def check_bidirectional(name, make, inputs, depths, time_major, merge):
    assert_agrees_on(
        name,
        inputs,
        [Tensor("float32", sequence(time_major, d)) for d in ([sum(depths)] if merge else depths)],
        executions=EXECUTIONS,
        fused_activation_function="TANH",
        time_major=time_major,
        merge_outputs=merge,
        **make.options,
    )


@pytest.mark.parametrize(
    ("form", "time_major", "aux"),
    [
        *itertools.product(["float", "symmetric", "asymmetric"], [False], ["", "input weights"]),
        *itertools.product(["float"], [True], ["", "input", "input weights"]),
    ],
)
@pytest.mark.parametrize("merge", [False, True])
def test_bidirectional_rnn_agrees(form, time_major, aux, merge):
    make = Floats(form)
    x, aux_x = (make.input(*sequence(time_major, DEPTH)) for _ in range(2))
    aux_weights = [make.matrix(units, DEPTH) if "weights" in aux else None for units in (6, 3)]
    inputs = [x, *rnn_layer(make, 6), *rnn_layer(make, 3), aux_x if aux else None, *aux_weights]
    check_bidirectional("BIDIRECTIONAL_SEQUENCE_RNN", make, inputs, [6, 3], time_major, merge)


@pytest.mark.parametrize(
    ("form", "time_major", "aux", "cause"),
    [("symmetric", True, "", "once for each of its steps"), ("float", False, "input", "ignores")],
)
def test_bidirectional_rnns_that_litert_miscomputes_have_a_warning(form, time_major, aux, cause):
    with pytest.warns(HalWarning, match=cause), pytest.raises(AssertionError):
        test_bidirectional_rnn_agrees(form, time_major, aux, merge=False)


# With merged batch-major outputs, LiteRT looks for the second sequence's state in the wrong place.
@WEIGHT_FORMS
@pytest.mark.parametrize(("time_major", "merge"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("aux", ["", "input", "input weights"])
def test_bidirectional_lstm_agrees(form, time_major, aux, merge):
    make = Floats(form)
    x, aux_x = (make.input(*sequence(time_major, DEPTH)) for _ in range(2))
    inputs = [
        x,
        *lstm_weights(make, "peephole projection", 4),
        *lstm_weights(make, "projection", 4),
        *make.states(4, UNITS, 4, UNITS),
        aux_x if aux else None,
        *(make.matrix(UNITS, DEPTH) if "weights" in aux else None for _ in range(8)),
    ]
    check_bidirectional("BIDIRECTIONAL_SEQUENCE_LSTM", make, inputs, [4, 4], time_major, merge)


@WEIGHT_FORMS
@pytest.mark.parametrize(("rank", "has_bias"), [(1, False), (3, True)])
def test_svdf_agrees(form, rank, has_bias):
    make = Floats(form)
    filters, memory = UNITS * rank, 4
    weights = [make.matrix(filters, DEPTH), make.matrix(filters, memory)]
    bias = make.bias(UNITS) if has_bias else None
    assert_agrees_on(
        "SVDF",
        [make.input(BATCH, DEPTH), *weights, bias, *make.states(filters * memory)],
        [Tensor("float32", (BATCH, UNITS))],
        executions=memory + 1,
        rank=rank,
        fused_activation_function="RELU",
        **make.options,
    )


@pytest.mark.parametrize("rank", [1, 2])
def test_integer_svdf_is_bit_exact(rank):
    make = Integers("symmetric")
    filters, memory = UNITS * rank, 4
    time_weights = random_tensor(
        make.rng, (filters, memory), "int16", low=-2000, high=2000, scale=2e-4, constant=True
    )
    state = Tensor("int16", (BATCH, filters * memory), scale=3e-4, variable=True)
    assert_agrees_on(
        "SVDF",
        [
            make.input(BATCH, DEPTH),
            make.matrix(filters, DEPTH),
            time_weights,
            make.bias(UNITS),
            state,
        ],
        [Tensor("int8", (BATCH, UNITS), scale=0.02, zero_point=-20)],
        executions=memory + 1,
        rank=rank,
        fused_activation_function="RELU",
    )


@pytest.mark.parametrize("row_length", [1, 2, 5, 12, 40])
@pytest.mark.parametrize(("projection", "size"), [("SPARSE", 5), ("DENSE", 20)])
def test_lsh_projection_agrees_for_short_and_long_keys(row_length, projection, size):
    make = Floats("float")
    x = random_tensor(make.rng, (3, row_length), "int32")
    weights = make.vector(3) if projection == "DENSE" else None
    inputs = [make.vector(5, 4), x, *filter(None, [weights])]
    assert_agrees_on("LSH_PROJECTION", inputs, [Tensor("int32", (size,))], type=projection)
