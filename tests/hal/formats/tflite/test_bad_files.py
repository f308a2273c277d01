"""Files that nnhal cannot compute, and files that are damaged."""

import warnings

import numpy as np
import pytest

from hal.errors import HalWarning, InvalidModel
from hal.formats.tflite.reader import model_from_tflite
from tests.support.litert import (
    Op,
    Subgraph,
    Tensor,
    constant,
    one_operation,
    packed,
    tflite_file,
    tflite_object,
)
from tests.support.shared import shared

X = Tensor("float32", (1, 4))


def unsupported_file():
    a, b, c, text = X.like(), X.like((1, 8)), X.like((1, 8)), Tensor("string", (1, 8))
    return tflite_file(
        Subgraph(
            [
                Op("AcmeWarp", [X], [a]),
                Op("SKIP_GRAM", [a], [b]),
                Op("RELU", [b], [c]),
                Op("AcmeWarp", [c], [text]),
                Op("RESHAPE", [text, [8]], [text.like((8,))]),
            ]
        )
    )


def test_one_message_lists_every_missing_operation():
    with pytest.raises(InvalidModel) as caught:
        model_from_tflite(unsupported_file())

    assert caught.value.message == (
        "nnhal cannot compute these operations: AcmeWarp (at 0 and 1 more); SKIP_GRAM (at 1); "
        "RESHAPE (at 4: STRING tensors are not supported)"
    )


def test_missing_operations_can_become_placeholders_with_the_file_s_shapes():
    with pytest.warns(HalWarning, match="STRING tensors"):
        model = model_from_tflite(unsupported_file(), allow_unknown=True)

    assert [(op.type.name, op.source.name, op.output.shape) for op in model.operations] == [
        ("nnhal.UNKNOWN", "AcmeWarp", (1, 4)),
        ("nnhal.UNKNOWN", "SKIP_GRAM", (1, 8)),
        ("RELU", "RELU", (1, 8)),
        ("nnhal.UNKNOWN", "AcmeWarp", (1, 8)),
        ("nnhal.UNKNOWN", "RESHAPE", (8,)),
    ]


def test_an_operator_that_breaks_a_rule_is_named_with_the_rule():
    contents = one_operation("ADD", [X, X.like((1, 3))], [X.like()])

    with pytest.raises(InvalidModel, match=r"ADD \(at 0: .*do not broadcast"):
        model_from_tflite(contents)


def test_a_split_at_an_axis_that_is_no_integer_is_refused():
    contents = one_operation("SPLIT_V", [X, [4], constant([np.nan])], [X.like()], num_splits=1)

    with pytest.raises(InvalidModel, match="its sizes and its axis must be integers"):
        model_from_tflite(contents)


def test_a_custom_operation_is_not_taken_for_the_builtin_of_its_name():
    file = tflite_object(Subgraph([Op("Custom", [X], [X.like()])]))
    file.operatorCodes[0].customCode = "RELU"

    with pytest.raises(InvalidModel, match="custom RELU"):
        model_from_tflite(packed(file))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "the file is empty"),
        (b"PK\x03\x04 a zip archive", "not a TensorFlow Lite model"),
        (one_operation("RELU", [X], [X.like()])[:60], "truncated or corrupt"),
    ],
    ids=["empty", "other", "truncated"],
)
def test_what_is_no_model_is_refused(contents, message):
    with pytest.raises(InvalidModel, match=message):
        model_from_tflite(contents)


def test_a_git_lfs_pointer_gets_a_hint():
    with pytest.raises(InvalidModel) as caught:
        model_from_tflite(b"version https://git-lfs.github.com/spec/v1\n")

    assert "git lfs pull" in caught.value.hint


def test_too_few_values_for_a_constant_are_refused():
    short = constant([1.0, 2.0], name="bias")
    short.shape = (1, 4)

    with pytest.raises(InvalidModel, match=r"ADD at 0.*`bias`.*needs 4 values, but the file has 2"):
        model_from_tflite(one_operation("ADD", [X, short], [X.like()]))


def test_operators_out_of_order_are_refused():
    hidden, y = X.like(name="hidden"), X.like()
    graph = Subgraph([Op("NEG", [hidden], [y]), Op("RELU", [X], [hidden])], outputs=[y])

    with pytest.raises(InvalidModel, match="`hidden`: it has no data, and nothing before"):
        model_from_tflite(tflite_file(graph))


def test_a_huge_variable_is_refused_before_it_is_allocated():
    state = Tensor("float32", (1 << 20, 1 << 20), variable=True)

    with pytest.raises(InvalidModel, match="over the limit"):
        model_from_tflite(one_operation("ADD", [X, state], [X.like()]))


def test_a_subgraph_that_calls_itself_is_refused():
    op = Op("IF", [True, X], [X.like()], then_subgraph_index=0, else_subgraph_index=0)

    with pytest.raises(InvalidModel, match="nest deeper than"):
        model_from_tflite(tflite_file(Subgraph([op])), allow_unknown=True)


def test_lists_that_unfold_beyond_the_file_are_refused():
    class Reused:
        """Packs a table once, and then points to that copy."""

        def __init__(self, table):
            self.table, self.offset = table, None

        def Pack(self, builder):
            self.offset = self.offset or self.table.Pack(builder)
            return self.offset

    file = tflite_object(Subgraph([Op("RELU", [X], [X.like(name="y" * 5000)])]))
    file.subgraphs[0].tensors += [Reused(file.subgraphs[0].tensors[1])] * 5000

    with pytest.raises(InvalidModel, match="its lists are longer than the file"):
        model_from_tflite(packed(file))


def structure_of(contents):
    """The positions of the bytes that are not weights."""
    is_structure = np.ones(len(contents), bool)
    for operand in model_from_tflite(contents).operands:
        if operand.value is not None and operand.nbytes > 64:
            start = contents.find(operand.value.tobytes())
            is_structure[start : start + operand.nbytes] &= start < 0
    return np.flatnonzero(is_structure)


def mutations(contents, count, seed):
    rng, positions = np.random.default_rng(seed), structure_of(contents)
    for _ in range(count):
        damaged = np.frombuffer(contents, np.uint8).copy()
        chosen = rng.choice(positions, rng.integers(1, 4))
        damaged[chosen] = rng.choice([0, 1, 2, 127, 128, 255, rng.integers(256)], len(chosen))
        yield damaged[: rng.choice(positions) if rng.random() < 0.1 else None].tobytes()


@pytest.mark.parametrize("name", ["lstm_mnist_int8", "kws_dscnn_dynrange"])
def test_a_damaged_file_gives_a_model_or_a_clean_error(name):
    refusals = 0
    for damaged in mutations(shared(f"models/{name}.tflite").read_bytes(), count=120, seed=0):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", HalWarning)
            try:
                model_from_tflite(damaged, allow_unknown=True)
            except InvalidModel:
                refusals += 1

    assert 0 < refusals < 120
