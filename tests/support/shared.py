"""The outside data: conformance vectors, real models, measurements and scenarios."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared(relative):
    """A path in the outside data. Where that is absent the test skips, except in CI."""
    path = SHARED / relative
    if not path.exists():
        reason = f"needs ../shared/{relative}, which is not part of this repository"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path
