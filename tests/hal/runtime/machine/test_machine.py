"""The machine alone, told outcomes by hand."""

from typing import get_args

import pytest

from hal import DeadObject, DeviceBusy, DeviceError, DeviceStatus, Options
from hal.runtime.device import GuardedDriver
from hal.runtime.machine import Branch, DeviceState, Machine
from hal.runtime.machine.transitions import COMPILATION, REQUEST, State
from hal.runtime.planning import Planner
from tests.support.devices import Scripted, chain, cpu

UP = DeviceState(DeviceStatus.AVAILABLE)
RESTARTED = DeviceState(DeviceStatus.AVAILABLE, restarts=1)


def compiled(states=None, **options):
    """RELU on the DSP, and the rest on the CPU."""
    drivers = [Scripted("dsp", ["RELU"]), cpu()]
    devices = {driver.name: GuardedDriver(driver) for driver in drivers}
    machine = Machine(Planner(chain(), devices, Options(**options)), states)
    for trial in machine.compile():
        machine.found(trial, UP, 0)
        assert trial.command == "prepare ahead"
        machine.prepared(trial, 0, 0)
        assert trial.command == "done"
    assert not any(driver.prepared for driver in drivers)
    return machine


def commands(branches):
    return [(branch.command, branch.step.device) for branch in branches]


def test_a_request_is_checked_queued_and_run_step_by_step():
    request, branch = compiled().request(), Branch()

    assert commands(request.start(branch)) == [("check", "dsp")]
    assert commands(request.found(branch, UP, 0)) == [("queue", "dsp")]
    assert request.granted(branch, UP) == "run"
    assert commands(request.succeeded(branch)) == [("check", "cpu")]
    request.found(branch, UP, 0)
    request.granted(branch, UP)
    assert commands(request.succeeded(branch)) == [("done", "cpu")]
    assert [step.operations for step in request.steps] == [(0,), (1, 2)]


def test_a_host_that_keeps_the_states_is_asked_only_when_one_has_changed():
    dsp = DeviceState(DeviceStatus.AVAILABLE)
    machine = compiled({"dsp": dsp})
    assert commands(machine.request().start(Branch())) == [("queue", "dsp")]
    dsp.update(DeviceStatus.OFFLINE, 0)
    assert commands(machine.request().start(Branch())) == [("check", "dsp")]


def test_a_lost_model_is_prepared_ahead_while_the_fallback_serves():
    machine, branch = compiled(), Branch()
    request = machine.request()
    request.start(branch)

    assert commands(request.found(branch, RESTARTED, 0)) == [("prepare ahead", "dsp")]
    assert commands(request.prepared(branch, 1, ready_ns=10)) == [("check", "dsp")]
    assert commands(request.found(branch, RESTARTED, 9)) == [("check", "cpu")]
    later = machine.request()
    later.start(branch := Branch())
    assert commands(later.found(branch, RESTARTED, 10)) == [("queue", "dsp")]


def test_a_restart_during_a_back_off_is_noticed():
    request, branch = compiled(retries=1, backoff_ns=5, recovery="never").request(), Branch()
    request.start(branch)
    request.found(branch, UP, 0)

    assert commands(request.failed(branch, DeviceBusy("busy"))) == [("wait", "dsp")]
    assert branch.delay_ns == 5
    request.waited(branch, RESTARTED)
    assert commands(request.found(branch, RESTARTED, 5)) == [("check", "cpu")]
    assert isinstance(request.fallbacks[0].cause, DeadObject)


def test_an_outcome_that_the_command_cannot_have_is_refused():
    request, branch = compiled().request(), Branch()
    request.start(branch)
    with pytest.raises(KeyError):
        request.succeeded(branch)


def test_a_failure_without_a_fallback_ends_the_request():
    request, branch = compiled(fallback="none").request(), Branch()
    request.start(branch)
    request.found(branch, UP, 0)
    assert commands(request.failed(branch, DeviceError("no"))) == [("done", "dsp")]
    assert str(request.error) == "dsp: no (OP_FAILED)"


@pytest.mark.parametrize("table", [REQUEST, COMPILATION])
def test_every_state_but_done_has_a_way_out(table):
    reached = {state for events in table.values() for state in events.values()}
    assert reached - set(table) == {"done"}
    assert reached <= set(get_args(State))
