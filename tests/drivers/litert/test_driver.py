import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from drivers import CpuDriver, LiteRtDriver, load_driver
from drivers.models import load_model
from hal import Arithmetic, BadInput, DeviceError, ModelBuilder, Operand, OperandType
from tests.support.litert import random_values

X = np.array([-2, 0.25, 5], np.float32)


def chain(*operations, shape=(3,), type=OperandType.TENSOR_FLOAT32):
    b = ModelBuilder()
    x = b.input(shape, type)
    for operation in operations:
        x = b.apply(operation, x)
    return b.build(x)


def refusal(driver, model):
    (support,) = driver.supported_operations(model)
    return support.reason


def test_the_version_is_the_module_s_whatever_its_distribution_is_called(monkeypatch):
    monkeypatch.setattr("ai_edge_litert.__version__", "2.5.0.dev1")
    assert LiteRtDriver().version == "2.5.0.dev1"


def test_a_layer_whose_weights_are_absent_is_supported():
    b = ModelBuilder()
    weights = Operand(OperandType.TENSOR_FLOAT32, (2, 4), missing_file="weights.bin")
    model = b.build(b.fully_connected(b.input([1, 4]), weights, [0.0, 0.0]))
    assert all(LiteRtDriver("xnnpack").supported_operations(model))


@pytest.fixture(scope="module")
def delegate(tmp_path_factory):
    library = tmp_path_factory.mktemp("delegate") / "librelu.so"
    source = Path(__file__).with_name("relu_delegate.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.mark.parametrize("kernels", ["reference", "optimized", "xnnpack"])
def test_each_kind_of_kernels_computes(kernels):
    driver, model = LiteRtDriver(kernels), chain("NEG", "RELU")

    assert all(driver.supported_operations(model))
    assert driver.prepare(model).execute([X])[0].tolist() == [2, 0, 0]


def test_reference_kernels_give_the_bits_of_their_arithmetic_mode():
    model = load_model("zoo:kws_int8")
    x = random_values(np.random.default_rng(0), model.inputs[0].shape, np.int8)

    (actual,) = LiteRtDriver("reference").prepare(model).execute([x])

    (expected,) = CpuDriver(arithmetic=Arithmetic.LITERT_REFERENCE).prepare(model).execute([x])
    assert actual.tolist() == expected.tolist()


def test_what_xnnpack_leaves_to_litert_is_unsupported():
    driver = LiteRtDriver("xnnpack")

    assert refusal(driver, chain("LOG_SOFTMAX")) == "XNNPACK did not take it"
    with pytest.raises(DeviceError, match="XNNPACK did not take it"):
        driver.prepare(chain("RELU", "LOG_SOFTMAX", "RELU"))


def test_a_type_that_litert_refuses_only_when_it_runs_is_unsupported():
    model = chain("litert.ZEROS_LIKE", type=OperandType.TENSOR_BOOL8)

    assert "only currently supports" in refusal(LiteRtDriver(), model)


def test_an_operation_that_fails_on_zeros_is_still_supported():
    b = ModelBuilder()
    x, y = (b.input([2], OperandType.TENSOR_INT32) for _ in "xy")

    assert all(LiteRtDriver().supported_operations(b.build(b.div(x, y))))


def test_an_operation_that_cannot_be_written_is_unsupported():
    b = ModelBuilder()
    model = b.build(b.instance_normalization(b.input([1, 2, 2, 1])))

    assert refusal(LiteRtDriver(), model) == "LiteRT has no such operation"


def test_a_loop_is_unsupported_because_it_could_not_be_stopped():
    b = ModelBuilder()
    x = b.input([1])
    condition = b.build(b.less(x, [1.0]))
    b = ModelBuilder()
    model = b.build(b.while_(condition, chain("ABS", shape=(1,)), [b.input([1])]))

    assert "cannot end a loop" in refusal(LiteRtDriver(), model)


def test_threads_with_different_shapes_each_get_their_own_answer():
    prepared = LiteRtDriver().prepare(chain("NEG", shape=(None,)))
    inputs = [np.full(1000 * (i % 5), i, np.float32) for i in range(200)]

    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: prepared.execute([x])[0], inputs))

    assert all(np.array_equal(y, -x) for x, y in zip(inputs, outputs, strict=True))


def test_a_delegate_computes_with_its_options(delegate):
    driver = LiteRtDriver(delegate=delegate, delegate_options={"floor": 1})

    assert driver.name == "litert-relu"
    assert all(driver.supported_operations(chain("RELU")))
    assert driver.prepare(chain("RELU")).execute([X])[0].tolist() == [1, 1, 5]


def test_what_a_delegate_does_not_take_is_unsupported(delegate):
    driver = LiteRtDriver(delegate=delegate)

    assert refusal(driver, chain("NEG")) == "the delegate did not take it"
    with pytest.raises(DeviceError, match="the delegate did not take it"):
        driver.prepare(chain("NEG", "RELU"))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_delegate_that_does_not_load_is_bad_input(delegate, tmp_path):
    with pytest.raises(BadInput, match="the only option is `floor`"):
        LiteRtDriver(delegate=delegate, delegate_options={"flaw": 1})
    with pytest.raises(BadInput, match=r"absent\.so: cannot load the delegate"):
        LiteRtDriver(delegate=tmp_path / "absent.so")


def test_asking_about_a_thousand_classes_does_not_abort_the_reference_kernel():
    b = ModelBuilder()
    model = b.build(b.softmax(b.input((1, 1000), OperandType.TENSOR_QUANT8_ASYMM, scale=0.1)))
    assert all(LiteRtDriver("reference").supported_operations(model))


def test_xnnpack_is_told_the_groups_of_an_input_of_unknown_size():
    b = ModelBuilder()
    filter = np.float32([2, 3]).reshape(2, 1, 1, 1)
    y = b.grouped_conv_2d(b.input((None,) * 4), filter, np.zeros(2), groups=2, padding="VALID")
    (output,) = LiteRtDriver("xnnpack").prepare(b.build(y)).execute([np.ones((1, 1, 2, 2), "f")])
    assert output.ravel().tolist() == [2, 3, 2, 3]


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(BadInput, match="has no option `delegate_option`") as caught:
        load_driver({"compute": {"driver": "litert", "options": {"delegate_option": {}}}})
    assert "delegate_options" in caught.value.hint


def test_misspelt_kernels_get_a_suggestion():
    with pytest.raises(BadInput) as caught:
        LiteRtDriver("optimised")

    assert caught.value.hint == "did you mean `optimized`?"


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)

    with pytest.raises(BadInput) as caught:
        LiteRtDriver()

    assert "pip install ai-edge-litert" in caught.value.hint


def test_the_kit_blames_a_delegate_s_fault_and_counts_its_refusals(delegate, cli, tmp_path):
    device = tmp_path / "device.yaml"
    device.write_text(
        f"compute: {{driver: 'litert:{delegate}', options: {{delegate_options: {{floor: 1}}}}}}"
    )
    options = ("--only", "RELU", "--only", "NEG", "--type", "float32", "--in-process", "--json")

    sound = cli("conform", f"litert:{delegate}", *options)
    faulty = cli("conform", device, "--allow-code", *options)

    assert (sound.status, sound.json["failed"]) == (0, 0)
    assert sound.json["passed"] > 0 and sound.json["unsupported"] > 0
    assert faulty.status == 1 and faulty.json["failed"] > 0
