import ctypes
import mmap

import numpy as np
import pytest

from hal import OperandType, OperationType, ResultCode
from tests.support.ndk import Draft, Refused, unary_model

READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE


@pytest.fixture
def file(tmp_path):
    """Eight floats, from 0 to 7."""
    np.arange(8, dtype=np.float32).tofile(path := tmp_path / "floats")
    return path


def mapped(nn, file, size=32, offset=0, protect=READ_WRITE):
    with file.open("r+b") as opened:
        return nn.get("Memory_createFromFd", size, protect, opened.fileno(), offset)


def description(nn, *roles):
    desc = nn.get("MemoryDesc_create")
    for side, compilation in roles:
        nn.call(f"MemoryDesc_add{side}Role", desc, compilation, 0, 1.0)
    return desc


def allocated(nn, *roles):
    nn.MemoryDesc_finish(desc := description(nn, *roles))
    return nn.get("Memory_createFromDesc", desc)


def negation(nn, *shape):
    return nn.compile(unary_model(nn, OperationType.NEG, *shape))


def compute_between(nn, compilation, source, target):
    execution = nn.execution(compilation)
    nn.Execution_setInputFromMemory(execution, 0, None, source, 0, 0)
    nn.Execution_setOutputFromMemory(execution, 0, None, target, 0, 0)
    return nn.code("Execution_compute", execution)


def test_constants_inputs_and_outputs_can_be_regions_of_a_closed_file(nn, file):
    draft, memory = Draft(nn), mapped(nn, file, size=28, offset=4)
    x, constant, y = (draft.floats(2) for _ in range(3))
    nn.Model_setOperandValueFromMemory(draft.handle, constant, memory, 0, 8)
    draft.operation(OperationType.MUL, [x, constant, draft.integer(0)], [y])
    execution = nn.execution(nn.compile(draft.finish([x], [y])))
    nn.Execution_setInputFromMemory(execution, 0, None, memory, 8, 8)
    nn.Execution_setOutputFromMemory(execution, 0, None, memory, 20, 8)
    nn.Memory_free(memory)

    nn.Execution_compute(execution)

    assert np.fromfile(file, np.float32).tolist() == [0, 1, 2, 3, 4, 5, 3 * 1, 4 * 2]


def test_a_descriptor_that_does_not_allow_the_protection_is_unmappable(nn, file):
    with file.open("rb") as opened, pytest.raises(Refused, match="UNMAPPABLE"):
        nn.get("Memory_createFromFd", 32, READ_WRITE, opened.fileno(), 0)


def test_described_memory_is_filled_and_read_by_copying(nn, file):
    compilation, shared = negation(nn, 8), mapped(nn, file)
    source, target = allocated(nn, ("Input", compilation)), allocated(nn, ("Output", compilation))

    assert compute_between(nn, compilation, source, target) == ResultCode.OP_FAILED
    assert nn.code("Memory_copy", target, mapped(nn, file)) == ResultCode.BAD_DATA
    nn.Memory_copy(shared, source)
    assert compute_between(nn, compilation, source, target) == ResultCode.NO_ERROR
    nn.Memory_copy(target, shared)
    assert np.fromfile(file, np.float32).tolist() == [0, -1, -2, -3, -4, -5, -6, -7]


def test_described_memory_is_used_whole_and_in_its_roles_only(nn):
    compilation = negation(nn, 2)
    memory, execution = allocated(nn, ("Input", compilation)), nn.execution(compilation)
    draft = Draft(nn)

    codes = [
        nn.code("Execution_setOutputFromMemory", execution, 0, None, memory, 0, 0),
        nn.code("Execution_setInputFromMemory", execution, 0, None, memory, 0, 8),
        nn.code(
            "Execution_setInputFromMemory", nn.execution(negation(nn, 2)), 0, None, memory, 0, 0
        ),
        nn.code("Model_setOperandValueFromMemory", draft.handle, draft.floats(2), memory, 0, 8),
    ]

    assert codes == [ResultCode.BAD_DATA] * 4


def test_a_description_refuses_roles_and_dimensions_that_do_not_fit(nn):
    compilation, draft = negation(nn, 2), Draft(nn)
    draft.operation(
        OperationType.NEG,
        [draft.operand(OperandType.TENSOR_INT32, [2])],
        [draft.operand(OperandType.TENSOR_INT32, [2])],
    )
    integers = draft.finish([0], [1])
    desc = description(nn, ("Input", compilation))

    codes = [
        nn.code("MemoryDesc_addInputRole", desc, compilation, 0, 1.0),
        nn.code("MemoryDesc_addOutputRole", desc, compilation, 1, 1.0),
        nn.code("MemoryDesc_addOutputRole", desc, compilation, 0, 0.0),
        nn.code("MemoryDesc_addOutputRole", desc, negation(nn, 3), 0, 1.0),
        nn.code("MemoryDesc_addOutputRole", desc, nn.compile(integers), 0, 1.0),
        nn.code("MemoryDesc_addOutputRole", desc, nn.compilation(integers), 0, 1.0),
        nn.code("MemoryDesc_setDimensions", desc, 1, np.array([3], np.uint32)),
        nn.code("MemoryDesc_finish", description(nn)),
    ]

    assert codes == [ResultCode.BAD_DATA] * 8


def test_a_description_allocates_once_finished_and_only_known_dimensions(nn, file):
    compilation, memory = negation(nn, 0), ctypes.byref(ctypes.c_void_p())
    vague, exact = (description(nn, ("Input", compilation)) for _ in range(2))
    nn.MemoryDesc_setDimensions(exact, 1, np.array([8], np.uint32))

    assert nn.code("Memory_createFromDesc", exact, memory) == ResultCode.BAD_STATE
    nn.MemoryDesc_finish(vague)
    nn.MemoryDesc_finish(exact)
    assert nn.code("MemoryDesc_finish", exact) == ResultCode.BAD_STATE
    assert nn.code("Memory_createFromDesc", vague, memory) == ResultCode.OP_FAILED
    eight = nn.get("Memory_createFromDesc", exact)
    assert nn.code("Memory_copy", mapped(nn, file), eight) == ResultCode.NO_ERROR
    assert nn.code("Memory_copy", mapped(nn, file, size=16), eight) == ResultCode.BAD_DATA
    read_only = mapped(nn, file, protect=mmap.PROT_READ)
    assert nn.code("Memory_copy", mapped(nn, file), read_only) == ResultCode.BAD_DATA
