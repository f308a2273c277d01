"""The manual's examples run, and its links and generated pages are current.

In a page, `python` blocks and the `$` lines of `console` blocks run in order in an empty folder. A
block that follows `<!-- file: NAME -->` is saved under that name instead. A command may fail only
if its line ends in `# exits N`, and must print the lines that are shown under it, but for their
numbers and spacing.

What needs a vendor's library or a server is in an `sh` block, which test_docs_with_stand_ins.py
runs. The flags of a command in the text must exist, and any YAML must fit some kind of file.
"""

import re

import pytest
import typer
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from hal.operations import reference
from nnhal.cli import build_app
from scripts import commands, fields, interface, keys
from sim.schemas import FileKind, schema_of
from tests.support.manual import BLOCK, PAGES, ROOT, run

APP = typer.main.get_command(build_app())


def runnable(page):
    return any(kind in ("python", "console") for _, kind, _ in BLOCK.findall(page.read_text()))


def wording(text):
    return " ".join(re.sub(r"[-+]?\d[\d,.]*(e[-+]\d+)?|─+", " ", text).split())


def run_session(session, folder):
    for entry in re.split(r"^\$ ", session.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, *shown = entry.splitlines()
        expected = re.search(r"# exits (\d)$", command)
        printed = run(command, folder, int(expected[1]) if expected else 0)
        stale = [line for line in shown if wording(line.strip(". ")) not in wording(printed)]
        assert not stale, f"{command}\n{printed}"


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
            run_session(body, tmp_path)
    # The Python blocks of a page build on each other, so they are one program.
    (tmp_path / "page_examples.py").write_text("\n".join(script))
    run("python page_examples.py", tmp_path)


def prose(page):
    return BLOCK.sub("", page.read_text())


def unknown_flags(line):
    command, words = APP, line.partition(" -- ")[0].split()
    while hasattr(command, "commands") and words and words[0] in command.commands:
        command = command.commands[words.pop(0)]
    known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
    return [word for word in words if word.startswith("--") and word not in known]


def test_every_flag_in_a_command_exists():
    unknown = [
        f"{page.name}: nnhal {line}"
        for page in PAGES
        for line in re.findall(r"(?:^|`)nnhal (\w[^`\n]*)", page.read_text(), re.MULTILINE)
        if unknown_flags(line)
    ]
    assert not unknown
    assert unknown_flags("cases export DIR --format onnx --formats") == ["--formats"]


def test_every_excerpt_of_yaml_fits_a_kind_of_file():
    validators = [Draft202012Validator(schema_of(kind)) for kind in FileKind]

    def fits(text):
        excerpt = YAML(typ="safe").load(text) or {}
        return any(
            all(error.validator == "required" for error in each.iter_errors(excerpt))
            for each in validators
        )

    misfits = [
        f"{page.name}: {body}"
        for page in PAGES
        for name, kind, body in BLOCK.findall(page.read_text())
        if kind == "yaml" and not name and not fits(body)
    ]
    assert not misfits
    assert not fits("supports: {max_ranks: 4}")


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
