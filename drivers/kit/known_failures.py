"""Failures that a driver's authors know of, each with its reason."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from hal import BadInput
from hal.io.files import StrPath
from hal.io.records import Record
from hal.io.yaml_files import read_yaml

KnownFailures = Mapping[str, str]
"""Reasons, by the pattern of the checks that fail for them."""


class KnownFailuresRecord(Record):
    """The checks that a driver is known to fail."""

    format: Literal[1] = 1
    known_failures: dict[str, Annotated[str, Field(min_length=1)]] = Field(
        default_factory=dict, description="a reason for each check, operation or pattern"
    )


def read_known_failures(path: StrPath) -> KnownFailures:
    document = read_yaml(path)
    known = document.validate(KnownFailuresRecord).known_failures
    # Elsewhere an empty value means "left out", which here would silently drop the entry.
    entries = document.entries.get("known_failures")
    for pattern, reason in (entries.value if entries else {}).items():
        if pattern not in known:
            raise BadInput(
                f"`{pattern}` has no reason", where=reason.place, hint="say why it fails"
            )
    return known
