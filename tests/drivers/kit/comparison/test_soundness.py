"""`compare` fails wrong drivers, passes right ones, and says when it can do neither."""

from dataclasses import replace

import numpy as np
import pytest

from drivers import CpuDriver, activation_range, load_driver, load_model
from drivers.kit import compare, conform, write_cases
from hal import DeviceError, ModelBuilder, OperandType
from tests.support.compare_drivers import SPOILERS, FusesEverything, Spoiling, Stale, is_whole
from tests.support.kit_drivers import Altered, Function, RoundsOnce
from tests.support.onnx_files import floats, model_of, node
from tests.support.planted_drivers import Wrapping
from tests.support.shared import shared


def real(name):
    return load_model(shared(f"models/{name}.tflite"))


def is_conclusive_pass(comparison):
    return (comparison.problems, comparison.inconclusive) == ([], [])


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize(
    "name",
    [
        "kws_dscnn_int8",
        "lstm_mnist_f32",
        pytest.param("mobilenet_v2_1.0_224_int8", marks=pytest.mark.slow),
        pytest.param("ssd_mobilenet_v1_coco_uint8", marks=pytest.mark.slow),
    ],
)
def test_plainly_wrong_outputs_of_the_whole_model_alone_fail(name, spoiler):
    model = real(name)

    comparison = compare(model, Spoiling(SPOILERS[spoiler], is_whole(model)))

    assert [part.failed for part in comparison.partitions] == [True]
    assert not any(part.failed for part in (*comparison.layers, *comparison.pairs))


def test_a_fault_of_large_graphs_is_narrowed_to_the_shortest_and_can_be_replayed(tmp_path):
    driver = Spoiling(SPOILERS["noise"], lambda model: len(model.operations) > 6)

    failure = compare(real("anomaly_autoencoder_int8"), driver).first_failure
    write_cases([failure.outcome.case], tmp_path / "failure.json")

    assert len(failure.operations) == 7
    assert not conform(driver, cases=tmp_path).ok
    assert conform(FusesEverything(), cases=tmp_path).ok


@pytest.mark.parametrize("name", ["resnet8_cifar10_int8", "kws_dscnn_dynrange"])
@pytest.mark.parametrize("driver", [CpuDriver(arithmetic="xnnpack"), FusesEverything()])
def test_other_rounding_and_none_at_all_pass_conclusively(name, driver):
    assert is_conclusive_pass(compare(real(name), driver))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet_v2_1.0_224_int8", "traffic_detector_uint8"])
def test_litert_passes_a_deep_model_conclusively(name):
    pytest.importorskip("ai_edge_litert")

    assert is_conclusive_pass(compare(real(name), load_driver("litert")))


def test_xnnpack_passes_a_dynamic_range_layer():
    pytest.importorskip("ai_edge_litert")
    model = load_model(shared("faults/compare/dynamic_wi8_afp32.tflite"))

    assert is_conclusive_pass(compare(model, load_driver("litert-xnnpack"), samples=4))


def test_stale_outputs_fail_on_one_input_and_are_named():
    comparison = compare(real("lstm_mnist_f32"), Stale())

    assert "wrong after an earlier execution" in comparison.first_failure.outcome.message


def test_truncation_fails_though_it_is_within_a_step():
    failure = compare(real("kws_dscnn_int8"), RoundsOnce("CONV_2D", np.floor)).first_failure

    assert (failure.operations, failure.max_error) == ((0,), 1)
    assert "steps too low" in failure.outcome.message


def test_a_wrong_fusion_of_three_is_found_behind_an_output_that_hides_it():
    class SkipsTheMiddle(Wrapping):
        def rewrite(self, model):
            if [op.type.name for op in model.operations][:3] != ["ABS", "MUL", "NEG"]:
                return model
            operands, product = list(model.operands), model.operations[1]
            if product.output not in model.outputs:
                operands[product.args.y.index] = replace(product.args.y, value=np.ones(1))
            return replace(model, main=model.main.with_operands(operands))

    b = ModelBuilder()
    scores = b.neg(b.mul(b.abs(b.input([4, 8])), [3.0]))
    model = b.build(b.argmax(b.tanh(scores), axis=1))

    assert compare(model, SkipsTheMiddle()).first_failure.operations == (0, 1, 2)


