"""What the library says on stderr, since a result code cannot tell the cause."""

import os
import sys
from contextlib import suppress

from drivers.loading import ALLOW_CODE_HINT
from hal import BadInput, HalError, ResultCode
from hal.runtime.execution import REUSE_HINT, TIMING_HINT
from hal.runtime.planning import ADD_CPU_HINT
from nnhal.hosts.ndk.settings import is_on
from nnhal.output import plain

# The hints that name a flag or a Python method, and what C has in its place.
_HINTS_FOR_C: dict[str | None, str] = {
    ALLOW_CODE_HINT: "if you trust the file, set NNHAL_ALLOW_CODE=1",
    REUSE_HINT: "call ANeuralNetworksExecution_setReusable first",
    TIMING_HINT: "call ANeuralNetworksExecution_setMeasureTiming first",
    ADD_CPU_HINT: "to run such operations on the CPU, list it too",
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
    hint = _HINTS_FOR_C.get(error.hint, error.hint)
    if hint is None and error.code is ResultCode.UNAVAILABLE_DEVICE:
        hint = "sleeping does not move virtual time; Device_wait and NNHAL_advanceClock do"
    report(f"{place}: {error.code.name}: {error}" + (f" (hint: {hint})" if hint else ""))
