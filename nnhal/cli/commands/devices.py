"""`nnhal devices`."""

from typing import Any

from nnhal.cli.flags.placement import PlatformFlag
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_table


def devices(
    platform: PlatformFlag = "phone", allow_code: AllowCodeFlag = False, as_json: JsonFlag = False
) -> None:
    """List a platform's devices."""
    from drivers.loading import load_platform
    from hal import FeatureLevel
    from hal.runtime.runtime import devices_of

    with load_platform(platform, allow_code=allow_code) as runtime:
        rows: list[dict[str, Any]] = [
            {
                "name": name,
                "type": device.type.name,
                "status": device.status.name,
                "feature_level": int(device.driver.feature_level),
                "runtime": device.driver.runtime,
                "layout": device.driver.layout.name,
                "version": device.driver.version,
                "chip": runtime.devices[name].device.latency.chip or None,
            }
            for name, device in devices_of(runtime).items()
        ]
    if as_json:
        print_json({"format": 1, "devices": rows})
        return
    # A device file gives the level's number, and the NDK its code.
    numbers = {level.value: number for number, level in enumerate(FeatureLevel, start=1)}
    for row in rows:
        code = row["feature_level"]
        row["feature_level"] = f"{numbers.get(code, '?')} ({code})"
    headers = [key.replace("_", " ") for key in rows[0]]
    print_table(headers, ([value or "-" for value in row.values()] for row in rows))