def attention(mask):
    b = ModelBuilder()
    scores = np.random.default_rng(0).uniform(-4, 4, (1, 2, 8, 8)).astype(np.float32)
    model = b.build(b.softmax(b.add(b.input(scores.shape), b.input(mask.shape))))
    return model, [[scores, mask.astype(np.float32)]]


CAUSAL = np.triu(np.full((1, 8, 8), -1e9), 1)
PADDED = np.where(np.arange(8)[:, None] < 2, CAUSAL, -1e9)


@pytest.mark.parametrize("mask", [CAUSAL, PADDED], ids=["causal", "whole-rows"])
@pytest.mark.parametrize("operation", ["ADD", "SOFTMAX"])
def test_a_huge_mask_widens_no_other_elements_tolerance(mask, operation):
    def slightly_off(op, reference):
        def run(*inputs):
            result = np.array(reference(op)(*inputs))
            result[0, 1, 1, 0] += 0.01
            return result

        return run

    model, inputs = attention(mask)
    comparison = compare(model, Altered(operation, slightly_off), inputs=inputs)

    [index] = comparison.first_failure.operations
    assert model.operations[index].type.name == operation


def test_float16_may_turn_a_mask_into_infinity_but_a_lost_result_is_no_pass():
    def relaxed(mask):
        model, inputs = attention(mask)
        return compare(model, CpuDriver(float16=True), inputs=inputs, relaxed=True)

    assert is_conclusive_pass(relaxed(CAUSAL))
    assert "overflows float16" in relaxed(PADDED).partitions[0].outcome.message


def running_sum(dtype):
    def change(op, reference):
        weights = op.args.weights.data.astype(dtype)

        def run(x):
            sums = np.cumsum(x.astype(dtype)[:, None] * weights, axis=-1, dtype=dtype)[..., -1]
            return sums.clip(*activation_range(op.args.activation)).astype(np.float32)

        return run

    return Altered("FULLY_CONNECTED", change)


@pytest.mark.parametrize("low", [-1, 0], ids=["mixed-signs", "one-sign"])
@pytest.mark.parametrize(
    ("dtype", "relaxed", "passes"),
    [(np.float32, False, True), (np.float16, True, True), (np.float16, False, False)],
)
def test_a_running_sum_passes_in_the_precision_that_the_model_allows(low, dtype, relaxed, passes):
    generator, b = np.random.default_rng(1), ModelBuilder()
    x = generator.uniform(low * 30, 30, (8, 512)).astype(np.float32)
    weights = generator.uniform(low, 1, (16, 512))
    model = b.build(b.fully_connected(b.input(x.shape), weights, np.zeros(16)))

    comparison = compare(model, running_sum(dtype), inputs=[[x]], relaxed=relaxed)

    assert (comparison.ok, comparison.inconclusive) == (passes, [])


def test_zeros_fail_where_the_results_are_smaller_than_nnapis_tolerance():
    b = ModelBuilder()
    model = b.build(b.mul(b.input([16]), [1e-7]))

    assert not compare(model, Spoiling(np.zeros_like)).ok
    assert is_conclusive_pass(compare(model, CpuDriver()))


def test_outputs_that_ignore_the_inputs_are_inconclusive_and_fail_a_strict_run():
    b = ModelBuilder()
    model = b.build(b.relu(b.sub(b.tanh(b.input([16])), [2.0])))

    comparison = compare(model, CpuDriver())

    assert (comparison.ok, comparison.inconclusive) == (True, comparison.partitions)
    assert "barely depends on the inputs" in comparison.notes[0]
    assert compare(model, CpuDriver(), strict=True).problems == ["1 part is inconclusive"]


def test_a_layer_that_the_given_inputs_leave_dead_is_tried_on_others():
    b = ModelBuilder()
    model = b.build(b.relu(b.sub(b.input([16]), [5.0])))
    driver = Altered("RELU", lambda op, reference: np.zeros_like)

    failure = compare(model, driver, inputs=[[np.zeros(16, np.float32)]]).first_failure

    assert failure.operations == (1,)
    assert "compare made up" in failure.outcome.message


