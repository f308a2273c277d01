"""Replacing a scenario's values by key path, as `--set` and `overrides=` do."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from drivers.simulated.spec import over_platform
from hal import BadInput
from hal.io.document import Document
from hal.io.files import errors_inside
from hal.names import suggest
from hal.runtime.planning import find_device
from sim.scenario.spec import Bounds, Scenario, Stream

_EVERY = "*"
_NAMED_SECTIONS = ("streams", "devices")


def overridden(document: Document, overrides: Mapping[str, object]) -> Document:
    """A scenario laid over its platform, with each override applied in turn.

    `streams.*.KEY` is that key of every stream, but for those that another override names.
    """
    values = {key: Document.of(value, "overrides") for key, value in overrides.items()}
    if "platform" in values:
        document = document.with_value(["platform"], values.pop("platform"))
    document = over_platform(document)
    named: list[list[str]] = []
    for key, value in values.items():
        with errors_inside(value.place or "overrides"):
            path = _key_path(key, value, document)
        if path[0] in _NAMED_SECTIONS and path[1:2] == [_EVERY]:
            every = ([path[0], name, *path[2:]] for name in _names(document, path[0]))
            paths = [each for each in every if each not in named]
        else:
            paths = [path]
            named.append(path)
        for each in paths:
            document = document.with_value(each, value)
    return over_platform(document)


def _key_path(key: str, value: Document, document: Document) -> list[str]:
    # Messages write `faults[0].kind`, so that is as good as `faults.0.kind`.
    section, *rest = (part.strip() for part in re.sub(r"\[(\d+)\]", r".\1", key).split("."))
    if section in Stream.model_fields and section not in Scenario.model_fields:
        hint = f"for every stream, write `streams.*.{key}`"
        raise BadInput(f"`{section}` is a key of a stream, not of the scenario", hint=hint)
    if not rest or section not in (*_NAMED_SECTIONS, "expect"):
        return _with_whole_name([section, *rest])

    name, below = _split_name(rest, [*_names(document, "streams"), *_names(document, "devices")])
    if section == "expect":
        return [section, name, *_metric_path(below)]
    if name != _EVERY and (below or value.value is None):
        # Otherwise a misspelt name would quietly add a device that costs nothing, or remove none.
        name = _known_name(name, section, _names(document, section))
    return [section, name, *_with_whole_name(below)]


def _with_whole_name(path: list[str]) -> list[str]:
    """The name of a size or an input may have dots, as `shapes.input.1` does."""
    if len(path) > 1 and path[0] in ("dims", "shapes"):
        return [path[0], ".".join(path[1:])]
    return path


def _names(document: Document, section: str) -> list[str]:
    return list(document.entries.get(section, Document({})).entries)


def _split_name(parts: list[str], names: Collection[str]) -> tuple[str, list[str]]:
    """The name that `parts` start with, which may have dots of its own, and the parts after it."""
    for length in range(len(parts), 1, -1):
        if (name := ".".join(parts[:length])) in names:
            return name, parts[length:]
    return parts[0], parts[1:]


def _metric_path(parts: list[str]) -> list[str]:
    """A metric such as `device_share.npu` is one key."""
    if len(parts) > 1 and parts[-1] in Bounds.model_fields:
        return [".".join(parts[:-1]), parts[-1]]
    return [".".join(parts)] if parts else []


def _known_name(name: str, section: str, names: Collection[str]) -> str:
    if section == "devices":
        return find_device(names, name)
    if name not in names:
        raise BadInput(f"unknown stream `{name}`", hint=suggest(name, names))
    return name
