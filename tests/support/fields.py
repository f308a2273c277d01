"""Holding JSON results against the manual's reference of fields."""

import functools
import re

from scripts.fields import sections


def command_of(arguments):
    """The name under which the reference has what this command line prints."""
    if arguments[0] in ("cases", "ndk"):
        return " ".join(arguments[:2])
    return "exec --explore" if arguments[0] == "exec" and "--explore" in arguments else arguments[0]


def rows(section):
    """Each path in a section as a tuple of keys, with its text."""
    for paths, meaning in section["fields"].items():
        for path in paths.replace("[]", "").split(", "):
            yield tuple(f"{section.get('under', '')}.{path}".lstrip(".").split(".")), meaning


@functools.cache
def _tree(command):
    """Nested dicts of the keys that the command may print."""
    tree = {}
    for section in sections():
        if {command, "*"} & set(section["of"]):
            for path, meaning in rows(section):
                node = functools.reduce(lambda node, key: node.setdefault(key, {}), path, tree)
                for name in re.findall(r"`([a-z]\w*)`", meaning):
                    node.setdefault(name, {})
    return tree


def described_paths(command, document):
    """Each field's path as the reference writes it. Fails on a field that is not described."""
    if command == "sweep" and "rows" in document:
        varied = document["alternatives"][0]["settings"]
        fixed = [{k: v for k, v in row.items() if k not in varied} for row in document["rows"]]
        document = document | {"rows": fixed}
    return set(_walk(document, _tree(command), (), command))


def _walk(value, node, path, command):
    yield path
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, node, path, command)
    elif isinstance(value, dict) and value and "*" in node:
        yield (*path, "*")
    elif isinstance(value, dict):
        any_name = next(filter(str.isupper, node), None)
        for key, inner in value.items():
            known = any_name or key
            assert known in node, (
                f"`{command}` prints `{'.'.join((*path, key))}`: "
                "describe it in scripts/fields.toml, and run `make generated`"
            )
            yield from _walk(inner, node[known], (*path, known), command)
