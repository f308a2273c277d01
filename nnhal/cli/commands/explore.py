"""`nnhal explore`."""

from typing import Annotated

import typer

from nnhal.cli.flags.scenario import ScenarioArgument, SeedOption, SetOption, parse_overrides
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, progress

KindsOption = Annotated[
    str,
    typer.Option(
        metavar="A,B,...",
        help="The kinds of fault, as `crash,offline`: by default all but wrong_output.",
    ),
]
DevicesOption = Annotated[str, typer.Option(metavar="A,B,...", help="Only on these devices.")]
PairsOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="The most pairs to try: by default 100, or fewer if the scenario is large.",
    ),
]


def explore(
    scenario: ScenarioArgument,
    kinds: KindsOption = "",
    devices: DevicesOption = "",
    pairs: PairsOption = None,
    seed: SeedOption = None,
    settings: SetOption = None,
    every: Annotated[bool, typer.Option("--all", help="List every finding.")] = False,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Try each fault at each step, singly and in pairs. Exits with 1 if any does harm."""
    import sim
    from nnhal.cli.views.studies import print_exploration

    with progress("exploring") as report:
        exploration = sim.explore(
            scenario,
            overrides=parse_overrides(settings, seed),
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