def test_a_graph_that_magnifies_rounding_without_bound_is_never_passed_on_its_spread():
    class InFloat64(CpuDriver):
        def prepare_with(self, model, options):
            def run(inputs):
                x = inputs[0].astype(np.float64)
                for op in model.operations:
                    x = np.sin(x) if op.type.name == "SIN" else x * 20
                return [x.astype(np.float32)]

            if len(model.outputs) > 1:
                raise DeviceError("one output at most")
            return Function(run)

    b = ModelBuilder()
    x = b.input([64])
    for _ in range(12):
        x = b.sin(b.mul(x, [20.0]))
    model = b.build(x)

    assert is_conclusive_pass(compare(model, CpuDriver()))
    assert not compare(model, Spoiling(SPOILERS["shifted"], is_whole(model))).ok
    fused = compare(model, InFloat64())
    assert (fused.ok, fused.inconclusive) == (True, fused.partitions)
    assert "would pass too" in fused.partitions[0].outcome.message


def test_results_that_are_nan_for_the_reference_driver_are_not_held_against_another():
    b = ModelBuilder()
    model = b.build(b.sqrt(b.input([16])))

    assert is_conclusive_pass(compare(model, CpuDriver()))
    assert not compare(model, Spoiling(np.zeros_like)).ok


def test_a_driver_that_is_nearer_the_true_value_than_the_reference_passes():
    b = ModelBuilder()
    x = b.input([1, 7, 7, 4], OperandType.TENSOR_QUANT16_SYMM, scale=2**-10)
    model = b.build(b.litert_resize_bilinear(x, (17, 19)), arithmetic="litert-reference")

    comparison = compare(model, RoundsOnce("litert.RESIZE_BILINEAR"))

    assert is_conclusive_pass(comparison)
    assert comparison.layers[0].max_error > 1


@pytest.mark.parametrize(("zero_point", "passes"), [(-128, True), (-127, False)])
def test_dequantizing_by_a_product_less_an_offset_passes(zero_point, passes):
    scale, b = np.float32(14.9991), ModelBuilder()
    x = b.input([256], "TENSOR_QUANT8_ASYMM_SIGNED", scale=scale, zero_point=-128)
    driver = Altered("DEQUANTIZE", lambda op, _: lambda x: x * scale - zero_point * scale)

    comparison = compare(
        b.build(b.dequantize(x)), driver, inputs=[[np.arange(-128, 128, dtype="i1")]]
    )

    assert is_conclusive_pass(comparison) == passes


@pytest.mark.parametrize(("scale", "passes"), [(3e-35, True), (1e-6, False)])
def test_any_step_of_a_tensor_that_can_only_mean_zero_is_right(scale, passes):
    b = ModelBuilder()
    x = b.input([64], "TENSOR_QUANT8_ASYMM", scale=0.02, zero_point=0)
    driver = Spoiling(np.zeros_like)

    assert compare(b.build(b.add(x, x, out_scale=scale)), driver).ok == passes


def test_tokens_are_varied_although_an_onnx_lookup_first_wraps_negative_ones():
    table = floats(500, 8)
    model = model_of(
        [node("Gather", "table ids")], {"ids": np.ones(6, np.int64)}, "y", {"table": table}
    )

    comparison = compare(model, CpuDriver(), inputs=[[np.arange(6)]])

    assert is_conclusive_pass(comparison) and not comparison.notes


def test_where_the_reference_gives_nan_the_rest_is_judged_and_the_report_says_so():
    b = ModelBuilder()
    model = b.build(b.sqrt(b.input([1, 64])))

    right = compare(model, CpuDriver())
    wrong = compare(model, Spoiling(SPOILERS["zeros"], is_whole(model)))

    assert (right.problems, right.layers[0].is_constant) == ([], False)
    assert (right.outputs[0].max_error, right.outputs[0].top_1.total) == (0, 0)
    assert any("gives NaN in operation 0 (SQRT" in note for note in right.notes) and wrong.problems
