"""The tools here are shell scripts that copy their input, which is all that a RESHAPE does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from drivers import CpuDriver, kit, load_driver, load_platform
from drivers.command.spec import TimeReport
from drivers.command.words import filled, parse_commands
from hal import (
    BadInput,
    DeviceError,
    DeviceUnavailable,
    Hung,
    ModelBuilder,
    Runtime,
    Supported,
    Unsupported,
    write_model,
)
from sim.calibration import time_driver
from tests.support.crashing import ends
from tests.support.devices import placed

ROOT = Path(__file__).parents[3]
X = [np.float32([1, -2, 3, 4])]
COMPILE = 'echo x >> compiled.log; cp "$1" "$2"'
RUN = 'test -s "$1" && cp "$2" "$3"'
FILE = """\
command:
  format: json
  compile: sh compile.sh {model} {compiled}
  run: sh run.sh {compiled} {inputs} {outputs}
  tensors: raw
  cache: cache
"""


@pytest.fixture
def folder(tmp_path):
    """Its name would do harm in a shell."""
    (folder := tmp_path / "a b; $(touch x) 'c").mkdir()
    return folder


@pytest.fixture
def tools(folder):
    def load(*keys, compile=COMPILE, run=RUN, head=""):
        for name, script in (("compile.sh", compile), ("run.sh", run)):
            if not (folder / name).exists() or (folder / name).read_text() != script:
                (folder / name).write_text(script)
        (folder / "npu.yaml").write_text(head + FILE + "".join(f"  {key}\n" for key in keys))
        return load_driver(folder / "npu.yaml", allow_code=True)

    return load


def reshape(*then):
    b = ModelBuilder()
    y = b.reshape(b.input([4]), [2, 2])
    for name in then:
        y = b.apply(name, y)
    return b.build(y)


def compilations(folder):
    return len((folder / "compiled.log").read_text().split())


def test_it_passes_the_kit_and_compiles_nothing_to_answer_questions(tools, folder):
    driver = tools(head="supports: {operations: RESHAPE}\n")
    report = kit.conform(driver, only=["RESHAPE/int32/?", "RESHAPE/threads", "RELU/float32/0"])
    assert report.ok and len(report.with_verdict("unsupported")) == 1

    before = compilations(folder)
    answers = driver.supported_operations(reshape("RELU"))
    assert answers == [Supported(), Unsupported("RELU is not implemented")]
    assert compilations(folder) == before


def test_a_compiled_model_is_kept_until_the_compiler_changes_or_it_is_damaged(tools, folder):
    assert tools().prepare(reshape()).execute(X)[0].tolist() == [[1, -2], [3, 4]]
    tools().prepare(reshape())
    assert compilations(folder) == 1

    next(folder.glob("cache/*/compiled")).write_text("")
    tools().prepare(reshape()).execute(X)
    assert compilations(folder) == 2

    tools(compile=f"{COMPILE} # mended").prepare(reshape())
    tools(compile=f"{COMPILE} # mended", head="version: 2\n").prepare(reshape())
    assert compilations(folder) == 4

    for contents in ("1", "1", "22"):
        if not (library := folder / "lib.a").exists() or library.read_text() != contents:
            library.write_text(contents)
        tools("depends_on: lib.a").prepare(reshape())
    assert compilations(folder) == 6


@pytest.mark.parametrize(
    "word",
    [
        "@conf/flags.txt",
        "--config=conf/flags.txt",
        "-Wl,conf/flags.txt,x",
        "-fconf/flags.txt",
        "-Iconf",
    ],
)
def test_a_compiled_model_is_stale_once_a_file_in_the_command_changes(tools, folder, word):
    tools()
    flagged = FILE.replace("{model} {compiled}", f"{{model}} {{compiled}} {word} --log=cc.log")
    (folder / "npu.yaml").write_text(flagged)
    (folder / "conf").mkdir()
    for turn, flags in enumerate(["-O1", "-O1", "-O22"]):
        if turn != 1:
            (folder / "conf/flags.txt").write_text(flags)
        (folder / "cc.log").write_text("x" * turn)
        load_driver(folder / "npu.yaml", allow_code=True).prepare(reshape())
    assert compilations(folder) == 2


@pytest.mark.parametrize(
    ("words", "key"),
    [
        ("env A=1 acme-cc", ""),
        ("bin/{board}-cc", "boards: [acme]"),
        ("sh compile.sh", "depends_on: [build]"),
    ],
    ids=["behind a wrapper", "named for the board", "in a linked folder"],
)
def test_a_change_to_a_compiler_is_seen_wherever_it_is(tools, folder, monkeypatch, words, key):
    tools()
    (folder / "npu.yaml").write_text(FILE.replace("sh compile.sh", words) + f"  {key}\n")
    for name in ("bin", "build"):
        (folder / name).mkdir()
    (folder / "build/tools").symlink_to("../bin")
    (folder / "bin/loop").symlink_to("../build")
    monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    identities = set()
    for release in ("1", None, "22"):
        if release:
            (folder / "bin/acme-cc").write_text(f"#!/bin/sh\n{COMPILE} # {release}")
            (folder / "bin/acme-cc").chmod(0o755)
        driver = load_driver(folder / "npu.yaml", allow_code=True)
        driver.prepare(reshape())
        identities.add(driver.fingerprint())
    assert compilations(folder) == len(identities) == 2


def test_what_a_compiler_declines_is_unsupported_and_goes_to_the_cpu(tools):
    picky = f'if grep -q TANH "$1"; then echo no tables; exit 7; fi; {COMPILE}'
    driver = tools("declined: 7", compile=picky)

    [result] = kit.conform(driver, only="TANH/float32/0").results
    ran = Runtime([driver, CpuDriver()]).run(reshape("TANH"), *X, devices=["npu", "cpu"])

    assert result.outcome == kit.Outcome("unsupported", "`sh` declined it: no tables")
    assert placed(ran) == [("npu", [0]), ("cpu", [1])] and not ran.fallbacks
    np.testing.assert_allclose(ran.outputs[0].ravel(), np.tanh(X[0]), rtol=1e-6)


@pytest.mark.parametrize(
    ("tool", "script", "message"),
    [
        (
            "compile",
            "echo bad tile >&2; exit 1",
            "exited with status 1; its output ends:\nbad tile",
        ),
        ("compile", "kill -SEGV $$", "died of SIGSEGV; it printed nothing"),
        ("compile", "echo done", "wrote nothing to {compiled}; its output ends:\ndone"),
        ("run", "yes | head -c 20000000; echo last; exit 2", "y\nlast"),
        ("run", "head -c 3000000 /dev/zero | tr '\\0' '\\377'; exit 2", "\ufffd"),
        ("run", 'echo "$3"', "there is no output_0.npy or output_0.raw"),
        ("run", 'head -c 7 "$2" > "$3"', "too short: it has 7 bytes, and float32 of shape"),
    ],
)
def test_a_tool_that_fails_is_an_error_with_the_end_of_its_output(tools, tool, script, message):
    with pytest.raises(DeviceError) as failure:
        tools(**{tool: script}).prepare(reshape()).execute(X)
    assert message in str(failure.value) and len(str(failure.value)) < 2000
    assert "nnhal-" not in str(failure.value)


def test_a_tool_that_prints_megabytes_or_leaves_a_server_behind_still_works(tools, folder):
    chatty = f"yes | head -c 5000000; sleep 60 & echo $! > server; {RUN}"
    assert tools(run=chatty).prepare(reshape()).execute(X)[0].sum() == 6
    assert ends(int((folder / "server").read_text()))


@pytest.mark.skipif(not shutil.which("setsid"), reason="there is no setsid")
def test_a_hung_tool_is_ended_with_its_children(tools, folder):
    hanging = "sleep 60 & a=$!; setsid sleep 60 & echo $$ $a $! > pids; echo waiting; wait"
    with pytest.raises(Hung, match="did not finish within 2 s; its output ends:\nwaiting"):
        tools("run_timeout: 2 s", run=hanging).prepare(reshape()).execute(X)
    assert all(ends(int(pid)) for pid in (folder / "pids").read_text().split())


def test_the_devices_own_time_is_what_calibration_takes(tools, folder):
    timed = f"echo warm-up took 90 ms; echo it took 1.25 ms; {RUN}"
    write_model(reshape(), folder / "reshape.json")
    [measured] = time_driver(
        tools('time: "took {ms} ms"', run=timed), models=folder / "reshape.json"
    )
    assert measured.latency_ns == 1_250_000


@pytest.mark.parametrize(
    ("printed", "time_ns"),
    [("avg=  12 us", 12_000), ("avg=1.5e3us", 1_500_000), ("avg=1,500 us", None), ("", None)],
)
def test_a_time_is_read_whole_or_not_at_all(printed, time_ns):
    assert TimeReport("avg={us} us").found_in(printed) == time_ns
    assert TimeReport("{us} us").found_in(printed) == time_ns


REACH = 'test -d "$BOARDS/$board" || { echo no device; exit 1; }; cd "$BOARDS/$board"\n'
REMOTE_SHELL = 'echo " $*" | sed "s| /| |g; s| acme-run| data/local/tmp/acme-run|" | sh'
MOCKS = {
    "adb": f'board=$2; verb=$3; shift 3; {REACH}case $verb in push) cp -R "$1" ".$2";;\n'
    f'pull) cp -R ".$1" "$2";; shell) {REMOTE_SHELL};; esac',
    "ssh": f"board=$3; shift 3; {REACH}{REMOTE_SHELL}",
    "scp": f'if [ "$3" = -r ]; then board=${{5%:*}}; {REACH}cp -R "$4" ".${{5#*:}}"\n'
    f'else board=${{3%:*}}; {REACH}cp .${{3#*:}} "$4"; fi',
    "acme-compile": 'cp "$1" "$3"',
}


@pytest.mark.parametrize(
    ("name", "lost", "there"), [("phone.yaml", "R58M1", "R58M2"), ("pi.yaml", "pi@lab1", "pi@lab2")]
)
def test_the_manuals_commands_reach_each_jobs_board(folder, monkeypatch, name, lost, there):
    """These `adb`, `ssh` and `scp` are scripts, whose boards are folders."""
    manual = (ROOT / "docs/command-driver.md").read_text()
    (folder / name).write_text(manual.split(f"# {name}\n")[1].split("```")[0])
    runner = f"{there}/data/local/tmp/acme-run"
    copying = 'test -s "$1" && cp "$2/input_0.raw" "$2/output_0.raw"'
    for place in ("data/local/tmp", "tmp"):
        (folder / there / place).mkdir(parents=True)
    for tool, script in (MOCKS | {runner: copying}).items():
        (folder / tool).write_text(f"#!/bin/sh\n{script}\n")
        (folder / tool).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("BOARDS", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    assert all(shutil.which(tool) == str(folder / tool) for tool in MOCKS)

    def on_job(number):
        monkeypatch.setenv("NNHAL_JOB", str(number))
        return load_driver(folder / name, allow_code=True).prepare(reshape()).execute(X)

    assert on_job(1)[0].sum() == 6
    assert [file.name for file in (folder / there).glob("**/tmp/*")] == ["acme-run"]
    with pytest.raises(DeviceUnavailable, match=f"`{lost}` does not answer.*no device"):
        on_job(0)


def test_a_platform_can_compute_with_it(tools, folder):
    tools()
    (folder / "board.yaml").write_text("devices: {npu: {compute: {driver: npu.yaml}}}")
    with pytest.raises(BadInput, match="is code"):
        load_platform(folder / "board.yaml")
    runtime = load_platform(folder / "board.yaml", allow_code=True)
    assert placed(runtime.run(reshape(), *X, devices=["npu"])) == [("npu", [0])]
    assert compilations(folder) == 1
    with pytest.raises(BadInput, match="no simulated device"):
        load_platform({"devices": {"npu": {"extends": folder / "npu.yaml"}}}, allow_code=True)


def test_nothing_runs_without_allow_code(tools, folder, cli):
    tools()
    refused = cli("conform", folder / "npu.yaml")
    assert refused.status == 2 and "--allow-code" in refused.stderr
    assert not (folder / "compiled.log").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run: 'sh run.sh {inptus}'", "there is no `{inptus}`"),
        ("run: 'sh run.sh {compiled}'", "nothing makes the compiled model"),
        ("run: 'sh a | tee log'", "`|` needs a shell"),
        ("run: 'sh \"a'", "no closing quotation"),
        ("run: [sh, {a: b}]", "should be a command"),
        ("run: []", "is empty"),
        ("run: no-such-tool", "there is no program `no-such-tool`"),
        ("run: 'sh {board}'", "there are no `boards`"),
        ("run: sh, boards: [a]", "no command has `{board}`"),
        ("run: sh, time: took", "with {s}, {ms}"),
        ("run: sh, declined: 0", "declined"),
    ],
)
def test_a_mistake_is_told_with_its_line(tmp_path, command, message):
    (file := tmp_path / "npu.yaml").write_text(f"name: a\ncommand: {{format: onnx, {command}}}")
    with pytest.raises(BadInput) as refusal:
        load_driver(file, allow_code=True)
    assert message in str(refusal.value) and "npu.yaml:2" in str(refusal.value)


def test_words_are_split_before_they_are_filled():
    [command] = parse_commands("run --in=@{inputs} {inputs:,} '{model} x' {{model}}")
    values = {"inputs": ["a b", "{model}"], "model": "; m"}
    assert filled(command, values)[1:] == [
        *("--in=@a b", "--in=@{model}", "a b,{model}", "; m x", "{model}")
    ]
    assert parse_commands(["run", "a b"]) == (("run", "a b"),)
    assert parse_commands(["run a", ["run", 2]]) == (("run", "a"), ("run", "2"))


@pytest.mark.slow
def test_iree_passes(tmp_path):
    if not os.environ.get("CI"):
        pytest.importorskip("iree.compiler")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    checks = [f"--only={name}/float32/0" for name in ("CONV_2D", "SOFTMAX", "ADD", "ADD+RELU")]
    done = subprocess.run(
        ["nnhal", "conform", ROOT / "examples/iree/iree.yaml", "--allow-code", *checks],
        env=os.environ | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("4 passed, 0 failed, 0 unsupported\nPASS\n"), done
