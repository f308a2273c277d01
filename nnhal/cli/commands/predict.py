"""`nnhal predict`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import MODELS_OPTION, model_choice
from nnhal.output import (
    AllowCodeFlag,
    JsonFlag,
    RelaxedFlag,
    print_json,
    print_notes,
    print_table,
    progress,
)

if TYPE_CHECKING:
    from hal import Driver


def _count(help: str) -> Any:
    return typer.Option(metavar="N", help=help)


def _generation(
    prompt: Annotated[int | None, _count("For decoders: the tokens of the prompt.")] = None,
    tokens: Annotated[int | None, _count("For decoders: the tokens of the answer.")] = None,
    context: Annotated[int | None, _count("The cache's size, if it is fixed.")] = None,
    chunk: Annotated[int | None, _count("The most of the prompt that one pass reads.")] = None,
) -> dict[str, Any]:
    from hal import BadInput

    counts = {"prompt": prompt, "tokens": tokens, "context": context, "chunk": chunk}
    given = {name: count for name, count in counts.items() if count is not None}
    if context is not None:
        # In a fixed context every token takes the same time.
        given.setdefault("tokens", 1)
    if given and (missing := [name for name in ("prompt", "tokens") if name not in given]):
        hint = "write it as in `--precision w4a16 --prompt 128 --tokens 64`"
        raise BadInput(f"--{missing[0]} is missing", hint=hint)
    return given


@flag_group("generation", _generation)
@flag_group("choice", model_choice)
def predict(
    models: Annotated[list[str], MODELS_OPTION],
    device: Annotated[
        str,
        typer.Option(metavar="DEVICE", help="A shipped device, a device file or file.py:Class."),
    ],
    choice: dict[str, Any],
    generation: dict[str, Any],
    relaxed: RelaxedFlag = False,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Estimate each model's latency, or a decoder's pace, wholly on one device."""
    from drivers.loading import load_driver

    with closing(load_driver(device, allow_code=allow_code)) as driver:
        if generation:
            _predict_generation(models, driver, choice, generation, as_json)
        else:
            _predict_latency(models, driver, choice, relaxed, as_json)


def _predict_latency(
    models: list[str], driver: Driver, choice: dict[str, Any], relaxed: bool, as_json: bool
) -> None:
    from sim.calibration.prediction import estimates_of

    with progress("Predicting"):
        estimates = estimates_of(models, driver, relaxed=relaxed, **choice)
    latencies_ms = {name: estimate.latency_ns / 1e6 for name, estimate in estimates.items()}
    intervals_ms = {
        name: estimate.interval_ns and [end_ns / 1e6 for end_ns in estimate.interval_ns]
        for name, estimate in estimates.items()
    }
    if as_json:
        _print_figures(driver, {"latency_ms": latencies_ms, "interval_ms": intervals_ms})
        return
    headers = ["latency (ms)", *["likely from (ms)", "to (ms)"] * any(intervals_ms.values())]
    rows = [
        (name, *(f"{time_ms:.3f}" for time_ms in (latency_ms, *(intervals_ms[name] or ()))))
        for name, latency_ms in latencies_ms.items()
    ]
    _print_rows(driver, headers, rows)


def _chip(driver: Driver) -> str | None:
    from drivers import SimulatedDriver

    return driver.device.latency.chip or None if isinstance(driver, SimulatedDriver) else None


def _print_figures(driver: Driver, figures: dict[str, Any]) -> None:
    print_json({"format": 1, "device": driver.name, "chip": _chip(driver), **figures})


def _print_rows(driver: Driver, headers: list[str], rows: Sequence[Sequence[str]]) -> None:
    from drivers.simulated.chips import chip_lines

    print_table(["model", *headers], rows, numeric=headers)
    if chip := _chip(driver):
        print_notes(chip_lines({driver.name: chip}))


def _predict_generation(
    models: list[str], driver: Driver, choice: dict[str, Any], counts: dict[str, Any], as_json: bool
) -> None:
    from hal import BadInput
    from sim.calibration import predict_generation

    if any(value for key, value in choice.items() if key != "precision"):
        raise BadInput("--signature, --dim and --shape do not go with --prompt")
    with progress("Predicting"):
        times = predict_generation(models, driver, precision=choice["precision"], **counts)
    if as_json:
        fields = ("first_token_ms", "tokens_per_s", "latency_ms")
        figures = {key: {name: getattr(t, key) for name, t in times.items()} for key in fields}
        _print_figures(driver, figures)
        return
    headers = ["first token (ms)", "tokens/s", "whole answer (ms)"]
    rows = [
        (name, f"{t.first_token_ms:,.1f}", f"{t.tokens_per_s:,.2f}", f"{t.latency_ms:,.0f}")
        for name, t in times.items()
    ]
    _print_rows(driver, headers, rows)
