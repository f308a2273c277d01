"""Android's conformance vectors, built and run call by call through the C API."""

import gzip
import json
import math

import numpy as np
import pytest

from drivers.kit.cases.files import read_cases
from drivers.kit.judging import SHORT_LOOP_TIMEOUT_NS, Violation, judge
from hal import OperandType, OperationType
from hal.formats.json.model import decode_values
from hal.model.operand import DTYPES
from tests.support.ndk import Draft, Refused, operand_type
from tests.support.shared import shared

NNAPI_FILES = [t.name for t in OperationType if t <= OperationType.REVERSE] + ["MULTI"]
SAMPLED_FILES = ["DEPTHWISE_CONV_2D", "IF", "WHILE", "LSTM", "QUANTIZED_LSTM", "RANK", "SELECT"]
SAMPLE_SIZE = 8


def values_of(entry, type):
    return decode_values(entry["value"], DTYPES[OperandType[type]])


def described(operand, shape):
    code = OperandType[operand["type"]]
    return code, shape, operand.get("scale", 0), operand.get("zero_point", 0)


def build(nn, document, graph, *, backwards):
    """With `backwards`, operations are added last to first, and before any constant is set."""
    draft = Draft(nn)

    def describe_fully():
        for index, operand in enumerate(graph["operands"]):
            if "channel_scales" in operand:
                axis = operand.get("channel_dim", 0)
                draft.set_channel_scales(index, operand["channel_scales"], axis)
            if operand["lifetime"] == "SUBGRAPH":
                referenced = document["referenced"][operand.get("subgraph", 0)]
                inner = build(nn, document, referenced, backwards=backwards)
                nn.Model_setOperandValueFromModel(draft.handle, index, inner)
                nn.Model_free(inner)

    def set_values():
        for index, operand in enumerate(graph["operands"]):
            if operand["lifetime"] == "NO_VALUE":
                draft.set(index, None)
            elif "value" in operand:
                draft.set(index, values_of(operand, operand["type"]))

    def add_operations():
        for op in graph["operations"][:: -1 if backwards else 1]:
            draft.operation(OperationType[op["type"]], op["inputs"], op["outputs"])

    for operand in graph["operands"]:
        draft.operand(*described(operand, operand.get("shape", [])))
    describe_fully()
    for stage in (add_operations, set_values) if backwards else (set_values, add_operations):
        stage()
    nn.Model_relaxComputationFloat32toFloat16(draft.handle, document.get("relaxed", False))
    return draft.finish(graph.get("inputs", []), graph["outputs"])


def run(nn, case, *, backwards):
    main = case["model"]["main"]
    model = build(nn, case["model"], main, backwards=backwards)
    compilation = nn.compile(model, "cpu")
    execution = nn.execution(compilation)
    if case.get("expect_failure"):
        nn.Execution_setLoopTimeout(execution, SHORT_LOOP_TIMEOUT_NS)

    inputs, outputs = [], []
    for position, given in enumerate(case.get("inputs", [])):
        operand = main["operands"][main["inputs"][position]]
        if given.get("omitted"):
            nn.Execution_setInput(execution, position, None, None, 0)
            continue
        inputs.append(value := values_of(given, operand["type"]))
        stated = operand_type(*described(operand, given.get("shape", [])))
        nn.Execution_setInput(execution, position, stated, value, value.nbytes)
    for position, expected in enumerate(case["outputs"]):
        dtype = DTYPES[OperandType[main["operands"][main["outputs"][position]]["type"]]]
        outputs.append(buffer := np.zeros(max(math.prod(expected.get("shape", [])), 1), dtype))
        nn.Execution_setOutput(execution, position, None, buffer, buffer.nbytes)

    nn.Execution_compute(execution)
    shapes = [nn.output_shape(execution, position) for position in range(len(outputs))]
    nn.Execution_free(execution)
    nn.Compilation_free(compilation)
    nn.Model_free(model)
    return [y[: math.prod(shape)].reshape(shape) for y, shape in zip(outputs, shapes, strict=True)]


def problem_with(nn, document, case, *, backwards):
    try:
        outputs = run(nn, document, backwards=backwards)
        if case.expect_failure:
            return "succeeded"
        judge(case, outputs)
    except Refused as refusal:
        return None if case.expect_failure else str(refusal)
    except Violation as fault:
        return str(fault)


def failures(nn, name, count=None):
    path = shared("cases/nnapi") / f"{name}.jsonl.gz"
    with gzip.open(path) as lines:
        pairs = list(zip(map(json.loads, lines), read_cases(path), strict=True))
    step = math.ceil(len(pairs) / (count or len(pairs)))
    return {
        (case.name, backwards): problem
        for document, case in pairs[::step]
        for backwards in (False, True)
        if (problem := problem_with(nn, document, case, backwards=backwards))
    }


@pytest.mark.parametrize("name", SAMPLED_FILES)
def test_a_sample_of_the_vectors_passes(nn, name):
    assert failures(nn, name, SAMPLE_SIZE) == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", NNAPI_FILES)
def test_all_vectors_pass(nn, name):
    assert failures(nn, name) == {}
