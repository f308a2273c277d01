"""What the library says on stderr, since a result code cannot tell the cause."""

import os
import sys
from contextlib import suppress

from hal.errors import BadInput, HalError
from nnhal.ndk.settings import is_on
from nnhal.output import plain

# Hints that name a flag or a Python method, by a part of their text, and what C has for it.
_HINTS_FOR_C = {
    "--allow-code": "if you trust the file, set NNHAL_ALLOW_CODE=1",
    "set_reusable": "call ANeuralNetworksExecution_setReusable first",
    "set_measure_timing": "call ANeuralNetworksExecution_setMeasureTiming first",
    "allow a fallback": "to run such operations on the CPU, list it too",
}


def report(text: object) -> None:
    with suppress(BadInput):
        if is_on(os.environ, "NNHAL_QUIET"):
            return
    # The program may have closed stderr. One write keeps the lines of several threads apart.
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"nnhal: {plain(text)}\n")
        sys.stderr.flush()


def report_error(place: str, error: HalError) -> None:
    hint = error.hint or ""
    hint = next((for_c for part, for_c in _HINTS_FOR_C.items() if part in hint), hint)
    report(f"{place}: {error.code.name}: {error}" + (f" (hint: {hint})" if hint else ""))
