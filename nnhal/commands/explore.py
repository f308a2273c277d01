"""`nnhal explore`."""

from typing import Annotated

import typer

from nnhal.commands.simulate import ScenarioArgument, SeedOption, SetOption, parse_settings
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, progress

app = typer.Typer()

KindsOption = Annotated[
    str, typer.Option(metavar="A,B,...", help="Only these kinds of fault, as `crash,offline`.")
]
DevicesOption = Annotated[str, typer.Option(metavar="A,B,...", help="Only on these devices.")]
PairsOption = Annotated[
    int | None, typer.Option(help="The most pairs to try: by default 500, or fewer of a big run.")
]


@app.command()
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
    from nnhal.study_tables import print_exploration

    with progress("exploring") as report:
        exploration = sim.explore(
            scenario,
            seed=seed,
            overrides=parse_settings(settings),
            kinds=_names(kinds),
            devices=_names(devices),
            pairs=pairs,
            allow_code=allow_code,
            progress=report,
        )
    if as_json:
        print_json(exploration.to_json())
    else:
        print_exploration(exploration, every=every)
    raise typer.Exit(0 if exploration.passed else 1)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
