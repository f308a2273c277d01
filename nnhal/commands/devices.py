"""`nnhal devices`."""

import typer

from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_table
from nnhal.placement_flags import PlatformFlag

app = typer.Typer()


@app.command()
def devices(
    platform: PlatformFlag = "phone", allow_code: AllowCodeFlag = False, as_json: JsonFlag = False
) -> None:
    """List a platform's devices."""
    from drivers.loading import load_platform
    from hal.runtime.runtime import devices_of

    with load_platform(platform, allow_code=allow_code) as runtime:
        rows = [
            {
                "name": name,
                "type": device.type.name,
                "status": device.status.name,
                "feature_level": int(device.driver.feature_level),
                "runtime": device.driver.runtime,
                "layout": device.driver.layout.name,
                "version": device.driver.version,
            }
            for name, device in devices_of(runtime).items()
        ]
    if as_json:
        print_json({"format": 1, "devices": rows})
    else:
        headers = [key.replace("_", " ") for key in rows[0]]
        print_table(headers, ([value or "-" for value in row.values()] for row in rows))
