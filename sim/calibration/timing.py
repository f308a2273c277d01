"""Measuring a driver by running models on it."""

from __future__ import annotations

import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

from drivers.loading import load_driver
from drivers.zoo import zoo_model, zoo_names
from hal.driver import Driver, ExecuteOptions, Unsupported, Work
from hal.errors import HalError, HalWarning
from hal.files import StrPath
from hal.inputs import random_inputs
from hal.model import Model
from hal.plugins import describe_exception
from sim.calibration.measurements import Measurement
from sim.calibration.networks import find_networks
from sim.calibration.probes import probe_models

_MIN_RUNS = 3
_MAX_RUNS = 50
_BUDGET_NS = 200_000_000


def time_driver(
    driver: StrPath | Driver, models: StrPath | None = None, *, cpu_time: bool = False
) -> list[Measurement]:
    """Time the models that a driver accepts: by default, single operations and the zoo.

    Each gets the median of its runs' wall times. With `cpu_time`, which suits a driver that
    computes in this process on a busy machine, it gets the least CPU time.
    """
    device = load_driver(driver)
    measurements, declined = [], []
    for name, model in _models(models):
        stateless = replace(model, state=())
        refusals = [s for s in device.supported_operations(stateless) if isinstance(s, Unsupported)]
        if refusals:
            declined.append(f"`{name}` ({refusals[0].reason})")
            continue
        try:
            times_ns = _run_times_ns(device, stateless, cpu_time)
        except Exception as error:
            # A driver under development need not run everything to be worth measuring.
            cause = error if isinstance(error, HalError) else describe_exception(error)
            _warn(f"{device.name} failed on `{name}`, which is left out: {cause}")
            continue
        latency_ns = min(times_ns) if cpu_time else statistics.median(times_ns)
        measurements.append(Measurement(name, Work.of(model), max(latency_ns, 1)))
    if declined:
        _warn(f"{device.name} declined {len(declined)} of the models, such as {declined[0]}")
    return measurements


def _warn(message: str) -> None:
    warnings.warn(message, HalWarning, stacklevel=3)


def _models(source: StrPath | None) -> Iterator[tuple[str, Model]]:
    if source is None:
        yield from probe_models()
        yield from ((f"zoo:{name}", zoo_model(name)) for name in zoo_names())
    else:
        yield from ((name, network.model()) for name, network in find_networks(source).items())


def _run_times_ns(driver: Driver, model: Model, cpu_time: bool) -> list[int]:
    clock: Callable[[], int] = time.process_time_ns if cpu_time else time.perf_counter_ns
    inputs = random_inputs(model)
    simulated_ns: list[int] = []
    real_ns: list[int] = []
    options = ExecuteOptions(report_time=simulated_ns.append)
    prepared = driver.prepare(model)
    prepared.execute(inputs)
    while len(real_ns) < _MIN_RUNS or (
        len(real_ns) < _MAX_RUNS and sum(real_ns) < _BUDGET_NS and not simulated_ns
    ):
        start_ns = clock()
        prepared.execute_with(inputs, options)
        real_ns.append(clock() - start_ns)
    return simulated_ns or real_ns
