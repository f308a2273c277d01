import gzip
import json

import pytest

from drivers.loading import read_device
from hal import BadInput, HalWarning, Work
from sim.calibration import layer_lists
from sim.calibration.layer_lists import read_layer_list
from tests.support.networks import chain, layer, write_layer_list
from tests.support.shared import shared

IMAGE = (1, 8, 8, 4)


def only_network(tmp_path, *layers, dtype="TENSOR_QUANT8_ASYMM"):
    network = {"name": "net", "dtype": dtype, "layers": layers}
    return read_layer_list(write_layer_list(tmp_path / "nets.jsonl", [network]))["net"]


@pytest.mark.parametrize("dtype", ["TENSOR_FLOAT32", "TENSOR_QUANT8_ASYMM"])
@pytest.mark.parametrize(
    ("type", "after", "fields"),
    [
        ("GROUPED_CONV_2D", (1, 4, 4, 6), {"kernel": [3, 3], "stride": [2, 2], "groups": 2}),
        ("DEPTHWISE_CONV_2D", (1, 6, 6, 8), {"kernel": [3, 3], "padding": "valid"}),
        ("TRANSPOSE_CONV_2D", (1, 16, 16, 2), {"kernel": [2, 2], "stride": [2, 2]}),
        ("FULLY_CONNECTED", (1, 10), {"activation": "RELU6"}),
        ("MEAN", (1, 4), {}),
        ("MEAN", (1, 1, 1, 4), {}),
        ("CONCATENATION", (1, 8, 8, 12), {"inputs": [-1, -1, -1]}),
        ("SLICE", (1, 8, 8, 2), {}),
        ("CHANNEL_SHUFFLE", IMAGE, {"groups": 2}),
        ("TRANSPOSE", (1, 4, 8, 8), {}),
        ("SPACE_TO_DEPTH", (1, 4, 4, 16), {}),
        ("RESIZE_BILINEAR", (1, 16, 12, 4), {}),
        ("PAD", (1, 9, 11, 4), {}),
        *[(name, IMAGE, {}) for name in ("SUB", "MINIMUM", "PRELU", "TANH", "SOFTMAX", "RELU")],
    ],
)
def test_a_layer_becomes_a_valid_operation(tmp_path, dtype, type, after, fields):
    model = only_network(tmp_path, layer(type, IMAGE, after, **fields), dtype=dtype).model()
    assert [(op.type.name, op.output.shape) for op in model.operations] == [(type, after)]


def test_shared_operations_cost_the_same_as_the_whole_model():
    network = read_layer_list(shared("latency/aihub-float/networks.jsonl.gz"))["efficientnet_b0"]
    latency = read_device("npu").latency
    ours, whole = latency.estimate(network.work), latency.estimate(Work.of(network.model()))
    assert len(set(network.work.operations)) < len(network.work.operations)
    assert (ours.operations_ns, ours.transfer_ns) == (whole.operations_ns, whole.transfer_ns)


def test_a_layer_that_shapes_cannot_describe_is_a_guess(tmp_path):
    with pytest.warns(HalWarning, match="cannot describe TILE"):
        work = only_network(tmp_path, layer("TILE", IMAGE, (1, 8, 8, 8))).work
    assert work.operations[0].type.name == "nnhal.UNKNOWN"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (layer("RELU", IMAGE, IMAGE, [1]), "should list earlier layers"),
        (layer("RELU", (1, 2), (1, 2), [0]), r"its first input has shape \[1, 8, 8, 4\]"),
        (layer("CONV_2D", IMAGE, (1, 3, 3, 4), [0]), r"the inputs give \[1, 8, 8, 4\]"),
        (layer("CONV_3D", IMAGE, IMAGE, [0]), "unknown operation `CONV_3D`"),
        (layer("RELU", IMAGE, IMAGE, [0, 0]), "cannot take 2 inputs"),
        (layer("CONV_2D", IMAGE, IMAGE, [0], kernal=[3, 3]), "unknown key `kernal`"),
        (layer("CONV_2D", IMAGE, IMAGE, [0], kernel=[10**6, 10**6]), "limit"),
    ],
)
def test_a_bad_layer_is_named(tmp_path, second, message):
    with pytest.raises(BadInput, match=rf"nets.jsonl:1: layers\[1\].*{message}"):
        only_network(tmp_path, layer("RELU", IMAGE, IMAGE), second).model()


def test_a_repeated_name_is_refused(tmp_path):
    path = write_layer_list(tmp_path / "nets.jsonl", [chain("a", 4, 4, ["RELU"])] * 2)
    with pytest.raises(BadInput, match="jsonl:2: a second network is named `a`"):
        read_layer_list(path)


def test_gzip_is_read_up_to_a_limit(tmp_path, monkeypatch):
    path = tmp_path / "nets.jsonl.gz"
    text = "\ufeff" + json.dumps(chain("a", 4, 4, ["RELU"])) + "\r\n" * 1000
    path.write_bytes(gzip.compress(text.encode()))
    assert list(read_layer_list(path)) == ["a"]
    monkeypatch.setattr(layer_lists, "MAX_LAYER_LIST_BYTES", 1000)
    with pytest.raises(BadInput, match="unpacks to over the limit"):
        read_layer_list(path)
