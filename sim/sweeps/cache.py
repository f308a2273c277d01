"""The finished points of sweeps, a file each, from which a sweep resumes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hal import BadInput
from hal.io.files import StrPath, require_writable, write_file
from sim.sweeps.points import Point, PointResult

_OTHERWISE = "name another folder with `--cache`, or pass `--no-cache`"


class PointCache:
    def __init__(self, folder: StrPath) -> None:
        self._folder = Path(folder)
        if not self._folder.is_dir():
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                message = f"cannot make the cache folder: {error.strerror}"
                raise BadInput(message, where=folder, hint=_OTHERWISE) from error
            with _advised():
                write_file(self._folder / ".gitignore", "*\n")

    def get(self, point: Point) -> PointResult | None:
        """A file that is damaged counts as missing."""
        try:
            outcome = PointResult.model_validate_json(self._path(point).read_bytes())
        except (OSError, ValueError):
            return None
        return outcome if outcome.figures else None

    def require_room(self, point: Point) -> None:
        with _advised():
            require_writable(self._path(point))

    def put(self, point: Point, outcome: PointResult) -> None:
        """Failures are not kept, so that the next sweep tries them again."""
        if outcome.error is None:
            with _advised():
                write_file(self._path(point), outcome.model_dump_json())

    def _path(self, point: Point) -> Path:
        return self._folder / f"{point.key}.json"


@contextmanager
def _advised() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        error.hint = _OTHERWISE
        raise
