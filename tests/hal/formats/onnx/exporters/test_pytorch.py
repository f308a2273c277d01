"""What PyTorch's two exporters write, and what ONNX Runtime's tools make of that.

The networks have their real structure, and few and narrow layers.
"""

import functools

import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

from drivers import CpuDriver, load_driver
from hal.formats.onnx.reading import model_from_onnx
from hal.formats.onnx.writing import model_to_onnx
from tests.support.exports import NETWORKS, export
from tests.support.onnx_layers import (
    assert_agrees_by_layer,
    assert_agrees_throughout,
    assert_same_outputs,
    run_nnhal,
)
from tests.support.onnx_runtime import assert_agrees, run_onnx

QDQ, OPERATORS = quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator
UINT8, INT8 = quantization.QuantType.QUInt8, quantization.QuantType.QInt8
UINT16, INT16 = quantization.QuantType.QUInt16, quantization.QuantType.QInt16


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives a network's file and its inputs."""
    folder = tmp_path_factory.mktemp("exports")

    @functools.cache
    def file(name, dynamo=False):
        path = folder / f"{name}_{dynamo}.onnx"
        return path, export(name, path, dynamo=dynamo)

    return file


class Samples(quantization.CalibrationDataReader):
    def __init__(self, path, inputs):
        names = [each.name for each in onnx.load(path).graph.input]
        self._left = [dict(zip(names, inputs, strict=True))]

    def get_next(self):
        return self._left.pop() if self._left else None


@pytest.mark.parametrize("dynamo", [False, True], ids=["traced", "dynamo"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_tensor_agrees(exported, name, dynamo):
    path, inputs = exported(name, dynamo)

    assert assert_agrees_throughout(onnx.load(path), inputs) > 40


@pytest.mark.parametrize("name", NETWORKS)
def test_it_can_be_written_again(exported, name):
    path, inputs = exported(name, True)
    model, outputs = run_nnhal(onnx.load(path), inputs)

    for ours, theirs in zip(outputs, run_onnx(model_to_onnx(model), inputs), strict=True):
        assert_agrees(theirs, ours)


@pytest.mark.parametrize("dynamo", [False, True], ids=["traced", "dynamo"])
def test_a_decoder_whose_sizes_are_left_open_starts_with_an_empty_cache(exported, dynamo):
    path, (tokens, mask, *cache) = exported("decoder", dynamo)
    inputs = [tokens, mask[:, :3], *(part[:, :, :0] for part in cache)]

    outputs = CpuDriver().prepare(model_from_onnx(onnx.load(path))).execute(inputs)

    for ours, theirs in zip(outputs, run_onnx(path, inputs), strict=True):
        assert_agrees(ours, theirs)


def quantized(exported, name, folder, **options):
    path, inputs = exported(name)
    # With all eight bits, ONNX Runtime's own sums saturate on some processors.
    options = {"reduce_range": True} | options
    quantization.quantize_static(path, folder / "q.onnx", Samples(path, inputs), **options)
    proto = onnx.load(folder / "q.onnx")
    assert_agrees_by_layer(proto, inputs)
    return run_nnhal(proto, inputs)[0]


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [(QDQ, INT8, False), (QDQ, INT8, True), (QDQ, UINT8, True), (OPERATORS, UINT8, False)],
)
def test_the_dsp_takes_a_quantised_resnet(exported, tmp_path, form, activations, per_channel):
    options = {"quant_format": form, "activation_type": activations, "per_channel": per_channel}

    model = quantized(exported, "resnet18", tmp_path, **options)

    taken = load_driver("dsp").supported_operations(model)
    declined = [op.type.name for op in model.operations if not taken[op.index]]
    assert declined == ["QUANTIZE", "litert.MEAN", "DEQUANTIZE"]


@pytest.mark.parametrize(
    ("name", "form", "activations"),
    [
        ("resnet18", QDQ, UINT16),
        ("resnet18", QDQ, INT16),
        ("vit", QDQ, UINT8),
        ("vit", OPERATORS, UINT8),
        ("whisper_tiny", QDQ, INT8),
    ],
)
def test_static_quantisation(exported, tmp_path, name, form, activations):
    quantized(exported, name, tmp_path, quant_format=form, activation_type=activations)


@pytest.mark.parametrize("name", NETWORKS)
def test_dynamic_quantisation(exported, tmp_path, name):
    path, inputs = exported(name)
    quantization.quantize_dynamic(path, tmp_path / "q.onnx", weight_type=UINT8)
    proto = onnx.load(tmp_path / "q.onnx")

    model = assert_agrees_by_layer(proto, inputs)

    layers = [op for op in model.operations if op.base_type.name in ("FULLY_CONNECTED", "CONV_2D")]
    assert len(layers) == sum(node.op_type.endswith("Integer") for node in proto.graph.node)
    assert all(op.inputs[1].is_quantized for op in layers)


@pytest.mark.parametrize("form", [QDQ, OPERATORS])
def test_a_decoder_in_4_bits(exported, form):
    path, inputs = exported("decoder", True)
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=16, quant_format=form)
    quantizer.process()

    model = assert_same_outputs(quantizer.model.model.SerializeToString(), inputs)

    layers = [op for op in model.operations if op.base_type.name == "FULLY_CONNECTED"]
    assert [op.args.weights.bits for op in layers] == [4] * 15


@pytest.mark.parametrize(("name", "kind"), [("distilbert", "bert"), ("vit", "vit")])
def test_what_the_transformer_optimiser_fuses(exported, name, kind):
    path, inputs = exported(name)
    proto = optimize_model(str(path), kind, num_heads=2, hidden_size=32, opt_level=0).model

    assert any(node.domain == "com.microsoft" for node in proto.graph.node)
    assert_agrees_throughout(proto, inputs)
