"""What every command shares."""

import json
import sys
from collections import defaultdict

import pytest
import typer

from hal import HalError
from nnhal.cli import build_app, main


@pytest.mark.parametrize(
    ("arguments", "is_json"), [(["--json"], True), (["--platform", "--json"], False)]
)
def test_a_failure_is_json_only_if_that_was_a_flag(monkeypatch, capsys, arguments, is_json):
    def fail(*_, **__):
        raise HalError("it broke")

    monkeypatch.setattr("drivers.loading.load_platform", fail)

    with pytest.raises(SystemExit, match="1"):
        main(["devices", *arguments])

    printed = capsys.readouterr().out
    assert json.loads(printed)["error"]["message"] == "it broke" if is_json else not printed


def flags_of(command):
    """Those of the command, and of all that are under it."""
    yield from (each for each in command.params if each.param_type_name == "option")
    for inner in getattr(command, "commands", {}).values():
        yield from flags_of(inner)


def test_a_flag_has_the_same_spellings_in_every_command():
    spellings = defaultdict(set)
    for flag in flags_of(typer.main.get_command(build_app())):
        assert flag.multiple == flag.help.endswith("Repeatable."), flag.opts
        # `--all` and `--workers` were released as they are, and are only further spellings now.
        names = frozenset(flag.opts) - {"--all", "--workers"}
        for name in names:
            spellings[name].add(names)
    assert [name for name, ways in spellings.items() if len(ways) > 1] == []


@pytest.mark.parametrize(
    ("module", "arguments", "package"),
    [
        ("ai_edge_litert", ["conform", "litert", "--in-process"], "ai-edge-litert"),
        ("onnxruntime", ["compare", "zoo:kws", "onnxruntime", "--in-process"], "onnxruntime"),
        (
            "distributed",
            ["sweep", "camera", "--no-cache", "--scheduler", " "],
            "'dask[distributed]'",
        ),
    ],
)
def test_a_missing_extra_is_named(cli, monkeypatch, module, arguments, package):
    monkeypatch.setitem(sys.modules, module, None)

    done = cli(*arguments)

    assert done.status == 2
    assert f"hint: run `pip install {package}`" in done.stderr


def test_exec_without_a_compiler_says_what_to_install(cli, monkeypatch, tmp_path):
    for name, value in {"PATH": "", "CC": "", "XDG_CACHE_HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)

    done = cli("exec", "--", sys.executable, "-V")

    assert done.status == 1
    assert "hint: install gcc or clang" in done.stderr
