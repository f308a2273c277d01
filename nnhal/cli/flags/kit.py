"""The flags that `conform`, `compare` and `fuzz` share."""

from __future__ import annotations

import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnhal.cli.flags.times import seconds
from nnhal.output import plain, progress, writable

if TYPE_CHECKING:
    from drivers.kit import CheckResult, Outcome
    from drivers.kit.arguments import Progress
    from drivers.kit.reports import Rerun
    from hal import Arithmetic, Driver


_BETWEEN_LINES_S = 30

DEFAULT_TIMEOUT = "10 s"
DEFAULT_COMPARE_TIMEOUT = "60 s"


def case_file(path: Path | None) -> Path | None:
    """The callback of a flag that names a case file to write."""
    if path is not None:
        from drivers.kit.cases import check_destination
        from hal import BadInput

        try:
            check_destination(path)
        except BadInput as error:
            # The name may be a default, which the user has never seen.
            error.hint = "a case that fails is saved there; `--save FILE` names another place"
            raise
    return path


DriverArgument = Annotated[
    str,
    typer.Argument(
        metavar="DRIVER",
        help="A device or its file, litert[:LIBRARY], onnxruntime[:PROVIDER] or file.py:Class.",
    ),
]
SeedFlag = Annotated[int, typer.Option(metavar="N", min=0, help="The seed of the generated data.")]
TypeFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--type",
        metavar="TYPE",
        help="Only this type, such as float32, relaxed or int8. Repeatable.",
    ),
]
ExactFlag = Annotated[
    str | None,
    typer.Option(
        metavar="MODE",
        help="Demand the bits of nnapi, litert-reference, litert-optimized or xnnpack.",
    ),
]
SaveFlag = Annotated[
    Path,
    typer.Option(metavar="FILE", help="Where to write the case that fails.", callback=case_file),
]
StrictFlag = Annotated[
    bool, typer.Option("--strict", help="Fail also if anything is inconclusive.")
]
InProcessFlag = Annotated[
    bool,
    typer.Option("--in-process", help="Use no child process, for a debugger."),
]
TimeoutFlag = Annotated[
    str,
    typer.Option(
        metavar="TIME",
        help="After this long on one case, the driver has hung.",
    ),
]

_PATTERN = "an operation, a check's name or a glob. Repeatable"
CasesFlag = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH", help="Take only this case file, or this folder of them. Repeatable."
    ),
]
OnlyFlag = Annotated[list[str] | None, typer.Option(metavar="PATTERN", help=f"Only {_PATTERN}.")]
SkipFlag = Annotated[
    list[str] | None, typer.Option(metavar="PATTERN", help=f"Leave out {_PATTERN}.")
]
ThoroughFlag = Annotated[bool, typer.Option("--thorough", help="Search several times as long.")]
InputsFlag = Annotated[
    Path | None,
    typer.Option(
        "--inputs",
        "--input",
        metavar="PATH",
        help="A .npy, .npz, image or WAV file, or a folder of them.",
        show_default="random",
    ),
]
SamplesFlag = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="How many random inputs to use.", show_default="1"),
]
ScalingFlag = Annotated[
    str | None,
    typer.Option(metavar="LOW..HIGH", help="What pixels or samples become; or `imagenet`."),
]
KnownFailuresFlag = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A YAML file of the checks that are known to fail."),
]


@dataclass(frozen=True)
class ReportFlags:
    """What to make of the verdicts of `conform` or `cases judge`."""

    matrix: bool
    verbose: bool
    junit: Path | None
    save: Path | None


def report_flags(
    matrix: Annotated[bool, typer.Option("--matrix", help="Show operations by type.")] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every failure and every refusal.")
    ] = False,
    junit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write JUnit XML to this file.", callback=writable),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write the failed cases to this file.", callback=case_file
        ),
    ] = None,
) -> ReportFlags:
    return ReportFlags(matrix, verbose, junit, save)


@dataclass(frozen=True)
class DriverFlags:
    """Which driver to test, and how to run it."""

    spec: str
    in_process: bool
    timeout: str
    allow_code: bool

    def open(self) -> AbstractContextManager[Driver]:
        """Do this before anything else is read, as the driver's module may declare operations."""
        from drivers.kit.subjects import driver_under_test

        return driver_under_test(
            self.spec,
            in_process=self.in_process,
            timeout_s=seconds("--timeout", self.timeout, DEFAULT_TIMEOUT),
            is_timeout_given=self._is_timeout_given,
            allow_code=self.allow_code,
        )

    @contextmanager
    def running(self, doing: str, *, as_json: bool) -> Iterator[tuple[Driver, Progress | None]]:
        """The open driver, and the function that moves a progress bar, if there is one."""
        with ExitStack() as stack:
            if as_json:
                # What a driver prints in this process would spoil the document.
                stack.enter_context(redirect_stdout(sys.stderr))
            driver = stack.enter_context(self.open())
            if self.in_process:
                # A bar would draw over a debugger's prompt.
                yield driver, None
            elif sys.stderr.isatty():
                yield driver, stack.enter_context(progress(f"{doing} {driver.name}"))
            else:
                yield driver, _progress_lines(f"{doing} {driver.name}")

    def rerun(self, seed: int, exact: Arithmetic | None, *, thorough: bool = False) -> Rerun:
        """Gives, for a check of a run with these settings, the command that runs it alone."""

        def command(result: CheckResult) -> str:
            line = self._conform(cases=result.file, only=result.name, seed=seed, exact=exact)
            return f"{line} --thorough" if thorough else line

        return command

    def save_failure(self, outcome: Outcome | None, path: Path) -> dict[str, str | None]:
        """Write a failure's case, and give the file and the command that replays it."""
        from drivers.kit import write_cases

        if not (outcome and outcome.case):
            return {"case_file": None, "rerun": None}
        write_cases([outcome.case], path)
        return {"case_file": str(path), "rerun": self._conform(cases=path)}

    @property
    def _is_timeout_given(self) -> bool:
        return self.timeout not in (DEFAULT_TIMEOUT, DEFAULT_COMPARE_TIMEOUT)

    def _conform(self, **flags: object) -> str:
        """A `conform` command, ready for a shell, with those of `flags` that are set."""
        words = ["nnhal", "conform", self.spec]
        for name, value in flags.items():
            if value:
                words += [f"--{name}", str(value)]
        if self._is_timeout_given:
            words += ["--timeout", self.timeout]
        if self.allow_code:
            words.append("--allow-code")
        return shlex.join(words)


def exact_mode(name: str | None) -> Arithmetic | None:
    from drivers.kit.arguments import arithmetic_mode
    from hal.io.files import errors_inside

    with errors_inside("--exact"):
        return arithmetic_mode(name)


def _progress_lines(description: str) -> Progress:
    """For a log, where a bar cannot move. A short run prints nothing."""
    due_s = time.monotonic() + _BETWEEN_LINES_S

    def advance(done: float, total: float) -> None:
        nonlocal due_s
        if time.monotonic() >= due_s:
            typer.echo(f"{plain(description)}: {done:,} of {total:,} done", err=True)
            due_s = time.monotonic() + _BETWEEN_LINES_S

    return advance
