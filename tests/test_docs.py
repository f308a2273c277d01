"""The manual's examples run, and its links and generated pages are current.

In a page, `python` blocks and the `$` lines of `console` blocks run in order in an empty folder. A
block that follows `<!-- file: NAME -->` is saved under that name instead. A command may fail only
if its line ends in `# exits N`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hal.operations import reference
from scripts import commands, fields, interface, keys

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n+)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def runnable(page):
    return any(kind in ("python", "console") for _, kind, _ in BLOCK.findall(page.read_text()))


def run(command, folder, status=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page.parent == ROOT else pytest.mark.slow)
        for page in filter(runnable, PAGES)
    ],
)
def test_the_examples_run(page, tmp_path):
    script = []
    for name, kind, body in BLOCK.findall(page.read_text()):
        if name:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(body)
        elif kind == "python":
            script.append(body)
        elif kind == "console":
            for command in re.findall(r"^\$ (.*)", body.replace("\\\n", " "), re.MULTILINE):
                expected = re.search(r"# exits (\d)$", command)
                run(command, tmp_path, int(expected[1]) if expected else 0)
    # The Python blocks of a page build on each other, so they are one program.
    (tmp_path / "page_examples.py").write_text("\n".join(script))
    run("python page_examples.py", tmp_path)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {link}"
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)", prose(page))
        if not leads_somewhere(page, link)
    ]
    assert not broken


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)\)", prose(ROOT / "README.md")))
    assert linked == {page.name for page in PAGES} - {"README.md"}


@pytest.mark.parametrize(
    ("name", "generator"),
    [
        ("operations.md", reference),
        ("api.md", interface),
        ("commands.md", commands),
        ("keys.md", keys),
        ("fields.md", fields),
    ],
    ids=["ops", "api", "commands", "keys", "fields"],
)
def test_a_generated_page_is_current(name, generator):
    assert (ROOT / "docs" / name).read_text() == generator.reference_page(), "run `make generated`"
