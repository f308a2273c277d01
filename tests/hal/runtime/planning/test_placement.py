import numpy as np
import pytest

from hal import (
    BadInput,
    Capabilities,
    DeviceError,
    DeviceType,
    FeatureLevel,
    HalWarning,
    Layout,
    ModelBuilder,
    OperandType,
    Performance,
    ResultCode,
    Runtime,
    Supported,
    UnsupportedOperation,
)
from tests.support.devices import CHAIN_ANSWER, MS, Scripted, X, chain, cpu, placed

WHOLE = [0, 1, 2]


def plan(*drivers, model=None, **options):
    return placed(Runtime(drivers).plan(model or chain(), **options))


def test_the_cpu_is_listed_last():
    assert list(Runtime([cpu(), Scripted("b"), Scripted("a")]).devices) == ["b", "a", "cpu"]


def test_the_cheapest_supporter_wins_whatever_the_transfers_cost():
    far = Scripted("far", ["TANH"], speed=0.1, invoke_ns=1000 * MS)
    assert plan(Scripted("gpu"), far, cpu()) == [("gpu", [0]), ("far", [1]), ("gpu", [2])]


def test_ties_go_to_the_cpu_and_otherwise_to_the_earlier_device():
    assert plan(Scripted("a", speed=1.0), cpu()) == [("cpu", WHOLE)]
    assert plan(Scripted("b"), Scripted("a"), cpu()) == [("b", WHOLE)]


@pytest.mark.parametrize(
    ("preference", "winner"),
    [("fast_single_answer", "fast"), ("sustained_speed", "fast"), ("low_power", "frugal")],
)
def test_the_preference_picks_the_figure(preference, winner):
    drivers = Scripted("fast", speed=0.1, power=3), Scripted("frugal", speed=2, power=0.1), cpu()
    assert plan(*drivers, preference=preference) == [(winner, WHOLE)]


def test_a_relaxed_model_is_placed_by_the_relaxed_figure():
    gpu = Scripted("gpu")
    gpu.declared = Capabilities(
        {OperandType.TENSOR_FLOAT32: Performance(2, 2)}, relaxed_tensor=Performance(0.2, 0.2)
    )
    assert plan(gpu, cpu()) == [("cpu", WHOLE)]
    assert plan(gpu, cpu(), relaxed=True) == [("gpu", WHOLE)]


def test_the_type_of_input_0_decides_and_an_undeclared_type_costs_the_most():
    b = ModelBuilder()
    real = b.dequantize(b.input((4,), OperandType.TENSOR_QUANT8_ASYMM, scale=0.5))
    dsp = Scripted("dsp")
    dsp.declared = Capabilities({OperandType.TENSOR_QUANT8_ASYMM: Performance(0.1, 0.1)})
    assert plan(dsp, cpu(), model=b.build(b.relu(real))) == [("dsp", [0]), ("cpu", [1])]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda model: 1 / 0, "ZeroDivisionError"),
        (lambda model: [Supported()], "1 answers for 3"),
        (lambda model: [True] * 3, "returned True"),
    ],
)
@pytest.mark.filterwarnings("ignore:npu gets no operation")
def test_a_bad_support_answer_means_supports_nothing(answer, reason):
    result = Runtime([Scripted("npu", supported_operations=answer), cpu()]).plan(chain())
    assert placed(result) == [("cpu", WHOLE)]
    assert reason in result.refusals["npu"][0]


@pytest.mark.parametrize("answer", [dict, lambda: 1 / 0], ids=["dict", "raises"])
def test_bad_capabilities_lose_to_the_cpu_with_a_warning(answer):
    with pytest.warns(UserWarning, match="npu counts as slower than the CPU"):
        result = Runtime([Scripted("npu", capabilities=answer), cpu()]).plan(chain())
    assert placed(result) == [("cpu", WHOLE)]


def test_operations_newer_than_the_driver_are_withheld():
    b = ModelBuilder()
    model = b.build(b.hard_swish(b.relu(b.input((4,)))))
    seen = []
    old = Scripted(
        "old",
        feature_level=FeatureLevel.FEATURE_LEVEL_3,
        supports=lambda op: seen.append(op.type.name) or Supported(),
    )
    result = Runtime([old, cpu()]).plan(model)
    assert placed(result) == [("old", [0]), ("cpu", [1])]
    assert seen == ["RELU"]
    assert result.refusals["old"] == {1: "needs feature level 30; the device has 29"}


def test_unknown_shapes_need_hal_1_2():
    old = Scripted("old", feature_level=FeatureLevel.FEATURE_LEVEL_2)
    assert plan(old, cpu(), model=chain((None, 4))) == [("cpu", WHOLE)]


