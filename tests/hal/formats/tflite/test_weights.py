"""The forms in which converters store weights, read and written, against LiteRT."""

import numpy as np
import pytest

from drivers import CpuDriver
from hal import Blocks, HalWarning, InvalidModel, ModelBuilder, OperandType
from hal.formats.tflite.parsing import parse_tflite
from hal.formats.tflite.reader import model_from_tflite
from hal.formats.tflite.writer import model_to_tflite
from tests.support.litert import (
    FileBlocks,
    Op,
    Subgraph,
    Tensor,
    assert_agrees,
    assert_agrees_on,
    assert_same,
    constant,
    fed,
    narrow,
    one_operation,
    random_tensor,
    run_litert,
    tflite_file,
)

RANGES = {
    "int2": (-2, 2),
    "int4": (-8, 8),
    "uint4": (0, 16),
    "int8": (-128, 128),
    "uint8": (0, 256),
}
STRIDES = {"stride_w": 1, "stride_h": 1}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def floats(*shape):
    return Tensor("float32", shape)


def weights(rng, dtype, shape, **fields):
    values = rng.integers(*RANGES[dtype], shape)
    return (constant if dtype.endswith("8") else narrow)(values, dtype, **fields)


def older_blocks(rng, dtype, rows=4, columns=64, **fields):
    scales = constant(rng.integers(1, 64, (rows, columns // 32)) / 256, "float16")
    return weights(rng, dtype, (rows, columns), blocks=FileBlocks(scales, size=32, **fields))


def newer_blocks(rng, dtype):
    """The last block on each axis is cut short, and a zero point serves a row of blocks."""
    scales = constant(rng.uniform(0.01, 0.1, (3, 3)), "float32")
    blocks = FileBlocks(scales, constant([[-0.5], [1], [0]]), shape=(2, 4))
    return weights(rng, dtype, (5, 10), blocks=blocks)


def assert_agrees_both_ways(name, inputs, outputs, *, kernels="reference", **options):
    """Returns the weights' tensor in the file that is written back."""
    model = assert_agrees_on(name, inputs, outputs, kernels=kernels, **options)
    values = Subgraph([Op(name, inputs, outputs)]).values
    written = model_to_tflite(model)
    (expected,) = CpuDriver().prepare(model).execute(values)
    assert_same(run_litert(written, values, kernels)[0], expected, steps=options.get("steps", 0))
    return parse_tflite(written).subgraphs[0].operators[0].inputs[-2 if len(inputs) > 2 else -1]


@pytest.mark.parametrize("kernels", ["optimized", "xnnpack"])
def test_a_dense_layer_with_4_bit_blocks(rng, kernels):
    inputs = [random_tensor(rng, (3, 64)), older_blocks(rng, "int4"), [1.0, 2, 3, 4]]
    written = assert_agrees_both_ways(
        "FULLY_CONNECTED", inputs, [floats(3, 4)], kernels=kernels, fused_activation_function="RELU"
    )
    assert (written.type, written.blocks.size, written.blocks.shape) == ("INT4", 32, ())


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize("asymmetric", [False, True])
def test_a_dense_layer_with_blocks_of_any_shape(rng, dtype, asymmetric):
    inputs = [random_tensor(rng, (2, 3, 10)), newer_blocks(rng, dtype), None]
    options = {"keep_num_dims": True, "asymmetric_quantize_inputs": asymmetric}
    written = assert_agrees_both_ways("FULLY_CONNECTED", inputs, [floats(2, 3, 5)], **options)
    assert written.type == dtype.upper().removeprefix("U")


def test_weight_only_blocks_are_written_as_a_float_layer():
    blocks = Blocks((1, 2), [[0.5, 2.0]], [[0, 1]], weight_only=True)
    b = ModelBuilder()
    stored = b.constant([[-8, 7, 1, 3]], OperandType.TENSOR_QUANT_BLOCKS, blocks=blocks, bits=4)
    model = b.build(b.litert_fully_connected(b.input([1, 4]), stored, None))

    (result,) = run_litert(model_to_tflite(model), [np.float32([[0.25, 0, 0, 255]])])
    assert result.tolist() == [[-4 * 0.25 + 4 * 255]]


def test_8_bit_layers_with_blocks(rng):
    x = random_tensor(rng, (6, 10), "int8", scale=0.1, zero_point=3)
    bias = constant([9, -70, 0, 300, 5], scale=[0.1, 0.2, 0.1, 0.05, 1])
    y, w = x.like((6, 5), scale=0.2), newer_blocks(rng, "int4")
    assert_agrees_on("FULLY_CONNECTED", [x, w, bias], [y], fused_activation_function="RELU6")
    assert_agrees_on("BATCH_MATMUL", [x, w], [y], adj_y=True)


@pytest.mark.parametrize("dtype", ["int2", "int4"])
def test_a_table_in_blocks(rng, dtype):
    for table in (older_blocks(rng, dtype), newer_blocks(rng, dtype)):
        rows = floats(2, table.shape[1])
        assert_agrees_both_ways("EMBEDDING_LOOKUP", [fed([3, 0]), table], [rows])


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize("axis", [0, 2])
def test_weights_with_a_zero_point_for_each_channel_are_expanded(rng, dtype, axis):
    fields = {"scale": [0.5, 0.25, 3], "zero_point": [1, 0, 1], "axis": axis}
    for stored in (weights(rng, dtype, (3, 2, 3), **fields), newer_blocks(rng, dtype)):
        x = random_tensor(rng, stored.shape)
        real = floats(*stored.shape)
        ops = [Op("DEQUANTIZE", [stored], [real]), Op("MUL", [x, real], [real.like()])]
        model = assert_agrees(tflite_file(Subgraph(ops)), [x.value])
        assert [op.type.name for op in model.operations] == ["MUL"]


@pytest.mark.parametrize("dtype", ["int2", "int4"])
def test_narrow_weights_are_written_narrow(rng, dtype):
    inputs = [random_tensor(rng, (2, 7)), weights(rng, dtype, (3, 7), scale=[1, 2, 3]), None]
    assert assert_agrees_both_ways("FULLY_CONNECTED", inputs, [floats(2, 3)]).type == dtype.upper()


@pytest.mark.filterwarnings("ignore:LiteRT misreads")
@pytest.mark.parametrize("x_type", ["float32", "int8", "int16"])
@pytest.mark.parametrize("dtype", ["int2", "int4"])
@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_narrow_weights_are_written_as_wide_as_the_kernel_needs(rng, name, dtype, x_type):
    scale = None if x_type == "float32" else 0.1
    x = random_tensor(rng, (1, 3, 3, 4), x_type, scale=scale)
    shape, axis = {"FULLY_CONNECTED": ((4, 4), 0), "CONV_2D": ((4, 2, 2, 4), 0)}.get(
        name, ((1, 2, 2, 4), 3)
    )
    filter = weights(rng, dtype, shape, scale=[0.01, 0.02, 0.03, 0.04], axis=axis)
    options = {} if name == "FULLY_CONNECTED" else STRIDES
    model = model_from_tflite(one_operation(name, [x, filter, None], [x.like(())], **options))

    (expected,) = CpuDriver().prepare(model).execute([x.value])
    assert_same(run_litert(model_to_tflite(model), [x.value])[0], expected)


@pytest.mark.parametrize("adj_y", [False, True])
def test_a_matrix_product_with_a_scale_for_each_column(rng, adj_y):
    y = weights(rng, "int8", (2, 3, 3), scale=[0.1, 0.2, 0.4], axis=1 if adj_y else 2)
    inputs = [random_tensor(rng, (2, 5, 3)), y]
    assert_agrees_both_ways("BATCH_MATMUL", inputs, [floats(2, 5, 3)], adj_y=adj_y)


def test_a_float_depthwise_layer_is_written_with_a_scale_for_each_channel(rng):
    x, filter = random_tensor(rng, (1, 3, 3, 4)), weights(rng, "int8", (1, 2, 2, 4), scale=0.1)
    inputs = [x, filter, [0.0] * 4]
    with pytest.warns(HalWarning, match="needs a scale for each channel"):
        model = model_from_tflite(one_operation("DEPTHWISE_CONV_2D", inputs, [x.like()], **STRIDES))

    (expected,) = CpuDriver().prepare(model).execute([x.value])
    assert_same(run_litert(model_to_tflite(model), [x.value])[0], expected)


@pytest.mark.parametrize(("dtype", "columns"), [("int2", 6), ("int4", 3)])
def test_rows_that_start_inside_a_byte_are_read_as_litert_dequantises_them(rng, dtype, columns):
    table, rows = weights(rng, dtype, (4, columns), scale=0.5), fed([0, 1, 2, 3])
    (truth,) = run_litert(one_operation("DEQUANTIZE", [table], [floats(4, columns)]), [])
    contents = one_operation("EMBEDDING_LOOKUP", [rows, table], [floats(4, columns)])

    with pytest.warns(HalWarning, match="LiteRT misreads"):
        model = model_from_tflite(contents)

    assert_same(CpuDriver().prepare(model).execute([rows.value])[0], truth)
    assert_same(run_litert(model_to_tflite(model), [rows.value])[0], truth)
    (misread,) = run_litert(contents, [rows.value])
    assert (misread == truth).all(axis=1).tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("CONV_2D", "float32"), ("DEPTHWISE_CONV_2D", "int8"), ("TRANSPOSE_CONV", "int8")],
)
def test_a_signed_filter_s_zero_point_is_ignored_where_litert_ignores_it(rng, name, dtype):
    scale = None if dtype == "float32" else 0.1
    x = random_tensor(rng, (1, 3, 3, 1), dtype, scale=scale)
    filter = weights(rng, "int8", (1, 2, 2, 1), scale=0.01, zero_point=20)
    bias = constant([0], scale=0.001) if scale else [0.0]
    inputs = [[1, 3, 3, 1], filter, x] if name == "TRANSPOSE_CONV" else [x, filter, bias]

    with pytest.warns(HalWarning, match="zero point of .* is ignored"):
        assert_agrees_on(name, inputs, [x.like()], **STRIDES)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda rng: older_blocks(rng, "int4", zero_points=constant([1.0])), "ignores the zero"),
        (lambda rng: weights(rng, "int8", (2, 64), scale=[1, 1], zero_point=[0, 3]), "only in DEQ"),
        (lambda rng: weights(rng, "int8", (2, 64), scale=1, zero_point=3), "a zero point of 0"),
        (
            lambda rng: weights(
                rng, "int4", (2, 64), blocks=FileBlocks(constant([1.0] * 3), size=32)
            ),
            r"its blocks number \[2, 2\], but `tensor3` has shape \[3\]",
        ),
        (
            lambda rng: weights(rng, "int4", (2, 64), blocks=FileBlocks(constant([1.0]))),
            r"blocks of shape \[1, 0\] cannot tile",
        ),
        (
            lambda rng: weights(rng, "int4", (2, 64), blocks=FileBlocks(floats(2, 2), size=32)),
            "must be a dense constant",
        ),
    ],
)
def test_quantisation_that_litert_would_misread_or_that_does_not_fit_is_refused(
    rng, table, message
):
    contents = one_operation("EMBEDDING_LOOKUP", [fed([1]), table(rng)], [floats(1, 64)])
    with pytest.raises(InvalidModel, match=message):
        model_from_tflite(contents)


