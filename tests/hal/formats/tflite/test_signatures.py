"""Signatures: which graph is read, and the names of its inputs and outputs."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from drivers import CpuDriver
from hal import BadInput, HalWarning, ModelBuilder, random_inputs, read_model, write_model
from hal.formats.tensor_files import read_inputs
from tests.support.litert import Op, Subgraph, Tensor, assert_same, packed, tflite_object
from tests.support.shared import shared

pytestmark = pytest.mark.filterwarnings("error")


def signature(key, subgraph, inputs, outputs):
    def entries(indices):
        return [schema.TensorMapT(name, index) for name, index in indices.items()]

    return schema.SignatureDefT(entries(inputs), entries(outputs), key, subgraph)


def saved(tmp_path, graphs, *signatures):
    file = tflite_object(*graphs)
    file.signatureDefs = list(signatures)
    (tmp_path / "m.tflite").write_bytes(packed(file))
    return tmp_path / "m.tflite"


def difference(tmp_path, first="call_b:0", second="call_a:0", size=1):
    """a - b, in a graph that lists b first, as TensorFlow's converter may."""
    b, a = Tensor("float32", (size,), name=first), Tensor("float32", (size,), name=second)
    graph = Subgraph([Op("SUB", [a, b], [a.like(name="result:0")])], inputs=[b, a])
    return saved(tmp_path, [graph], signature("serving_default", 0, {"a": 1, "b": 0}, {"d": 2}))


def unary(tmp_path, *keys):
    x = Tensor("float32", (1,))
    graphs = [Subgraph([Op(name, [x], [x.like()])]) for name in ("NEG", "ABS")]
    signatures = [signature(key, graph, {"x": 0}, {"y": 1}) for key, graph in keys]
    return saved(tmp_path, graphs, *signatures)


def run(model, tmp_path, **arrays):
    np.savez(tmp_path / "in.npz", **{name: np.float32([x]) for name, x in arrays.items()})
    return CpuDriver().prepare(model).execute(read_inputs([tmp_path / "in.npz"], model))[0].item()


def test_tensors_keep_their_names_and_order_and_gain_aliases(tmp_path):
    model = read_model(difference(tmp_path))

    names = [(o.name, o.alias) for o in (*model.inputs, *model.outputs)]
    assert names == [("call_b:0", "b"), ("call_a:0", "a"), ("result:0", "d")]
    assert model.signature == "serving_default"


@pytest.mark.parametrize(
    "arrays",
    [
        {"a": 10, "b": 1},
        {"b": 1, "a": 10},
        {"call_a:0": 10, "call_b:0": 1},
        {"a": 10, "call_b:0": 1},
    ],
)
def test_arrays_are_matched_by_either_name(tmp_path, arrays):
    assert run(read_model(difference(tmp_path)), tmp_path, **arrays) == 9


@pytest.mark.parametrize(("first", "second"), [("p", "q"), ("arr_0", "arr_1"), ("b", "q")])
def test_other_names_go_in_order_with_a_warning_that_shows_the_pairing(tmp_path, first, second):
    pairing = rf"`{first}` as input 0 \(`b`\), `{second}` as input 1 \(`a`\)"
    with pytest.warns(HalWarning, match=pairing):
        assert run(read_model(difference(tmp_path)), tmp_path, **{first: 10, second: 1}) == -9


def test_a_tensor_s_name_wins_over_an_alias_with_a_warning(tmp_path):
    with pytest.warns(HalWarning, match=r"`a` as input 0 \(`b`\)"):
        assert run(read_model(difference(tmp_path, "a", "b")), tmp_path, a=10, b=1) == -9


@pytest.mark.parametrize(
    ("arrays", "message"),
    [({"a": 10, "c": 1}, "no input `c`"), ({"a": 1, "call_a:0": 1}, "are the same input")],
)
def test_names_that_cannot_be_paired_are_refused(tmp_path, arrays, message):
    with pytest.raises(BadInput, match=message):
        run(read_model(difference(tmp_path)), tmp_path, **arrays)


