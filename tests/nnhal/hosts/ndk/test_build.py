import json
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from nnhal.hosts.native import sources as native_sources
from nnhal.hosts.ndk import build, sources
from nnhal.hosts.ndk.functions import FUNCTIONS
from tests.support.ndk import compile_program, run_program
from tests.support.shared import shared

PREFIXES = {
    "OperationType": "",
    "OperandType": "",
    "ResultCode": "",
    "FeatureLevel": "",
    "DurationCode": "",
    "FusedActivationFunc": "FUSED_",
    "ExecutionPreference": "PREFER_",
    "PaddingCode": "PADDING_",
    "NdkPriorityCode": "PRIORITY_",
    "NdkDeviceTypeCode": "DEVICE_",
}
COUNT_DEVICES = """
#include <stdio.h>
#include "NeuralNetworks.h"
int main(void) {
    uint32_t count = 0;
    int code = ANeuralNetworks_getDeviceCount(&count);
    printf("%d %u\\n", code, count);
    ANeuralNetworksModel_free(NULL);
    return 0;
}
"""


def count_devices(library, folder, name="count.c", compiler="cc"):
    (folder / name).write_text(COUNT_DEVICES)
    return run_program(compile_program(folder / name, library, folder, compiler))


def test_the_command_writes_a_library_that_cpp_can_use(cli, tmp_path):
    outcome = cli("ndk", "build", tmp_path / "new/folder", "--json")

    library = Path(outcome.json["library"])
    assert (outcome.status, library) == (0, tmp_path / "new/folder/libneuralnetworks.so")
    assert count_devices(library, tmp_path, "count.cpp", "c++").stdout == "0 4\n"


def test_the_library_exports_the_table_and_does_not_link_python(library):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    dynamic = subprocess.check_output(["readelf", "-d", library], text=True)

    assert set(re.findall(r" T ([^_]\w+)", symbols)) == {function.name for function in FUNCTIONS}
    assert "[libneuralnetworks.so]" in dynamic
    assert "python" not in dynamic


def test_the_header_has_the_ndks_values():
    ours = {name: int(n) for name, n in re.findall(r"NETWORKS_(\w+) = (\d+)", sources.header())}
    enums = json.loads(shared("spec/enums.json").read_text())
    theirs = {
        prefix + {"SUBGRAPH": "MODEL", "OEM": "OEM_SCALAR"}.get(name, name): value
        for enum, prefix in PREFIXES.items()
        for name, value in enums[enum].items()
    }

    assert {name: ours.get(name) for name in theirs} == theirs


def test_another_python_finds_the_environment_that_built_the_library(library, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    script = f"""
import ctypes
library, model, count = ctypes.CDLL({str(library)!r}), ctypes.c_void_p(), ctypes.c_uint32()
print(library.ANeuralNetworks_getDeviceCount(ctypes.byref(count)), count.value)
library.ANeuralNetworksModel_create(ctypes.byref(model))
class FreedLate:
    def __del__(self, free=library.ANeuralNetworksModel_free, model=model):
        free(model)
held = FreedLate()
"""

    done = run_program(tmp_path / "bare/bin/python", "-c", script, NNHAL_TRACE=tmp_path / "t.json")

    assert (done.returncode, done.stdout, done.stderr) == (0, "0 4\n", "")
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"] == []


def test_a_package_that_hides_ours_is_named(library, tmp_path):
    (tmp_path / "drivers.py").touch()
    (tmp_path / "count.c").write_text(COUNT_DEVICES)

    done = run_program(
        compile_program(tmp_path / "count.c", library, tmp_path), PYTHONPATH=tmp_path
    )

    assert done.stdout == "5 0\n"
    assert "drivers.py hides nnhal's own package `drivers`" in done.stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PATH": "", "CC": ""}, "found no C compiler (tried cc, gcc, clang)"),
        ({"CC": "no-such-cc -O1"}, "found no C compiler (tried no-such-cc)"),
        ({"CC": "false"}, "the C compiler `false` failed"),
    ],
)
def test_a_missing_or_failing_compiler_is_named(cli, monkeypatch, tmp_path, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    outcome = cli("ndk", "build", tmp_path)

    assert outcome.status == 1
    assert outcome.stderr.startswith(f"error: {message}")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_file_in_place_of_the_folder_is_bad_input(cli, tmp_path):
    (tmp_path / "taken").touch()

    outcome = cli("ndk", "build", tmp_path / "taken")

    assert outcome.status == 2
    assert "taken: cannot make the folder" in outcome.stderr


def test_a_python_without_a_shared_library_is_named_twice(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(native_sources.sysconfig, "get_config_var", lambda name: "0.0")

    outcome = cli("ndk", "build", tmp_path)
    done = count_devices(tmp_path / build.LIBRARY, tmp_path)

    assert "warning: this Python has no shared libpython0.0.so.1.0" in outcome.stderr
    assert done.stdout == "5 0\n"
    assert f"{sys.executable} has no shared libpython" in done.stderr


def test_a_libpython_that_has_gone_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(native_sources, "_find_libpython", lambda: tmp_path / "libpython-gone.so")

    done = count_devices(build.build_library(tmp_path), tmp_path)

    assert done.stdout == "5 0\n"
    assert re.match(r"nnhal: cannot load Python: .*libpython-gone.so", done.stderr)
