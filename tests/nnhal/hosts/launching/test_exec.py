"""`nnhal exec`, as a process between a shell and an application."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support.hosts import APPLICATIONS, DELEGATE, NAMES, PROVIDER, application, platform
from tests.support.shared import shared

FLAGS = ["--delegate", f"{DELEGATE}=npu", "--provider", f"{PROVIDER}=NPU"]
OPENING = f"""
    import os, signal, sys
    sys.path.append({str(APPLICATIONS)!r})
    import litert_app
    def open_model(): return litert_app.open_model("litert_app.model", {DELEGATE!r})
"""


def python(program):
    Path("program.py").write_text(dedent(OPENING) + dedent(program))
    return [sys.executable, "program.py"]


def platform_flag(*faults):
    Path("platform.yaml").write_text(json.dumps(platform(*faults)))
    return ["--platform", "platform.yaml"]


def start(*arguments, **settings):
    piped = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "nnhal", "exec", *arguments]
    return subprocess.Popen(command, text=True, start_new_session=True, **piped, **settings)


def test_the_summary_the_report_and_the_trace(cli):
    command = application("litert_app", "litert_app.model", "y.npy", f"/opt/qnn/{DELEGATE}")
    flags = [*FLAGS, *platform_flag({"kind": "crash", "nth": 3})]

    done = cli("exec", *flags, "--report", "r.json", "--trace", "t.json", "--", *command)

    report = json.loads(Path("r.json").read_text())
    assert (done.status, done.stdout) == (1, "")
    assert f"npu stood in for {DELEGATE} in LiteRT, given backend_type=htp." in done.stderr
    assert "crash on npu (nth: [3])  once" in done.stderr
    assert (report["steps"], report["faults_fired"]) == ({"npu": 2}, 1)
    assert report["latency_ms"]["npu"]["total"] == 4
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [event["ts"] for event in events if event["name"] == "step"] == [0, 2000]


@pytest.mark.parametrize(
    ("script", "faults", "status"),
    [("exit 0", 0, 0), ("exit 7", 0, 7), ("exit 0", 1, 1), ("exit 7", 1, 7), ("kill $$", 0, 143)],
)
def test_the_exit_status(cli, script, faults, status):
    done = cli("exec", *platform_flag(*[{"kind": "absent"}] * faults), "sh", "-c", script)

    assert done.status == status
    assert "never reached a simulated device" in done.stderr
    assert ("a fault never fired: absent on npu" in done.stderr) == bool(faults)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--delegate", "libx.so", "true"], "should name a device"),
        (["--provider", "X=nup", "true"], "unknown device `nup`"),
        (["--provider", "CPUExecutionProvider=npu", "true"], "cannot be the provider"),
        (["--delegate", "a.so=npu", "--delegate", "a.so=gpu", "true"], "two devices"),
        (["--platform", "missing.yaml", "true"], "cannot read the file"),
        (["--report", "no/folder/r.json", "true"], "r.json"),
        (["--json", "true"], "--report"),
        (["--explore", "--kinds", "crush", "true"], "crush"),
        (["--explore", "--timeout", "5", "true"], "--timeout"),
        (["--", "missing.py"], "write `python missing.py`"),
    ],
)
def test_bad_input(cli, arguments, message):
    done = cli("exec", *arguments)

    assert done.status == 2
    assert message in done.stderr


def test_arguments_streams_and_descriptors_are_the_commands_own():
    reading, writing = os.pipe()
    script = f'cat; echo "$@"; echo complaint >&2; echo extra >/dev/fd/{writing}'
    command = ["sh", "-c", script, "sh", "--json", "--", "a b"]

    stdout, stderr = start(*FLAGS, "--", *command, pass_fds=[writing]).communicate("given\n")

    os.close(writing)
    with os.fdopen(reading) as extra:
        assert (stdout, extra.read()) == ("given\n--json -- a b\n", "extra\n")
    assert stderr.startswith("complaint\n")


def test_the_applications_sitecustomize_still_runs(nnhal_exec, monkeypatch, folder):
    (folder / "sitecustomize.py").write_text("mine = 7")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    program = "import sitecustomize as s, onnxruntime as o; print(s.mine, o.InferenceSession("
    program += f"'onnx_app.model', providers=[{PROVIDER!r}]).get_providers())"

    run = nnhal_exec(
        [sys.executable, "-c", program], platform=platform({"kind": "absent"}), **NAMES
    )

    assert run.stdout == "7 ['CPUExecutionProvider']\n"
    assert "not in available provider names" in run.stderr


@pytest.mark.filterwarnings("ignore:the application never reached")
def test_the_nnapi_library_is_always_offered(nnhal_exec):
    program = "import ctypes; ctypes.CDLL('libneuralnetworks.so').ANeuralNetworksModel_create"

    assert nnhal_exec([sys.executable, "-c", program]).status == 0


def test_libraries_are_built_once(cli, monkeypatch):
    cli("exec", *FLAGS, "true")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("it compiled again"))

    assert cli("exec", *FLAGS, "true").status == 0


def test_libraries_are_built_elsewhere_if_the_cache_takes_nothing(cli, monkeypatch, folder):
    cli("exec", "true")
    (folder / "nnhal").mkdir()
    for kept in Path(os.environ["XDG_CACHE_HOME"], "nnhal").iterdir():
        (folder / "nnhal" / kept.name).write_text("a file, in the way of a folder")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))

    assert cli("exec", "true").status == 0


@pytest.mark.slow
def test_a_run_that_was_not_all_recorded_has_no_summary(cli):
    command = python("""
        import resource
        classify = open_model()
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        classify(0)
    """)

    done = cli("exec", *FLAGS, *platform_flag(), "--report", "r.json", "--", *command)

    assert (done.status, "not all that it did could be recorded" in done.stderr) == (2, True)
    assert not Path("r.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_count_together_and_a_killed_one_still_counts(nnhal_exec, method):
    program = f"""
        import multiprocessing
        def work():
            classify = open_model()
            classify(0), classify(1)
            os.kill(os.getpid(), signal.SIGKILL)
        if __name__ == "__main__":
            open_model()(0)
            for _ in range(2):
                child = multiprocessing.get_context({method!r}).Process(target=work)
                child.start(), child.join(), print(child.exitcode)
    """

    run = nnhal_exec(python(program), platform=platform({"kind": "crash", "nth": 3}), **NAMES)

    assert (run.stdout, run.steps) == ("1\n-9\n", {"npu": 4})


@pytest.mark.slow
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to nnhal", "to the group"])
def test_a_signal_reaches_the_command_once(send):
    program = "import signal as s, time; s.signal(s.SIGINT, lambda *_: print('hit')); "
    process = start(sys.executable, "-uc", program + "print('ready'); input()")
    process.stdout.readline()

    send(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "hit\n"
    time.sleep(0.5)

    assert (process.communicate("\n")[0], process.returncode) == ("", 0)


@pytest.mark.slow
@pytest.mark.parametrize("faults", [[], [{"kind": "hang", "nth": 2}]], ids=["working", "hung"])
def test_ctrl_c_is_never_taken_for_a_failure_of_the_device(faults):
    program = """
        classify = open_model()
        classify(0), print("ready", flush=True)
        while True:
            try:
                classify(0)
            except RuntimeError:
                str(sys.exception()), print("fell back")
    """
    process = start(*FLAGS, *platform_flag(*faults), "--", *python(program))
    process.stdout.readline()
    time.sleep(0.5)

    os.killpg(process.pid, signal.SIGINT)

    stdout, stderr = process.communicate(timeout=60)
    assert (stdout, process.returncode) == ("", 130)
    assert "KeyboardInterrupt" in stderr and "npu took 3 of 3 nodes" in stderr


@pytest.mark.slow
def test_the_exception_of_a_signal_handler_reaches_the_application(nnhal_exec):
    program = """
        def ring(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        classify = open_model()
        for _ in range(50):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.003)
                while True: classify(0)
            except TimeoutError:
                pass
    """

    run = nnhal_exec(python(program), platform=platform(), timeout_s=120, **NAMES)

    assert (run.status, run.failures) == (0, [])


@pytest.mark.slow
def test_a_hang_without_a_watchdog_never_ends(nnhal_exec):
    program = """
        import threading
        classify = open_model()
        threading.Thread(target=classify, args=[0], daemon=True).start()
        threading.Event().wait(1.5)
        print(threading.active_count() > 1, threading.main_thread() is threading.current_thread())
    """
    unwatched = {"platform": "phone", "devices": {"npu": {"availability": {"watchdog": None}}}}
    Path("litert_app.model").write_bytes(shared("models/kws_dscnn_int8.tflite").read_bytes())
    hang = [{"device": "npu", "kind": "hang"}]

    run = nnhal_exec(python(program), platform=unwatched, faults=hang, timeout_s=120, **NAMES)

    assert (run.status, run.stdout, run.steps) == (0, "True True\n", {"npu": 0})