def test_names_hold_across_archives_and_lone_arrays_go_in_order(tmp_path):
    model = read_model(difference(tmp_path))
    for name, value in (("a", 10.0), ("b", 1.0)):
        np.savez(tmp_path / name, **{name: [value]})
        np.save(tmp_path / name, [value])

    assert read_inputs([tmp_path / "a.npz", tmp_path / "b.npz"], model) == [1, 10]
    with pytest.warns(HalWarning, match=r"`a` as input 0 \(`b`\)"):
        assert read_inputs([tmp_path / "a.npy", tmp_path / "b.npy"], model) == [10, 1]


def test_a_shape_is_chosen_by_an_alias(tmp_path):
    model = read_model(difference(tmp_path, size=None), shapes={"a": [3]})
    assert [o.shape for o in model.inputs] == [(None,), (3,)]


@pytest.mark.parametrize(
    ("keys", "chosen", "operation"),
    [
        ([("encode", 0), ("serving_default", 1)], None, "ABS"),
        ([("encode", 0), ("serving_default", 1)], "encode", "NEG"),
        ([("only", 1)], None, "ABS"),
        ([], None, "NEG"),
    ],
)
def test_the_signature_decides_the_graph(tmp_path, keys, chosen, operation):
    model = read_model(unary(tmp_path, *keys), signature=chosen)
    assert model.operations[0].type.name == operation


def test_the_first_of_several_is_taken_with_a_warning_and_another_name_is_refused(tmp_path):
    path = unary(tmp_path, ("decode", 1), ("prefill", 0))

    with pytest.warns(HalWarning, match="`decode`, `prefill`, and the first is taken"):
        assert read_model(path).operations[0].type.name == "ABS"
    with pytest.raises(BadInput, match="no signature `encode`") as caught:
        read_model(path, signature="encode")
    assert caught.value.hint == "it has `decode`, `prefill`"


def test_a_name_that_an_editor_left_stale_is_ignored_with_a_warning(tmp_path):
    x = Tensor("float32", (1,))
    graph = Subgraph([Op("NEG", [x], [x.like()])])
    with pytest.warns(HalWarning, match="`y` is ignored"):
        model = read_model(saved(tmp_path, [graph], signature("s", 0, {"x": 0}, {"y": 7})))
    assert (model.inputs[0].alias, model.outputs[0].alias) == ("x", "")


@pytest.mark.parametrize("key", ["signature_1", "signature_2"])
def test_each_signature_of_a_decoder_equals_litert_s(key):
    path = shared("faults/tflite/toy_model_with_kv_cache_multi_signature.tflite")
    model = read_model(path, signature=key)
    inputs = random_inputs(model)

    runner = Interpreter(str(path)).get_signature_runner(key)
    expected = runner(**{o.alias: x for o, x in zip(model.inputs, inputs, strict=True)})
    outputs = CpuDriver().prepare(model).execute(inputs)
    for operand, output in zip(model.outputs, outputs, strict=True):
        assert_same(output, expected[operand.alias])


def test_a_signature_survives_json_and_is_written_for_litert(tmp_path):
    write_model(read_model(difference(tmp_path)), tmp_path / "m.json")
    write_model(read_model(tmp_path / "m.json"), tmp_path / "again.tflite")

    runner = Interpreter(str(tmp_path / "again.tflite")).get_signature_runner("serving_default")
    assert runner(a=np.float32([10]), b=np.float32([1])) == {"d": [9]}


def test_a_written_signature_names_what_has_no_name_of_its_own(tmp_path):
    b = ModelBuilder()
    x, y, z = b.input([1], name="x"), b.input([1], name="x"), b.input([1], name="input_1")
    write_model(b.build(b.add(b.add(x, y), z)), tmp_path / "m.tflite")

    assert Interpreter(str(tmp_path / "m.tflite")).get_signature_list() == {
        "serving_default": {"inputs": ["input_1", "input_1_", "x"], "outputs": ["output_0"]}
    }
