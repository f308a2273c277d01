"""Traces in the Chrome trace-event format, which Perfetto opens."""

import json
from collections.abc import Mapping
from typing import Any

from hal.io.files import StrPath, write_file


class Trace:
    """Events on named tracks, which are gathered in named groups."""

    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        self._groups: dict[str, int] = {}
        self._tracks: dict[tuple[str, str], dict[str, int]] = {}

    def span(
        self,
        group: str,
        track: str,
        name: str,
        start_ns: float,
        duration_ns: float,
        details: Mapping[str, object] | None = None,
    ) -> None:
        """Add a slice of time. On one track, slices must nest or be apart."""
        self._add(group, track, name, start_ns, ph="X", dur=duration_ns / 1000, args=details or {})

    def instant(
        self,
        group: str,
        track: str,
        name: str,
        time_ns: float,
        details: Mapping[str, object] | None = None,
    ) -> None:
        self._add(group, track, name, time_ns, ph="i", s="t", args=details or {})

    def counter(self, group: str, name: str, time_ns: float, value: float) -> None:
        self._add(group, name, name, time_ns, ph="C", args={"value": value})

    def write(self, path: StrPath) -> None:
        document = {"displayTimeUnit": "ms", "traceEvents": self._events}
        write_file(path, json.dumps(document, separators=(",", ":")))

    def _add(self, group: str, track: str, name: str, time_ns: float, **fields: object) -> None:
        self._events.append(
            {"name": name, "ts": time_ns / 1000, **self._ids(group, track), **fields}
        )

    def _ids(self, group: str, track: str) -> dict[str, int]:
        if group not in self._groups:
            self._groups[group] = len(self._groups) + 1
            self._name("process_name", group, {"pid": self._groups[group]})
        if (group, track) not in self._tracks:
            ids = {"pid": self._groups[group], "tid": len(self._tracks) + 1000}
            self._tracks[group, track] = ids
            self._name("thread_name", track, ids)
        return self._tracks[group, track]

    def _name(self, kind: str, name: str, ids: Mapping[str, int]) -> None:
        self._events.append({"name": kind, "ph": "M", **ids, "args": {"name": name}})
