"""`nnhal run`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from nnhal import placement_flags as flags
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_line, progress

if TYPE_CHECKING:
    from hal import Fallback, Model, Result
    from hal.operand import Array

app = typer.Typer()

_FAILURES = "When a device fails"
_MAX_REPEAT = 1_000_000


class _Executions(NamedTuple):
    last: Result
    fallbacks: list[Fallback]
    total: int
    fell_back: int


def _failure_flag(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel=_FAILURES, **settings)


@app.command()
def run(
    model: flags.ModelArgument,
    input_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--input", help="A .npy file for each input, in order.", show_default="random"
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Save the outputs in this .npz file.")] = None,
    repeat: Annotated[
        int, typer.Option(min=1, max=_MAX_REPEAT, help="Execute one compilation this many times.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the random inputs.")] = 0,
    platform: flags.PlatformFlag = "phone",
    devices: flags.DevicesFlag = None,
    placement: flags.PlacementFlag = None,
    fallback: flags.FallbackFlag = None,
    custom: flags.CustomFlag = None,
    relaxed: flags.RelaxedFlag = False,
    preference: flags.PreferenceFlag = flags.DEFAULT_PREFERENCE,
    retries: Annotated[int, _failure_flag("Tries again after a transient error.")] = 0,
    backoff: Annotated[str, _failure_flag("The wait before the first retry.")] = "0 ms",
    watchdog: Annotated[str | None, _failure_flag("Fail a step that takes this long.")] = None,
    loop_timeout: Annotated[str, _failure_flag("Fail a WHILE after this; at most 15 s.")] = "2 s",
    recovery: Annotated[str, _failure_flag("auto, or never as on Android.")] = "auto",
    profile: Annotated[bool, typer.Option("--profile", help="Time each operation.")] = False,
    trace: Annotated[Path | None, typer.Option(help="Write a trace for Perfetto.")] = None,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Execute a model with real tensors, and show what ran where."""
    from drivers.loading import load_platform, warn_of_unfired_faults
    from drivers.models import load_model
    from hal.formats.tensor_files import write_tensors
    from hal.runtime.runtime import sized_for

    options = flags.placement_options(
        devices=devices,
        placement=placement,
        fallback=fallback,
        custom=custom,
        relaxed=relaxed,
        preference=preference,
        retries=retries,
        backoff_ns=_duration_ns("--backoff", backoff),
        watchdog_ns=watchdog and _duration_ns("--watchdog", watchdog),
        recovery=recovery,
    )
    loop_timeout_ns = _duration_ns("--loop-timeout", loop_timeout)
    with load_platform(platform, allow_code=allow_code) as runtime:
        loaded = load_model(model)
        inputs = _inputs(loaded, input_files, seed)
        compilation = runtime.compile(sized_for(loaded, inputs), **options)
        execute = partial(compilation.execute, *inputs, loop_timeout_ns=loop_timeout_ns)
        executions = _repeat(execute, repeat, compilation.fallbacks, trace)
        warn_of_unfired_faults(runtime)
    if output:
        write_tensors(output, executions.last.outputs)
    _report(executions, profile=profile, as_json=as_json)


def _duration_ns(flag: str, text: str) -> int:
    from drivers.config.units import DURATION
    from hal.files import errors_inside

    with errors_inside(flag):
        return int(DURATION.parse(text))


def _inputs(model: Model, files: list[Path] | None, seed: int) -> list[Array]:
    from hal.files import errors_inside
    from hal.formats.tensor_files import read_tensor
    from hal.inputs import checked_input, random_inputs

    if not files:
        return random_inputs(model, seed)
    tensors = [read_tensor(file) for file in files]
    for position, (file, operand) in enumerate(zip(files, model.inputs, strict=False)):
        with errors_inside(file):
            checked_input(position, operand, tensors[position])
    return tensors


def _repeat(
    execute: Callable[[], Result],
    repeat: int,
    at_compilation: Sequence[Fallback],
    trace_file: Path | None,
) -> _Executions:
    from hal.trace import Trace

    trace = Trace()
    fallbacks = list(at_compilation)
    fell_back = 0
    with progress("Executing") as advance:
        for done in range(repeat):
            result = execute()
            fallbacks += result.fallbacks[len(at_compilation) :]
            fell_back += bool(result.fallbacks)
            if trace_file:
                result.add_to_trace(trace)
            advance(done + 1, repeat)
    if trace_file:
        trace.write(trace_file)
    return _Executions(result, fallbacks, repeat, fell_back)


def _report(executions: _Executions, *, profile: bool, as_json: bool) -> None:
    from nnhal.step_tables import print_profile, print_result

    result, fallbacks, total, fell_back = executions
    if as_json:
        document = result.to_json() | {"fallbacks": [event.to_json() for event in fallbacks]}
        if profile:
            document["profile"] = [event.to_json() for event in result.profile]
        print_json(document)
        return
    if total > 1:
        print_line(f"{total} executions, of which {fell_back} fell back. The last:\n")
    print_result(result, fallbacks)
    if profile:
        print_line()
        print_profile(result)
