"""What is recognised must compute what its parts do, and a near miss must not be recognised."""

import math
from collections import Counter

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

from drivers import CpuDriver
from hal import ModelBuilder, OperandType, Runtime, random_inputs, read_model
from hal.fusions import find_fusions
from tests.support.fusing import Fusing
from tests.support.shared import shared

SIZE = 6  # Of every axis, so that a wrong one fits too.
GAIN, SHIFT = np.linspace(0.5, 2, SIZE), np.linspace(-1, 1, SIZE)
CAUSAL = np.tri(SIZE, dtype=bool)


def found(model):
    fusions = find_fusions(model.operations, model.main.outputs)
    return [(fusion.operation.type.name.split(".")[1], len(fusion.parts)) for fusion in fusions]


def assert_same_when_fused(model):
    driver, inputs = Fusing(), random_inputs(model)
    result = Runtime([driver, CpuDriver()]).run(model, *inputs)
    assert not result.fallbacks
    assert len(driver.given) >= len(found(model))
    for ours, parts in zip(result.outputs, CpuDriver().prepare(model).execute(inputs), strict=True):
        np.testing.assert_allclose(ours, parts, atol=2e-5 * abs(parts).max(), equal_nan=False)


def built(spelling, shape=(SIZE,) * 3, **changes):
    b = ModelBuilder()
    outputs = spelling(b, b.input(shape), **changes)
    return b.build(*outputs) if isinstance(outputs, list) else b.build(outputs)


def torch_norm(b, x, axis=-1, mean_axis=-1, power=2, gain=GAIN, activation="none", shown=None):
    centred = b.sub(x, b.mean(x, [mean_axis], 1))
    root = b.sqrt(b.add(b.mean(b.pow(centred, [float(power)]), [axis], 1), [0.3]))
    normal = b.div(centred, root)
    y = b.add(b.mul(normal, gain), SHIFT, activation)
    return [y, {"root": root, "normal": normal}[shown]] if shown else y


def keras_norm(b, x):
    mean = b.mean(x, [2], 1)
    variance = b.mean(b.litert_squared_difference(x, mean), [2], 1)
    factor = b.mul(b.rsqrt(b.add(variance, [0.3])), GAIN)
    return b.add(b.mul(x, factor), b.sub(SHIFT, b.mul(mean, factor)))


def summed_norm(b, x, count=SIZE, column=(SIZE, SIZE, 1)):
    def mean(values):
        return b.mul(b.reduce_sum(values, [2]), [1 / count])

    centred = b.sub(x, b.reshape(mean(x), column))
    inverse = b.rsqrt(b.add(mean(b.mul(centred, centred)), [0.3]))
    return b.mul(centred, b.reshape(inverse, column))


def llama_norm(b, x, keep=1, one=1.0):
    root = b.sqrt(b.add(b.mean(b.litert_square(x), [-1], keep), [0.3]))
    return b.mul(GAIN.astype(np.float32), b.mul(x, b.div(b.constant([one]), root)))


def erf_gelu(b, x, root=2**0.5, half=0.5):
    return b.mul(b.mul(x, b.add(b.onnx_erf(b.div(x, [root])), [1.0])), [half])


def tanh_gelu(b, x, cubic=0.044715):
    inner = b.mul(b.add(x, b.mul(b.pow(x, [3.0]), [cubic])), [math.sqrt(2 / math.pi)])
    return b.mul(b.mul(x, [0.5]), b.add(b.tanh(inner), [1.0]))


def fast_gelu(b, x):
    inner = b.mul(b.mul(x, [0.7978845608]), b.add(b.mul(b.mul(x, [0.044715]), x), [1.0]))
    return b.mul(x, b.add(b.mul(b.tanh(inner), [0.5]), [0.5]))


def silu(b, x, slope=None, gated=None):
    gate = b.logistic(b.mul(x, [slope]) if slope else x)
    return b.mul(gate, b.input(x.shape) if gated else x)


