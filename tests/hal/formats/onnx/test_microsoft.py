"""The operations of `com.microsoft` agree with ONNX Runtime, which defines them."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from hal import InvalidModel
from hal.formats.onnx.drafting import draft
from hal.formats.onnx.reading import model_from_onnx
from tests.support.onnx_layers import assert_same_outputs, run_nnhal
from tests.support.onnx_runtime import model_of

RNG = np.random.default_rng(0)
INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))


class Fed:
    """An input of the file. Bare arrays are constants."""

    def __init__(self, values):
        self.values = np.asarray(values)


def floats(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def fed(*shape):
    return Fed(floats(*shape))


def octets(*shape, dtype=np.uint8):
    """Signed ones have 7 bits, or ONNX Runtime's sums would saturate on some processors."""
    return RNG.integers(*(0, 256) if dtype is np.uint8 else (-64, 64), shape).astype(dtype)


def grid(scale, zero_point=120):
    return np.float32(scale), np.uint8(zero_point)


def file_of(op_type, *tensors, outputs="y", domain="com.microsoft", **attributes):
    names = ["" if tensor is None else f"x{i}" for i, tensor in enumerate(tensors)]
    given = {name: tensor for name, tensor in zip(names, tensors, strict=True) if name}
    inputs = {name: x.values for name, x in given.items() if isinstance(x, Fed)}
    constants = {name: x for name, x in given.items() if name not in inputs}
    node = helper.make_node(op_type, names, outputs.split(","), domain=domain, **attributes)
    opset = 21 if domain else 14
    return model_of([node], inputs, constants, opset=opset), list(inputs.values())


def case(op_type, *tensors, **attributes):
    return pytest.param(*file_of(op_type, *tensors, **attributes), id=op_type)


def n_bits(bits, zero_points=None, bias=None):
    """72 numbers make four whole blocks and a short one."""
    weights = octets(6, 5, 2 * bits), floats(30), zero_points, None, bias
    return case("MatMulNBits", fed(2, 3, 72), *weights, K=72, N=6, bits=bits, block_size=16)


def group_query(new, past, lengths, total, *more, packed=False, **attributes):
    batch = len(lengths)
    parts = [fed(batch, new, 16 * heads) for heads in (4, 2, 2)]
    parts = [fed(batch, new, 128), None, None] if packed else parts
    cache = [fed(batch, 2, past, 16) if past else None for _ in "kv"]
    sizes = Fed(np.int32(lengths) - 1), Fed(np.int32(total))
    settings = {"num_heads": 4, "kv_num_heads": 2, "outputs": "y,k,v"} | attributes
    return case("GroupQueryAttention", *parts, *cache, *sizes, *more, **settings)


IMAGE, BYTES = fed(1, 4, 6, 6), Fed(octets(1, 4, 6, 6))
SEQUENCE, PROJECTION = fed(2, 3, 8), (floats(8, 24), floats(24))
MASK = Fed(np.int32([[1, 1, 1], [1, 1, 0]]))
TABLES = floats(12, 8), floats(12, 8)
WORDS = Fed(np.int32([[1, 4, 2], [0, 3, 3]]))
LSTM_SCALES = np.float32([0.004, 0.005]), np.int8([0, 0])

