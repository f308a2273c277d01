"""Each test runs pytest on a small project, which finds the plugin through its entry point."""

import os
import subprocess
import sys
from textwrap import dedent
from xml.etree import ElementTree

import pytest

DRIVERS = """
    import ctypes
    import numpy as np
    import hal

    class Acme(hal.Driver):
        name = "acme"
        kernels = {
            hal.OperationType.RELU: lambda x: np.maximum(x, 0),
            hal.OperationType.FLOOR: np.ceil,
            hal.OperationType.ABS: np.negative,
            hal.OperationType.NEG: lambda x: ctypes.string_at(0),
        }

        def supports(self, op):
            return hal.Supported() if op.type in self.kernels else hal.Unsupported("no")

        def prepare(self, model):
            return hal.interpret(model, self.kernels)

    class Idle(Acme):
        kernels = {}
"""

DRIVER_TESTS = """
    from nnhal.pytest_plugin import conformance_test

    test_acme = conformance_test(
        "acme.py:Acme",
        only=[f"{name}/float32" for name in ("RELU", "FLOOR", "ABS", "NEG", "TANH")],
        skip="*/reuse",
        known_failures="known.yaml",
    )
    test_idle = conformance_test("acme.py:Idle", only="RELU/float32/0", in_process=True)
"""

APPLICATION_TESTS = """
    import drivers
    import hal

    CRASH = {"kind": "crash", "device": "gpu", "at": "1 s", "duration": "1 s"}
    b = hal.ModelBuilder()
    MODEL = b.build(b.relu(b.input([1])))
    closed = []

    def run(runtime):
        return runtime.run(MODEL, *hal.random_inputs(MODEL), devices=["gpu"])

    def test_fired(nnhal_platform):
        runtime = nnhal_platform("phone", faults=[CRASH])
        runtime.clock.advance(1_500_000_000)
        assert [step.device for step in run(runtime).steps] == ["cpu"]

    def test_unfired(nnhal_platform):
        assert run(nnhal_platform(faults=[CRASH])).outputs

    def test_crash_of_an_unused_device(nnhal_platform):
        assert run(nnhal_platform(faults=[{"device": "dsp", "kind": "crash"}])).outputs

    def test_absence_of_an_unused_device(nnhal_platform):
        assert run(nnhal_platform(faults=[{"device": "dsp", "kind": "absent"}])).outputs

    def test_unfired_on_a_driver(nnhal_driver):
        gpu = nnhal_driver("gpu", faults=[{"kind": "error", "nth": 2}])
        assert run(hal.Runtime([gpu, drivers.CpuDriver()])).outputs

    def test_own_failure(nnhal_platform):
        nnhal_platform(faults=[CRASH])
        raise ValueError("the application broke")

    def test_misspelt(nnhal_platform):
        nnhal_platform(faults=[CRASH | {"device": "gpo"}])

    class Closable(drivers.CpuDriver):
        def close(self):
            closed.append(self)

    def test_opened(nnhal_driver):
        nnhal_driver(Closable())
        assert not closed

    def test_closed():
        assert closed
"""


def run_pytest(folder, files, *arguments):
    """Each test's ending and message by its name, and all that was printed."""
    for name, text in files.items():
        (folder / name).write_text(dedent(text))
    command = [sys.executable, "-m", "pytest", "--junitxml=report.xml", *arguments]
    environment = {key: value for key, value in os.environ.items() if "PYTEST" not in key}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    tests = ElementTree.parse(folder / "report.xml").iter("testcase")
    return {test.get("name"): ending(test) for test in tests}, done.stdout


def ending(test):
    if not len(test):
        return "passed"
    kind = "xfailed" if test[0].get("type") == "pytest.xfail" else test[0].tag
    return f"{kind}: {test[0].get('message').removeprefix('Failed: ')}"


@pytest.fixture(scope="module")
def conformance(tmp_path_factory):
    known = "known_failures: {FLOOR: it rounds up, RELU/float32/1: fixed long ago}"
    files = {"acme.py": DRIVERS, "test_acme.py": DRIVER_TESTS, "known.yaml": known}
    return run_pytest(tmp_path_factory.mktemp("driver"), files)[0]


@pytest.fixture(scope="module")
def application(tmp_path_factory):
    return run_pytest(tmp_path_factory.mktemp("app"), {"test_app.py": APPLICATION_TESTS})[0]


def test_each_check_is_a_test_that_passes_skips_or_fails(conformance):
    assert conformance["test_acme[RELU/float32/0]"] == "passed"
    assert conformance["test_acme[TANH/float32/0]"] == "skipped: unsupported: no"
    assert conformance["test_acme[ABS/float32/0]"].startswith("failure: output 0")
    assert conformance["test_acme[ABS/float32/0]"].endswith(
        "rerun: nnhal conform acme.py:Acme --only ABS/float32/0"
    )


def test_a_crash_fails_its_own_test_and_is_not_repeated_for_ever(conformance):
    crashes = [end for name, end in conformance.items() if "[NEG/" in name and "SIGSEGV" in end]
    assert len(crashes) == 2
    assert conformance["test_acme[NEG/float32/2]"].startswith("skipped: not run")


def test_a_known_failure_is_expected_and_must_still_fail(conformance):
    assert conformance["test_acme[FLOOR/float32/0]"] == "xfailed: it rounds up"
    assert conformance["test_acme[still-fails/FLOOR]"] == "passed"
    assert conformance["test_acme[still-fails/RELU/float32/1]"] == (
        "failure: the known failure `RELU/float32/1` now passes"
    )


def test_a_driver_that_supports_nothing_does_not_pass(conformance):
    assert conformance["test_acme[passes-something]"] == "passed"
    assert conformance["test_idle[passes-something]"].startswith("failure")


def test_a_fault_that_never_fires_fails_the_test(application):
    assert application["test_fired"] == "passed"
    assert application["test_unfired"].startswith("failure: a fault never fired: crash on gpu")
    assert application["test_unfired_on_a_driver"].startswith("failure: a fault never fired: error")


def test_an_outage_that_no_work_could_meet_fails_the_test(application):
    assert "no work was placed on the device" in application["test_crash_of_an_unused_device"]
    assert application["test_absence_of_an_unused_device"] == "passed"


def test_a_tests_own_failure_is_not_hidden(application):
    assert application["test_own_failure"] == "failure: ValueError: the application broke"


def test_a_bad_fault_comes_with_its_hint(application):
    assert "hint: did you mean `gpu`" in application["test_misspelt"]


def test_devices_are_closed_after_the_test(application):
    assert application["test_closed"] == "passed"


def test_other_projects_are_left_alone_but_a_clash_is_named_when_asked(tmp_path):
    tests = """
        import sys

        def test_unrelated(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("nnhal")
            assert not {"hal", "drivers", "sim", "numpy", "typer", "pydantic"} & set(sys.modules)

        def test_asking(nnhal_platform): ...
    """
    files = {"hal.py": "", "test_other.py": tests, "test_acme.py": DRIVER_TESTS}
    endings, printed = run_pytest(tmp_path, files, "--continue-on-collection-errors")
    assert endings["test_unrelated"] == "passed"
    assert "hal.py hides nnhal's own package `hal`" in endings["test_asking"]
    assert endings["test_acme"].startswith("error")
    assert "hides nnhal's own" in printed.partition("ERROR at setup")[0]
