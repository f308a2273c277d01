"""The examples in the manual's pages."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n+)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each block's file name, if it has one, its language and its text."""
    return BLOCK.findall((ROOT / "docs" / page).read_text())


def shell_lines(page):
    return [line for _, kind, body in blocks(page) if kind == "sh" for line in body.splitlines()]


def save_files(page, folder):
    for name, _, body in blocks(page):
        if name:
            (folder / name).write_text(body)


def run(command, folder, status=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr
