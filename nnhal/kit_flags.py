"""The flags that `conform`, `compare` and `fuzz` share."""

from __future__ import annotations

import shlex
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from drivers.kit.outcomes import Outcome
    from drivers.kit.reports import Rerun
    from hal import Arithmetic, Driver

_DRIVER = "Running the driver"

DEFAULT_TIMEOUT = "10 s"

DriverArgument = Annotated[
    str,
    typer.Argument(
        metavar="DRIVER",
        help="A shipped device, a device file, an entry point, module:Class or file.py:Class.",
    ),
]
SeedFlag = Annotated[int, typer.Option(min=0, help="The seed of the generated data.")]
TypeFlag = Annotated[
    list[str] | None,
    typer.Option("--type", help="Only this type: float32, relaxed, quant8_asymm_signed..."),
]
ExactFlag = Annotated[
    str | None,
    typer.Option(
        metavar="MODE",
        help="Demand the bits of nnapi, litert-reference, litert-optimized or xnnpack.",
    ),
]
SaveFlag = Annotated[Path, typer.Option(help="Where to write the case that fails.")]
InProcessFlag = Annotated[
    bool,
    typer.Option(
        "--in-process", help="Use no child process, for a debugger.", rich_help_panel=_DRIVER
    ),
]
TimeoutFlag = Annotated[
    str,
    typer.Option(help="After this long on one case, it has hung.", rich_help_panel=_DRIVER),
]


def open_driver(
    spec: str, in_process: bool, timeout: str, allow_code: bool
) -> AbstractContextManager[Driver]:
    from drivers.config.units import DURATION
    from drivers.kit.subjects import driver_under_test
    from hal.errors import BadInput
    from hal.files import errors_inside

    with errors_inside("--timeout"):
        timeout_s = DURATION.parse(timeout) / 1e9
        if not timeout_s:
            raise BadInput("must be more than zero")
    return driver_under_test(
        spec, in_process=in_process, timeout_s=timeout_s, allow_code=allow_code
    )


def arithmetic_mode(name: str | None) -> Arithmetic | None:
    from hal.enums import Arithmetic
    from hal.files import errors_inside
    from hal.names import parse_enum

    with errors_inside("--exact"):
        return None if name is None else parse_enum(Arithmetic, name)


def conform_command(driver: str, **flags: object) -> str:
    """A `conform` command, ready for a shell, with those of `flags` that are set."""
    words = ["nnhal", "conform", driver]
    for name, value in flags.items():
        if value:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)


def rerun_of(
    driver: str, seed: int, mode: Arithmetic | None, timeout: str, allow_code: bool
) -> Rerun:
    """Gives, for a check of a run with these settings, the command that runs it alone."""
    return lambda check: conform_command(
        driver,
        cases=check.file,
        only=check.name,
        seed=seed,
        exact=mode,
        timeout=timeout != DEFAULT_TIMEOUT and timeout,
        allow_code=allow_code,
    )


def save_failure(
    outcome: Outcome | None, path: Path, driver: str, allow_code: bool
) -> dict[str, str | None]:
    """Write a failure's case, and give the file and the command that replays it."""
    from drivers.kit.case_files import write_cases

    if not (outcome and outcome.case):
        return {"case_file": None, "rerun": None}
    write_cases([outcome.case], path)
    rerun = conform_command(driver, cases=path, allow_code=allow_code)
    return {"case_file": str(path), "rerun": rerun}
