"""The terms that a compiler and an on-chip memory bring, against hand counts."""

import numpy as np
import pytest

from drivers import load_driver, load_model
from drivers.simulated.cost import Latency
from hal import BadInput, ModelBuilder, Operand, OperandType, Work
from hal.io.records import validate_record


def estimate(model, **costs):
    return validate_record(Latency, costs).estimate(Work.of(model))


def kernels(model):
    """The names of the operations that take any time on a device that fuses."""
    times_ns = estimate(model, fusion=True, per_operation="1 ns").operations_ns
    return [op.type.name for op, ns in zip(model.operations, times_ns, strict=True) if ns]


def ones(*shape):
    return np.ones(shape, np.float32)


def layer(b):
    return b.fully_connected(b.input((4, 8)), ones(6, 8), ones(6))


def attention():
    """Three heads, ten tokens and four features."""
    b = ModelBuilder()
    q, k, v = (b.input((3, 10, 4)) for _ in range(3))
    scores = b.mul(b.batch_matmul(q, k, adj_y=True), np.float32([0.5]))
    return b.build(b.batch_matmul(b.softmax(scores), v))


def test_scales_shifts_clamps_and_reshapes_after_a_layer_are_free():
    b = ModelBuilder()
    scaled = b.mul(b.reshape(layer(b), (2, 2, 6)), ones(6))
    assert kernels(b.build(b.tanh(b.relu(b.add(scaled, ones(6)))))) == ["FULLY_CONNECTED", "TANH"]


def test_results_that_something_else_needs_are_not_fused_away():
    b = ModelBuilder()
    y = layer(b)
    assert kernels(b.build(y, b.relu(y))) == ["FULLY_CONNECTED", "RELU"]


def test_a_whole_table_of_constants_is_no_epilogue():
    b = ModelBuilder()
    assert kernels(b.build(b.add(layer(b), ones(4, 6)))) == ["FULLY_CONNECTED", "ADD"]


def test_a_spelt_out_silu_is_one_pass():
    b = ModelBuilder()
    x = b.input((100,))
    model = b.build(b.mul(x, b.logistic(x)))
    assert estimate(model, activation_bandwidth="1 GB/s").latency_ns == 800 + 1200
    assert estimate(model, activation_bandwidth="1 GB/s", fusion=True).latency_ns == 800
    assert (
        estimate(model, rates={"float32": {"nnhal.SILU": "1 GOPS"}}, fusion=True).latency_ns == 100
    )


def test_attention_keeps_its_products_and_softmax_and_its_scores_never_spill():
    assert kernels(attention()) == ["BATCH_MATMUL", "SOFTMAX", "BATCH_MATMUL"]
    spills = {"activation_memory": "0 B", "weight_bandwidth": "1 GB/s"}
    assert estimate(attention(), fusion=True, **spills).latency_ns == 4 * 480
    assert estimate(attention(), **spills).latency_ns == 4 * 480 + 6 * 1200 + 4


def test_each_matrix_of_a_product_has_its_overhead():
    assert estimate(attention(), per_matrix="1 us").latency_ns == 6000


@pytest.mark.parametrize(("room", "spilled"), [("1 kB", 0), ("500 B", 300), ("0 B", 800)])
def test_only_what_does_not_fit_on_the_chip_goes_to_main_memory(room, spilled):
    b = ModelBuilder()
    model = b.build(b.tanh(b.input((100,))))
    costs = {"activation_bandwidth": "8 GB/s", "weight_bandwidth": "1 GB/s"}
    found = estimate(model, activation_memory=room, **costs)
    assert (found.latency_ns, found.memory_bytes) == (100 + spilled, spilled)


def test_nothing_outruns_the_memory():
    b = ModelBuilder()
    found = estimate(b.build(layer(b)), weight_bandwidth="1 TB/s", memory_bandwidth="1 GB/s")
    weights, tensors = 4 * (48 + 6), 4 * (32 + 24)
    assert found.latency_ns == found.memory_bytes == weights + 2 * tensors


def test_packed_weights_move_half_the_bytes_only_where_the_device_says_so():
    b, int8 = ModelBuilder(), OperandType.TENSOR_QUANT8_ASYMM_SIGNED
    weights = Operand(int8, (10, 100), scale=1.0, bits=4, value=np.ones((10, 100), np.int8))
    x = b.input((1, 100), int8, scale=1.0)
    model = b.build(b.apply("litert.FULLY_CONNECTED", x, weights, None, out_scale=2.0))
    assert estimate(model, weight_bandwidth="1 GB/s").latency_ns == 1000
    assert estimate(model, weight_bandwidth="1 GB/s", packed_weights=True).latency_ns == 500


@pytest.mark.parametrize(
    ("table", "softmax_ns", "product_ns"),
    [
        ({"conv": "2 GOPS", "elementwise": "3 GOPS"}, 300, 1200),
        ({"dense": "4 GOPS", "nonlinear": "1 GOPS"}, 900, 600),
        ({"dense": "4 GOPS", "product": "1 GOPS", "normalize": "9 GOPS"}, 100, 2400),
        ({"default": "1 GOPS", "SOFTMAX": "3 GOPS", "litert.BATCH_MATMUL": "8 GOPS"}, 300, 300),
    ],
)
def test_the_most_particular_rate_counts(table, softmax_ns, product_ns):
    times_ns = estimate(attention(), rates={"int8": table}).operations_ns
    assert (times_ns[2], times_ns[3]) == pytest.approx((softmax_ns, product_ns))


@pytest.mark.parametrize(("key", "meant"), [("depthwize", "depthwise"), ("SOFTMAXX", "SOFTMAX")])
def test_a_misspelt_rate_is_refused(key, meant):
    with pytest.raises(BadInput) as caught:
        estimate(attention(), rates={"int8": {key: "1 GOPS"}})
    assert meant.lower() in caught.value.hint.lower()


def test_an_interval_is_the_stated_factor_and_wider_outside_the_fitted_range():
    assert estimate(attention(), per_invoke="6 us").interval_ns is None
    assert estimate(attention(), per_invoke="6 us", uncertainty=1.5).interval_ns == (4000, 9000)
    npu = load_driver("npu")
    assert npu.estimate(Work.of(load_model("zoo:kws_int8"))).uncertainty == pytest.approx(1.252**2)
