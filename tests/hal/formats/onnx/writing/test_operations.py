"""Each operation, written as ONNX and run by ONNX Runtime, gives what the kit expects of it."""

import contextlib
from dataclasses import replace

import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from drivers.kit.cases import Case, describe_mismatch, read_cases
from drivers.kit.generation import Unsuitable, case_count, flavours_of, single_case
from hal import InvalidModel, ModelBuilder, OperandLifeTime, OperandType, OperationKind
from hal.formats.onnx.writing import model_to_onnx
from hal.formats.onnx.writing.call import TRANSLATIONS
from hal.model import Graph, Node
from hal.operations import UNKNOWN_OPERATION, declarations
from hal.plugins import import_submodules
from tests.support.onnx_runtime import run_onnx
from tests.support.shared import shared

OPERATIONS = {
    declaration.name: declaration
    for declaration in declarations()
    if declaration.kind not in (OperationKind.OEM, OperationKind.INTERNAL)
    and declaration.type is not UNKNOWN_OPERATION
}
import_submodules("hal.formats.onnx.writing.translations")
TRANSLATED = [name for name, d in OPERATIONS.items() if (d.twin_of or d).name in TRANSLATIONS]


def cases_of(name):
    declaration = OPERATIONS[name]
    for flavour in flavours_of(declaration):
        for number in range(0 if flavour.relaxed else case_count(declaration)):
            with contextlib.suppress(Unsuitable):
                yield single_case(declaration, flavour, number, 0)


def is_written_right(case):
    """False if it is refused. A wrong file fails the test."""
    try:
        contents = model_to_onnx(case.model)
    except InvalidModel:
        return False
    if all(operand.rank is not None for operand in (*case.model.inputs, *case.model.outputs)):
        onnx.checker.check_model(contents, full_check=True)
    try:
        outputs = run_onnx(contents, case.inputs)
    except NoKernel:
        # ONNX Runtime lacks some of the functions that ONNX has in float64.
        assert case.model.outputs[0].dtype == "float64", case.name
        return False
    for operand, expected, actual in zip(case.model.outputs, case.outputs, outputs, strict=True):
        if expected is not None:
            assert (actual.dtype, actual.shape) == (operand.dtype, expected.shape), case.name
            assert describe_mismatch(expected.value, actual, expected.tolerance) is None, case.name
    return True


def after_a_window(case):
    """The case with a pool of one pixel on its first input, which leaves that channels-first."""
    graph = case.model.main
    if not graph.inputs or graph.inputs[0].rank != 4:
        return None
    x, b = graph.inputs[0], ModelBuilder()
    try:
        image = b.input(x.shape, x.type, scale=x.scale, zero_point=x.zero_point)
        pool = b.build(b.max_pool_2d(image, size=1)).operations[0]
    except InvalidModel:
        return None
    operands = [*graph.operands, *pool.inputs]
    operands[x.index] = pool.output.evolved(lifetime=OperandLifeTime.TEMPORARY_VARIABLE)
    added = range(len(graph.operands), len(operands))
    inputs = [added[0], *(operand.index for operand in graph.inputs[1:])]
    nodes = [Node(pool.type, added, [x.index]), *graph.nodes()]
    main = Graph(operands, nodes, inputs, [operand.index for operand in graph.outputs])
    return replace(case, model=replace(case.model, main=main))


def test_an_operation_that_onnx_lacks_is_refused_by_name():
    with pytest.raises(InvalidModel, match=r"operation 0 \(LSH_PROJECTION\): ONNX has no"):
        model_to_onnx(next(cases_of("LSH_PROJECTION")).model)


@pytest.mark.parametrize("name", ["MAX_POOL_2D", "PACK", "litert.REVERSE_SEQUENCE"])
def test_onnx_runtimes_optimiser_takes_signed_tensors_that_only_move(name):
    signed = OperandType.TENSOR_QUANT8_ASYMM_SIGNED
    (flavour,) = (each for each in flavours_of(OPERATIONS[name]) if each.type is signed)
    for number in range(6):
        case = single_case(OPERATIONS[name], flavour, number, 0)
        session = onnxruntime.InferenceSession(model_to_onnx(case.model))
        names = [each.name for each in session.get_inputs()]

        (output,) = session.run(None, dict(zip(names, case.inputs, strict=True)))

        assert output.tolist() == case.outputs[0].value.tolist()


def test_the_first_case_of_each_operation_in_float32_and_in_8_bits():
    types = (OperandType.TENSOR_FLOAT32, OperandType.TENSOR_QUANT8_ASYMM_SIGNED)
    cases = [
        single_case(declaration, flavour, 1, 0)
        for name, declaration in OPERATIONS.items()
        if name in TRANSLATED and not declaration.twin_of
        for flavour in flavours_of(declaration)
        if flavour.type in types and not flavour.relaxed
    ]

    assert sum(map(is_written_right, cases)) >= 0.95 * len(cases) > 200


@pytest.mark.slow
@pytest.mark.parametrize("name", TRANSLATED)
def test_every_case_of_the_kit(name):
    cases = list(cases_of(name))
    cases += filter(None, map(after_a_window, cases.copy()))

    assert any(list(map(is_written_right, cases)))


@pytest.mark.slow
def test_a_quarter_of_androids_vectors():
    cases = [
        case
        for case in read_cases(shared("cases/nnapi"))[::4]
        if isinstance(case, Case) and not case.expect_failure
        if all(value is not None for value in case.inputs)
    ]

    assert sum(map(is_written_right, cases)) > len(cases) / 2