def attend(b, q, steps=(), axis=-1, beta=1.0, guard=None, shown=False, **second):
    scores = b.batch_matmul(q, b.input(q.shape), adj_y=True)
    for step in steps:
        scores = step(b, scores)
    shares = b.softmax(scores, beta, axis=axis)
    if guard is not None:
        shares = b.litert_select_v2(b.not_equal(shares, shares), b.constant([guard]), shares)
    if shares.shape != q.shape:
        shares = b.reshape(shares, q.shape)
    y = b.batch_matmul(shares, b.input(q.shape), **second)
    return [y, shares] if shown else y


def scale(b, x):
    return b.div(x, [0.3])


def mask(b, x):
    return b.add(b.input([SIZE, SIZE]), x)


def blind(b, x):
    return b.add(x, np.where(np.tri(SIZE, k=-1), 0, -np.inf))


def fill(b, x):
    return b.litert_select_v2(b.constant(CAUSAL), x, b.constant([-2.0]))


def windows(b, x):
    return b.add(b.reshape(x, [2, 3, SIZE, SIZE]), b.input([2, 1, 1, SIZE]))


def by_head(b, x):
    return b.add(x, b.input([SIZE, 1, SIZE]))


@pytest.mark.parametrize(
    ("spelling", "changes", "expected"),
    [
        (torch_norm, {}, ("LAYER_NORM", 9)),
        (torch_norm, {"shape": (None, None, SIZE)}, ("LAYER_NORM", 9)),
        (torch_norm, {"activation": "relu"}, ("LAYER_NORM", 8)),
        (torch_norm, {"gain": GAIN[:, None]}, ("LAYER_NORM", 7)),
        (torch_norm, {"shown": "normal"}, ("LAYER_NORM", 7)),
        (torch_norm, {"mean_axis": 1}, ("RMS_NORM", 6)),
        (keras_norm, {}, ("LAYER_NORM", 10)),
        (summed_norm, {}, ("LAYER_NORM", 11)),
        (llama_norm, {}, ("RMS_NORM", 7)),
        (erf_gelu, {}, ("GELU", 5)),
        (tanh_gelu, {}, ("GELU", 8)),
        (fast_gelu, {}, ("GELU", 9)),
        (silu, {}, ("SILU", 2)),
        (attend, {"beta": 3.0, "adj_y": True}, ("ATTENTION", 3)),
        (attend, {"steps": [scale, fill, mask, mask]}, ("ATTENTION", 7)),
        (attend, {"steps": [scale, blind], "guard": 0.0}, ("ATTENTION", 7)),
        (attend, {"steps": [mask, windows]}, ("ATTENTION", 7)),
    ],
)
def test_a_spelling_is_recognized_and_means_the_same(spelling, changes, expected):
    model = built(spelling, **changes)
    assert found(model) == [expected]
    assert_same_when_fused(model)


@pytest.mark.parametrize(
    ("spelling", "changes"),
    [
        (torch_norm, {"axis": 1, "mean_axis": 1}),
        (torch_norm, {"axis": 1}),
        (torch_norm, {"power": 4}),
        (torch_norm, {"shown": "root"}),
        (summed_norm, {"count": SIZE - 1}),
        (summed_norm, {"column": (SIZE, 1, SIZE)}),
        (llama_norm, {"keep": 0}),
        (llama_norm, {"one": 1.01}),
        (erf_gelu, {"root": 1.414}),
        (erf_gelu, {"half": 0.501}),
        (tanh_gelu, {"cubic": 0.0447}),
        (silu, {"slope": 1.702}),
        (silu, {"gated": True}),
        (attend, {"axis": 1}),
        (attend, {"adj_x": True}),
        (attend, {"shown": True}),
        (attend, {"guard": 1.0}),
        (attend, {"steps": [mask, scale]}),
        (attend, {"steps": [mask, fill]}),
        (attend, {"steps": [mask], "beta": 2.0}),
        (attend, {"steps": [by_head, windows]}),
        (attend, {"steps": [lambda b, x: b.add(x, x)]}),
        (attend, {"steps": [lambda b, x: b.add(scale(b, x), x)]}),
        (attend, {"steps": [lambda b, x: b.mul(x, GAIN)]}),
        (attend, {"steps": [lambda b, x: b.div(b.constant([2.0]), x)]}),
        (attend, {"steps": [lambda b, x: b.reshape(x, [SIZE, -1])]}),
    ],
)
def test_a_near_miss_is_not_recognized(spelling, changes):
    assert found(built(spelling, **changes)) == []


