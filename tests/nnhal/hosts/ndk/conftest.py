import json
import os
import warnings

import pytest

from hal import HalWarning
from nnhal.hosts import session
from nnhal.hosts.ndk.build import build_library
from tests.support.ndk import Library


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("ndk") / "a földer's name")


@pytest.fixture(scope="session")
def loaded_library(library):
    return Library(library)


@pytest.fixture
def nn(loaded_library, monkeypatch):
    """The library in this process, which reads its environment anew in each test."""
    for name in [name for name in os.environ if name.startswith(("NNHAL_", "OP_BACKEND_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(session, "_session", None)
    with warnings.catch_warnings():
        # These models are far smaller than any that the shipped devices were fitted on.
        warnings.filterwarnings("ignore", ".*outside the range", HalWarning)
        yield loaded_library


@pytest.fixture
def platform(tmp_path, monkeypatch):
    """Choose a platform whose NPU takes 2 ms a step and whose CPU takes 5 ms."""

    def choose(*faults, **npu):
        better = {"exec_time": 0.1, "power_usage": 0.1}
        devices = {
            "npu": {"latency": {"per_invoke": "2 ms"}, "capabilities": better} | npu,
            "cpu": {"latency": {"per_invoke": "5 ms"}},
        }
        path = tmp_path / "platform.yaml"
        scripted = [{"device": "npu"} | fault for fault in faults]
        path.write_text(json.dumps({"devices": devices, "faults": scripted}))
        monkeypatch.setenv("NNHAL_PLATFORM", str(path))
        return path

    return choose
