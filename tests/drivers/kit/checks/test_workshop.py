"""Cases that helper processes make are those that a check would have made itself."""

import os

import pytest

from drivers import CpuDriver
from drivers.kit import conform
from drivers.kit.checks import workshop
from tests.support.compare_drivers import Spoiling, shifted


class Listing(CpuDriver):
    def __init__(self):
        super().__init__()
        self.seen = []

    def prepare_with(self, model, options):
        constants = [o.value.tobytes() for o in model.operands if o.value is not None]
        self.seen.append((model.name, [o.shape for o in model.operands], constants))
        return super().prepare_with(model, options)


def run(monkeypatch, threshold):
    collected, collect = [], workshop.Workshop.collect

    def counting(self, order):
        collected.append(collect(self, order))
        return collected[-1]

    with monkeypatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
        patch.setattr(workshop, "_WORTH_A_PROCESS", threshold)
        patch.setattr(workshop.Workshop, "collect", counting)
        driver = Listing()
        only = ["SUB/*/?", "SUB/*/grid", "chain/*/[1-4]?", "block/residual"]
        assert conform(driver, only=only, types="float32")
    return driver.seen, sum(map(bool, collected))


@pytest.mark.slow
def test_the_driver_gets_the_same_models_in_the_same_order(monkeypatch):
    (alone, none), (helped, many) = run(monkeypatch, 10**9), run(monkeypatch, 0)

    assert helped == alone
    assert none == 0 and many > 15


def is_wrong(model):
    return any(op.type.name == "SUB" and op.output.size % 7 == 0 for op in model.operations)


@pytest.mark.slow
def test_a_case_that_reaches_the_driver_unopened_gets_the_same_verdict(monkeypatch):
    def outcomes(threshold):
        monkeypatch.setattr(workshop, "_WORTH_A_PROCESS", threshold)
        only = ["SUB/*/?", "SUB/*/options", "SUB/*/mixed"]
        report = conform(Spoiling(shifted, is_wrong), only=only, types="float32")
        return [(r.outcome.verdict, r.outcome.message, r.outcome.profile) for r in report.results]

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    alone, helped = outcomes(10**9), outcomes(0)

    assert helped == alone
    assert {verdict for verdict, _, _ in helped[-30:]} == {"passed", "failed"}
