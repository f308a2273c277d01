"""Run ONNX's own node tests on the reference driver, and print the manual's page about them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from drivers import CpuDriver
from hal import ExecuteOptions, HalError
from hal.formats.onnx.element_types import OPERAND_TYPES
from hal.formats.onnx.reading import model_from_onnx

_TRAINING_OR_RANDOM = re.compile(r"training|adagrad|adam|momentum|gradient|bernoulli")
_PATIENT = ExecuteOptions(loop_timeout_ns=600_000_000_000)
"""A busy machine must not change the table."""

_PAGE = """\
# ONNX coverage

`make onnx-coverage` writes this page, from a run of the {total:,} node tests of ONNX {version}
(Apache-2.0) on the reference driver, at their own tolerances.

A test is eligible if its inputs and outputs are all tensors of bool, of integers of 8 to 64 bits,
or of float16, float32 or float64, and it is not about training or random numbers.

| Tests | Passed | Refused, with a reason | Wrong |
|---|---|---|---|
{summary}

## Eligible tests by operation

The tests of an operation that ONNX defines by a function include those of that function, expanded.
The reasons are the reader's own.

| Operation | Passed | Why the others are refused |
|---|---|---|
{rows}
"""


class Outcome(NamedTuple):
    name: str
    operation: str
    is_eligible: bool
    verdict: str
    """`passed`, `refused` or `wrong`."""
    reason: str = ""


def run_node_tests() -> list[Outcome]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = load_model_tests(kind="node")
        operations = {test.name: test.model.graph.node[-1].op_type for test in tests}
        return [
            Outcome(
                test.name,
                operations.get(test.name.partition("_expanded")[0], operations[test.name]),
                _is_eligible(test),
                *_verdict(test),
            )
            for test in tests
        ]


def _is_eligible(test: Any) -> bool:
    ends = (*test.model.graph.input, *test.model.graph.output)
    has_our_types = all(end.type.tensor_type.elem_type in OPERAND_TYPES for end in ends)
    return has_our_types and not _TRAINING_OR_RANDOM.search(test.name)


def _verdict(test: Any) -> tuple[str, str]:
    try:
        model = model_from_onnx(test.model)
        for given, expected in test.data_sets:
            inputs = [_array(value) for value in given]
            sized = model.with_input_shapes([value.shape for value in inputs])
            outputs = CpuDriver().prepare(sized).execute_with(inputs, _PATIENT)
            for ours, theirs in zip(outputs, map(_array, expected), strict=True):
                np.testing.assert_allclose(ours, theirs, test.rtol, test.atol, strict=True)
    except HalError as error:
        return "refused", error.message
    except AssertionError as error:
        return "wrong", str(error)
    return "passed", ""


def _array(value: Any) -> np.ndarray:
    is_stored = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_stored else np.asarray(value)


def page(outcomes: Sequence[Outcome]) -> str:
    eligible = [outcome for outcome in outcomes if outcome.is_eligible]
    others = [outcome for outcome in outcomes if not outcome.is_eligible]
    by_operation = defaultdict(list)
    for outcome in eligible:
        by_operation[outcome.operation].append(outcome)
    return _PAGE.format(
        total=len(outcomes),
        version=onnx.__version__,
        summary=f"{_summary('eligible', eligible)}\n{_summary('others', others)}",
        rows="\n".join(_row(*entry) for entry in sorted(by_operation.items())),
    )


def _summary(label: str, outcomes: Sequence[Outcome]) -> str:
    verdicts = [outcome.verdict for outcome in outcomes]
    passed, refused, wrong = map(verdicts.count, ("passed", "refused", "wrong"))
    share = passed / len(outcomes)
    return f"| {len(outcomes):,} {label} | {passed:,} ({share:.1%}) | {refused} | {wrong} |"


def _row(operation: str, outcomes: Sequence[Outcome]) -> str:
    reasons = {
        match[1] if (match := re.search(r" at \d+ \((.*)\)", outcome.reason)) else outcome.reason
        for outcome in outcomes
        if outcome.verdict == "refused"
    }
    passed = sum(outcome.verdict == "passed" for outcome in outcomes)
    return f"| {operation} | {passed} of {len(outcomes)} | {'; '.join(sorted(reasons))} |"


if __name__ == "__main__":
    print(page(run_node_tests()), end="")
