"""Devices that take a fused operation, in plans, in fallbacks and in the kit."""

import numpy as np
import pytest

from drivers import CpuDriver, IsolatedDriver, load_driver
from drivers.kit import compare, conform
from hal import (
    BadInput,
    Driver,
    ModelBuilder,
    OperationType,
    Runtime,
    Supported,
    interpret,
    random_inputs,
)
from tests.support.fusing import KERNELS, Fusing, attention, layer_norm

NORM = tuple(range(1, 8))


def norm_model():
    b = ModelBuilder()
    x = b.tanh(b.input([3, 8]))
    centred = b.sub(x, b.mean(x, [1], 1))
    inverse = b.rsqrt(b.add(b.mean(b.mul(centred, centred), [1], 1), [0.1]))
    return b.build(b.add(b.mul(centred, inverse), x))


def steps(plan):
    return [(step.device, step.operations) for step in plan.steps]


def only(*names):
    return {f"nnhal.{name}": KERNELS[f"nnhal.{name}"] for name in names}


def device(tmp_path, text):
    (tmp_path / "npu.yaml").write_text(text)
    return load_driver(str(tmp_path / "npu.yaml"))


def checked_run(drivers, model, **options):
    inputs = random_inputs(model)
    result = Runtime([*drivers, CpuDriver()]).run(model, *inputs, **options)
    expected = CpuDriver().prepare(model).execute(inputs)
    np.testing.assert_allclose(result.outputs[0], expected[0], atol=1e-5)
    return result


@pytest.mark.filterwarnings("ignore:no latency estimate")
@pytest.mark.parametrize("placement", ["nnapi", "order", "fastest"])
def test_a_driver_is_given_the_whole_and_none_of_the_parts(placement):
    driver = Fusing()
    result = checked_run([driver], norm_model(), placement=placement)
    assert steps(result) == [("cpu", (0,)), ("fusing", NORM), ("cpu", (8,))]
    assert driver.given == ["nnhal.LAYER_NORM"]


def test_a_driver_that_does_not_ask_is_given_the_parts():
    driver = Fusing(kernels=KERNELS | {"RSQRT": lambda x: x**-0.5})
    driver.fused_operations = ()
    checked_run([driver], norm_model())
    assert driver.given == ["RSQRT"]


def test_a_policy_cannot_split_a_whole():
    class Alternating:
        def place(self, problem):
            return [choices[i % len(choices)] for i, choices in enumerate(problem.choices)]

    result = checked_run([Fusing()], norm_model(), placement=Alternating())
    assert ("fusing", NORM) in steps(result)


def test_the_larger_of_two_devices_wholes_is_kept():
    inner, outer = Fusing("inner", only("RMS_NORM")), Fusing("outer", only("LAYER_NORM"))
    result = checked_run([inner, outer], norm_model(), devices=["inner", "outer", "cpu"])
    assert (inner.given, outer.given, result.fallbacks) == ([], ["nnhal.LAYER_NORM"], ())


def test_a_whole_waits_for_an_input_that_another_device_makes_late():
    b = ModelBuilder()
    x = b.input([2, 4, 4])
    scores = b.batch_matmul(x, x)
    model = b.build(b.batch_matmul(b.softmax(b.add(scores, b.tanh(x))), x))
    result = checked_run([Fusing()], model, devices=["cpu", "fusing"], pins={2: "fusing"})
    assert steps(result) == [("cpu", (1,)), ("fusing", (0, 2, 3, 4))]


def test_pins_count_the_parts():
    runtime = Runtime([Fusing(kernels=only("LAYER_NORM")), CpuDriver()])
    assert steps(runtime.plan(norm_model(), pins={"RSQRT": "cpu"})) == [("cpu", tuple(range(9)))]
    with pytest.raises(BadInput, match="only as part of a fused operation"):
        runtime.plan(norm_model(), pins={"RSQRT": "cpu", 1: "fusing"})


