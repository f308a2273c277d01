"""Weights that are quantised in blocks, or to fewer than 8 bits."""

import numpy as np
import pytest

from drivers import CpuDriver
from hal import Blocks, InvalidModel, ModelBuilder, Operand, OperandType, read_model, write_model

BLOCKS = OperandType.TENSOR_QUANT_BLOCKS
STORED = [[-8, 7, 1, 3, 2], [0, 1, -1, 4, -2]]
REAL = [[-4, 3.5, 0, 4, -2], [-0.5, -0.25, 0, 0, 3]]


def weights(weight_only=True):
    """The third block of each row is cut short."""
    blocks = Blocks(
        (1, 2), [[0.5, 2, -1], [0.25, 0, 3]], [[0, 1, 0], [2, 0, -3]], weight_only=weight_only
    )
    return Operand(BLOCKS, value=np.array(STORED), blocks=blocks, bits=4)


def run(model, *inputs):
    return CpuDriver().prepare(model).execute(list(inputs))[0].tolist()


def dense(x_type=OperandType.TENSOR_FLOAT32, weight_only=True, **options):
    b = ModelBuilder()
    x = b.input([1, 5], x_type)
    return b.build(
        b.litert_fully_connected(x, weights(weight_only), b.constant([1, 2], x_type), **options)
    )


def test_each_block_has_its_own_scale_and_zero_point():
    b = ModelBuilder()
    assert run(b.build(b.litert_dequantize(weights()))) == REAL


def test_blocks_may_span_rows():
    blocks = Blocks((2, 1), [[1, 10], [100, 1000]])
    b = ModelBuilder()
    table = b.constant([[1, 2], [3, 4], [5, 6]], BLOCKS, blocks=blocks)
    rows = b.input([2], OperandType.TENSOR_INT32)
    model = b.build(b.litert_embedding_lookup(rows, table))
    assert run(model, np.int32([2, 1])) == [[500, 6000], [3, 40]]


@pytest.mark.parametrize("x_type", [OperandType.TENSOR_FLOAT32, OperandType.TENSOR_FLOAT16])
def test_a_dense_layer_keeps_its_input_in_floats(x_type):
    model = dense(x_type)
    x = np.array([[0.25, 0, 0, 0, 255]], model.inputs[0].dtype)
    assert run(model, x) == np.array([[-510, 766.875]], x.dtype).tolist()


def test_a_dense_layer_quantises_its_input_unless_it_is_weight_only():
    x = np.float32([[0.25, 0, 0, 0, 255]])
    assert run(dense(weight_only=False, asymmetric_quantize_inputs=True), x) == [[-509, 767]]


def test_json_keeps_blocks_and_bits(tmp_path):
    write_model(dense(), tmp_path / "m.json")
    again = read_model(tmp_path / "m.json").operations[0].args.weights
    assert (
        again.bits,
        again.blocks.weight_only,
        again.blocks.dequantize(again.value).tolist(),
    ) == (4, True, REAL)


def test_narrow_weights_take_fewer_bytes_on_a_device():
    plain = Operand(OperandType.TENSOR_QUANT8_SYMM, value=np.zeros((2, 32)), scale=1, bits=4)
    assert (plain.nbytes, plain.packed_nbytes) == (64, 32)
    assert weights().packed_nbytes == 5 + 6 * 2 + 3


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "exactly the operands of type TENSOR_QUANT_BLOCKS"),
        ({"blocks": Blocks((1, 2), [[1, 1]])}, r"needs scales of shape \[2, 3\], not \[1, 2\]"),
        ({"blocks": Blocks((2,), [1])}, "cannot tile"),
        ({"blocks": Blocks((2, 5), [[1]]), "bits": 2}, "must be from -2 to 1"),
        ({"blocks": Blocks((2, 5), [[1]]), "bits": 3}, "`bits` is 2 or 4"),
    ],
)
def test_quantisation_that_does_not_fit_is_refused(fields, message):
    with pytest.raises(InvalidModel, match=message):
        Operand(BLOCKS, value=np.array(STORED), **fields)


@pytest.mark.parametrize("operation", ["dequantize", "litert_transpose", "litert_cast", "rank"])
def test_other_operations_refuse_blocks(operation):
    arguments = [[1, 0]] if operation == "litert_transpose" else []
    with pytest.raises(InvalidModel, match="TENSOR_QUANT_BLOCKS"):
        getattr(ModelBuilder(), operation)(weights(), *arguments)
