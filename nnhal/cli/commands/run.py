"""`nnhal run`."""

from __future__ import annotations

import statistics
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from nnhal.cli.flags import placement as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import model_choice
from nnhal.cli.flags.times import nanoseconds
from nnhal.output import (
    AllowCodeFlag,
    JsonFlag,
    TraceFlag,
    output_file,
    print_json,
    print_line,
    print_notes,
    progress,
)

if TYPE_CHECKING:
    from drivers import SimulatedRuntime
    from hal import Fallback, Model, Result, VirtualClock
    from hal.model import Array


_MAX_REPEAT = 1_000_000


class _Executions(NamedTuple):
    last: Result
    fallbacks: list[Fallback]
    latencies_ms: list[float | None]
    fell_back: int


def _failure_options(
    retries: Annotated[
        int, typer.Option(metavar="N", help="How often to try again after a transient error.")
    ] = 0,
    backoff: Annotated[
        str, typer.Option(metavar="TIME", help="The wait before the first retry.")
    ] = "0 ms",
    watchdog: Annotated[
        str | None, typer.Option(metavar="TIME", help="Fail a step that takes this long.")
    ] = None,
    recovery: Annotated[
        str, typer.Option(metavar="MODE", help="auto, or never as on Android.")
    ] = "auto",
) -> dict[str, Any]:
    return {
        "retries": retries,
        "backoff_ns": nanoseconds("--backoff", backoff),
        "watchdog_ns": None if watchdog is None else nanoseconds("--watchdog", watchdog),
        "recovery": recovery,
    }


