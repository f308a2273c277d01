"""If, Loop, Scan, sequences and functions."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

from hal import InvalidModel
from hal.formats.onnx.reading import model_from_onnx
from tests.support.onnx_files import (
    assert_agrees,
    computed,
    floats,
    graph_of,
    model_of,
    node,
    operation_names,
    proto_of,
)

TRUE, ZERO = np.array(True), np.array(0)
IMAGE = floats(1, 2, 4, 4)
FILTER = {"w": floats(2, 2, 2, 2)}
BRANCHING = [
    node("Conv", "x w", "c"),
    node(
        "If",
        "flag",
        then_branch=graph_of([node("Conv", "c w", "a")], {}, "a"),
        else_branch=graph_of([node("Neg", "c", "b")], {}, "b"),
    ),
]


def body_of(nodes, states, outputs, **constants):
    """A Loop's body, which gives the condition `more`."""
    return graph_of(nodes, {"i": ZERO, "on": TRUE} | states, f"more {outputs}", constants)


@pytest.mark.parametrize("flag", [True, False])
def test_branches_read_outer_tensors_and_may_differ_in_shape(flag):
    inputs = {"x": IMAGE, "flag": np.array(flag)}

    assert "IF" in operation_names(assert_agrees(proto_of(BRANCHING, inputs, "y", FILTER), inputs))


def test_a_branch_need_not_fit_the_sizes_unless_it_is_taken():
    model = model_of(BRANCHING, {"x": [1, 2, 2, 2], "flag": TRUE}, "y", FILTER)

    assert computed(model, floats(1, 2, 2, 2), np.array(False))[0].shape == (1, 2, 1, 1)
    with pytest.raises(InvalidModel, match=r"Conv inside If.*exceeds the padded input"):
        computed(model, floats(1, 2, 2, 2), TRUE)


def test_a_known_condition_leaves_only_its_branch():
    model = model_of(BRANCHING, {"x": IMAGE}, "y", FILTER | {"flag": TRUE})

    assert operation_names(model) == ["TRANSPOSE", "CONV_2D", "CONV_2D", "TRANSPOSE"]


DOUBLING = body_of(
    [
        node("Add", "sum sum", "twice"),
        node("Add", "twice x", "next"),
        node("ReduceMax", "next", "top", keepdims=0),
        node("Less", "top limit", "more"),
        node("Mul", "i i", "square"),
    ],
    {"sum": [2]},
    "next square",
    limit=np.float32(100),
)


@pytest.mark.parametrize(
    ("reads", "count"), [("n go", 3), ("n go", 50), ("_ go", 0), ("n go", 0), ("n _", 50)]
)
def test_a_loop_ends_by_its_count_or_its_condition(reads, count):
    inputs = {"x": np.float32([1, 2]), "n": np.array(count), "go": TRUE}
    loop = node("Loop", f"{reads} x", "y squares", body=DOUBLING)

    assert_agrees(proto_of([loop], inputs, "y squares"), inputs)


@pytest.mark.parametrize(("count", "is_unrolled"), [(4, True), (600, False)])
def test_a_counted_loop_has_static_shapes_and_is_unrolled_if_short(count, is_unrolled):
    nodes = [node("Identity", "on", "more"), node("Add", "sum x", "next"), node("Neg", "sum", "z")]
    loop = node("Loop", "n _ x", "y all", body=body_of(nodes, {"sum": [2]}, "next z"))
    inputs = {"x": np.float32([1, 2])}

    model = assert_agrees(proto_of([loop], inputs, "y all", {"n": count}), inputs)

    assert ({"WHILE", "litert.WHILE"}.isdisjoint(operation_names(model))) == is_unrolled
    assert model.outputs[1].shape == (count, 2)


def test_a_state_may_grow_in_a_loop_inside_a_loop():
    growing = [node("Identity", "on2", "more2"), node("Concat", "list2 x", "longer", axis=0)]
    inner = graph_of(growing, {"j": ZERO, "on2": TRUE, "list2": [None]}, "more2 longer")
    nodes = [node("Identity", "on", "more"), node("Loop", "i _ list", "next", body=inner)]
    loop = node("Loop", "n _ x", body=body_of(nodes, {"list": [None]}, "next"))
    inputs = {"x": np.float32([1, 2]), "n": np.array(4)}

    assert_agrees(proto_of([loop], inputs), inputs)


@pytest.mark.parametrize("length", [3, 510])
def test_a_scan_follows_its_axes_and_directions(length):
    nodes = [node("Add", "sum row", "next"), node("Neg", "next", "out")]
    body = graph_of(nodes, {"sum": [2], "row": [2]}, {"next": [2], "out": [2]})
    keys = (f"scan_{end}_{key}" for end in ("input", "output") for key in ("axes", "directions"))
    scan = node("Scan", "start x", "y all", body=body, num_scan_inputs=1, **{k: [1] for k in keys})
    inputs = {"start": floats(2), "x": floats(2, length)}

    assert_agrees(proto_of([scan], {"start": [2], "x": [2, "length"]}, "y all"), inputs)