def diamond():
    b = ModelBuilder()
    x = b.input((4,))
    left, right = b.relu(b.relu(x)), b.tanh(b.tanh(x))
    return b.build(b.add(left, right))


def test_the_last_queue_is_drained_first_with_what_becomes_ready():
    drivers = Scripted("a", ["RELU", "ADD"]), Scripted("b", ["TANH"]), cpu()
    result = Runtime(drivers).plan(diamond())
    assert placed(result) == [("b", [2, 3]), ("a", [0, 1, 4])]
    assert result.depends_on == ((), (0,))
    # With the order reversed, ADD is not ready when its device's turn comes.
    assert plan(*drivers, model=diamond(), devices=["b", "a"]) == [
        ("a", [0, 1]),
        ("b", [2, 3]),
        ("a", [4]),
    ]


def test_control_flow_on_the_cpu_is_a_step_of_its_own_and_goes_first():
    b = ModelBuilder()
    x, condition = b.input((1, 4)), b.input((1,), OperandType.TENSOR_BOOL8)
    model = b.build(b.relu(x), b.tanh(x), b.if_(condition, chain(), chain(), [x]))
    result = Runtime([Scripted("npu", ["RELU"]), cpu()]).run(model, X, [True])
    assert placed(result) == [("cpu", [2]), ("cpu", [1]), ("npu", [0])]
    np.testing.assert_allclose(result.outputs[2], CHAIN_ANSWER, rtol=1e-6)


def test_a_device_list_means_order_and_no_list_means_android():
    drivers = Scripted("slow", speed=5), Scripted("fast", speed=0.1), cpu()
    assert plan(*drivers) == [("fast", WHOLE)]
    assert plan(*drivers, devices="slow, fast") == [("slow", WHOLE)]
    assert plan(*drivers, devices="slow,fast", placement="nnapi") == [("fast", WHOLE)]


def test_without_a_fallback_the_cpu_takes_part_only_if_listed_or_there_is_no_list():
    drivers = Scripted("dsp", ["RELU"]), cpu()
    split = [("dsp", [0]), ("cpu", [1, 2])]
    assert plan(*drivers, fallback="none") == split
    assert plan(*drivers, devices="dsp,cpu", fallback="none") == split
    assert plan(*drivers, devices="dsp") == split
    with pytest.raises(UnsupportedOperation, match=r"operation 1 \(TANH\).*not impl") as caught:
        plan(*drivers, devices="dsp", placement="nnapi", fallback="none")
    assert caught.value.code is ResultCode.BAD_DATA


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": []}, "empty"),
        ({"devices": "dsp,DSP"}, "twice"),
        ({"devices": "dps"}, "unknown device `dps`"),
        ({"preference": 7}, "unknown execution preference"),
        ({"priority": 100}, "unknown priority"),
        ({"placement": "quickest"}, "unknown placement"),
        ({"fallback": "gpu"}, "unknown fallback mode"),
        ({"falback": "cpu"}, "unknown option"),
        ({"retries": -1}, "negative"),
        ({"watchdog_ns": 0.5}, "whole number, not 0.5"),
        ({"backoff_ns": "2 ms"}, "whole number"),
        ({"devices": [cpu()]}, "list of names"),
        ({"placement": dict}, "not its class"),
        ({"placement": 3}, "not a placement policy"),
        ({"cache_dir": ".", "cache_token": "x" * 32}, "32 bytes"),
        ({"compile_timeout_ns": 5}, "exactly one device"),
        ({"custom": "Runtime:DSP", "devices": "dsp"}, "cannot be combined"),
        ({"custom": "Runtime:DSP", "fallback": "cpu"}, "cannot be combined"),
    ],
)
def test_bad_options_are_bad_data(options, message):
    with pytest.raises(BadInput, match=message) as caught:
        plan(Scripted("dsp"), cpu(), **options)
    assert caught.value.code is ResultCode.BAD_DATA


def test_a_path_is_no_model():
    with pytest.raises(BadInput, match="not str") as caught:
        Runtime([cpu()]).run("model.tflite", X)
    assert "load_model" in caught.value.hint


def test_names_must_differ_in_more_than_case():
    with pytest.raises(BadInput, match="different names"):
        Runtime([Scripted("npu"), Scripted("NPU")])


