"""Noticing that a user's own module hides one of ours."""

from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("hal", "drivers", "sim")


def hidden_package_message() -> str | None:
    """What to tell a user whose `hal`, `drivers` or `sim` would be imported in place of ours."""
    home = Path(__file__).resolve().parents[1]
    for name in _PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != home / name / "__init__.py":
            return (
                f"{spec.origin} hides nnhal's own package `{name}`\n\n"
                "hint: rename yours, or take its folder off the module search path"
            )
    return None
