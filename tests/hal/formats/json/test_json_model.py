import json
import random

import numpy as np
import pytest

from drivers import CpuDriver
from hal import (
    Arithmetic,
    BadInput,
    ModelBuilder,
    OperandType,
    random_inputs,
    read_model,
    write_model,
)
from hal.formats.json.model import model_from_json, model_to_json
from hal.io.json_files import locator
from tests.support.devices import chain


def varied_model():
    b = ModelBuilder("größe")
    x, flag = b.input((None, 4)), b.input((1,), OperandType.TENSOR_BOOL8)
    total = b.state([[0.1, 0.2, 0.3, 0.4]])
    b.update(total, b.tanh(total))
    clipped = b.minimum(b.if_(flag, chain(), chain(), [total]), [np.inf, 1e-30, -np.inf, 0.1])
    quantized = b.quantize(b.add(x, clipped), out_scale=0.013, out_zero_point=7)
    return b.build(quantized, clipped, relaxed=True, arithmetic=Arithmetic.XNNPACK)


def outputs_of(model):
    outputs = CpuDriver().prepare(model).execute([*random_inputs(model), *model.state])
    return [output.tobytes() for output in outputs]


def test_a_model_computes_the_same_bits_after_a_round_trip(tmp_path):
    model = varied_model()
    write_model(model, tmp_path / "m.json")
    again = read_model(tmp_path / "m.json")
    assert outputs_of(again) == outputs_of(model)
    assert (again.name, again.relaxed, again.arithmetic) == ("größe", True, Arithmetic.XNNPACK)
    assert json.loads((tmp_path / "m.json").read_text())["format"] == 1


def test_an_empty_shape_is_rank_0_and_a_missing_one_is_unknown():
    document = model_to_json(chain(()))
    assert model_from_json(document).inputs[0].shape == ()
    for operand in document["main"]["operands"]:
        del operand["shape"]
    assert model_from_json(document).inputs[0].shape is None


def test_a_file_as_people_save_it_reads_the_same(tmp_path):
    text = json.dumps(model_to_json(chain()), indent=1)
    text = text.replace("TANH", "ANEURALNETWORKS_TANH").replace("TENSOR_FLOAT32", "tensor_float32")
    (tmp_path / "m.JSON").write_bytes(f"\ufeff\n{text}\n\n".replace("\n", "\r\n").encode())
    assert outputs_of(read_model(tmp_path / "m.JSON")) == outputs_of(chain())


TYPED = """{
  "$schema": "model.schema.json",
  "format": 1,
  "main": {
    "operands": [
      {"type": "TENSOR_FLOAT32", "shape": [2], "name": "a [{,:"},
      {"type": "TENSOR_FLOAT32", "shape": [1, 2], "value": [10, "-inf"]},
      {"type": "INT32", "value": 0},
      {"type": "TENSOR_FLOAT32"},
      {"type": "TENSOR_FLOAT32"}
    ],
    "operations": [
      {"type": "ADD", "inputs": [0, 1, 2], "outputs": [3]},
      {"type": "TANH", "inputs": [3], "outputs": [4]}
    ],
    "inputs": [0],
    "outputs": [4]
  }
}
"""


def refusal(tmp_path, text):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(BadInput) as caught:
        read_model(tmp_path / "m.json")
    return caught.value


