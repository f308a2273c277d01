"""Each model's latency, wholly on one device."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Unpack
from weakref import WeakSet

from drivers import SimulatedDriver
from drivers.sizing import ModelChoice
from hal import BadInput, Driver, Estimate, HalWarning, Operation, Unsupported, Work
from hal.driver import taken_fusions
from hal.io.files import StrPath
from sim.calibration.networks import Sources, find_networks, work_of
from sim.calibration.opening import open_driver

_MAX_WARNINGS = 5


def predict(
    models: Sources,
    device: StrPath | Driver,
    *,
    relaxed: bool = False,
    allow_code: bool = False,
    **choice: Unpack[ModelChoice],
) -> dict[str, float]:
    """Each model's latency in milliseconds, by name, if all of it ran as one step on `device`.

    `models` is a folder of models, a layer list, one model file or `zoo:NAME`, or a list of those.
    `device` and `allow_code` are as for `drivers.load_driver`. With `relaxed`, the device may
    compute float32 models in float16.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.
    """
    with open_driver(device, allow_code=allow_code) as driver:
        estimates = estimates_of(models, driver, relaxed=relaxed, **choice)
    return {name: estimate.latency_ns / 1e6 for name, estimate in estimates.items()}


def estimates_of(
    models: Sources, driver: Driver, *, relaxed: bool, **choice: Unpack[ModelChoice]
) -> dict[str, Estimate]:
    estimator = Estimator(driver)
    estimates = {
        name: estimator.estimate(name, work_of(network, relaxed=relaxed))
        for name, network in find_networks(models, **choice).items()
    }
    estimator.warn()
    return estimates


class Estimator:
    """Asks a driver for its estimates, and keeps a model's first reason of each kind for doubt."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._refusal_of = _refusals(driver)
        self._declined: dict[str, str] = {}
        self._doubted: dict[str, str] = {}

    def latency_ms(self, name: str, work: Work) -> float:
        return self.estimate(name, work).latency_ns / 1e6

    def estimate(self, name: str, work: Work) -> Estimate:
        driver = self._driver
        estimate = driver.estimate(work)
        if estimate is None:
            raise BadInput(
                f"the driver `{driver.name}` does not estimate its latency",
                hint="make a device file of it with `nnhal calibrate --time DRIVER`",
            )
        if name not in self._declined and (refusal := self._refusal_of(work)):
            message = f"{driver.name} would decline it ({refusal}); costed as if it did not"
            self._declined[name] = message
        if estimate.warnings:
            self._doubted.setdefault(name, "; ".join(estimate.warnings))
        return estimate

    def warn(self) -> None:
        _warn(self._declined)
        _warn(self._doubted)


def _refusals(driver: Driver) -> Callable[[Work], str | None]:
    """Asks about each operation once, as those of a layer list recur."""
    accepted: WeakSet[Operation] = WeakSet()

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
