import hashlib

import numpy as np
import pytest

from drivers import CpuDriver
from drivers.cpu.quantization import dequantize, quantize
from drivers.models import load_model
from drivers.zoo import names_without_attention, zoo_model, zoo_names
from hal import BadInput, ExecuteOptions, OperandType, OperationType, random_inputs, write_model
from tests.support.shared import shared

# Millions of multiply-accumulates and of parameters, and how closely the source states them.
PUBLISHED = {
    "mobilenet_v1": (569, 4.2, 0.01),  # Howard et al. (2017), table 4
    "mobilenet_v2": (300, 3.5, 0.01),  # Sandler et al. (2018), table 4; torchvision's parameters
    "resnet18": (1814, 11.69, 0.002),  # torchvision
    "resnet50": (4089, 25.56, 0.002),  # torchvision
    "ssd_mobilenet_v1": (1200, 6.8, 0.04),  # Howard et al. (2017), table 13
}
NETWORKS = [*PUBLISHED, "kws"]
WEIGHTED = (OperationType.CONV_2D, OperationType.DEPTHWISE_CONV_2D, OperationType.FULLY_CONNECTED)


def weighted_layers(model):
    return [op for op in model.operations if op.type in WEIGHTED]


def smooth_image(shape):
    _, y, x, channel = np.indices(shape)
    waves = np.sin(7 * y / shape[1] + (3 + channel) * x / shape[2] + channel)
    return (0.8 * waves).astype(np.float32)


def layer_outputs(name, image):
    """The operand and the values of each layer with weights and of each ADD."""
    model, layers = zoo_model(name), []
    if model.inputs[0].is_quantized:
        image = quantize(image, model.inputs[0])

    def record(op, duration_ns, outputs):
        if op.type in (*WEIGHTED, OperationType.ADD):
            layers.append((op.output, outputs[0]))

    CpuDriver().prepare(model).execute_with([image], ExecuteOptions(observer=record))
    return layers


def test_each_network_comes_in_three_precisions():
    names = [network + suffix for network in NETWORKS for suffix in ("", "_uint8", "_int8")]
    assert sorted(names_without_attention()) == sorted(names)


@pytest.mark.parametrize("network", PUBLISHED)
def test_work_and_parameters_are_the_published_ones(network):
    layers = weighted_layers(zoo_model(f"{network}_int8"))
    macs = sum(op.output.size * op.inputs[1].size // op.output.dims[-1] for op in layers)
    parameters = sum(op.inputs[1].size + op.inputs[2].size for op in layers)

    *millions, tolerance = PUBLISHED[network]
    assert [macs / 1e6, parameters / 1e6] == pytest.approx(millions, rel=tolerance)


def test_kws_has_the_layers_of_the_mlperf_file():
    ours, theirs = (
        [(op.type, op.inputs[1].shape, op.output.size) for op in weighted_layers(load_model(s))]
        for s in ("zoo:kws_int8", shared("models/kws_dscnn_int8.tflite"))
    )
    assert len(ours) == 10
    assert ours == theirs


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("suffix", "smooth"), [("_uint8", False), ("_int8", True)])
def test_every_layer_keeps_a_healthy_signal(network, suffix, smooth):
    model = zoo_model(network)
    image = smooth_image(model.inputs[0].shape) if smooth else random_inputs(model)[0]
    layers = zip(layer_outputs(network, image), layer_outputs(network + suffix, image), strict=True)

    for (_, real), (operand, stored) in layers:
        assert 0.2 < real.std() < 4
        assert np.mean(real == 0) < 0.5
        assert np.mean(stored == np.iinfo(stored.dtype).max) < 0.01
        # The 8-bit model is the same network, so rounding is all that separates them.
        assert np.std(dequantize(stored, operand) - real) < 0.25 * real.std()


def test_the_answer_depends_on_the_input():
    model = zoo_model("mobilenet_v2")
    images = [random_inputs(model)[0], smooth_image(model.inputs[0].shape)]
    one, other = (layer_outputs("mobilenet_v2", image)[-1][1] for image in images)
    assert np.std(one - other) > 0.25 * one.std()


def test_only_the_detectors_last_operation_is_not_nnapi():
    names = names_without_attention()
    operations = [(name, op) for name in names for op in zoo_model(name).operations]
    assert [(name, op.type.name) for name, op in operations if op.kind != "nnapi"] == [
        (f"ssd_mobilenet_v1{suffix}", "litert.DETECTION_POSTPROCESS")
        for suffix in ("", "_uint8", "_int8")
    ]


def test_int8_filters_are_scaled_per_channel_and_uint8_ones_per_tensor():
    def filter_types(name):
        return {op.inputs[1].type for op in weighted_layers(zoo_model(name))}

    assert filter_types("mobilenet_v2_int8") == {OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL}
    assert filter_types("mobilenet_v2_uint8") == {OperandType.TENSOR_QUANT8_ASYMM}


def test_the_detector_finds_boxes_among_its_1917_anchors():
    model = zoo_model("ssd_mobilenet_v1_uint8")
    boxes, _, _, count = CpuDriver().prepare(model).execute(random_inputs(model))

    anchors = model.operations[-1].args.anchors.data
    assert anchors.shape == (1917, 4)
    assert anchors[0].tolist() == pytest.approx([0.5 / 19, 0.5 / 19, 0.1, 0.1])
    assert count.tolist() == [10]
    assert np.all(boxes[..., :2] < boxes[..., 2:])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (names_without_attention(), "f07dfb5d4946076a"),
        (
            [name for name in zoo_names() if name not in names_without_attention()],
            "ce439676081aa0bb",
        ),
    ],
)
def test_the_models_have_the_same_bytes_on_every_machine(names, expected):
    """Results record a model's hash, so a change here is a change to a published model."""
    digest = hashlib.sha256()
    for operand in (operand for name in names for operand in zoo_model(name).operands):
        digest.update(np.array([operand.scale, operand.zero_point, *operand.channel_scales]))
        if operand.value is not None:
            digest.update(operand.value.tobytes())
    assert digest.hexdigest()[:16] == expected


def test_a_name_in_any_spelling_gives_the_cached_model():
    assert load_model("ZOO:KWS-int8") is load_model("zoo:kws_int8")


def test_any_other_source_is_a_file(tmp_path):
    write_model(zoo_model("kws_uint8"), tmp_path / "copy.json")
    assert repr(load_model(tmp_path / "copy.json")) == repr(zoo_model("kws_uint8"))


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("mobilnet_v2", "did you mean `mobilenet_v2`?"),
        ("bert", "resnet18, "),
        ("", "resnet18, "),
        ("mobilenet_v2_float32", "in float32; add _int8"),
        ("minilm_uint8", "as `minilm_int8`"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(name, hint):
    with pytest.raises(BadInput, match=f"the zoo has no model `{name}`") as error:
        load_model(f"zoo:{name}")
    assert hint in error.value.hint


def test_a_name_without_its_prefix_gets_a_suggestion():
    with pytest.raises(BadInput) as error:
        load_model("kws_int8")
    assert error.value.hint == "did you mean `zoo:kws_int8`?"
