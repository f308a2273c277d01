"""Damaged files give a result or a clean error."""

import contextlib
import copy
import random

import pytest

from drivers.loading import read_device
from hal import BadInput
from hal.operations.table import declarations
from sim.calibration import read_profile
from sim.calibration.layer_lists import read_layer_list
from tests.support.networks import chain, write_layer_list
from tests.support.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::hal.errors.HalWarning")

ODD_VALUES = [None, True, -1, 0, 3, 2**40, 1.5, "x", [], [0], [1, 1], [[1]], [1, 8, 8, 3], {}]


def outcomes(attempts):
    """How many attempts succeed; any failure but a BadInput ends the test."""
    succeeded = 0
    for attempt in attempts:
        with contextlib.suppress(BadInput):
            attempt()
            succeeded += 1
    return succeeded


def test_layer_lists(tmp_path):
    generator = random.Random(0)
    latency = read_device("npu").latency
    names = [declaration.name for declaration in declarations()]
    keys = ["inputs", "input_shape", "output_shape", "kernel", "stride", "groups", "padding"]

    def attempt():
        dtype = generator.choice(["TENSOR_FLOAT32", "TENSOR_QUANT8_ASYMM"] * 4 + ["BOOL", 15, 11])
        network = chain("net", 8, 4, ["RELU", generator.choice(names)], dtype)
        for _ in range(generator.randrange(3)):
            value = copy.deepcopy(generator.choice(ODD_VALUES))
            generator.choice(network["layers"])[generator.choice(keys)] = value
        listed = read_layer_list(write_layer_list(tmp_path / "nets.jsonl", [network]))["net"]
        latency.estimate(listed.work)
        listed.model()

    assert 40 < outcomes([attempt] * 400) < 360


def test_profiles(tmp_path):
    generator = random.Random(0)
    text = shared("latency/profiles/tflite-zedboard-mobilenet-v1-quant.txt").read_text()
    types = ["CONV_2D", *["DEPTHWISE_CONV_2D", "CONV_2D"] * 13, "AVERAGE_POOL_2D", "CONV_2D"]
    models = write_layer_list(tmp_path / "nets.jsonl", [chain("net", 4, 4, types)])

    def attempt():
        start = generator.randrange(len(text))
        end = start + generator.choice([1, 10, 200, len(text)])
        insert = generator.choice(["", "\n", "\t", "-", "e99", "=====", "["])
        (tmp_path / "profile.txt").write_text(text[:start] + insert + text[end:])
        read_profile(tmp_path / "profile.txt", models)

    assert 20 < outcomes([attempt] * 150) < 140
