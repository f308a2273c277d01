"""Drawing executions for Perfetto: a track for each device, in simulated time."""

from collections.abc import Iterable

from hal.errors import HalError
from hal.io.files import StrPath
from hal.io.traces import Trace
from hal.runtime.planning import milliseconds
from hal.runtime.results.profiling import execute_events
from hal.runtime.results.result import Attempt, Result

_GROUP = "simulated time"


def write_trace(executions: Iterable[Result | HalError], path: StrPath) -> None:
    """Write a trace that Perfetto opens, from each execution's result or error."""
    trace = Trace()
    for execution in executions:
        add_to_trace(trace, execution)
    trace.write(path)


def add_to_trace(trace: Trace, execution: Result | HalError) -> None:
    if isinstance(execution, Result):
        for attempt in execution.attempts:
            _add_attempt(trace, attempt)
        return
    end_ns = 0
    if result := execution.result:
        add_to_trace(trace, result)
        end_ns = result.start_ns + (result.latency_ns or 0)
    trace.instant(_GROUP, "errors", "failed", end_ns, _described(execution))


def _add_attempt(trace: Trace, attempt: Attempt) -> None:
    step, took_ns = attempt.step, attempt.execute_ns or 0
    if attempt.prepare_ns:
        trace.span(_GROUP, step.device, "prepare", attempt.start_ns, attempt.prepare_ns)
    time_ns = attempt.start_ns + attempt.prepare_ns
    details = {"operations": step.operations, "wall_ms": milliseconds(attempt.wall_ns)}
    if attempt.error:
        cause = _described(attempt.error)
        trace.span(_GROUP, step.device, "failed step", time_ns, took_ns, details | cause)
        return
    trace.span(_GROUP, step.device, "step", time_ns, took_ns, details)

    events = list(execute_events(step, attempt.execute_ns, attempt.operations_wall_ns))
    # Dispatch and transfer come first. Whole nanoseconds keep the slices from overlapping.
    durations_ns = [int(event.simulated_ns or 0) for event in events]
    time_ns += max(took_ns - sum(durations_ns), 0)
    for event, duration_ns in zip(events, durations_ns, strict=True):
        workload = {"workload": event.workload, "wall_ms": milliseconds(event.wall_ns)}
        name = event.operation.type.name
        trace.span(_GROUP, step.device, name, time_ns, duration_ns, workload | event.parameters)
        time_ns += duration_ns


def _described(error: HalError) -> dict[str, str]:
    return {"code": error.code.name, "reason": str(error)}
