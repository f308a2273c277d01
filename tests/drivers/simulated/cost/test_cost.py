import numpy as np
import pytest

from drivers.simulated.cost import TERMS, Latency, demand_of
from hal import (
    BadInput,
    Layout,
    ModelBuilder,
    Operand,
    OperandType,
    PaddingCode,
    Rules,
    Work,
    operation,
)
from hal.io.records import validate_record
from hal.operations import UNSTATED, declarations, table


def estimate(model, **costs):
    return validate_record(Latency, costs).estimate(Work.of(model))


def zeros(*shape):
    return np.zeros(shape, np.float32)


def one_operation(name, shape, *arguments, relaxed=False, **options):
    builder = ModelBuilder()
    result = builder.apply(name, builder.input(shape), *arguments, **options)
    return builder.build(result, relaxed=relaxed)


def conv(**options):
    """100 pixels, each from 27 inputs to 8 outputs: 1,200 bytes in, 3,200 out, 896 of weights."""
    return one_operation("CONV_2D", (1, 10, 10, 3), zeros(8, 3, 3, 3), zeros(8), **options)


def test_a_volume_convolution_counts_its_multiply_accumulates():
    model = one_operation("litert.CONV_3D", (1, 4, 4, 4, 2), zeros(3, 3, 3, 2, 5))
    assert estimate(model, rates="1 GOPS").latency_ns == 2 * 64 * 27 * 2 * 5


def test_costs_that_are_left_out_are_zero():
    assert estimate(conv()).latency_ns == 0
    assert estimate(conv(), per_invoke="1 ms").latency_ns == 1_000_000


@pytest.mark.parametrize(
    ("costs", "expected_ns"),
    [
        ({"per_operation": "7 us"}, 7000),
        ({"rates": "1 GOPS"}, 2 * 100 * 27 * 8),
        ({"rates": "1 GOPS", "channel_multiple": 16}, 2 * 100 * 32 * 16),
        ({"rates": {"float32": {"epilogue": "1 GOPS"}}}, 800),
        ({"activation_bandwidth": "1 GB/s"}, 1200 + 3200),
        ({"activation_bandwidth": "1 GB/s", "channel_multiple": 16}, 2 * 100 * 16 * 4),
        ({"weight_bandwidth": "1 GB/s"}, 896),
        ({"weight_bandwidth": "1 GB/s", "on_chip_memory": "800 B"}, 96),
        ({"weight_bandwidth": "1 GB/s", "on_chip_memory": "1 MB"}, 0),
        ({"transfer_bandwidth": "2 GB/s", "per_transfer": "1 us"}, 2200 + 2000),
        ({"rates": "1 GOPS", "operation_floor": "50 us", "per_operation": "1 us"}, 51_000),
        ({"rates": "1 GOPS", "operation_floor": "40 us"}, 43_200),
    ],
)
def test_each_term_costs_what_the_shapes_say(costs, expected_ns):
    assert estimate(conv(), **costs).latency_ns == expected_ns


@pytest.mark.parametrize(
    ("name", "shape", "arguments", "options", "kind", "arithmetic"),
    [
        ("CONV_2D", (1, 4, 4, 6), (zeros(5, 1, 1, 6), zeros(5)), {}, "pointwise", 2 * 16 * 30),
        (
            "CONV_2D",
            (1, 6, 4, 4),
            (zeros(5, 3, 3, 6), zeros(5)),
            {"layout": Layout.NCHW},
            "conv",
            2 * 16 * 9 * 30,
        ),
        (
            "GROUPED_CONV_2D",
            (1, 4, 4, 6),
            (zeros(4, 3, 3, 3), zeros(4)),
            {"groups": 2},
            "grouped",
            2 * 16 * 27 * 4,
        ),
        (
            "TRANSPOSE_CONV_2D",
            (1, 4, 4, 6),
            (zeros(5, 2, 2, 6), zeros(5)),
            {"stride": 2},
            "conv",
            2 * 16 * 4 * 30,
        ),
        ("DEPTHWISE_CONV_2D", (1, 4, 4, 6), (zeros(1, 3, 3, 6), zeros(6)), {}, "depthwise", 1728),
        ("FULLY_CONNECTED", (3, 6), (zeros(5, 6), zeros(5)), {}, "dense", 2 * 3 * 30),
        ("BATCH_MATMUL", (2, 6, 3), (zeros(2, 6, 5),), {"adj_x": True}, "product", 2 * 2 * 90),
        ("MAX_POOL_2D", (1, 4, 4, 6), (PaddingCode.VALID, 2, 2), {}, "pool", 4 * 6 * 4),
        ("ADD", (4, 1), (zeros(4, 6),), {}, "elementwise", 24),
        ("TANH", (4, 6), (), {}, "nonlinear", 24),
        ("MEAN", (4, 6), ((1,),), {}, "reduce", 24),
        ("SLICE", (4, 6), ((0, 0), (2, 2)), {}, "movement", 4),
        ("RESHAPE", (4, 6), ((24,),), {}, "movement", 0),
    ],
)
def test_arithmetic_is_counted_by_class(name, shape, arguments, options, kind, arithmetic):
    demand = demand_of(one_operation(name, shape, *arguments, **options).operations[0])
    assert (demand.kind, demand.arithmetic) == (kind, arithmetic)