def test_a_quantized_norm_has_its_real_epsilon():
    int8 = OperandType.TENSOR_QUANT8_ASYMM_SIGNED
    b = ModelBuilder()
    x = b.input([2, 8], int8, scale=0.1)
    squares = b.mean(b.mul(x, x, out_scale=0.5), [1], 1)
    variance = b.add(
        squares, b.constant([127], int8, scale=0.5 / 255, zero_point=-128), out_scale=1
    )
    model = b.build(b.mul(x, b.rsqrt(variance, out_scale=0.01), out_scale=0.05))
    [fusion] = find_fusions(model.operations, model.main.outputs)
    assert fusion.operation.type.name == "nnhal.RMS_NORM"
    assert fusion.operation.args.epsilon == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("node", "inputs", "attributes", "expected"),
    [
        ("LayerNormalization", "x gain gain", {}, "LAYER_NORM"),
        ("RMSNormalization", "x gain", {}, "RMS_NORM"),
        ("SimplifiedLayerNormalization", "x gain", {}, "RMS_NORM"),
        ("Swish", "x", {}, "SILU"),
        ("Attention", "x y x", {"q_num_heads": 2, "kv_num_heads": 2}, "ATTENTION"),
        ("Attention", "x y x", {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": 1}, "ATTENTION"),
        ("ms.SkipLayerNormalization", "x y gain gain", {}, "LAYER_NORM"),
        ("ms.SkipSimplifiedLayerNormalization", "x y gain", {}, "RMS_NORM"),
        ("ms.QuickGelu", "x", {"alpha": 1.0}, "SILU"),
        ("ms.MultiHeadAttention", "x y x", {"num_heads": 2, "unidirectional": 1}, "ATTENTION"),
    ],
)
def test_what_the_onnx_reader_lowers_is_recognized(node, inputs, attributes, expected, tmp_path):
    domain = "com.microsoft" if node.startswith("ms.") else ""
    x, y, z = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [2, 5, SIZE]) for n in "xyz")
    step = helper.make_node(node.split(".")[-1], inputs.split(), ["z"], domain=domain, **attributes)
    gain = numpy_helper.from_array(GAIN.astype(np.float32), "gain")
    opsets = [helper.make_opsetid("", 24), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([step], "one", [x, y], [z], [gain])
    save(helper.make_model(graph, opset_imports=opsets), tmp_path / "one.onnx")

    model = read_model(tmp_path / "one.onnx")
    assert [name for name, _ in found(model)] == [expected]
    assert_same_when_fused(model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("models/conformer_f32.tflite", {"LAYER_NORM": 5, "SILU": 3, "ATTENTION": 1}),
        ("latency/transformers/aihub/swin_tiny.onnx", {"LAYER_NORM": 29, "ATTENTION": 12}),
        ("latency/transformers/aihub/whisper_tiny.onnx", {"LAYER_NORM": 9, "ATTENTION": 4}),
        (
            "latency/transformers/aihub/mobile_vit.onnx",
            {"LAYER_NORM": 21, "SILU": 34, "ATTENTION": 9},
        ),
    ],
)
def test_real_files(file, expected):
    model = read_model(shared(file))
    assert Counter(name for name, _ in found(model)) == expected
    if not model.missing_files:
        assert_same_when_fused(model)
