"""Reading and writing users' files, with errors that name the file."""

import difflib
import gzip
import io
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hal.errors import BadInput, HalError

StrPath = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def errors_inside(place: object) -> Iterator[None]:
    """Name `place` in any nnhal error that the block raises."""
    try:
        yield
    except HalError as error:
        error.inside(place)
        raise


def read_bytes(path: StrPath, limit: int) -> bytes:
    """The contents of a file of at most `limit` bytes."""
    try:
        size = Path(path).stat().st_size
        if size > limit:
            raise BadInput(f"the file has {size:,} bytes; the limit is {limit:,}", where=path)
        with Path(path).open("rb") as file:
            # A pipe reports no size, so the read is bounded too.
            contents = file.read(size or limit + 1)
    except OSError as error:
        hint = _nearest_file(Path(path)) if isinstance(error, FileNotFoundError) else None
        raise BadInput(f"cannot read the file: {error.strerror}", where=path, hint=hint) from error
    except ValueError as error:
        raise BadInput(f"no file can have this name: {error}", where=path) from error
    if len(contents) > limit:
        raise BadInput(f"the file is over the limit of {limit:,} bytes", where=path)
    return contents


def read_text(path: StrPath, limit: int) -> str:
    """The contents of a UTF-8, UTF-16 or Windows-1252 file. A `.gz` file is unpacked."""
    from charset_normalizer import from_bytes

    contents = read_bytes(path, limit)
    if Path(path).suffix.lower() == ".gz":
        contents = _unpacked(contents, limit, path)
    # Judged by one character, and leniently, the first encoding that fits wins. By default a few
    # symbols can make valid UTF-8 look less likely than Windows-1252.
    text = from_bytes(
        contents,
        steps=1,
        chunk_size=1,
        threshold=99,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if text is None:
        message = "the file is not UTF-8, UTF-16 or Windows-1252 text"
        raise BadInput(message, where=path, hint="save it as UTF-8")
    return str(text)


def _unpacked(packed: bytes, limit: int, path: StrPath) -> bytes:
    try:
        contents = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"cannot unpack the file with gzip: {error}", where=path) from error
    if len(contents) > limit:
        raise BadInput(f"the file unpacks to over the limit of {limit:,} bytes", where=path)
    return contents


def _nearest_file(missing: Path) -> str | None:
    neighbours = [file.name for file in missing.parent.glob("*")]
    nearest = difflib.get_close_matches(missing.name, neighbours, n=1, cutoff=0.8)
    return f"did you mean `{missing.with_name(nearest[0])}`?" if nearest else None


def probe_room(folder: StrPath) -> None:
    """Raise the `OSError` that writing a file in `folder` would."""
    with tempfile.TemporaryFile(dir=folder) as probe:
        # A full disk still takes an empty file.
        probe.write(b"\0")


def require_writable(path: StrPath) -> None:
    """Refuse a path that `replacing` cannot write. Long work asks first, so that none is lost."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            # Replacing a device, such as /dev/null, would destroy it.
            kind = "a folder" if target.is_dir() else "not a regular file"
            raise BadInput(f"cannot write the file: it is {kind}", where=path)
        probe_room(target.resolve().parent)
    except OSError as error:
        raise BadInput(f"cannot write the file: {error.strerror}", where=path) from error


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds, and vanishes if not."""
    require_writable(path)
    target = Path(path).resolve()
    scratch = target.parent / f".{uuid.uuid4().hex}{Path(path).suffix}"
    try:
        if target.exists():
            # The old file may be private, so the new one is until it is whole.
            scratch.touch(0o600)
        yield scratch
        if target.exists():
            _copy_permissions(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise BadInput(f"cannot write the file: {error.strerror}", where=path) from error
    finally:
        if scratch.exists():
            scratch.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    # Only root can give a file away, and some file systems keep no permissions.
    for owner in (-1, old.stat().st_uid):
        with suppress(OSError, AttributeError):
            os.chown(new, owner, old.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(old, new)


def write_file(path: StrPath, contents: str | bytes) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_bytes(contents.encode() if isinstance(contents, str) else contents)
