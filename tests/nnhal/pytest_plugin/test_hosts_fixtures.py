"""The fixtures for applications fail a test that proved nothing, and leave nothing behind."""

import subprocess
import sys
from textwrap import dedent

TESTS = """
    import ctypes
    import pytest

    CRASH = [{"device": "npu", "kind": "crash", "nth": 1}]

    def test_unfired_here(nnhal_hosts):
        nnhal_hosts(faults=CRASH, delegates={"libacme.so": "npu"})
        assert ctypes.pydll.LoadLibrary("libacme.so").tflite_plugin_create_delegate

    def test_the_name_is_free_again():
        with pytest.raises(OSError):
            ctypes.pydll.LoadLibrary("libacme.so")

    def test_unfired_in_a_command(nnhal_exec):
        assert nnhal_exec(["true"], faults=CRASH).status == 0

    def test_idle(nnhal_exec):
        assert nnhal_exec(["true"]).status == 0
"""


def test_a_fault_that_never_fired_fails_the_test(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "test_project.py").write_text(dedent(TESTS))

    command = [sys.executable, "-m", "pytest", "-q"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "2 failed, 2 passed, 1 warning" in output
    assert "FAILED test_project.py::test_unfired_here" in output
    assert "a fault never fired: crash on npu" in output
