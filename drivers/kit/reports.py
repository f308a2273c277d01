"""The kit's results as JSON, as JUnit XML and as a matrix of operation by type."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from drivers.kit.agreement import Share
from drivers.kit.checks import Check
from drivers.kit.comparison import Comparison, Part
from drivers.kit.conformance import Report
from drivers.kit.fuzzing import Fuzzing
from drivers.kit.outcomes import Verdict

Rerun = Callable[[Check], str]
"""Gives the command that runs one check again."""

Matrix = dict[str, dict[str, Counter[Verdict]]]

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def matrix(report: Report) -> Matrix:
    """The verdicts by operation and type. Checks of several operations, or none, are left out."""
    cells: Matrix = defaultdict(lambda: defaultdict(Counter))
    for check, outcome, _ in report.results:
        is_single = check.operation and check.type and "+" not in check.operation
        if is_single and outcome.verdict is not Verdict.NOT_APPLICABLE:
            cells[check.operation][check.type][outcome.verdict] += 1
    return cells


def report_to_json(report: Report, driver: str, rerun: Rerun) -> dict[str, Any]:
    return {
        "format": 1,
        "driver": driver,
        "ok": not report.problems,
        **{verdict.value: len(report.with_verdict(verdict)) for verdict in Verdict},
        "problems": report.problems,
        "blamed": dict(report.blamed.most_common()),
        "failures": [
            {
                "name": check.name,
                "operations": outcome.blamed,
                "type": check.type,
                "message": outcome.message,
                "rerun": rerun(check),
            }
            for check, outcome, _ in report.with_verdict(Verdict.FAILED)
        ],
        "matrix": matrix(report),
    }


def report_to_junit(report: Report, driver: str, rerun: Rerun) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = _element(root, "testsuite", name=f"nnhal conform {driver}", errors="0")
    for check, outcome, seconds in report.results:
        group = check.operation or check.name.partition("/")[0]
        test = _element(suite, "testcase", classname=group, name=check.name, time=f"{seconds:.4f}")
        headline = outcome.message.partition("\n")[0]
        if outcome.verdict is Verdict.FAILED:
            details = f"{outcome.message}\nrerun: {rerun(check)}"
            _element(test, "failure", message=headline).text = _NOT_XML.sub("\ufffd", details)
        elif outcome.verdict is not Verdict.PASSED:
            _element(test, "skipped", type=outcome.verdict.value, message=headline)
    # A run can fail with no failed check, and a build server reads nothing but this file.
    if report.fixed or not report.with_verdict(Verdict.FAILED):
        for problem in report.problems:
            test = _element(suite, "testcase", classname="run", name=problem)
            _element(test, "failure", message=problem)
    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(suite.findall("testcase/failure"))))
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    suite.set("time", f"{sum(result.seconds for result in report.results):.3f}")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _element(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    cleaned = {key: _NOT_XML.sub("\ufffd", text) for key, text in attributes.items()}
    return ElementTree.SubElement(parent, tag, cleaned)


def comparison_to_json(comparison: Comparison, driver: str) -> dict[str, Any]:
    model, agreement, failure = comparison.model, comparison.agreement, comparison.first_failure

    def described(part: Part) -> dict[str, Any]:
        return {
            "operations": part.operations,
            "types": [model.operations[index].type.name for index in part.operations],
            "verdict": part.outcome.verdict,
            "message": part.outcome.message,
            "max_error": _finite(part.max_error),
            "mean_error": _finite(part.mean_error),
            "atol": part.tolerance,
        }

    outputs = [
        {"max_error": _finite(error), "top_1": _share(agreement.top_1.get(position))}
        for position, error in enumerate(agreement.max_errors)
    ]
    return {
        "format": 1,
        "model": model.name,
        "driver": driver,
        "ok": not comparison.problem,
        "problem": comparison.problem,
        "executions": comparison.executions,
        "operations": len(comparison.layers),
        "taken": len(comparison.taken),
        "first_failure": failure and described(failure),
        "layers": [described(part) for part in comparison.layers],
        "partitions": [described(part) for part in comparison.partitions],
        "outputs": outputs if comparison.ran_whole else None,
        "matched_boxes": _share(agreement.boxes) if comparison.ran_whole else None,
    }


def fuzzing_to_json(fuzzing: Fuzzing, driver: str) -> dict[str, Any]:
    finding = fuzzing.finding
    return {
        "format": 1,
        "driver": driver,
        "ok": not fuzzing.problem,
        "problem": fuzzing.problem,
        "passed": fuzzing.passed,
        "failed": int(finding is not None),
        "unsupported": fuzzing.unsupported,
        "operations_run": dict(fuzzing.operations_run.most_common()),
        "failure": finding
        and {
            "graph": finding.graph,
            "shrunk_from": finding.operations,
            "operations": finding.outcome.blamed,
            "message": finding.outcome.message,
        },
    }


def _finite(number: float) -> float | None:
    """JSON has no infinity, which is the error of a NaN."""
    return number if math.isfinite(number) else None


def _share(share: Share | None) -> dict[str, int] | None:
    return None if share is None else asdict(share)
