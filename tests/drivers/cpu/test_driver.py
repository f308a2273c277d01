import pytest

from drivers import CpuDriver, load_model
from hal import BadInput, ModelBuilder, OperandType, random_inputs
from tests.support.litert import assert_agrees
from tests.support.shared import shared


def test_a_misspelt_arithmetic_is_refused_at_once():
    with pytest.raises(BadInput, match="xnpack"):
        CpuDriver(arithmetic="xnpack")


@pytest.mark.parametrize(("innermost", "supported"), [("RELU", True), ("OEM_OPERATION", False)])
def test_a_subgraph_that_is_reached_in_many_ways_is_looked_at_in_time(innermost, supported):
    b = ModelBuilder()
    x = b.input([1])
    model = b.build(b.relu(x) if innermost == "RELU" else b.oem_operation([x], outputs=[x]))
    for _ in range(30):
        b = ModelBuilder()
        condition = b.constant([True], OperandType.TENSOR_BOOL8)
        model = b.build(b.if_(condition, model, model, [b.input([1])]))

    assert bool(CpuDriver().supports(model.operations[0])) is supported


def test_the_xnnpack_mode_equals_the_delegate_over_a_whole_detector():
    path = shared("models/ssd_mobilenet_v3_int8.tflite")
    assert_agrees(path.read_bytes(), random_inputs(load_model(path)), kernels="xnnpack")
