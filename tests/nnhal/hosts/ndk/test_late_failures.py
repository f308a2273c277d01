"""Broken rules that Android finds only at execution, where they are OP_FAILED."""

import numpy as np
import pytest

from hal import OperandType, OperationType, ResultCode
from tests.support.ndk import Draft, Refused, operand_type


def addition(nn, size, *, activation=0):
    """Adds two constants to an input of this size."""
    draft = Draft(nn)
    x, y = draft.floats(size), draft.floats(size)
    constants = draft.set(draft.floats(2), np.ones(2, "f"))
    draft.operation(OperationType.ADD, [x, constants, draft.integer(activation)], [y])
    return draft.finish([x], [y])


def computing_code(nn, compilation, size, *, background=False):
    x, y, execution = np.ones(size, "f"), np.zeros(size, "f"), nn.execution(compilation)
    stated = operand_type(OperandType.TENSOR_FLOAT32, [size])
    nn.Execution_setInput(execution, 0, stated, x, x.nbytes)
    nn.Execution_setOutput(execution, 0, None, y, y.nbytes)
    if background:
        return nn.code("Event_wait", nn.get("Execution_startCompute", execution))
    return nn.code("Execution_compute", execution)


@pytest.mark.parametrize("devices", [(), ("cpu",), ("npu",)])
@pytest.mark.parametrize("background", [False, True])
def test_shapes_that_clash_at_execution_fail_there(nn, platform, capsys, devices, background):
    platform()
    compilation = nn.compile(addition(nn, 0), *devices)

    codes = [computing_code(nn, compilation, size, background=background) for size in (3, 2)]

    assert codes == [ResultCode.OP_FAILED, ResultCode.NO_ERROR]
    assert "do not broadcast" in capsys.readouterr().err


def test_an_index_out_of_range_fails_the_execution(nn):
    draft = Draft(nn)
    indices, y = draft.operand(OperandType.TENSOR_INT32, [1]), draft.floats(1)
    table = draft.set(draft.floats(2), np.ones(2, "f"))
    draft.operation(OperationType.GATHER, [table, draft.integer(0), indices], [y])
    compilation = nn.compile(draft.finish([indices], [y]))
    buffers = [np.array([2], np.int32)], [np.zeros(1, "f")]

    assert nn.code("Execution_compute", nn.execution(compilation, *buffers)) == ResultCode.OP_FAILED


def test_a_driver_that_blames_the_arguments_keeps_its_code(nn, platform):
    platform({"kind": "error", "status": "INVALID_ARGUMENT"})

    assert computing_code(nn, nn.compile(addition(nn, 2), "npu"), 2) == ResultCode.BAD_DATA


def test_an_output_larger_than_was_stated_is_a_clash_and_no_lack_of_room(nn):
    execution = nn.execution(nn.compile(addition(nn, 0)))
    x, y = np.ones(2, "f"), np.zeros(1, "f")
    nn.Execution_setInput(execution, 0, operand_type(OperandType.TENSOR_FLOAT32, [2]), x, 8)
    nn.Execution_setOutput(execution, 0, operand_type(OperandType.TENSOR_FLOAT32, [1]), y, 4)

    assert nn.code("Execution_compute", execution) == ResultCode.OP_FAILED


@pytest.mark.parametrize(
    ("size", "activation", "cause"), [(3, 0, "do not broadcast"), (2, 999, "activation `999`")]
)
def test_a_flaw_that_shows_early_is_a_warning_until_the_execution(
    nn, capsys, size, activation, cause
):
    compilation = nn.compile(addition(nn, size, activation=activation))
    warning = capsys.readouterr().err

    assert computing_code(nn, compilation, size) == ResultCode.OP_FAILED
    assert "warning: every execution of this model will fail: operation 0 (ADD)" in warning
    assert cause in warning
    assert cause in capsys.readouterr().err


def test_only_the_cpu_takes_a_flawed_model(nn, platform):
    platform()
    model, supported = addition(nn, 3), np.zeros(2, bool)

    for position, device in enumerate(["npu", "cpu"]):
        listed = nn.device_list([device])
        nn.Model_getSupportedOperationsForDevices(model, *listed, supported[position:])

    assert supported.tolist() == [False, True]
    assert nn.code("Compilation_finish", nn.compilation(model, "npu")) == ResultCode.BAD_DATA
    assert computing_code(nn, nn.compile(model, "npu", "cpu"), 3) == ResultCode.OP_FAILED


def test_a_flawed_branch_fails_the_model_that_has_it(nn):
    draft = Draft(nn)
    x, y, branch = draft.floats(3), draft.floats(3), draft.operand(OperandType.SUBGRAPH)
    condition = draft.set(draft.operand(OperandType.TENSOR_BOOL8, [1]), np.ones(1, bool))
    nn.Model_setOperandValueFromModel(draft.handle, branch, addition(nn, 3))
    draft.operation(OperationType.IF, [condition, branch, branch, x], [y])

    assert computing_code(nn, nn.compile(draft.finish([x], [y])), 3) == ResultCode.OP_FAILED


@pytest.mark.parametrize("rewritten", ["input", "constant", "output"])
def test_writing_an_operand_twice_is_refused_at_finish_even_after_a_flaw(nn, rewritten):
    draft = Draft(nn)
    operands = {"input": draft.floats(2), "output": draft.floats(3)}
    operands["constant"] = draft.set(draft.floats(2), np.ones(2, "f"))
    source = draft.set(draft.floats(2), np.ones(2, "f"))
    draft.operation(OperationType.NEG, [operands["input"]], [operands["output"]])
    draft.operation(OperationType.NEG, [source], [operands[rewritten]])

    with pytest.raises(Refused, match="finish: BAD_DATA"):
        draft.finish([operands["input"]], [operands["output"]])


def test_a_zero_point_on_integers_is_refused_at_finish(nn):
    draft = Draft(nn)
    x, y = (draft.operand(OperandType.TENSOR_INT32, [2], zero_point=1) for _ in range(2))
    draft.operation(OperationType.NEG, [x], [y])

    with pytest.raises(Refused, match="finish: BAD_DATA"):
        draft.finish([x], [y])
