"""`nnhal predict`."""

from contextlib import closing
from typing import Annotated, Any

import typer

from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import MODELS_OPTION, model_choice
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_table


@flag_group("choice", model_choice)
def predict(
    models: Annotated[list[str], MODELS_OPTION],
    device: Annotated[
        str, typer.Option(metavar="DRIVER", help="A shipped device, a device file or a driver.")
    ],
    choice: dict[str, Any],
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Estimate each model's latency, wholly on one device."""
    from drivers.loading import load_driver
    from sim import calibration

    with closing(load_driver(device, allow_code=allow_code)) as driver:
        latencies_ms = calibration.predict(models, driver, **choice)
    if as_json:
        print_json({"format": 1, "device": driver.name, "latency_ms": latencies_ms})
    else:
        rows = [(name, f"{latency_ms:.3f}") for name, latency_ms in latencies_ms.items()]
        print_table(["model", "latency (ms)"], rows, numeric=["latency (ms)"])