def test_a_loop_collects_tensors_whose_sizes_only_its_turns_tell():
    """As TensorFlow's exporter reads one step of a sequence."""
    nodes = [
        node("Identity", "on", "more"),
        node("Unsqueeze", "i axes", "start"),
        node("Add", "start two", "end"),
        node("Slice", "x start end", "window"),
    ]
    body = body_of(nodes, {}, "window", axes=[0], two=[2])
    inputs = {"x": floats(5, 2), "count": np.array(3)}

    assert_agrees(proto_of([node("Loop", "count _", body=body)], inputs), inputs)


REPEATING = [
    node("SplitToSequence", "x", "rows"),
    node("SplitToSequence", "counts", "each"),
    node("SequenceLength", "rows", "length"),
    node("SequenceEmpty", "", "none", dtype=TensorProto.INT32),
    node(
        "Loop",
        "length _ none",
        "repeated",
        body=graph_of(
            [
                node("Identity", "on", "more"),
                node("SequenceAt", "rows i", "row"),
                node("SequenceAt", "each i", "count"),
                node("Expand", "row count", "copies"),
                node("SequenceInsert", "so_far copies", "longer"),
            ],
            {"i": ZERO, "on": TRUE, "so_far": None},
            "more longer",
        ),
    ),
    node("ConcatFromSequence", "repeated", axis=0),
]
"""As PyTorch writes `repeat_interleave`, by which a speech synthesiser stretches its sounds."""


@pytest.mark.parametrize("length", [3, pytest.param(400, marks=pytest.mark.slow)])
def test_a_sequence_may_depend_on_sizes_and_values(length):
    x, counts = np.arange(length, dtype=np.int32), np.arange(length) % 3
    proto = proto_of(REPEATING, {"x": x, "counts": counts})
    for entry in proto.graph.input:
        entry.type.tensor_type.shape.dim[0].dim_param = "length"
    model = model_from_onnx(proto)

    for each in (model, model.with_input_shapes([x.shape, counts.shape])):
        assert each.outputs[0].dtype == np.int32
        assert computed(each, x, counts)[0].tolist() == np.repeat(x, counts).tolist()


def test_a_sequence_is_no_output():
    with pytest.raises(InvalidModel, match="output is a sequence"):
        model_of([node("SplitToSequence", "x")], {"x": ["length"]})


def test_a_sequence_is_taken_apart_as_the_file_is_read():
    nodes = [
        node("SplitToSequence", "x", "parts", axis=1, keepdims=0),
        node("SequenceAt", "parts first", "head"),
        node("SequenceErase", "parts first", "rest"),
        node("SequenceInsert", "rest head", "rotated"),
        node("ConcatFromSequence", "rotated", axis=0, new_axis=1),
    ]

    model = model_of(nodes, {"x": [1, 3]}, constants={"first": 0})

    assert computed(model, np.float32([[1, 2, 3]]))[0].tolist() == [[2], [3], [1]]


def function(name, nodes, **defaults):
    imports = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
    protos = [helper.make_attribute(*entry) for entry in defaults.items()]
    return helper.make_function("local", name, ["a"], ["b"], nodes, imports, None, protos)


def test_a_function_takes_attributes_from_its_caller_or_its_defaults():
    leaky = node("LeakyRelu", "a", "b")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    calls = [node("Leak", "x", "z", domain="local"), node("Leak", "z", domain="local", slope=0.25)]

    model = model_of(calls, {"x": [2]}, functions=[function("Leak", [leaky], slope=0.5)])

    assert computed(model, np.float32([-8, 8]))[0].tolist() == [-1, 8]


def test_a_function_that_calls_itself_is_refused():
    call = node("Again", "a", "b", domain="local")

    with pytest.raises(InvalidModel, match="nest deeper than 32"):
        model_of([call], {"a": [2]}, "b", functions=[function("Again", [call])])


def test_functions_cannot_multiply_a_small_file():
    def twice(name):
        return [node(name, "a", "half", domain="local"), node(name, "half", "b", domain="local")]

    functions = [function(f"F{level}", twice(f"F{level + 1}")) for level in range(30)]

    with pytest.raises(InvalidModel, match="over 200,000 nodes"):
        model_of(twice("F0"), {"a": [2]}, "b", functions=functions)


def test_a_long_recurrent_layer_is_several_loops_with_a_time_limit_each():
    inputs, weights = (
        {"x": floats(300, 1, 2)},
        {"w": floats(1, 6, 2), "r": floats(1, 6, 2, seed=1)},
    )
    proto = proto_of([node("GRU", "x w r", "y last", hidden_size=2)], inputs, "y last", weights)

    names = operation_names(assert_agrees(proto, inputs))

    assert sum(name.endswith("WHILE") for name in names) == 3
