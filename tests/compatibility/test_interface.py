"""A call that a release accepted is still accepted.

`interface.json` has the parameters of each released function, builder method and command, and the
keys of the files. To add what is new to it, run `python -m tests.compatibility.test_interface`.
"""

import collections
import enum
import importlib
import inspect
import json
from pathlib import Path

import pytest
import typer

from hal import ModelBuilder
from nnhal.cli import build_app
from scripts import interface
from sim.schemas import FileKind, schema_of

RELEASED = Path(__file__).with_name("interface.json")


def spelt(signature):
    """As in `model *inputs seed=`, where `*` ends the positional ones and `=` marks a default."""
    if signature is None:
        return ""
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(parameters))[1:-1].replace("Ellipsis", "").replace(",", "")


def optional_keywords(names):
    """Like these, an enum's members and a file's keys can be added to, and never taken away."""
    return " ".join(["*", *(f"{name}=" for name in names)])


def python_names():
    for package in interface.PACKAGES:
        for entry in interface.entries(package):
            name = f"{package}.{entry.name}"
            yield name, spelt(entry.signature)
            yield from ((f"{name}.{each.name}", spelt(each.signature)) for each in entry.members)
            value = getattr(importlib.import_module(package), entry.name)
            if isinstance(value, enum.EnumType):
                yield f"{name} members", optional_keywords(value.__members__)


def builder_methods():
    builder = ModelBuilder()
    for name in sorted(set(dir(builder)) - set(dir(ModelBuilder)) - set(vars(builder))):
        yield f"hal.ModelBuilder.{name}", spelt(inspect.signature(getattr(builder, name)))


def commands(group, path="nnhal"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
            continue
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        flags = [p for p in command.params if p not in arguments]
        words = [f"argument{'=' * (not p.required)}" for p in arguments] + ["*"]
        words += [f"{flag}{'=' * (not p.required)}" for p in flags for flag in p.opts]
        yield f"{path} {name}", " ".join(words)


def file_keys(schema, definitions, path):
    """Each key of a JSON Schema by its path, with `*` for a name or an index."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for option in schema.get("anyOf", ()):
        yield from file_keys(option, definitions, path)
    for kind in ("items", "additionalProperties"):
        if isinstance(schema.get(kind), dict):
            yield from file_keys(schema[kind], definitions, f"{path}.*")
    for key, inner in schema.get("properties", {}).items():
        yield path, key
        # Every metric has the same bounds, which `*` lists.
        if not path.endswith("expect.*"):
            yield from file_keys(inner, definitions, f"{path}.{key}")


def files():
    keys = collections.defaultdict(set)
    # A scenario holds a platform, and that holds devices.
    for kind in (FileKind.SCENARIO, FileKind.MODEL, FileKind.COMMAND):
        schema = schema_of(kind)
        for path, key in file_keys(schema, schema["$defs"], f"{kind} file"):
            keys[path].add(key)
    return ((path, optional_keywords(sorted(names))) for path, names in keys.items())


def present():
    app = typer.main.get_command(build_app())
    return dict([*python_names(), *builder_methods(), *commands(app), *files()])


def accepts(new, old):
    """Whether every call that fits the `old` parameters fits the `new` ones."""

    def names(words):
        return [word.rstrip("=") for word in words.split() if word != "*"]

    def positional(words):
        return names(words.partition("*")[0])

    def required(words):
        return {word for word in words.split() if word[0] not in "*/" and word[-1] != "="}

    kept_in_order = positional(new)[: len(positional(old))] == positional(old)
    return kept_in_order and set(names(old)) <= set(names(new)) and required(new) <= required(old)


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("model seed= size= * quiet= fast=", True),
        ("model= seed= quiet=", True),
        ("graph seed= * quiet=", False),
        ("model * seed= quiet=", False),
        ("model seed= *", False),
        ("model seed * quiet=", False),
        ("model seed= * quiet= device", False),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(new, is_compatible):
    assert accepts(new, "model seed= * quiet=") == is_compatible


def test_everything_released_is_still_there():
    now = present()
    broken = {
        name: (old, now.get(name))
        for name, old in json.loads(RELEASED.read_text()).items()
        if name not in now or not accepts(now[name], old)
    }
    assert not broken


if __name__ == "__main__":
    test_everything_released_is_still_there()
    RELEASED.write_text(json.dumps(present(), indent=0, sort_keys=True) + "\n")