def test_a_listed_device_that_gets_no_work_is_a_warning_at_the_callers_line():
    runtime = Runtime([Scripted("dsp", ["ADD"]), cpu()])
    with pytest.warns(HalWarning, match=r"none of the model runs on dsp \(RELU is") as caught:
        runtime.run(chain(), X, devices="dsp")
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_unknown_sizes_do_not_send_a_model_to_the_cpu_in_silence():
    runtime = Runtime([Scripted("old", feature_level=FeatureLevel.FEATURE_LEVEL_2), cpu()])
    with pytest.warns(HalWarning, match="with_input_shapes"):
        runtime.compile(chain((None, 4)))
    assert placed(runtime.compile(chain((None, 4)).with_input_shapes()).plan) == [("old", WHOLE)]


def test_an_estimate_of_the_wrong_type_names_the_driver():
    with pytest.raises(DeviceError, match="npu: `estimate` returned float"):
        plan(Scripted("npu", estimate=lambda work: 1.5), cpu())


def test_device_types_read_as_in_the_ndk():
    runtime = Runtime(
        [
            Scripted("gpu", type=DeviceType.GPU),
            Scripted("v1_0", feature_level=FeatureLevel.FEATURE_LEVEL_1),
            Scripted("v1_1", feature_level=FeatureLevel.FEATURE_LEVEL_2),
            Scripted("broken", type=-1),
        ]
    )
    assert [runtime.device_type(name) for name in ("gpu", "v1_0", "v1_1")] == [3, 1, 0]
    with pytest.raises(DeviceError) as caught:
        runtime.device_type("broken")
    assert caught.value.code is ResultCode.OP_FAILED


def test_a_policy_of_ones_own_plugs_in_from_a_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Alternate:\n"
        "    def place(self, problem):\n"
        "        return [c[i % len(c)] for i, c in enumerate(problem.choices)]\n"
        "class Cheat:\n"
        "    def place(self, problem):\n"
        "        return ['moon'] * len(problem.choices)\n"
    )
    drivers = Scripted("npu"), cpu()
    assert plan(*drivers, placement=f"{tmp_path}/mine.py:Alternate") == [
        ("npu", [0]),
        ("cpu", [1]),
        ("npu", [2]),
    ]
    with pytest.raises(BadInput, match="on `moon`; its choices were npu, cpu"):
        plan(*drivers, placement=f"{tmp_path}/mine.py:Cheat")


def test_an_image_is_permuted_once_for_each_destination_and_that_is_costed():
    b = ModelBuilder()
    image = b.relu(b.input((1, 2, 2, 3)))
    model = b.build(b.add(b.logistic(b.tanh(image)), image))
    costs = {"invoke_ns": 0, "operation_ns": {"PERMUTE": MS}}
    nchw = Scripted("nchw", ["TANH", "ADD"], layout=Layout.NCHW, **costs)
    x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(1, 2, 2, 3)

    result = Runtime([nchw, cpu(**costs)]).run(model, x)

    # The last step reads two images, but RELU's is on that device already.
    assert [len(step.permutes) for step in result.steps] == [0, 1, 1, 1]
    assert result.latency_ns == 3 * MS
    assert nchw.executed[0][0][0].transpose(0, 3, 1, 2).flags.c_contiguous
    relu = np.maximum(x, 0)
    np.testing.assert_allclose(result.outputs[0], relu + 1 / (1 + np.exp(-np.tanh(relu))), 1e-6)
    executed = [e.operation.type.name for e in result.profile if e.phase == "execute"]
    assert executed.count("PERMUTE") == 3


def test_a_fallback_permutes_for_where_the_tensors_really_are():
    costs = {"invoke_ns": 0, "operation_ns": {"PERMUTE": MS}}
    nchw = Scripted(
        "nchw", ["TANH"], layout=Layout.NCHW, execute_errors=[DeviceError("x")], **costs
    )
    result = Runtime([nchw, cpu(**costs)]).run(chain((1, 1, 1, 4)), X.reshape(1, 1, 1, 4))
    assert [step.permutes for step in result.steps] == [(), (), ()]


def test_the_explanation_names_the_operation_worth_supporting():
    npu = Scripted("npu", ["RELU", "LOGISTIC"], invoke_ns=2 * MS, operation_ns=MS)
    runtime = Runtime([npu, cpu(invoke_ns=0, operation_ns=10 * MS)])

    explanation = runtime.explain(chain())

    assert explanation.plan.latency_ns == (3 + 10 + 3) * MS
    assert explanation.cpu_only_ns == 30 * MS
    assert explanation.opportunities == (("npu", "TANH", (1,), (16 - 5) * MS),)


def test_without_estimates_the_latency_is_null():
    assert Runtime([Scripted("npu"), cpu()]).explain(chain()).to_json()["latency_ms"] is None
