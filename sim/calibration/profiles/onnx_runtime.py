"""The trace that ONNX Runtime writes under `enable_profiling`."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from typing import Annotated

from pydantic import BaseModel, Field, RootModel

from hal import BadInput
from hal.io.records import validate_record
from hal.model.limits import MAX_RANK
from sim.calibration.profiles.rows import Profile, Row

_KERNEL = "_kernel_time"
_NESTING = ("If", "Loop", "Scan")
_ADVICE = (
    "profile this same model, with `graph_optimization_level` at ORT_ENABLE_BASIC or lower, "
    "on a provider that times each node"
)

_Microseconds = Annotated[float, Field(ge=0, le=1e18)]
_Shape = Annotated[list[Annotated[int, Field(ge=-1, le=1 << 40)]], Field(max_length=MAX_RANK)]


class _Arguments(BaseModel, defer_build=True):
    op_name: str = ""
    provider: str = ""
    output_type_shape: list[dict[str, _Shape]] = []


class _Event(BaseModel, defer_build=True):
    cat: str = ""
    name: str = ""
    ts: _Microseconds = 0
    dur: _Microseconds = 0
    args: _Arguments = _Arguments.model_construct()


class _Trace(RootModel[list[_Event]], defer_build=True):
    pass


def read_trace(document: object) -> Profile:
    """Each node's median time, without the first run if there are more."""
    events = validate_record(_Trace, document).root
    kernels = [e for e in events if e.cat == "Node" and e.name.endswith(_KERNEL)]
    if not kernels:
        hint = "set `enable_profiling`, run the session, and then call `end_profiling`"
        raise BadInput("the trace times no node", hint=hint)
    runs: dict[str, list[_Event]] = defaultdict(list)
    nested_until = -1.0
    for event in sorted(kernels, key=lambda event: (event.ts, -event.dur)):
        if event.ts >= nested_until:
            runs[event.name].append(event)
            if event.args.op_name in _NESTING:
                nested_until = event.ts + event.dur
    rows = [_row(position, each[1:] or each) for position, each in enumerate(runs.values(), 1)]
    return Profile(rows, "dur", "us", _ADVICE)


def _row(position: int, runs: list[_Event]) -> Row:
    name, arguments = runs[0].name.removesuffix(_KERNEL), runs[0].args
    varies = any(run.args.output_type_shape != arguments.output_type_shape for run in runs)
    if varies and arguments.op_name in ("Conv", "Gemm", "MatMul"):
        hint = "profile one size of input in each session"
        raise BadInput(f"`{name}` has different sizes from run to run", hint=hint)
    shapes = [shape for output in arguments.output_type_shape for shape in output.values()]
    time_ns = statistics.median(run.dur for run in runs) * 1e3
    results = math.prod(shapes[0]) if shapes else None
    return Row(position, arguments.op_name, time_ns, name, arguments.provider, results)