def test_only_opaque_built_in_operations_leave_their_cost_unstated():
    built_in = [d for d in declarations() if d.rule.__module__.startswith("hal.")]
    assert [d.name for d in built_in if d.cost is UNSTATED] == ["OEM_OPERATION", "nnhal.UNKNOWN"]


def test_a_missing_rate_is_borrowed_from_the_parent_class_then_the_nearest_precision():
    pointwise = one_operation("CONV_2D", (1, 5, 1, 10), zeros(10, 1, 1, 10), zeros(10))
    rates = {"int8": {"default": "1 GOPS", "conv": "2 GOPS"}}
    assert estimate(pointwise, rates=rates).latency_ns == 500
    assert estimate(pointwise, rates=rates | {"float32": "4 GOPS"}).latency_ns == 250


def test_a_relaxed_model_is_halved_only_where_there_are_float16_rates():
    costs = {"activation_bandwidth": "1 GB/s", "rates": {"float32": "1 GOPS"}}
    assert estimate(conv(relaxed=True), **costs).latency_ns == 43_200 + 4400
    costs["rates"]["float16"] = "2 GOPS"
    assert estimate(conv(relaxed=True), **costs).latency_ns == 21_600 + 2200
    assert estimate(conv(), **costs).latency_ns == 43_200 + 4400


def test_a_look_up_reads_only_part_of_its_table():
    builder = ModelBuilder()
    indices = builder.input((2,), OperandType.TENSOR_INT32)
    model = builder.build(builder.embedding_lookup(indices, zeros(10_000, 8)))
    assert estimate(model, weight_bandwidth="1 GB/s").latency_ns == 2 * 4 + 2 * 8 * 4


def test_unknown_sizes_count_as_one():
    assert estimate(one_operation("RELU", (None, 50)), rates="1 GOPS").latency_ns == 50
    unranked = one_operation("CONV_2D", None, zeros(8, 3, 3, 3), zeros(8))
    assert estimate(unranked, rates="1 GOPS").latency_ns == 2 * 27 * 8


def relus(count, shape=(10,)):
    builder = ModelBuilder()
    x = builder.input(shape)
    for _ in range(count):
        x = builder.relu(x)
    return builder.build(x).main


def test_if_costs_its_dearer_branch():
    builder = ModelBuilder()
    condition = builder.input((1,), OperandType.TENSOR_BOOL8)
    model = builder.build(builder.if_(condition, relus(1), relus(3), [builder.input((10,))]))
    assert estimate(model, per_operation="1 us").latency_ns == 1000 + 3000


def test_while_costs_its_condition_and_body_for_each_iteration():
    test = ModelBuilder()
    condition = test.build(test.less(test.input((1,)), zeros(1))).main
    builder = ModelBuilder()
    model = builder.build(builder.while_(condition, relus(2, (1,)), [builder.input((1,))]))
    assert estimate(model, per_operation="1 us", loop_iterations=5).latency_ns == 2000 + 5 * 3000


def test_compiling_and_switching_follow_the_weights():
    compile = {"per_model": "1 ms", "per_operation": "2 us", "weight_bandwidth": "1 GB/s"}
    costs = {"compile": compile, "weight_bandwidth": "1 GB/s", "on_chip_memory": "500 B"}
    assert estimate(conv(), **costs).compile_ns == pytest.approx(1_002_896)
    assert validate_record(Latency, costs).switch_ns(Work.of(conv())) == pytest.approx(500)


