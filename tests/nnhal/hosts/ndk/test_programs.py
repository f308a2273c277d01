"""Plain C programs, each of which starts its own interpreter."""

import json

import pytest

from tests.support.ndk import compile_program, run_program

FLAT_KIB = 1024


@pytest.fixture
def run(library, tmp_path):
    def compile_and_run(source, *arguments, **settings):
        return run_program(compile_program(source, library, tmp_path), *arguments, **settings)

    return compile_and_run


def slices_in(trace):
    """The device and name of each step, in order."""
    events = json.loads(trace.read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    return [(tracks[e["tid"]], e["name"]) for e in events if e["name"].endswith("step")]


def test_threads_convolve_at_once_on_the_phones_devices(run):
    done = run("threads.c")

    assert (done.returncode, done.stdout) == (0, "gpu 3\ndsp 4\nnpu 4\ncpu 2\n")


def test_each_misuse_gets_androids_code_and_a_message(run):
    done = run("misuse.c")

    assert (done.returncode, done.stdout) == (0, "")
    assert (
        "nnhal: ANeuralNetworksModel_addOperation: BAD_DATA: "
        "operation 0 (ADD): takes 3 inputs, not 2 (hint: in order: x, y, activation)\n"
    ) in done.stderr
    assert "(hint: call ANeuralNetworksExecution_setReusable first)" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_dsp_crash_falls_back_unless_the_device_was_listed(run, tmp_path):
    (tmp_path / "crash.yaml").write_text("""
        devices:
          dsp: {capabilities: {exec_time: 0.1, power_usage: 0.1}, availability: {restart: 500 ms}}
        faults:
          - {device: dsp, kind: crash, nth: 3}
          - {device: dsp, kind: offline, at: 100 s}
    """)

    done = run("crash.c", NNHAL_PLATFORM="crash.yaml", NNHAL_TRACE="trace.json")

    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.count("nnhal: fell back from dsp to cpu: DEAD_OBJECT") == 1
    assert "nnhal: warning: a fault never fired: offline on dsp" in done.stderr
    assert slices_in(tmp_path / "trace.json") == [
        *[("dsp", "step")] * 2,
        ("dsp", "failed step"),
        *[("cpu", "step")] * 3,
        ("dsp", "step"),
    ]


def test_an_exit_amid_busy_threads_is_clean_and_writes_the_trace(run, tmp_path):
    done = run("abrupt_exit.c", NNHAL_TRACE="trace.json", NNHAL_QUIET=1)

    assert (done.returncode, done.stdout, done.stderr) == (7, "the exit handler ran\n", "")
    assert len(slices_in(tmp_path / "trace.json")) > 20


@pytest.mark.parametrize("cycles", [500, pytest.param(10_000, marks=pytest.mark.slow)])
def test_create_run_free_cycles_leave_memory_flat(run, cycles):
    done = run("cycles.c", cycles, timeout_s=900)

    assert done.returncode == 0, done.stdout
    assert int(done.stdout) < FLAT_KIB
