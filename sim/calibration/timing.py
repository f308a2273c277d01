"""Measuring a driver by running models on it."""

from __future__ import annotations

import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Unpack

from drivers import load_model
from drivers.sizing import ModelChoice
from drivers.zoo import names_without_attention
from hal import (
    Driver,
    ExecuteOptions,
    HalError,
    HalWarning,
    Model,
    PrepareOptions,
    Unsupported,
    Work,
    random_inputs,
)
from hal.io.files import StrPath
from hal.plugins import describe_exception
from sim.calibration.measurements import Measurement
from sim.calibration.networks import Sources, find_networks, refuse_choice
from sim.calibration.opening import open_driver
from sim.calibration.probes import probe_loaders
from sim.simulation import Progress

_MIN_RUNS = 3
_MAX_RUNS = 50
_BUDGET_NS = 200_000_000

_Loader = Callable[[], Model]


def time_driver(
    driver: StrPath | Driver,
    *,
    models: Sources | None = None,
    cpu_time: bool = False,
    allow_code: bool = False,
    progress: Progress | None = None,
    **choice: Unpack[ModelChoice],
) -> list[Measurement]:
    """Measure a driver by running those of `models` that it accepts.

    By default they are generated models of one kind of operation, and the zoo's without attention.
    Each gets the median of its runs' wall times. With `cpu_time`, which suits a driver that
    computes in this process on a busy machine, it gets the least CPU time. `progress` is told how
    many are done, of how many.

    `choice` is `signature`, `dims` and `shapes`, for those of the models that have the names.
    """
    with open_driver(driver, allow_code=allow_code) as device:
        return _measure(device, _loaders(models, choice), cpu_time, progress)


def _measure(
    device: Driver, loaders: dict[str, _Loader], cpu_time: bool, progress: Progress | None
) -> list[Measurement]:
    measurements, declined = [], []
    for done, (name, load) in enumerate(loaders.items()):
        if progress:
            progress(done, len(loaders))
        model = load()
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
    warnings.warn(message, HalWarning, stacklevel=4)


def _loaders(source: Sources | None, choice: ModelChoice) -> dict[str, _Loader]:
    """By name. Models are loaded one at a time, as together they could fill the memory."""
    if source is not None:
        return {name: network.model for name, network in find_networks(source, **choice).items()}
    zoo = [f"zoo:{name}" for name in names_without_attention()]
    refuse_choice(choice, "the generated models")
    return probe_loaders() | {name: partial(load_model, name) for name in zoo}


def _run_times_ns(driver: Driver, model: Model, cpu_time: bool) -> list[int]:
    """The times of some runs after a first. A driver in virtual time reports its own."""
    clock: Callable[[], int] = time.process_time_ns if cpu_time else time.perf_counter_ns
    inputs = random_inputs(model)
    simulated_ns: list[int] = []
    real_ns: list[int] = []
    options = ExecuteOptions(report_time=simulated_ns.append)
    prepared = driver.prepare_with(model, PrepareOptions())
    prepared.execute(inputs)
    while len(real_ns) < _MAX_RUNS:
        if len(real_ns) >= _MIN_RUNS and (simulated_ns or sum(real_ns) >= _BUDGET_NS):
            break
        start_ns = clock()
        prepared.execute_with(inputs, options)
        real_ns.append(clock() - start_ns)
    return simulated_ns or real_ns