@flag_group("options", flags.placement_options)
@flag_group("failure_options", _failure_options)
@flag_group("choice", model_choice)
def run(
    model: flags.ModelArgument,
    *,
    input_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--input",
            "--inputs",
            metavar="PATH",
            help="A .npy file for each input, in order, or one .npz. Repeatable.",
            show_default="random",
        ),
    ] = None,
    choice: dict[str, Any],
    output: Annotated[Path | None, output_file("Save the outputs in this .npz file.")] = None,
    repeat: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=_MAX_REPEAT, help="Execute one compilation this many times."
        ),
    ] = 1,
    interval: Annotated[
        str,
        typer.Option(
            metavar="TIME", help="Start an execution at most this often, in virtual time."
        ),
    ] = "0 ms",
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="The seed of random inputs, noise and faults."),
    ] = None,
    platform: flags.PlatformFlag = "phone",
    options: dict[str, Any],
    failure_options: dict[str, Any],
    loop_timeout: Annotated[
        str, typer.Option(metavar="TIME", help="Fail a WHILE after this; at most 15 s.")
    ] = "2 s",
    profile: Annotated[bool, typer.Option("--profile", help="Time each operation.")] = False,
    trace: TraceFlag = None,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Execute a model with real tensors, and show what ran where."""
    from drivers.loading import load_platform, warn_of_unfired_faults
    from drivers.models import load_model
    from drivers.simulated.chips import chips_in
    from hal.formats.tensor_files import write_tensors

    interval_ns = nanoseconds("--interval", interval)
    loop_timeout_ns = nanoseconds("--loop-timeout", loop_timeout)
    # The platform comes first, because its drivers may declare operations that the model uses.
    with load_platform(platform, seed=seed, allow_code=allow_code) as runtime:
        sized, inputs = _sized_with_inputs(load_model(model, **choice), input_files, seed or 0)
        with _tracing(trace) as add_to_trace:
            compilation = runtime.compile(sized, **options, **failure_options)
            execute = partial(compilation.execute, *inputs, loop_timeout_ns=loop_timeout_ns)
            results = _repeated(execute, repeat, interval_ns, runtime.clock)
            executions = _gathered(results, compilation.fallbacks, add_to_trace)
        warn_of_unfired_faults(runtime)
    _warn_of_overflow(executions.last, compilation.plan.model, runtime)
    if output:
        write_tensors(output, executions.last.outputs)
    chips = chips_in(runtime, (step.device for step in executions.last.steps))
    _report(executions, sized, chips, profile=profile, as_json=as_json)


def _warn_of_overflow(result: Result, model: Model, runtime: SimulatedRuntime) -> None:
    import numpy as np

    from drivers.simulated.chips import overflow_warning
    from hal import HalWarning

    if not model.relaxed or all(np.isfinite(output).all() for output in result.outputs):
        return
    for name in dict.fromkeys(step.device for step in result.steps):
        if runtime.devices[name].device.compute.float16:
            warnings.warn(overflow_warning(name), HalWarning, stacklevel=1)


def _sized_with_inputs(
    model: Model, files: list[Path] | None, seed: int
) -> tuple[Model, list[Array]]:
    from drivers.sizing import settled
    from hal import random_inputs
    from hal.formats.tensor_files import read_inputs

    inputs = read_inputs(files, model) if files else random_inputs(model, seed=seed)
    return settled(model, [x.shape for x in inputs] if files else None, "--input"), inputs


@contextmanager
def _tracing(path: Path | None) -> Iterator[Callable[[Result], None]]:
    """Yield a function that draws a result. The trace is also written if the work fails."""
    from hal import BadInput, HalError
    from hal.io.traces import Trace
    from hal.runtime.results import add_to_trace

    if path is None:
        yield lambda result: None
        return
    trace = Trace()
    try:
        yield partial(add_to_trace, trace)
    except BadInput:
        raise
    except HalError as error:
        add_to_trace(trace, error)
        trace.write(path)
        raise
    trace.write(path)


def _repeated(
    execute: Callable[[], Result], count: int, interval_ns: int, clock: VirtualClock
) -> Iterator[Result]:
    from hal import HalError

    due_ns = 0
    with progress("Executing") as advance:
        for number in range(1, count + 1):
            clock.advance_to(due_ns)
            due_ns = clock.now_ns + interval_ns
            try:
                result = execute()
            except HalError as error:
                if count > 1:
                    error.inside(f"execution {number} of {count}")
                raise
            advance(number, count)
            yield result


def _gathered(
    results: Iterator[Result],
    at_compilation: Sequence[Fallback],
    add_to_trace: Callable[[Result], None],
) -> _Executions:
    fallbacks = list(at_compilation)
    latencies_ms, fell_back = [], 0
    for result in results:
        add_to_trace(result)
        # Every result repeats the fallbacks at compilation, which happened only once.
        fallbacks += result.fallbacks[len(at_compilation) :]
        fell_back += bool(result.fallbacks)
        latencies_ms.append(result.latency_ms)
    return _Executions(result, fallbacks, latencies_ms, fell_back)


def _report(
    executions: _Executions, model: Model, chips: dict[str, str], *, profile: bool, as_json: bool
) -> None:
    from drivers.simulated.chips import chip_lines
    from nnhal.cli.views.steps import print_profile, print_result

    result, fallbacks, latencies_ms, fell_back = executions
    known_ms = [latency_ms for latency_ms in latencies_ms if latency_ms is not None]
    are_all_known = len(known_ms) == len(latencies_ms)
    mean_ms, max_ms = (statistics.fmean(known_ms), max(known_ms)) if are_all_known else (None, None)
    if as_json:
        document = result.to_json()
        document["chips"] = chips
        document["fallbacks"] = [event.to_json() for event in fallbacks]
        document |= {"fell_back": fell_back, "mean_latency_ms": mean_ms, "max_latency_ms": max_ms}
        if model.signature:
            document["signature"] = model.signature
            for entry, operand in zip(document["outputs"], model.outputs, strict=True):
                entry["name"] = operand.alias or operand.name
        if profile:
            document["profile"] = [event.to_json() for event in result.profile]
        print_json(document)
        return
    if len(latencies_ms) > 1:
        times = f" Mean {mean_ms:.3f} ms, worst {max_ms:.3f} ms." if are_all_known else ""
        print_line(f"{len(latencies_ms)} executions, of which {fell_back} fell back.{times}")
        print_line("The last:\n")
    print_result(result, fallbacks, model)
    if profile:
        print_line()
        print_profile(result)
    print_notes(chip_lines(chips))