CASES = [
    n_bits(4),
    n_bits(4, octets(18), floats(6)),
    n_bits(4, floats(30) + 8),
    n_bits(8, octets(6, 5)),
    n_bits(8),
    n_bits(2),
    *(
        case(
            "MatMulBnb4", fed(2, 24), octets(60), floats(8), K=24, N=5, block_size=16, quant_type=t
        )
        for t in (0, 1)
    ),
    *(
        case("GatherBlockQuantized", table, Fed([[4, -1]]), floats(5, 2), zeros, block_size=16)
        for table, zeros in (
            (octets(5, 16), None),
            (octets(5, 16), octets(5, 1)),
            ((octets(5, 32) % 16).astype(UINT4), None),
            ((octets(5, 32, dtype=np.int8) >> 3).astype(INT4), np.full((5, 2), -2).astype(INT4)),
        )
    ),
    case("Gelu", SEQUENCE),
    case("BiasGelu", SEQUENCE, floats(8)),
    case("FastGelu", SEQUENCE, floats(8)),
    case("QuickGelu", SEQUENCE),
    case("LayerNormalization", SEQUENCE, floats(8), floats(8), domain="", epsilon=0.1),
    case("SimplifiedLayerNormalization", SEQUENCE, floats(8), domain="", epsilon=0.1),
    case("SkipLayerNormalization", SEQUENCE, fed(3, 8), *floats(3, 8), outputs="y,,,sum"),
    case("SkipSimplifiedLayerNormalization", SEQUENCE, fed(2, 3, 8), *floats(2, 8), epsilon=0.1),
    case(
        "EmbedLayerNormalization",
        *(WORDS, MASK, floats(5, 8), floats(7, 8), floats(2, 8), *floats(2, 8), MASK),
        outputs="y,lengths,sum",
    ),
    case(
        "EmbedLayerNormalization",
        *(WORDS, None, floats(5, 8), floats(7, 8), None, *floats(2, 8), None, WORDS),
        outputs="y,lengths",
    ),
    case("FusedConv", IMAGE, floats(4, 4, 1, 1), floats(4), fed(1, 4, 6, 6), activation="Relu"),
    case("FusedConv", IMAGE, floats(2, 4, 3, 3), activation="Clip", activation_params=[0.0, 2.0]),
    case("FusedGemm", fed(3, 4), floats(4, 2), activation="LeakyRelu", activation_alpha=0.3),
    case("FusedMatMul", fed(3, 2, 4), fed(2, 5, 4), transB=1, transBatchA=1, alpha=0.5),
    case("Attention", SEQUENCE, *PROJECTION, MASK, num_heads=2),
    case("Attention", SEQUENCE, *PROJECTION, Fed(np.int32([3, 1])), num_heads=2, scale=0.2),
    case("Attention", SEQUENCE, *PROJECTION, Fed(np.int32([3, 2, 1, 0])), num_heads=2),
    case("Attention", SEQUENCE, *PROJECTION, num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    case(
        "Attention",
        *(SEQUENCE, *PROJECTION, None, fed(2, 2, 2, 4, 4)),
        num_heads=2,
        unidirectional=1,
        outputs="y,present",
    ),
    case(
        "QAttention",
        *(Fed(octets(2, 3, 8)), octets(8, 24), floats(24), np.float32(0.01), np.float32(0.005)),
        *(MASK, np.uint8(120), np.uint8(130)),
        num_heads=2,
    ),
    case(
        "MultiHeadAttention",
        *(fed(2, 5, 8), SEQUENCE, fed(2, 3, 12), floats(28), MASK, fed(1, 2, 5, 3)),
        num_heads=2,
    ),
    case("MultiHeadAttention", SEQUENCE, fed(2, 2, 5, 4), fed(2, 2, 5, 4), floats(24), num_heads=2),
    case(
        "MultiHeadAttention",
        *(SEQUENCE, fed(2, 3, 8), fed(2, 3, 8), None, None, None, *map(Fed, floats(2, 2, 2, 4, 4))),
        num_heads=2,
        unidirectional=1,
        outputs="y,k,v",
    ),
    case("RotaryEmbedding", fed(2, 3, 32), Fed([4]), *TABLES),
    case("RotaryEmbedding", fed(2, 2, 3, 16), Fed([[0, 1, 2], [7, 3, 9]]), *TABLES, interleaved=1),
    case("RotaryEmbedding", fed(1, 3, 48), Fed([2]), *TABLES, num_heads=2, rotary_embedding_dim=16),
    group_query(4, 0, [4, 4], 4),
    group_query(4, 0, [4], 4, *TABLES, packed=True, do_rotary=1, softcap=2.0),
    group_query(1, 5, [6, 3], 6, *TABLES, do_rotary=1, rotary_interleaved=1),
    group_query(3, 5, [8], 8, local_window_size=3, scale=0.1),
    group_query(1, 9, [4], 4),
    case("QLinearMul", BYTES, *grid(0.02), octets(6), *grid(0.01), *grid(0.03)),
    case("QLinearSigmoid", BYTES, *grid(0.05), *grid(1 / 255, 0)),
    case("QLinearLeakyRelu", BYTES, *grid(0.05), *grid(0.03, 30), alpha=0.2),
    case("QLinearSoftmax", BYTES, *grid(0.05), *grid(1 / 256, 0), opset=13, axis=1),
    case("QLinearSoftmax", BYTES, *grid(0.05), *grid(1 / 256, 0), opset=11, axis=2),
    case("QLinearGlobalAveragePool", BYTES, *grid(0.05), *grid(0.01), channels_last=1),
    case("QLinearAveragePool", BYTES, *grid(0.05), *grid(0.03), kernel_shape=[3, 2], pads=[1] * 4),
    case("QLinearConcat", *grid(0.04), BYTES, *grid(0.05), BYTES, *grid(0.01, 3), axis=2),
    case("QLinearWhere", Fed(floats(6) > 0), BYTES, *grid(0.05), BYTES, *grid(0.01), *grid(0.04)),
    case(
        "QGemm",
        *(Fed(octets(3, 8)), *grid(0.02), octets(4, 8, dtype=np.int8)),
        *(np.float32([1, 2, 3, 4]) / 900, np.int8([0] * 4), np.int32([9, -3000, 0, 800])),
        *grid(0.03),
        transB=1,
        alpha=0.5,
    ),
    case("QGemm", Fed(octets(8, 3)), *grid(0.02), octets(8, 4), *grid(0.01), transA=1),
    case("DynamicQuantizeMatMul", SEQUENCE, octets(8, 4), *grid(0.01), floats(4)),
    case(
        "MatMulIntegerToFloat",
        *(Fed(octets(3, 8)), octets(8, 4), Fed(np.float32(0.1)), abs(floats(4))),
        *(Fed(np.uint8(7)), octets(4), floats(4)),
    ),
    case(
        "DynamicQuantizeLSTM",
        *(fed(4, 2, 5), octets(2, 5, 12, dtype=np.int8), octets(2, 3, 12, dtype=np.int8)),
        *(floats(2, 24), None, fed(2, 2, 3), fed(2, 2, 3), None, *LSTM_SCALES, *LSTM_SCALES),
        hidden_size=3,
        direction="bidirectional",
        outputs="y,h,c",
    ),
]


@pytest.mark.parametrize(("contents", "inputs"), CASES)
def test_it_agrees_with_onnx_runtime(contents, inputs):
    assert_same_outputs(
        contents, inputs, steps=1 if b"QLinear" in contents or b"QGemm" in contents else 0
    )


def test_packed_weights_stay_in_4_bits():
    weights = model_from_onnx(n_bits(4).values[0]).operations[0].args.weights

    assert (weights.bits, weights.blocks.shape, weights.blocks.weight_only) == (4, (1, 16), True)


def test_an_option_that_is_not_implemented_is_refused():
    contents, _ = file_of("Attention", SEQUENCE, *PROJECTION, num_heads=2, do_rotary=1)

    with pytest.raises(InvalidModel, match="`do_rotary` is not supported"):
        model_from_onnx(contents)


def test_unpacked_weights_do_not_count_as_tables_that_a_small_file_asks_for(monkeypatch):
    monkeypatch.setattr(draft, "_MAX_MADE_IN_ALL", 1000)
    layer = helper.make_node(
        "MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", N=64, K=64, block_size=64
    )
    x = np.ones((1, 64), np.float32)
    weights = {"w": np.full((64, 1, 32), 0x99, np.uint8), "s": np.ones(64, np.float32)}

    _, (y,) = run_nnhal(model_of([layer], {"x": x}, weights), [x])

    assert y.tolist() == [[64] * 64]