@pytest.mark.parametrize(
    ("old", "new", "message", "hint"),
    [
        ('"shape"', '"shap"', "6: main.operands[0].shap: unknown key", "`shape`"),
        ('"format"', '"operands"', "3: operands: unknown key", "goes under `main`"),
        ('"format": 1', '"format": 2', "3: format: should be 1, not 2", "later release"),
        ('"format": 1', '"format": 1,\n"format": 1', "4: the key `format` appears", "remove"),
        ('"format": 1,', '"format": 1', "4:3: not valid JSON", "a comma"),
        ('"format": 1,', "// first", "3:3: not valid JSON", "no comments"),
        ("[2]", "[-1]", "6: main.operands[0].shape[0]: a size cannot be -1", "write 0"),
        ("[1, 2]", "[2, 2]", "7: operand 1: shape [2, 2] needs 4 values, but there are 2", ""),
        ("[10,", '["10",', "7: operand 1: value 0 should be a number, not '10'", "no quotes"),
        ('[10, "-inf"]', "[[1, 2]]", "7: operand 1: values must be a flat list", "ravel"),
        ('"INT32", "value"', '"SUBGRAPH", "subgraph"', "8: operand 2: there is no ref", "from 0"),
        ('"TANH"', '"TAHN"', "14: operation 1: unknown operation `TAHN`", "`TANH`"),
        ('"TANH"', "true", "14: main.operations[1].type: should be a name", ""),
        ('"TANH"', '"PERMUTE"', "14: operation 1 (PERMUTE): only the runtime can insert", ""),
        ("[0, 1, 2]", "[0, 1, 5]", "13: operation 0 (ADD): there is no operand 5", "from 0"),
        ("[0, 1, 2]", "[0, 1]", "13: operation 0 (ADD): takes 3 inputs, not 2", "activation"),
        ('"inputs": [0],', "", "13: operation 0 (ADD): reads operand 0", "graph's inputs"),
        ("[4]}", "[3]}", "14: operation 1 (TANH): writes operand 3", "of its own"),
        ('"inputs": [0],', '"inputs": [9],', "16: there is no operand 9", "from 0"),
        ("[4]\n", "[5]\n", "17: there is no operand 5", "from 0"),
        ('"format": 1', '"state": [[1]]', "3: state: shape [2] needs 2 values", ""),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message, hint):
    error = refusal(tmp_path, TYPED.replace(old, new, 1))
    assert f"m.json:{message}" in str(error)
    assert hint in (error.hint or "")


def test_a_mistake_in_a_referenced_graph_is_named_with_its_own_line(tmp_path):
    write_model(varied_model(), tmp_path / "m.json")
    lines = (tmp_path / "m.json").read_text().splitlines()
    last = max(number for number, line in enumerate(lines) if '"TANH"' in line)
    lines[last] = lines[last].replace("TANH", "TAHN")
    error = refusal(tmp_path, "\n".join(lines))
    assert error.where.endswith(f"m.json:{last + 1}: referenced graph 1: operation 1")


def test_a_written_file_has_a_line_for_each_operand_and_operation(tmp_path):
    model = chain()
    write_model(model, tmp_path / "m.json")
    lines = (tmp_path / "m.json").read_text().splitlines()
    entries = [json.loads(line.rstrip(",")) for line in lines if '"type"' in line]
    assert len(entries) == len(model.operands) + len(model.operations)


def test_an_impossible_file_name_is_refused():
    with pytest.raises(BadInput, match="no file can have this name"):
        read_model("a\0.json")


def test_deep_nesting_is_refused(tmp_path):
    assert "nested too deeply" in refusal(tmp_path, "[" * 100_000).message


def containers(node):
    if isinstance(node, dict | list) and node:
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from containers(child)


def test_a_mutated_model_is_read_or_cleanly_refused():
    rng = random.Random(0)
    original = json.dumps(model_to_json(varied_model()))
    numbers = [-1, 0, 1, 2, 7, 2**31, 10**30, 1e308, 0.5]
    odd = [*numbers, None, True, "x", "nan", [], {}, [[1]], [2**40]]
    refused = 0
    for _ in range(1500):
        document = json.loads(original)
        node = rng.choice(list(containers(document)))
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = rng.choice(odd)
        try:
            model_from_json(document, locate=locator(json.dumps(document), "m.json"))
        except BadInput as error:
            assert error.where.startswith("m.json:1")
            refused += 1
    assert 750 < refused < 1500
