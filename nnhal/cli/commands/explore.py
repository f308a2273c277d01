"""`nnhal explore`."""

from typing import Annotated, Any

import typer

from nnhal.cli.flags import scenario as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, progress

KindsOption = Annotated[
    str,
    typer.Option(
        metavar="A,B,...",
        help="Only these kinds of fault, as `crash,offline`.",
        show_default="all but wrong_output",
    ),
]
DevicesOption = Annotated[str, typer.Option(metavar="A,B,...", help="Only on these devices.")]
PairsOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="The most pairs to try.",
        show_default="100, or fewer if the scenario is large",
    ),
]


@flag_group("overrides", flags.scenario_overrides)
def explore(
    scenario: flags.ScenarioArgument,
    *,
    kinds: KindsOption = "",
    devices: DevicesOption = "",
    pairs: PairsOption = None,
    overrides: dict[str, Any],
    every: Annotated[
        bool, typer.Option("--verbose", "-v", "--all", help="Show every finding.")
    ] = False,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Try each fault at each step, singly and in pairs. Exits with 1 if any does harm."""
    import sim
    from nnhal.cli.views.studies import print_exploration

    with progress("Exploring") as report:
        exploration = sim.explore(
            scenario,
            overrides=overrides,
            kinds=kinds,
            devices=devices,
            pairs=pairs,
            allow_code=allow_code,
            progress=report,
        )
    if as_json:
        print_json(exploration.to_json())
    else:
        print_exploration(exploration, every=every)
    raise typer.Exit(0 if exploration.passed else 1)
