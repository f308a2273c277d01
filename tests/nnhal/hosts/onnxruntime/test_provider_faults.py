"""Each fault reaches the application as ONNX Runtime's error at that moment."""

import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from nnhal.hosts.partition import Partition
from tests.support.hosts import ABS_SQRT_NEG, PROVIDER, X, run, session_of, small_onnx

ON_CPU = ["CPUExecutionProvider"]
WATCHED = {"watchdog": "1 s"}
CAUSES = {"error": "GENERAL_FAILURE", "crash": "crashed", "hang": "watchdog", "busy": "busy"}


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_an_absent_device_is_a_quiet_fallback_that_the_summary_shows(hosts):
    npu = hosts({"kind": "absent"})

    session = session_of(small_onnx())

    assert PROVIDER not in onnxruntime.get_available_providers()
    assert PROVIDER not in [device.ep_name for device in onnxruntime.get_ep_devices()]
    assert session.get_providers() == ON_CPU
    assert run(session, X)[0].tolist() == ABS_SQRT_NEG
    assert "absent" in npu.summary().failures[0]["message"]


def test_a_failed_creation_prints_a_banner_and_uses_the_cpu(hosts, capsys):
    hosts({"kind": "offline"})

    session = session_of(small_onnx())

    assert "npu: the device is offline" in capsys.readouterr().out
    assert session.get_providers() == ON_CPU


@pytest.mark.parametrize("kind", CAUSES)
def test_a_failed_query_leaves_the_provider_listed_and_idle(hosts, kind):
    npu = hosts({"kind": kind, "call": "supports", "nth": 1}, availability=WATCHED)

    session = session_of(small_onnx())

    assert PROVIDER in session.get_providers()
    assert run(session, X)[0].tolist() == ABS_SQRT_NEG
    assert npu.summary().steps == {"npu": 0}
    assert [failure["phase"] for failure in npu.summary().failures] == ["support"]


@pytest.mark.parametrize("kind", CAUSES)
def test_a_failed_preparation_fails_the_session(hosts, kind):
    hosts({"kind": kind, "call": "prepare", "nth": 1}, availability=WATCHED)

    with pytest.raises(Fail, match=CAUSES[kind]):
        session_of(small_onnx())


@pytest.mark.parametrize("kind", CAUSES)
def test_a_fault_in_the_third_run(hosts, kind):
    npu = hosts({"kind": kind, "nth": 3}, availability=WATCHED)
    session = session_of(small_onnx())
    for _ in range(2):
        run(session, X)

    with pytest.raises(Fail, match=CAUSES[kind]):
        run(session, X)

    if kind in ("crash", "hang"):
        with pytest.raises(Fail, match="prepared model was lost"):
            run(session, X)
        session = session_of(small_onnx())
    assert run(session, X)[0].tolist() == ABS_SQRT_NEG
    assert npu.summary().steps == {"npu": 3}


def test_after_ep_fail_the_host_retries_on_its_cpu_and_stays_there(hosts):
    npu = hosts({"kind": "error", "nth": 2}, switches={"ep_fail": True})
    session = session_of(small_onnx())

    assert [run(session, X)[0].tolist() for _ in range(3)] == [ABS_SQRT_NEG] * 3
    assert session.get_providers() == ON_CPU
    assert npu.summary().steps == {"npu": 1}


@pytest.mark.filterwarnings("ignore:the application met an error in nnhal")
def test_an_exception_inside_nnhal_is_never_retried_quietly(hosts, monkeypatch):
    hosts(switches={"ep_fail": True})
    session = session_of(small_onnx())
    monkeypatch.setattr(Partition, "run", lambda *_: 1 / 0)

    with pytest.raises(Fail, match="nnhal: ZeroDivisionError"):
        run(session, X)


@pytest.mark.filterwarnings("ignore:the application met an error in nnhal")
def test_an_old_host_is_refused(hosts, monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.22.1")
    hosts()

    with pytest.raises(RuntimeError, match=r"ONNX Runtime 1\.22\.1 is too old"):
        session_of(small_onnx())
