"""Written files compute in LiteRT what the model computes, or are refused."""

import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from hal import InvalidModel, ModelBuilder, OperandType
from hal.formats.model_files import read_model, write_model
from hal.formats.tflite.writer import model_to_tflite
from tests.support.litert import (
    assert_agrees,
    assert_same,
    invoke,
    litert_interpreter,
    random_values,
)
from tests.support.shared import shared

UINT8 = {"type": OperandType.TENSOR_QUANT8_ASYMM, "scale": 0.05, "zero_point": 120}


def values(*shape):
    return random_values(np.random.default_rng(shape), shape, np.float32)


def inputs_for(model):
    rng = np.random.default_rng(0)
    return [random_values(rng, o.nominal_shape, o.dtype) for o in model.inputs]


def built(make):
    b = ModelBuilder()
    outputs = make(b)
    return b.build(*(outputs if isinstance(outputs, tuple) else [outputs]))


def assert_litert_computes(model):
    """Over two executions, so that state is carried. The reader must also understand the file."""
    contents, inputs, state = model_to_tflite(model), inputs_for(model), model.state
    interpreter = litert_interpreter(contents)
    for _ in range(2):
        results = CpuDriver().prepare(model).execute([*inputs, *state])
        state = results[len(model.outputs) :]
        for pair in zip(results[: len(model.outputs)], invoke(interpreter, inputs), strict=True):
            assert_same(*pair)
    assert_agrees(contents, inputs, executions=2)
    return [op["op_name"] for op in interpreter._get_ops_details()]


def conv(b, shape=(1, 6, 6, 2), **options):
    return b.conv_2d(b.input(shape), values(3, 3, 3, 2), values(3), **options)


def rnn(b, state):
    return b.rnn(b.input([1, 4]), values(3, 4), values(3, 3), values(3), state)


def stateful_rnn(b, initial=0):
    state = b.state(np.full((1, 3), initial))
    new_state, y = rnn(b, state)
    b.update(state, new_state)
    return y


def running_total(b):
    total = b.state([[1, 2, 3]])
    b.update(total, b.add(total, b.input([1, 3])))
    return b.neg(total)


def branches(b):
    ways = [built(lambda b, name=name: b.apply(name, b.input([3]))) for name in ("NEG", "RELU")]
    return b.if_(b.input([1], OperandType.TENSOR_BOOL8), *ways, [b.input([3])])


def doubling_loop(b):
    condition = built(lambda b: b.less(b.input([1]), [100.0]))
    body = built(lambda b: b.mul(b.input([1]), [2.0]))
    return b.while_(condition, body, [b.abs(b.input([1]))])


WRITTEN = {
    "CONV_2D": lambda b: conv(b, padding=(0, 1, 0, 1), stride=2, activation="RELU1"),
    "PAD CONV_2D": lambda b: conv(b, padding=(2, 0, 1, 0), dilation=(2, 1)),
    "TRANSPOSE CONV_2D TRANSPOSE": lambda b: conv(b, (1, 2, 5, 6), layout="NCHW"),
    "MAX_POOL_2D": lambda b: b.max_pool_2d(b.input([1, 5, 5, 2], **UINT8), padding=1, size=3),
    "TRANSPOSE_CONV": lambda b: b.transpose_conv_2d(
        b.input([1, 3, 3, 2]), values(4, 3, 3, 2), values(4), padding=(0, 1, 0, 1), stride=2
    ),
    "ABS TRANSPOSE_CONV": lambda b: b.transpose_conv_2d(
        b.input([1, 3, 3, 2]),
        values(4, 3, 3, 2),
        values(4),
        padding=(b.apply("litert.ABS", b.constant([1, 3, 3, 4])), "SAME"),
    ),
    "RESIZE_BILINEAR": lambda b: b.resize_bilinear(b.input([1, 2, 4, 1]), (2.0, 1.5)),
    "TRANSPOSE SOFTMAX TRANSPOSE": lambda b: b.softmax(b.input([2, 3, 4]), beta=2.0, axis=0),
    "MEAN RESHAPE": lambda b: b.mean(b.input([2, 3]), [0, 1]),
    "FLOOR_DIV": lambda b: b.div(b.input([20], OperandType.TENSOR_INT32), [7]),
    "PADV2": lambda b: b.pad_v2(b.input([2, 2], **UINT8), [[1, 0], [0, 1]], 7),
    "SPLIT": lambda b: b.split(b.input([None, 4]), 1, 2),
    "CAST RNN": lambda b: rnn(b, b.input([1, 3])),
    "RNN": stateful_rnn,
    "CALL_ONCE VAR_HANDLE READ_VARIABLE ADD NEG VAR_HANDLE ASSIGN_VARIABLE": running_total,
    "IF": branches,
    "ABS WHILE": doubling_loop,
}


