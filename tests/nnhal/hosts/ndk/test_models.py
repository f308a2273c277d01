import ctypes

import numpy as np
import pytest

from hal import OperandType, OperationType, ResultCode
from tests.support.ndk import Draft, Refused, counted, operand_type


def computed(nn, model, x, output, *devices):
    nn.Execution_compute(nn.execution(nn.compile(model, *devices), [x], [output]))
    return output.tolist()


def added_backwards(nn):
    """relu(abs(neg(x))), with RELU as operation 0 and NEG as operation 2."""
    draft = Draft(nn)
    x, negated, magnitude, y = (draft.floats(2) for _ in range(4))
    draft.operation(OperationType.RELU, [magnitude], [y])
    draft.operation(OperationType.ABS, [negated], [magnitude])
    draft.operation(OperationType.NEG, [x], [negated])
    return draft.finish([x], [y])


@pytest.mark.parametrize(("count", "expected"), [(32, 1), (33, 2)])
def test_values_over_128_bytes_can_be_filled_in_until_finish(nn, count, expected):
    draft, value = Draft(nn), np.ones(count, np.float32)
    x, y = draft.floats(count), draft.floats(count)
    draft.operation(OperationType.MAXIMUM, [x, draft.set(draft.floats(count), value)], [y])
    value[:] = 2
    model = draft.finish([x], [y])
    value[:] = 3

    assert computed(nn, model, np.zeros_like(value), np.empty_like(value)) == [expected] * count


def test_operations_run_in_dependency_order_and_answer_in_the_order_of_adding(nn, platform):
    platform(supports={"operations": ["RELU"]})
    model, supported = added_backwards(nn), np.ones(4, bool)

    nn.Model_getSupportedOperationsForDevices(model, *nn.device_list(["npu"]), supported)

    assert supported.tolist() == [True, False, False, True]
    assert computed(nn, model, np.array([-1, 2], "f"), np.zeros(2, "f")) == [1, 2]


def test_an_operation_is_supported_if_any_listed_device_supports_it(nn, platform):
    platform(supports={"operations": ["RELU"]})
    supported = np.zeros(3, bool)

    devices = nn.device_list(["npu", "cpu"])
    nn.Model_getSupportedOperationsForDevices(added_backwards(nn), *devices, supported)

    assert supported.all()


def test_pins_count_operations_in_the_order_of_adding(nn, platform, monkeypatch):
    platform(supports={"operations": ["RELU"]})
    monkeypatch.setenv("OP_BACKEND_MAP", "0=npu; 1=cpu; 2=cpu")
    x, y, duration = np.ones(2, "f"), np.zeros(2, "f"), ctypes.c_uint64
    execution = nn.execution(nn.compile(added_backwards(nn), "cpu"), [x], [y])
    nn.Execution_setMeasureTiming(execution, True)

    nn.Execution_compute(execution)

    assert nn.get("Execution_getDuration", execution, 1, type=duration) == 5_000_000 + 2_000_000


def test_relaxing_opens_a_device_that_computes_in_float16(nn, platform):
    platform(supports={"float32": "relaxed"})
    answers = []
    for relaxed in (False, True):
        draft, supported = Draft(nn), np.zeros(1, bool)
        draft.operation(OperationType.RELU, [draft.floats(2)], [draft.floats(2)])
        nn.Model_relaxComputationFloat32toFloat16(draft.handle, relaxed)
        model = draft.finish([0], [1])
        nn.Model_getSupportedOperationsForDevices(model, *nn.device_list(["npu"]), supported)
        answers.append(supported[0])

    assert answers == [False, True]


def test_extension_operations_are_added_with_their_own_function(nn):
    draft = Draft(nn)
    x, axis, y = draft.floats(2, 3), draft.integer(1), draft.floats(2)
    draft.operation(OperationType.TENSORFLOW_MAX_EX, [x, axis], [y])
    ordinary = (draft.handle, OperationType.RELU, *counted([x]), *counted([y]))

    assert nn.code("Model_addOperationEx", *ordinary) == ResultCode.BAD_DATA
    model = draft.finish([x], [y])
    assert computed(nn, model, np.array([[1, 5, 2], [9, 0, 3]], "f"), np.zeros(2, "f")) == [5, 9]


@pytest.mark.parametrize(
    ("x_type", "x_shape", "bias_type"),
    [
        (OperandType.TENSOR_INT32, (1, 3, 3, 1), OperandType.TENSOR_FLOAT32),
        (OperandType.TENSOR_FLOAT32, (3, 3, 1), OperandType.TENSOR_FLOAT32),
        (OperandType.TENSOR_FLOAT32, (1, 3, 3, 1), OperandType.TENSOR_INT32),
    ],
)
def test_wrong_types_and_ranks_are_refused_before_any_value_is_set(nn, x_type, x_shape, bias_type):
    draft = Draft(nn)
    tensors = [
        draft.operand(x_type, x_shape),
        draft.floats(1, 1, 1, 1),
        draft.operand(bias_type, [1]),
    ]
    scalars = [draft.operand(OperandType.INT32) for _ in range(4)]

    with pytest.raises(Refused, match="addOperation: BAD_DATA"):
        draft.operation(OperationType.CONV_2D, tensors + scalars, [draft.floats(1, 3, 3, 1)])


def test_a_per_channel_operand_without_scales_fails_at_finish(nn, capsys):
    draft = Draft(nn)
    weights = draft.operand(OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL, [2])
    draft.operation(OperationType.DEQUANTIZE, [weights], [draft.floats(2)])

    with pytest.raises(Refused, match="finish: BAD_DATA"):
        draft.finish([0], [1])
    assert "operand 0: there are 0 channel scales" in capsys.readouterr().err


def test_any_byte_but_zero_is_true(nn):
    draft = Draft(nn)
    x, y = (draft.operand(OperandType.TENSOR_BOOL8, [3]) for _ in range(2))
    truth = draft.set(draft.operand(OperandType.TENSOR_BOOL8, [3]), np.array([255, 1, 1], "u1"))
    draft.operation(OperationType.EQUAL, [x, truth], [y])

    equal = computed(nn, draft.finish([x], [y]), np.array([2, 0, 1], "u1"), np.zeros(3, "u1"))

    assert equal == [1, 0, 1]


def test_a_count_of_operands_past_the_limit_is_refused_unread(nn):
    model, one = nn.get("Model_create"), np.zeros(1, np.uint32)

    assert nn.code("Model_addOperation", model, 0, 2**32 - 1, one, 1, one) == ResultCode.BAD_DATA
    too_deep = operand_type(OperandType.TENSOR_FLOAT32, [1] * 17)
    assert nn.code("Model_addOperand", model, too_deep) == ResultCode.BAD_DATA
