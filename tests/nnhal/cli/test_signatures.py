"""`run` and `plan` on files with signatures, and on one that is compiled for an NPU."""

import numpy as np
import pytest

from tests.support.shared import shared


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_inputs_go_by_their_names_and_outputs_keep_their_keys(cli):
    np.savez("in.npz", a=np.float32([10]), b=np.float32([1]))
    model = shared("faults/tflite/signature_names.tflite")

    outcome = cli("run", str(model), "--input", "in.npz", "--output", "out.npz", "--json")

    assert {key: x.tolist() for key, x in np.load("out.npz").items()} == {"arr_0": [9]}
    assert outcome.json["signature"] == "serving_default"
    assert outcome.json["outputs"] == [{"dtype": "float32", "shape": [1], "name": "out"}]


def test_a_signature_is_chosen_and_shown(cli):
    np.savez("in.npz", x=np.float32([3]))
    model = shared("faults/tflite/two_signatures.tflite")

    outcome = cli("run", str(model), "--signature", "encode", "--input", "in.npz")

    assert "Signature: encode" in outcome.stdout
    rows = [line.split() for line in outcome.stdout.splitlines()]
    assert ["0", "(y)", "float32", "[1]", "-3", "-3", "0"] in rows


def test_a_plan_says_that_a_model_is_compiled(cli):
    outcome = cli("plan", str(shared("faults/tflite/person_detect_vela.tflite")))
    assert outcome.status == 0
    assert "already compiled for an NPU" in outcome.stderr
