import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from operator import attrgetter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from drivers import CpuDriver, IsolatedDriver, load_driver, load_model, load_platform
from hal import (
    BadInput,
    BadState,
    DeadObject,
    DeviceError,
    DeviceStatus,
    ExecuteOptions,
    Hung,
    MissedDeadline,
    ResultCode,
    Runtime,
    Unsupported,
    random_inputs,
)
from tests.support import crashing
from tests.support.crashing import FINE, HANG, SEGFAULT, Fragile, ends, process_id, relu_model
from tests.support.devices import MS, chain, moves, placed

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def driver():
    with closing(IsolatedDriver(Fragile(version="7"))) as isolated:
        yield isolated


def test_it_answers_as_the_real_driver_from_another_process(driver):
    assert (driver.name, driver.version) == ("fragile", "7")
    assert driver.apply(process_id) != os.getpid()
    assert [bool(answer) for answer in driver.supported_operations(chain())] == [True, False, False]
    assert driver.supports(chain().operations[1]) == Unsupported("only RELU")
    assert driver.capabilities() == Fragile().capabilities()
    assert driver.prepare(relu_model()).execute([np.float32([-2])]) == [0]


def test_the_observer_hears_of_the_parents_own_operations(driver):
    model, heard = relu_model(), []
    options = ExecuteOptions(observer=lambda op, took_ns, outputs: heard.append(op))
    driver.prepare(model).execute_with(FINE, options)
    assert heard == [model.operations[0]]


def test_exceptions_arrive_without_a_restart(driver):
    prepared, restarts = driver.prepare(relu_model()), driver.restarts()
    with pytest.raises(DeviceError, match=r"KeyError: 'tile' \(crashing.py, line \d+\)"):
        prepared.execute(crashing.RAISE)
    with pytest.raises(DeviceError, match="register 7 overflowed") as refusal:
        prepared.execute(crashing.REFUSE)
    with pytest.raises(AttributeError, match="missing"):
        driver.apply(attrgetter("missing"))
    with pytest.raises(BadInput, match="cannot be sent"):
        driver.apply(lambda inner: 1)
    assert refusal.value.code is ResultCode.BAD_DATA
    assert prepared.execute(FINE) == [3]
    assert driver.restarts() == restarts


def test_dropped_models_are_released_in_the_child(driver):
    gc.collect()
    models = [driver.prepare(relu_model()) for _ in range(3)]
    assert driver.apply(crashing.prepared_models) == 3
    del models[1:]
    assert driver.apply(crashing.prepared_models) == 1


def test_threads_get_their_own_answers(driver):
    prepared = driver.prepare(relu_model())
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda n: prepared.execute([np.float32([n])])[0].item(), range(200))
    assert list(answers) == list(range(200))


def test_a_deadline_that_is_barely_missed_costs_no_restart(driver):
    prepared = driver.prepare(relu_model())
    assert prepared.execute_with(FINE, ExecuteOptions(timeout_ns=1)) == [3]


@pytest.mark.parametrize(
    ("inputs", "options", "error", "message"),
    [
        (SEGFAULT, {}, DeadObject, r"died of SIGSEGV \(crashing.py, line \d+\)"),
        (crashing.EXIT, {}, DeadObject, "exited with status 3"),
        (HANG, {"watchdog_ns": 50 * MS}, Hung, r"within 0.05 s \(crashing.py, line \d+\)"),
        (HANG, {"timeout_ns": 50 * MS}, MissedDeadline, "no answer within"),
    ],
)
def test_a_crash_or_a_hang_loses_the_models_and_the_next_call_restarts(
    driver, inputs, options, error, message
):
    prepared, before = driver.prepare(relu_model()), driver.restarts()
    with pytest.raises(error, match=message):
        prepared.execute_with(inputs, ExecuteOptions(**options))
    assert driver.restarts() == before + 1
    assert driver.prepare(relu_model()).execute(FINE) == [3]
    with pytest.raises(DeadObject, match="lost in a restart"):
        prepared.execute(FINE)
    assert driver.restarts() == before + 1


def test_a_death_between_calls_is_counted(driver):
    pid, before = driver.apply(process_id), driver.restarts()
    os.kill(pid, signal.SIGKILL)
    assert (driver.restarts(), driver.status()) == (before + 1, DeviceStatus.AVAILABLE)


@pytest.mark.parametrize(("inputs", "cause"), [(SEGFAULT, DeadObject), (HANG, Hung)])
def test_the_runtime_falls_back_and_returns(driver, inputs, cause):
    runtime = Runtime([driver, CpuDriver()])
    compilation = runtime.compile(relu_model(), devices=["fragile"], watchdog_ns=500 * MS)

    during, after = compilation.execute(*inputs), compilation.execute(*FINE)

    assert during.outputs == inputs
    assert moves(during) == [("fragile", "cpu", "full")]
    assert isinstance(during.fallbacks[0].cause, cause)
    assert (placed(after), moves(after)) == ([("fragile", [0])], [])


@pytest.mark.slow
def test_the_fallback_serves_for_as_long_as_the_driver_cannot_restart(tmp_path):
    (device_file := tmp_path / "npu0").write_text("1")
    driver = IsolatedDriver(partial(crashing.driver_behind, device_file))
    with Runtime([driver, CpuDriver()]) as runtime:
        compilation = runtime.compile(relu_model(), devices=["fragile"])
        device_file.unlink()
        compilation.execute(*SEGFAULT)
        unplugged = compilation.execute(*FINE)
        device_file.write_text("1")
        back = compilation.execute(*FINE)
    assert "cannot be restarted" in str(unplugged.fallbacks[0].cause)
    assert (placed(unplugged), placed(back)) == ([("cpu", [0])], [("fragile", [0])])


