"""Each fault reaches the application as LiteRT's error at that moment."""

import sys
import time
from types import SimpleNamespace

import pytest
from ai_edge_litert.interpreter import load_delegate

from nnhal.hosts.launching import InProcess, bench_for
from nnhal.hosts.partition import Partition
from tests.support.hosts import (
    ABS_SQRT_NEG,
    DELEGATE,
    NAMES,
    X,
    interpreter_of,
    platform,
    small_tflite,
)
from tests.support.litert import invoke

WATCHED = {"watchdog": "1 s"}
CAUSES = {"error": "GENERAL_FAILURE", "crash": "crashed", "hang": "watchdog", "busy": "busy"}


@pytest.mark.parametrize("kind", ["absent", "offline", "busy"])
def test_a_device_that_is_down_cannot_be_loaded(hosts, kind):
    hosts({"kind": kind})

    with pytest.raises(ValueError, match=f"npu: the device is {kind}"):
        load_delegate(DELEGATE)


@pytest.mark.parametrize("call", ["supports", "prepare"])
@pytest.mark.parametrize("kind", CAUSES)
def test_a_fault_before_execution_fails_the_interpreter_once(hosts, kind, call):
    """The driver restarts at once, so Android's second try would hide a crash."""
    hosts({"kind": kind, "call": call, "nth": 1}, availability=WATCHED)

    with pytest.raises(RuntimeError, match=CAUSES[kind]):
        interpreter_of(small_tflite())
    assert invoke(interpreter_of(small_tflite()), [X])[0].tolist() == ABS_SQRT_NEG


@pytest.mark.parametrize("kind", CAUSES)
def test_a_fault_in_the_third_inference(hosts, kind):
    npu = hosts({"kind": kind, "nth": 3}, availability=WATCHED)
    interpreter = interpreter_of(small_tflite())
    invoke(interpreter, [X])
    interpreter.invoke()

    with pytest.raises(RuntimeError, match=CAUSES[kind]):
        interpreter.invoke()

    if kind in ("crash", "hang"):
        with pytest.raises(RuntimeError, match="prepared model was lost"):
            invoke(interpreter, [X])
        interpreter = interpreter_of(small_tflite())
    assert invoke(interpreter, [X])[0].tolist() == ABS_SQRT_NEG
    assert npu.summary().steps == {"npu": 3}


def test_an_interpreter_that_outlives_its_test_says_so():
    with InProcess(bench_for(platform(), **NAMES)):
        interpreter = interpreter_of(small_tflite())

    with pytest.raises(RuntimeError, match="the test that made this interpreter"):
        invoke(interpreter, [X])


def test_a_wrong_output_comes_without_an_error(hosts):
    hosts({"kind": "wrong_output"})

    (y,) = invoke(interpreter_of(small_tflite()), [X])

    assert (y != ABS_SQRT_NEG).all()


@pytest.mark.parametrize("wall_clock", [False, True])
def test_sleeping_outlasts_an_outage_only_on_the_wall_clock(hosts, wall_clock):
    npu = hosts(switches={"wall_clock": wall_clock})
    npu.devices["npu"].crash(duration_ns=50e6)

    time.sleep(0.06)

    if wall_clock:
        assert invoke(interpreter_of(small_tflite()), [X])[0].tolist() == ABS_SQRT_NEG
    else:
        with pytest.raises(ValueError, match="crashed"):
            load_delegate(DELEGATE)


@pytest.mark.filterwarnings("ignore:the application met an error in nnhal")
def test_an_exception_inside_nnhal_is_the_hosts_error(hosts, monkeypatch):
    npu = hosts()
    interpreter = interpreter_of(small_tflite())
    monkeypatch.setattr(Partition, "run", lambda *_: {}["é" * 3000])

    with pytest.raises(RuntimeError, match="nnhal: KeyError: 'é"):
        invoke(interpreter, [X])
    assert "error in nnhal, not a fault" in npu.summary().warnings[0]


@pytest.mark.filterwarnings("ignore:the application met an error in nnhal")
def test_an_old_host_is_refused(hosts, monkeypatch):
    hosts()
    monkeypatch.delitem(sys.modules, "ai_edge_litert")
    monkeypatch.setitem(sys.modules, "tflite_runtime", SimpleNamespace(__version__="2.14.0"))

    with pytest.raises(ValueError, match=r"tflite_runtime 2\.14\.0 is too old .* 2\.15 or later"):
        load_delegate(DELEGATE)
