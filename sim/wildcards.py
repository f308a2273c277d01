"""Key paths in which `*` stands for every stream or device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from drivers.config.document import Document
from drivers.simulated.platform import Source, open_document, over_platform

_EVERY = "*"


def expand_wildcards(source: Source, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`streams.*.fallback` is that key of every stream, unless another setting names the stream."""
    expanded = {}
    for key, value in settings.items():
        section, name, rest = (*key.split(".", 2), "", "")[:3]
        if name != _EVERY or section not in ("streams", "devices") or not rest:
            expanded[key] = value
            continue
        document = open_document(source, "scenario")
        if "platform" in settings:
            document = document.with_value(["platform"], Document.of(settings["platform"]))
        for each in over_platform(document).entries.get(section, Document({})).entries:
            expanded.setdefault(f"{section}.{each}.{rest}", value)
    return expanded
