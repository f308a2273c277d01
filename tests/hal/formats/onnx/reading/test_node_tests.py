"""ONNX's own tests of each operation."""

from pathlib import Path

import pytest

from scripts.onnx_coverage import page, run_node_tests

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outcomes():
    return run_node_tests()


def test_none_is_answered_wrongly(outcomes):
    assert [outcome.name for outcome in outcomes if outcome.verdict == "wrong"] == []


def test_nearly_all_eligible_ones_pass(outcomes):
    verdicts = [outcome.verdict for outcome in outcomes if outcome.is_eligible]

    assert verdicts.count("passed") >= 0.98 * len(verdicts) > 1900


def test_the_manual_has_the_table_of_this_run(outcomes):
    manual = Path(__file__).resolve().parents[5] / "docs" / "onnx-coverage.md"

    assert manual.read_text() == page(outcomes), "run `make onnx-coverage`"