@pytest.mark.slow
def test_an_interrupted_call_leaves_no_stale_reply(driver, monkeypatch):
    pid = driver.apply(process_id)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("drivers.isolated.child._receive", Mock(side_effect=KeyboardInterrupt))
        driver.apply(process_id)
    assert ends(pid)
    assert driver.apply(attrgetter("name")) == "fragile"


def test_a_device_file_can_isolate_its_driver(tmp_path):
    file = tmp_path / "board.yaml"
    compute = "driver: 'tests.support.crashing:Fragile', options: {version: '9'}"
    file.write_text(f"devices:\n  npu:\n    compute: {{{compute}, isolated: true, timeout: 1 s}}")
    with pytest.raises(BadInput, match="is code"):
        load_platform(file)

    with load_platform(file, allow_code=True) as runtime:
        compilation = runtime.compile(relu_model(), devices=["npu"])
        during, after = compilation.execute(*HANG), compilation.execute(*FINE)
        assert runtime.devices["npu"].version == "9"
    assert "no answer within 1 s" in str(during.fallbacks[0].cause)
    assert placed(after) == [("npu", [0])]


@pytest.mark.parametrize("compute", [{"isolated": True}, {"driver": "litert", "timeout": "1 s"}])
def test_a_setting_that_would_do_nothing_is_refused(compute):
    with pytest.raises(BadInput, match="isolated"):
        load_driver({"compute": compute})


def test_a_hung_call_blocks_neither_status_nor_deadlines_nor_closing():
    driver = IsolatedDriver(Fragile)
    prepared = driver.prepare(relu_model())
    with ThreadPoolExecutor(1) as pool, closing(driver):
        stuck = pool.submit(prepared.execute, HANG)
        with pytest.raises(MissedDeadline, match="busy with another call"):
            while True:
                prepared.execute_with(FINE, ExecuteOptions(timeout_ns=MS))
        assert driver.status() is DeviceStatus.AVAILABLE
    assert isinstance(stuck.exception(), DeadObject)
    with pytest.raises(BadState, match="closed"):
        driver.prepare(relu_model())


def test_the_child_outlives_its_starting_thread_but_not_its_driver():
    with ThreadPoolExecutor(1) as pool:
        driver = pool.submit(IsolatedDriver, "tests.support.crashing:Fragile").result()
    pid, helper = driver.apply(process_id), driver.apply(crashing.start_a_helper)
    assert driver.restarts() == 0
    del driver
    gc.collect()
    assert ends(pid) and ends(helper)


def test_a_child_that_hangs_in_c_dies_with_a_killed_parent():
    # The forked copy, as a process pool makes them, must not keep the child alive.
    program = (
        "import os, sys; from tests.support.crashing import *;"
        "from drivers.loading import IsolatedDriver; driver = IsolatedDriver(Fragile);"
        "driver.apply(announce_and_hang) if os.fork() else sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", program], cwd=ROOT, **pipes
    ) as parent:
        child, helper = map(int, parent.stderr.readline().split())
        parent.kill()
        assert ends(child) and ends(helper)


def test_what_the_driver_prints_goes_to_stderr_and_timeout_s_bounds_any_call(capfd):
    with closing(IsolatedDriver(Fragile, timeout_s=1)) as driver:
        assert driver.prepare(relu_model()).execute(crashing.PRINT) == crashing.PRINT
        assert capfd.readouterr() == ("", "from Python\nfrom C\n")
        with pytest.raises(Hung, match="within 1 s"):
            driver.apply(crashing.announce_and_hang)


def test_a_driver_that_cannot_be_loaded_is_the_same_error_as_in_process():
    with pytest.raises(BadInput, match="unknown driver `nup`") as refusal:
        IsolatedDriver("nup")
    assert "npu" in refusal.value.hint


@pytest.mark.slow
def test_a_simulated_device_keeps_its_costs_and_its_virtual_time():
    model = load_model("zoo:kws_int8")
    device = {"name": "npu", "latency": {"per_invoke": "2 ms"}}
    faults = [{"kind": "offline", "at": "3 ms", "duration": "1 h"}]
    make = partial(load_driver, device, faults=faults)

    def story(npu):
        with Runtime([npu, CpuDriver()]) as runtime:
            compilation = runtime.compile(model, devices=["npu"])
            results = [compilation.execute(*random_inputs(model)) for _ in range(3)]
        return [(moves(r), r.latency_ns, r.outputs[0].tolist()) for r in results]

    isolated = story(IsolatedDriver(make))
    assert isolated == story(make())
    assert [bool(fallbacks) for fallbacks, *_ in isolated] == [False, True, True]


def test_the_parent_learns_the_operations_that_the_driver_declares(tmp_path):
    (tmp_path / "vendor.py").write_text(
        "import hal\n"
        "@hal.operation('isolated.TWICE')\n"
        "def twice(rules: hal.Rules, x: hal.Operand):\n"
        "    rules.output_like(x)\n"
        "    return x.dims\n"
        "class Vendor(hal.Driver):\n"
        "    name = 'vendor'\n"
        "    def supports(self, op): return hal.Supported()\n"
        "    def prepare(self, model):\n"
        "        return hal.interpret(model, {model.operations[0].type: lambda x: x * 2})\n"
    )
    program = (
        "import hal, numpy; from drivers.loading import IsolatedDriver;"
        "driver = IsolatedDriver('vendor.py:Vendor'); b = hal.ModelBuilder();"
        "model = b.build(b.apply('isolated.TWICE', b.input([1])));"
        "print(driver.prepare(model).execute([numpy.float32([4])]))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr) == ("[array([8.], dtype=float32)]\n", "")
