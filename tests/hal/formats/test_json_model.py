import copy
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
from hal.formats.json_model import model_from_json, model_to_json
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


@pytest.mark.parametrize(
    ("old", "new", "message", "hint"),
    [
        ('"shape"', '"shap"', "m.json:10: main.operands[0].shap: unknown key", "`shape`"),
        ('"TANH"', '"TAHN"', "operation 1: unknown operation `TAHN`", "`TANH`"),
        ('"TANH"', '"PERMUTE"', "a model cannot contain it", None),
        ('"format": 1', '"format": 2', "m.json:2: format: should be 1, not 2", None),
        (
            '"format": 1',
            '"format": 1,\n"format": 1',
            "m.json:3: the key `format` appears",
            "remove",
        ),
        ('"format": 1,', '"format": 1', "m.json:3:2: not valid JSON", None),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message, hint):
    text = json.dumps(model_to_json(chain()), indent=1)
    (tmp_path / "m.json").write_text(text.replace(old, new, 1))
    with pytest.raises(BadInput) as caught:
        read_model(tmp_path / "m.json")
    assert message in str(caught.value)
    assert (hint or "") in (caught.value.hint or "")


def test_an_impossible_file_name_is_refused():
    with pytest.raises(BadInput, match="no file can have this name"):
        read_model("a\0.json")


def test_deep_nesting_is_refused(tmp_path):
    (tmp_path / "m.json").write_text("[" * 100_000)
    with pytest.raises(BadInput, match="nested too deeply"):
        read_model(tmp_path / "m.json")


def containers(node):
    if isinstance(node, dict | list) and node:
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from containers(child)


def test_a_mutated_model_is_read_or_cleanly_refused():
    rng = random.Random(0)
    original = model_to_json(varied_model())
    odd = [
        None,
        -1,
        0,
        1,
        2,
        7,
        2**31,
        10**30,
        1e308,
        0.5,
        "x",
        "nan",
        [],
        {},
        [[1]],
        True,
        [2**40],
    ]
    refused = 0
    for _ in range(1500):
        document = copy.deepcopy(original)
        node = rng.choice(list(containers(document)))
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = rng.choice(odd)
        try:
            model_from_json(document)
        except BadInput:
            refused += 1
    assert 750 < refused < 1500
