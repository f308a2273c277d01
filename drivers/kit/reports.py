"""The kit's results as JSON, as JUnit XML and as a matrix of operation by type."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from drivers.kit.checks import CheckResult, Conformance, FailingGraph, Fuzzing
from drivers.kit.comparison import Comparison, Part
from drivers.kit.judging import Judgement, Outcome, Verdict

Rerun = Callable[[CheckResult], str]
"""Gives the command that runs one check again."""

Matrix = dict[str, dict[str, Counter[Verdict]]]

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def matrix(report: Conformance) -> Matrix:
    """The verdicts by operation and type. Checks of several operations, or none, are left out."""
    cells: Matrix = defaultdict(lambda: defaultdict(Counter))
    for result in report.results:
        is_single = result.operation and result.type and "+" not in result.operation
        if is_single and result.outcome.verdict is not Verdict.NOT_APPLICABLE:
            cells[result.operation][result.type][result.outcome.verdict] += 1
    return cells


def explanation(outcome: Outcome) -> str:
    """What was wrong and, if one case shows it, what the driver had been asked."""
    return f"{outcome.message}\n{outcome.case}" if outcome.case else outcome.message


def _header(result: Judgement, driver: str) -> dict[str, Any]:
    return {"format": 1, "driver": driver, "ok": result.ok, "problems": result.problems}


def report_to_json(report: Conformance, driver: str, rerun: Rerun) -> dict[str, Any]:
    return {
        **_header(report, driver),
        **{verdict.value: len(report.with_verdict(verdict)) for verdict in Verdict},
        "blamed": dict(report.blamed.most_common()),
        "failures": [
            {
                "name": result.name,
                "type": result.type,
                "blamed": result.outcome.blamed,
                "message": result.outcome.message,
                "rerun": rerun(result),
            }
            for result in report.failures
        ],
        "groups": [
            {
                "checks": [result.name for result in group.failures],
                "blamed": group.outcome.blamed,
                "condition": group.condition or None,
                "message": group.outcome.message,
                "case": group.outcome.case and str(group.outcome.case),
                "rerun": rerun(group.failures[0]),
            }
            for group in report.groups
        ],
        "inconclusive_checks": [
            {"name": result.name, "message": result.outcome.message}
            for result in report.with_verdict(Verdict.INCONCLUSIVE)
        ],
        "not_run_checks": [
            {"name": result.name, "message": result.outcome.message}
            for result in report.with_verdict(Verdict.NOT_RUN)
        ],
        "warnings": [
            {"name": result.name, "message": result.outcome.warning}
            for result in report.results
            if result.outcome.warning
        ],
        "matrix": matrix(report),
    }


def report_to_junit(report: Conformance, title: str, rerun: Rerun) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = _element(root, "testsuite", name=title, errors="0")
    for result in report.results:
        outcome, seconds = result.outcome, f"{result.duration_s:.4f}"
        group = result.operation or result.name.partition("/")[0]
        test = _element(suite, "testcase", classname=group, name=result.name, time=seconds)
        headline = outcome.message.partition("\n")[0]
        if outcome.verdict is Verdict.FAILED:
            details = f"{explanation(outcome)}\nrerun: {rerun(result)}"
            _element(test, "failure", message=headline).text = _NOT_XML.sub("\ufffd", details)
        elif outcome.verdict is not Verdict.PASSED:
            _element(test, "skipped", type=outcome.verdict.value, message=headline)
    # A run can fail with no failed check, and a build server reads nothing but this file.
    for problem in report.run_problems:
        test = _element(suite, "testcase", classname="run", name=problem)
        _element(test, "failure", message=problem)
    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(suite.findall("testcase/failure"))))
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    suite.set("time", f"{sum(result.duration_s for result in report.results):.3f}")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _element(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    cleaned = {key: _NOT_XML.sub("\ufffd", text) for key, text in attributes.items()}
    return ElementTree.SubElement(parent, tag, cleaned)


def comparison_to_json(comparison: Comparison, driver: str) -> dict[str, Any]:
    model, failure = comparison.model, comparison.first_failure

    def described(part: Part) -> dict[str, Any]:
        return {
            "operations": part.operations,
            "names": [model.operations[index].type.name for index in part.operations],
            "verdict": part.outcome.verdict,
            "message": part.outcome.message,
            "max_error": _finite(part.max_error),
            "mean_error": _finite(part.mean_error),
            "atol": part.atol,
            "measure": part.measure,
        }

    outputs = [
        asdict(output) | {"max_error": _finite(output.max_error)}
        for output in comparison.outputs or ()
    ]
    return {
        **_header(comparison, driver),
        "model": model.name,
        "executions": comparison.executions,
        "operations": len(comparison.layers),
        "taken": len(comparison.taken),
        "inconclusive": len(comparison.inconclusive),
        "notes": comparison.notes,
        "first_failure": failure and described(failure),
        "layers": [described(part) for part in comparison.layers],
        "pairs": [described(part) for part in comparison.pairs],
        "partitions": [described(part) for part in comparison.partitions],
        "runs": [described(part) for part in comparison.runs],
        "outputs": outputs or None,
        "matched_boxes": comparison.matched_boxes and asdict(comparison.matched_boxes),
    }


def fuzzing_to_json(fuzzing: Fuzzing, driver: str) -> dict[str, Any]:
    def described(failure: FailingGraph) -> dict[str, Any]:
        return {
            "graph": failure.graph,
            "shrunk_from": failure.shrunk_from,
            "blamed": failure.outcome.blamed,
            "message": failure.outcome.message,
        }

    return {
        **_header(fuzzing, driver),
        "passed": fuzzing.passed,
        "failed": 1 if fuzzing.failure else 0,
        "unsupported": fuzzing.unsupported,
        "further_cases": fuzzing.further_cases,
        "operations_run": dict(fuzzing.operations_run.most_common()),
        "failure": fuzzing.failure and described(fuzzing.failure),
    }


def _finite(number: float) -> float | None:
    """JSON has no infinity, which is the error of a NaN."""
    return number if math.isfinite(number) else None
