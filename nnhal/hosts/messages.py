"""What a host says on stderr, since a result code cannot tell the cause."""

import os
import sys
from contextlib import suppress

from hal import BadInput, HalError
from nnhal.hosts.settings import is_on
from nnhal.output import plain


def report(text: object) -> None:
    with suppress(BadInput):
        if is_on(os.environ, "NNHAL_QUIET"):
            return
    # The program may have closed stderr. One write keeps the lines of several threads apart.
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"nnhal: {plain(text)}\n")
        sys.stderr.flush()


def report_error(place: str, error: HalError, hint: str | None = None) -> None:
    """A host gives its own `hint` where the error's speaks of Python or of a flag."""
    hint = hint or error.hint
    report(f"{place}: {error.code.name}: {error}" + (f" (hint: {hint})" if hint else ""))