def test_a_fallback_gets_the_whole_or_the_parts():
    broken, spare = Fusing("broken", fails=True), Fusing("spare")
    checked_run([broken, spare], norm_model(), devices=["broken", "spare", "cpu"], fallback="next")
    assert spare.given == ["nnhal.LAYER_NORM"]
    assert {step.device for step in checked_run([broken], norm_model()).steps} == {"cpu"}


def test_a_fallback_does_not_get_a_piece_of_its_whole():
    broken, spare = Fusing("broken", only("RMS_NORM"), True), Fusing("spare", only("LAYER_NORM"))
    options = {"devices": ["broken", "spare", "cpu"], "fallback": "next", "pins": {1: "cpu"}}
    checked_run([broken, spare], norm_model(), **options)
    assert (broken.given, spare.given) == (["nnhal.RMS_NORM"], [])


def test_interpret_fuses_parts_that_have_no_kernel():
    model = norm_model().extract(NORM).model
    [y] = interpret(model, KERNELS).execute([np.float32([[1, -1] * 4] * 3)])
    np.testing.assert_allclose(y, [[1.1**-0.5, -(1.1**-0.5)] * 4] * 3, rtol=1e-6)


def test_an_isolated_driver_reports_the_time_on_the_last_part():
    driver = IsolatedDriver("tests.support.fusing:Fusing")
    try:
        result = checked_run([driver], norm_model())
    finally:
        driver.close()
    events = [e for e in result.profile if (e.phase, e.device) == ("execute", "fusing")]
    assert [event.operation.index for event in events if event.wall_ns] == [7]


@pytest.mark.filterwarnings("ignore:none of the model runs")
@pytest.mark.parametrize(
    ("supports", "taken"),
    [
        ("{operations: [TANH], fuses: [layer_norm]}", (0, *NORM)),
        ("{operations: [TANH]}", (0,)),
        ("{operations: [TANH], fuses: LAYER_NORM, types: [TENSOR_FLOAT16]}", ()),
    ],
)
def test_a_device_file_claims_a_whole(tmp_path, supports, taken):
    npu = device(tmp_path, f"supports: {supports}")
    result = checked_run([npu], norm_model(), devices=["npu", "cpu"])
    assert not result.fallbacks
    assert dict(steps(result)).get("npu", ()) == taken


def test_a_misspelt_name_in_a_device_file_gets_the_choices(tmp_path):
    with pytest.raises(BadInput, match="`LAYERNORMAL` is not an operation that can be fused"):
        device(tmp_path, "supports: {fuses: [LAYERNORMAL]}")


def without_epsilon(x, scale, bias, epsilon):
    return layer_norm(x, scale, bias, 0)


def without_condition(query, key, value, masks, condition, *options):
    return attention(query, key, value, masks, None, *options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "name", "wrong"),
    [
        ("layer-norm", "nnhal.LAYER_NORM", without_epsilon),
        ("masked-attention", "nnhal.ATTENTION", without_condition),
        ("exported-gelu", "litert.GELU", lambda x, approximate: KERNELS["litert.GELU"](x, False)),
    ],
)
def test_the_kit_judges_a_driver_that_takes_only_wholes(block, name, wrong):
    cases = f"block/{block}/float32/*"
    assert conform(Fusing(), only=[cases]).problems == []
    assert "fail" in conform(Fusing(kernels={name: wrong}), only=[cases]).problems[0]


def test_compare_judges_a_whole_as_one_layer():
    assert compare(norm_model(), Fusing()).problems == []
    comparison = compare(norm_model(), Fusing(kernels={"nnhal.LAYER_NORM": without_epsilon}))
    assert comparison.first_failure.operations == NORM
    assert "fused from operation 1 (MEAN)" in comparison.problems[0]


def test_an_older_driver_keeps_its_own_words_for_fusing():
    class Older(Driver):
        name, fuses, fused = "older", True, False

        def supports(self, op):
            return Supported()

        def prepare(self, model):
            return interpret(model, {OperationType.NEG: np.negative})

    b = ModelBuilder()
    result = Runtime([Older()]).run(b.build(b.neg(b.input([1]))), [2.0], devices=["older"])
    assert result.outputs[0].tolist() == [-2]
