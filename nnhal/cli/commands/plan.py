"""`nnhal plan`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnhal.cli.flags import placement as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import model_choice
from nnhal.output import AllowCodeFlag, HtmlFlag, JsonFlag, print_json, print_notes

if TYPE_CHECKING:
    from drivers import SimulatedRuntime
    from hal import Plan

_POWER, _COMPILING = "power.active", "latency.compile"
_IN_A_PLAN = ("latency", "datasheet", _POWER)


@flag_group("options", flags.placement_options)
@flag_group("choice", model_choice)
def plan(
    model: flags.ModelArgument,
    *,
    input_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--input",
            "--inputs",
            metavar="PATH",
            help="Take unknown sizes from a .npy file for each input, or one .npz. Repeatable.",
        ),
    ] = None,
    choice: dict[str, Any],
    platform: flags.PlatformFlag = "phone",
    options: dict[str, Any],
    html: HtmlFlag = None,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show where each operation of a model would run, and why."""
    from drivers.loading import load_platform
    from drivers.models import load_model
    from drivers.simulated.chips import chip_lines, chips_in, platform_hints
    from drivers.sizing import settled, warn_of_open_sizes
    from hal.formats.tensor_files import read_inputs
    from nnhal.cli.views.steps import placement_hints, print_explanation

    if html:
        _refuse_to_overwrite(html, model, platform, *(input_files or ()))
    # The platform comes first, because its drivers may declare operations that the model uses.
    with _overheard() as warned, load_platform(platform, allow_code=allow_code) as runtime:
        loaded = load_model(model, allow_unknown=True, **choice)
        shapes = [x.shape for x in read_inputs(input_files, loaded)] if input_files else None
        sized = settled(loaded, shapes, "--input")
        warn_of_open_sizes(sized)
        explanation = runtime.explain(sized, **options)
        chips = chips_in(runtime, (step.device for step in explanation.plan.steps))
        assumed = _assumed(platform, runtime, explanation.plan)
        doubts = _doubts(assumed)
        hints = [*placement_hints(explanation), *platform_hints(runtime, explanation.plan)]
        if html:
            from sim.report.plan import write_plan

            settings = _settings(platform, options, choice)
            write_plan(explanation, runtime.devices, [*warned, *hints, *doubts], html, settings)
    if as_json:
        print_json(explanation.to_json() | {"chips": chips, "assumed": assumed, "hints": hints})
    else:
        print_explanation(explanation)
        print_notes([*chip_lines(chips), *doubts, *hints])


def _assumed(platform: str, runtime: SimulatedRuntime, plan: Plan) -> dict[str, list[str]]:
    """For each device of the plan, the key paths of its costs and power that were not measured."""
    from drivers.loading import platform_document
    from sim.results.assumptions import assumed_values

    document = platform_document(platform)

    def paths_of(name: str) -> list[str]:
        paths = assumed_values(runtime.devices[name].device, document.nearest(("devices", name)))
        return [p for p in paths if p.startswith(_IN_A_PLAN) and not p.startswith(_COMPILING)]

    return {name: paths_of(name) for name in dict.fromkeys(step.device for step in plan.steps)}


def _doubts(assumed: dict[str, list[str]]) -> list[str]:
    """Only of the power, as an assumed cost is mostly that of a layer which the model lacks."""
    names = ", ".join(name for name, paths in assumed.items() if _POWER in paths)
    return [f"The energy rests on an assumed power of {names}."] if names else []


def _settings(platform: str, options: dict[str, Any], choice: dict[str, Any]) -> list[str]:
    """The flags that led to the plan, beyond those that the page's heading shows."""
    words = [("platform", platform)]
    words += [(name, options[name]) for name in ("devices", "fallback", "custom")]
    if options["preference"] != flags.DEFAULT_PREFERENCE:
        words.append(("preference", options["preference"]))
    words += [(name, choice[name]) for name in ("signature", "precision")]
    words += [("dim", f"{name}={size}") for name, size in choice["dims"].items()]
    words += [("shape", f"{name}={'x'.join(map(str, s))}") for name, s in choice["shapes"].items()]
    return [f"--{name} {value}" for name, value in words if value]


def _refuse_to_overwrite(output: Path, *sources: str | Path) -> None:
    from hal import BadInput

    if output.resolve() in {Path(source).resolve() for source in sources}:
        hint = "`--html` writes a file: give it another name"
        raise BadInput("the plan reads this file, which would be lost", where=output, hint=hint)


@contextmanager
def _overheard() -> Iterator[list[str]]:
    """The warnings that are shown meanwhile."""
    heard: list[str] = []
    show = warnings.showwarning

    def overhear(message: Warning | str, *details: Any, **more: Any) -> None:
        heard.append(str(message))
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.showwarning = overhear
        yield heard
