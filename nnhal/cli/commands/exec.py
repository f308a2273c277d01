"""`nnhal exec`."""

import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.cli.flags.times import seconds
from nnhal.output import (
    AllowCodeFlag,
    JsonFlag,
    RelaxedFlag,
    TraceFlag,
    output_file,
    print_json,
    progress,
)

CommandArgument = Annotated[
    list[str], typer.Argument(metavar="-- COMMAND...", help="The application, as you start it.")
]
PlatformOption = Annotated[
    str | None,
    typer.Option(
        metavar="PLATFORM",
        help="A shipped platform's name, or a platform file.",
        show_default="phone",
    ),
]
DelegateOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LIBRARY=DEVICE", help="Let a device stand in for this LiteRT delegate. Repeatable."
    ),
]
ProviderOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=DEVICE",
        help="Let a device stand in for this ONNX Runtime provider. Repeatable.",
    ),
]
WallClockFlag = Annotated[
    bool, typer.Option("--wall-clock", help="Let simulated time pass as real time does.")
]
EpFailFlag = Annotated[
    bool,
    typer.Option(
        "--ep-fail", help="Fail runs with EP_FAIL, which ONNX Runtime retries on the CPU."
    ),
]
ExploreFlag = Annotated[
    bool, typer.Option("--explore", help="Run once for each kind of fault at each phase.")
]
KindsOption = Annotated[
    str,
    typer.Option(
        metavar="A,B,...", help="With --explore, only these kinds of fault, as `crash,offline`."
    ),
]
TimeoutOption = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="With --explore, after this long a run has hung.",
        show_default="five times the run without faults, plus 10 s",
    ),
]


def exec(
    command: CommandArgument,
    *,
    platform: PlatformOption = None,
    delegate: DelegateOption = None,
    provider: ProviderOption = None,
    relaxed: RelaxedFlag = False,
    wall_clock: WallClockFlag = False,
    ep_fail: EpFailFlag = False,
    report: Annotated[Path | None, output_file("Write the summary as JSON.")] = None,
    trace: TraceFlag = None,
    explore: ExploreFlag = False,
    kinds: KindsOption = "",
    timeout: TimeoutOption = None,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run an unchanged LiteRT, ONNX Runtime or NNAPI application on simulated devices."""
    from drivers.simulated.spec import DEFAULT_PLATFORM
    from hal import BadInput
    from nnhal.cli.views.hosts import print_exploration, print_summary
    from nnhal.hosts import launching

    if explore and trace:
        raise BadInput("`--trace` is for one run, and cannot be combined with `--explore`")
    if not explore and (kinds or timeout or as_json):
        hint = "stdout is the command's, so use `--report FILE`" if as_json else None
        raise BadInput("`--kinds`, `--timeout` and `--json` need `--explore`", hint=hint)
    bench = launching.bench_for(
        platform or os.environ.get("NNHAL_PLATFORM") or DEFAULT_PLATFORM,
        delegates=_pairs(delegate, "--delegate", "libQnnTFLiteDelegate.so"),
        providers=_pairs(provider, "--provider", "QNNExecutionProvider"),
        relaxed=relaxed,
        wall_clock=wall_clock,
        ep_fail=ep_fail,
        allow_code=allow_code,
        traced=trace is not None,
    )
    if explore:
        chosen = [kind.strip() for kind in kinds.split(",") if kind.strip()]
        timeout_s = None if timeout is None else seconds("--timeout", timeout, "30 s")
        with progress("Exploring") as tell:
            found = launching.explore(
                bench, command, kinds=chosen, timeout_s=timeout_s, progress=tell
            )
        _write(report, found.to_json())
        if as_json:
            print_json(found.to_json())
        else:
            print_exploration(found, bench)
        raise typer.Exit(0 if found.passed else 1)

    summary = launching.run_attached(bench, command)
    _write(report, summary.to_json())
    if trace:
        summary.trace.write(trace)
    with redirect_stdout(sys.stderr):
        print_summary(summary)
    raise typer.Exit(summary.status or int(bool(summary.complaints)))


def _pairs(given: list[str] | None, flag: str, example: str) -> dict[str, str]:
    from hal import BadInput

    pairs: dict[str, str] = {}
    for text in given or ():
        name, _, device = (part.strip() for part in text.rpartition("="))
        if not name or not device:
            hint = f"write `{flag} {example}=npu`"
            raise BadInput(f"`{text}` should name a device after `=`", where=flag, hint=hint)
        if pairs.setdefault(name, device) != device:
            raise BadInput(f"`{name}` is given two devices", where=flag)
    return pairs


def _write(path: Path | None, document: dict[str, Any]) -> None:
    from hal.io.files import write_file

    if path:
        write_file(path, json.dumps(document, indent=2) + "\n")