def test_work_without_operations_costs_dispatch_and_transfer():
    latency = validate_record(Latency, {"per_invoke": "1 us", "transfer_bandwidth": "1 GB/s"})
    assert latency.estimate(Work(inputs=conv().inputs)).latency_ns == 1000 + 1200


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({}, None),
        ({"precisions": ["int8"]}, "no float32 operation was measured"),
        ({"classes": ["pool"]}, "no conv operation was measured"),
        ({"arithmetic": [1, 4320]}, "10.0 times the arithmetic of the largest"),
        ({"weights": ["8960 B", "1 MB"]}, "10% of the weights of the smallest"),
    ],
)
def test_a_model_outside_the_fitted_range_is_warned_of(changes, warning):
    fitted = {
        "precisions": ["float32"],
        "classes": ["conv"],
        "operations": [1, 1],
        "arithmetic": [40_000, 50_000],
        "activations": ["4 kB", "5 kB"],
        "weights": ["800 B", "1 kB"],
    }
    warnings = estimate(conv(), rates="1 GOPS", calibration={"range": fitted | changes}).warnings
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_a_misspelt_class_gets_a_suggestion():
    with pytest.raises(BadInput) as raised:
        validate_record(Latency, {"rates": {"int8": {"deptwise": "1 GOPS"}}})
    assert raised.value.hint == "did you mean `depthwise`?"


@pytest.fixture(autouse=True)
def forget_the_declared_operations():
    yield
    for name in [name for name in table._TABLE if name.startswith("PRICED.")]:
        del table._TABLE[name]


def declared(name, **cost):
    @operation(f"priced.{name}", **cost)
    def rule(rules: Rules, x: Operand):
        rules.output_like(x)
        return x.dims

    b = ModelBuilder()
    return b.build(getattr(b, f"priced_{name.lower()}")(b.input([10])))


@pytest.mark.parametrize(
    ("name", "cost", "expected_ns", "warnings"),
    [
        ("UNSTATED", {}, 10, 1),
        ("CLASSED", {"cost_class": "dense"}, 5, 0),
        ("COUNTED", {"cost_class": "dense", "arithmetic": lambda args: args.x.size**2}, 50, 0),
    ],
)
def test_an_extension_costs_what_it_states_or_is_warned_of(name, cost, expected_ns, warnings):
    found = estimate(
        declared(name, **cost), rates={"float32": {"default": "1 GOPS", "conv": "2 GOPS"}}
    )
    assert found.latency_ns == expected_ns
    assert ["the cost of priced.UNSTATED is not" in w for w in found.warnings] == [True] * warnings


@pytest.mark.parametrize("cost", [{"cost_class": "epilogue"}, {"arithmetic": len}])
def test_an_extension_needs_a_real_class(cost):
    with pytest.raises(ValueError, match="`cost_class` must be one of conv, "):
        declared("WRONG", **cost)


def test_a_built_in_declaration_cannot_leave_its_cost_out():
    with pytest.raises(TypeError, match="cost"):
        table.declare("litert.FREE")


def test_every_term_is_a_key_of_a_device_file():
    assert {term.key for term in TERMS} <= set(Latency.model_fields)


@pytest.mark.parametrize(
    ("costs", "expected_bytes"),
    [
        ({"rates": "1 GOPS"}, 0),
        ({"weight_bandwidth": "1 GB/s", "on_chip_memory": "800 B"}, 96),
        ({"activation_bandwidth": "1 GB/s", "operation_floor": "1 s"}, 1200 + 3200),
        ({"transfer_bandwidth": "1 GB/s", "weight_bandwidth": "2 GB/s"}, 1200 + 3200 + 896),
    ],
)
def test_main_memory_moves_the_bytes_that_a_bandwidth_is_charged_for(costs, expected_bytes):
    assert estimate(conv(), **costs).memory_bytes == pytest.approx(expected_bytes)


def test_a_cache_is_read_as_weights_are_and_then_laid_out():
    model = one_operation("BATCH_MATMUL", (4, 1, 10), zeros(4, 10, 25))

    cost = estimate(model, weight_bandwidth="1 GB/s", cache_bandwidth="2 GB/s", per_matrix="1 s")

    assert cost.latency_ns == 4000 + 2000
    assert cost.memory_bytes == pytest.approx(4000, abs=12)
