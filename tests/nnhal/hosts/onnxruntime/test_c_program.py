import subprocess
from pathlib import Path

import onnxruntime
import pytest

from tests.support.hosts import NAMES, platform, small_onnx

LINE = "-2 -1 -4 -3\n"


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    source = Path(__file__).with_name("application.c")
    subprocess.run(["cc", source, "-o", folder / "application", "-ldl"], check=True)
    (folder / "model.onnx").write_bytes(small_onnx())
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    return [folder / "application", library, folder / "model.onnx"]


def test_a_c_program_loads_the_provider(nnhal_exec, command):
    run = nnhal_exec(command, platform=platform(), **NAMES)

    assert (run.status, run.stdout, run.steps) == (0, LINE * 3, {"npu": 3})
    assert run.plug_ins[0]["options"] == {"backend_type": "htp"}


@pytest.mark.slow
def test_a_crash_is_its_status(nnhal_exec, command):
    run = nnhal_exec(command, platform=platform({"kind": "crash", "nth": 3}), **NAMES)

    assert run.status == 3
    assert run.stdout.startswith(LINE * 2) and "the driver crashed" in run.stdout


@pytest.mark.slow
def test_it_finds_no_absent_device(nnhal_exec, command):
    run = nnhal_exec(command, platform=platform({"kind": "absent"}), **NAMES)

    assert (run.status, run.stdout, run.steps) == (0, LINE * 3, {"npu": 0})