@pytest.mark.parametrize("builtins", WRITTEN)
def test_litert_computes_what_was_written(builtins):
    assert assert_litert_computes(built(WRITTEN[builtins])) == builtins.split()


def test_detection_on_signed_tensors_is_dequantised_first():
    b = ModelBuilder()
    signed = {"type": OperandType.TENSOR_QUANT8_ASYMM_SIGNED, "scale": 0.01, "zero_point": -128}
    boxes, scores = b.input([1, 30, 4], **signed), b.input([1, 30, 3], **signed)
    anchors = b.constant(np.arange(120).reshape(30, 4), **signed)
    settings = (2, 1, 2, 2, 0.1, 0.5, 10, 10, 5, 5)

    model = b.build(*b.litert_detection_postprocess(boxes, scores, anchors, *settings))

    assert assert_litert_computes(model) == [*["DEQUANTIZE"] * 3, "TFLite_Detection_PostProcess"]


REFUSED = {
    "pools take only SAME and VALID": lambda b: b.average_pool_2d(
        b.input([1, 4, 4, 1]), padding=(1, 0, 0, 0)
    ),
    "cannot have alpha=0.5": lambda b: b.elu(b.input([2]), 0.5),
    "needs `axis` to be a constant": lambda b: b.argmax(
        b.input([2, 2]), b.input([], OperandType.INT32)
    ),
    "a zero point of 0 in a table": lambda b: b.litert_embedding_lookup(
        b.input([1], OperandType.TENSOR_INT32),
        b.constant([[1]], OperandType.TENSOR_QUANT8_ASYMM_SIGNED, scale=1, zero_point=3),
        out_type=OperandType.TENSOR_FLOAT32,
    ),
    "opposite order": lambda b: b.topk_v2(b.input([4]), 2),
    "has no such operation": lambda b: b.channel_shuffle(b.input([4]), 2),
    "must start at zero": lambda b: stateful_rnn(b, initial=1),
    "no other operation can read its new state": lambda b: b.neg(rnn(b, b.input([1, 3]))[0]),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_no_builtin_computes_exactly_is_refused(reason):
    with pytest.raises(InvalidModel, match=rf"operation 0 \([\w.]+\): .*{reason}"):
        model_to_tflite(built(REFUSED[reason]))


@pytest.mark.parametrize("kernels", ["optimized", "xnnpack"])
@pytest.mark.parametrize(
    "name",
    [
        "blazeface_short_fp16w",
        "kws_dscnn_dynrange",
        "kws_dscnn_int16x8",
        "lstm_mnist_int8",
        "movenet_lightning_int8",
        "ssd_mobilenet_v1_coco_uint8",
    ],
)
def test_a_real_model_written_back_gives_the_same_bits(name, kernels, tmp_path):
    original, copy = shared(f"models/{name}.tflite"), tmp_path / "copy.tflite"
    model = read_model(original)

    write_model(model, copy)

    expected, actual = (
        invoke(litert_interpreter(path.read_bytes(), kernels), inputs_for(model))
        for path in (original, copy)
    )
    assert [array.tobytes() for array in actual] == [array.tobytes() for array in expected]
