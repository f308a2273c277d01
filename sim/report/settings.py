"""What a result was run with: the overrides, the scenario's values, and those that are assumed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from hal.io.document import Document
from hal.io.yaml_files import shipped
from sim.report.tables import Column, table, texts
from sim.wording import flow_text

_MOST_SETTINGS = 2000


def override_texts(overrides: Mapping[str, object]) -> list[str]:
    """Each as `--set` would take it."""
    return [f"{key}={_text(Document.of(value))}" for key, value in overrides.items()]


def settings_table(document: Document) -> list[Column]:
    """Every value, but for those that a shipped device or a calibration supplies."""
    supplied = set(shipped("device").values())
    rows = [
        (path, _text(value))
        for path, value in _leaves("", document.without("format", "description"))
        if value.file not in supplied and ".latency.calibration." not in path
    ]
    if rest := rows[_MOST_SETTINGS:]:
        rows[_MOST_SETTINGS:] = [(f"and {len(rest):,} more", "")]
    return _table(rows)


def assumed_tables(
    assumed: Mapping[str, Sequence[str]], documents: Sequence[Document]
) -> dict[str, list[Column]]:
    """By device, each assumed value as the scenarios have it."""

    def written(name: str, path: str) -> str:
        # What a device shares with others is a key of the platform.
        found = (d.get(("devices", name, *path.split("."))) or d.get([path]) for d in documents)
        return " or ".join(dict.fromkeys(_text(value) for value in found if value))

    return {
        name: _table([(path, written(name, path)) for path in paths])
        for name, paths in assumed.items()
    }


def _table(rows: Sequence[tuple[str, str]]) -> list[Column]:
    return table(texts("key", (key for key, _ in rows)), texts("value", (text for _, text in rows)))


def _leaves(path: str, document: Document) -> Iterator[tuple[str, Document]]:
    items = document.entries
    if path == "faults." and isinstance(document.value, list):
        yield from ((f"faults.{number}", fault) for number, fault in enumerate(document.value))
    elif not items:
        yield path.removesuffix("."), document
    for key, item in items.items():
        yield from _leaves(f"{path}{key}.", item)


def _text(document: Document) -> str:
    return flow_text(_plain(document.plain(with_nulls=True)))


def _plain(value: object) -> object:
    """A scenario from Python may hold a model or a policy, which goes by the name of its class."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if value is None or type(value) in (str, int, float, bool):
        return value
    return str(value) if isinstance(value, str | int | float) else f"a {type(value).__name__}"