def test_bfloat16_weights_are_widened_exactly():
    x, real = fed([1.0, 1, 1]), floats(3)
    stored = narrow([1.5, -3e38, 2**-130], "bfloat16")
    graph = Subgraph([Op("CAST", [stored], [real]), Op("MUL", [x, real], [floats(3)])])

    model = assert_agrees(tflite_file(graph), graph.values, tolerance=0)
    assert [op.type.name for op in model.operations] == ["MUL"]


@pytest.mark.parametrize("name", ["TANH", "LOGISTIC", "NEG", "FLOOR"])
def test_each_bfloat16_result_is_rounded(rng, name):
    ties = [1 + 2**-8, 1 + 3 * 2**-8, np.inf, 3.4e38]
    x = fed([*rng.uniform(-4, 4, 200), *ties])
    a, b = Tensor("bfloat16", x.shape), Tensor("bfloat16", x.shape)
    graph = Subgraph([Op("CAST", [x], [a]), Op(name, [a], [b]), Op("CAST", [b], [x.like()])])

    model = assert_agrees(tflite_file(graph), graph.values, tolerance=0)
    (expected,) = run_litert(tflite_file(graph), graph.values)
    assert_same(run_litert(model_to_tflite(model), graph.values)[0], expected, tolerance=0)


def test_a_bfloat16_input_is_given_as_float32():
    x = Tensor("bfloat16", (2,))
    model = model_from_tflite(one_operation("NEG", [x], [x.like()]))
    assert CpuDriver().prepare(model).execute([np.float32([1.004, 257])])[0].tolist() == [
        -1.0078125,
        -256,
    ]
