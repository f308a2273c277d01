import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HELP = "import nnhal.cli; nnhal.cli.build_app()(['--help'], standalone_mode=False)"


def python(*arguments, folder=None):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["hal", "drivers", "sim"])
def test_a_users_module_that_hides_ours_is_named(tmp_path, name):
    (tmp_path / f"{name}.py").touch()
    outcome = python("-m", "nnhal", "devices", folder=tmp_path)
    assert outcome.returncode == 2
    assert f"{name}.py hides nnhal's own package `{name}`" in outcome.stderr


@pytest.mark.parametrize(
    ("statement", "heavy"),
    [
        (HELP, {"numpy", "pydantic", "hal", "rich.console"}),
        ("import hal", {"pydantic", "tflite", "scipy", "drivers"}),
        ("import drivers, sim", {"scipy", "matplotlib", "dask", "ai_edge_litert", "hypothesis"}),
    ],
)
def test_heavy_imports_wait_until_they_are_needed(statement, heavy):
    loaded = python("-c", f"{statement}; import sys; print(*sys.modules)").stdout.split()
    assert loaded
    assert not heavy.intersection(loaded)


def test_files_are_written_even_if_nobody_reads_the_output(tmp_path):
    command = [sys.executable, "-u", "-m", "nnhal", "simulate", "camera", "--csv", "rows.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 1 + 300


def test_a_name_that_the_terminal_cannot_show_is_spelt_out(tmp_path, monkeypatch):
    (tmp_path / "board.yaml").write_text("devices: {Möwe: {}}", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    outcome = python("-m", "nnhal", "devices", "--platform", "board.yaml", folder=tmp_path)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert r"M\xf6we" in outcome.stdout


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(file.parent.relative_to(ROOT).parts)
        for root in ("hal", "drivers", "sim", "nnhal")
        for file in (ROOT / root).rglob("*.py")
    }
    assert set(listed) == found | {"drivers.configs"}
