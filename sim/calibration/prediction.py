"""Each model's latency, wholly on one device."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Unpack

from drivers import SimulatedDriver
from drivers.sizing import ModelChoice
from hal import BadInput, Driver, HalWarning, Operation, Unsupported, Work
from hal.driver import taken_fusions
from hal.io.files import StrPath
from sim.calibration.networks import Network, Sources, find_networks
from sim.calibration.opening import open_driver

_MAX_WARNINGS = 5


def predict(
    models: Sources,
    device: StrPath | Driver,
    *,
    allow_code: bool = False,
    **choice: Unpack[ModelChoice],
) -> dict[str, float]:
    """Each model's latency in milliseconds, by name, if all of it ran as one step on `device`.

    `models` is a folder of models, a layer list, one model file or `zoo:NAME`, or a list of those.
    `device` and `allow_code` are as for `drivers.load_driver`.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.
    """
    with open_driver(device, allow_code=allow_code) as driver:
        return _predict(find_networks(models, **choice), driver)


def _predict(networks: Mapping[str, Network], driver: Driver) -> dict[str, float]:
    refusal_of = _refusals(driver)
    latencies_ms = {}
    declined: dict[str, str] = {}
    doubted: dict[str, str] = {}
    for name, network in networks.items():
        estimate = driver.estimate(network.work)
        if estimate is None:
            raise BadInput(
                f"the driver `{driver.name}` does not estimate its latency",
                hint="make a device file of it with `nnhal calibrate --time DRIVER`",
            )
        latencies_ms[name] = estimate.latency_ns / 1e6
        if refusal := refusal_of(network.work):
            declined[name] = f"{driver.name} would decline it ({refusal}); costed as if it did not"
        if estimate.warnings:
            doubted[name] = "; ".join(estimate.warnings)
    _warn(declined)
    _warn(doubted)
    return latencies_ms


def _refusals(driver: Driver) -> Callable[[Work], str | None]:
    """Asks about each operation once, as those of a layer list recur."""
    accepted: set[Operation] = set()

    def refusal_of(work: Work) -> str | None:
        if isinstance(driver, SimulatedDriver):
            fusions = driver.device.supports.fusions(work)
        else:
            fusions = taken_fusions(driver, work)
        fused = {part for fusion in fusions for part in fusion.parts}
        for op in (op for op in work.operations if op not in accepted and op not in fused):
            # `supports` sees no model, and so cannot tell whether float32 may be relaxed.
            if isinstance(driver, SimulatedDriver):
                reason = driver.device.supports.refusal(op, relaxed=work.relaxed)
            else:
                support = driver.supports(op)
                reason = support.reason if isinstance(support, Unsupported) else None
            if reason:
                return reason
            accepted.add(op)
        return None

    return refusal_of


def _warn(messages: dict[str, str]) -> None:
    lines = [f"{name}: {message}" for name, message in messages.items()]
    if len(lines) > _MAX_WARNINGS + 1:
        lines[_MAX_WARNINGS:] = [f"and likewise {len(lines) - _MAX_WARNINGS:,} more models"]
    for line in lines:
        warnings.warn(line, HalWarning, stacklevel=4)
