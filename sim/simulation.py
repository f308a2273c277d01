"""Running a scenario in virtual time."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any

from drivers.simulated.spec import Source
from hal import HalWarning
from hal.enums import CPU
from hal.io.units import DURATION
from sim.engine import GeneratingFlow, Run, verify
from sim.metrics import LATENCY_STATISTICS
from sim.results import SimulationResult, Summaries, mlperf, summary
from sim.scenario import Scenario, Study, load_study
from sim.wording import merged_by_stream

Progress = Callable[[float, float], None]
"""Told how much is done, and of how much."""

_OF_MISSES = ("deadline_misses", "miss_rate")
_OF_LOSSES = {"failed", "dropped", "completed", "availability", "throughput", *_OF_MISSES}
_OF_ANSWERS = (
    *LATENCY_STATISTICS,
    "end_to_end",
    "first_token",
    "longest_gap",
    "tokens_per_s",
    "lost_caches",
)


def simulate(
    scenario: Source,
    *,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    trace: bool = False,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> SimulationResult:
    """Run a shipped scenario, a scenario file, or a mapping with the same keys.

    In a mapping, a `model` can be a `hal.Model`, and a `scheduler` or `placement` an object.
    `overrides` replace values by key path: `{"streams.camera.fallback": "cpu"}`. With `trace`,
    the result has every span of work. `allow_code` lets a file name Python code. `progress` is
    called with the replications done and their number. Bad input raises `hal.BadInput`.
    """
    study = load_study(scenario, overrides, seed=seed, allow_code=allow_code)
    result = run_study(study, trace=trace, progress=progress)
    for message in result.warnings:
        warnings.warn(message, HalWarning, stacklevel=2)
    return result


def run_study(
    study: Study, *, seed: int | None = None, trace: bool = False, progress: Progress | None = None
) -> SimulationResult:
    """Run every replication of a study. Its warnings are only in the result."""
    first_seed = study.scenario.seed if seed is None else seed
    count = study.scenario.replications

    def replicate(number: int) -> tuple[Run, Summaries]:
        def report(share: float) -> None:
            if progress:
                progress(number + share, count)

        return _replicate(study, first_seed + number, trace and number == 0, report)

    run, first = replicate(0)
    replications = [first, *(replicate(number)[1] for number in range(1, count))]
    stations = run.stations
    return SimulationResult(
        study,
        first_seed,
        replications,
        requests={name: run.requests(name) for name in run.flows},
        samples=run.samples,
        faults={
            name: [
                window._replace(end_ns=min(window.end_ns, run.end_ns))
                for window in station.hardware.timeline.windows()
            ]
            for name, station in stations.items()
        },
        spans={name: station.usage.spans or [] for name, station in stations.items()}
        if trace
        else None,
        end_ns=run.end_ns,
        warnings=merged_by_stream(_warnings(run, replications)),
    )


def _replicate(
    study: Study, seed: int, traced: bool, on_progress: Callable[[float], None]
) -> tuple[Run, Summaries]:
    scenario, server = study.scenario, study.scenario.server_stream
    rate_hz = 1 if server is None else mlperf.highest_rate_hz(study, seed, server)
    with closing(Run(study, seed, traced=traced, server_rate_hz=rate_hz)) as run:
        run.run(on_progress)
        streams = {name: _stream_figures(run, name) for name in scenario.streams}
    devices = {
        name: summary.of_device(station, run.samples[name], scenario.warm_up)
        for name, station in run.stations.items()
    }
    return run, {"streams": streams, "devices": devices}


def _stream_figures(run: Run, name: str) -> dict[str, Any]:
    scenario, flow, requests = run.study.scenario, run.flows[name], run.requests(name)
    counted = requests.since(scenario.warm_up)
    replay = run.study.replays.get(name)
    steps = flow.host.plan.steps if flow.host.plan else ()
    generation = {}
    if isinstance(flow, GeneratingFlow):
        generation = summary.of_generation(counted, flow.operations_run, scenario)
    return {
        **summary.of_stream(requests, flow.stream, scenario, run.end_ns),
        **generation,
        "waiting_ms": {
            d: ns / 1e6 / len(counted) for d, ns in flow.waited_ns.items() if len(counted)
        },
        **verify(run, name, counted),
        "mlperf": mlperf.score(counted, flow.stream, run.server_rate_hz),
        **({"replay": replay.reading._asdict()} if replay else {}),
        "plan": [{"device": step.device, "operations": list(step.operations)} for step in steps],
    }


def _modelled_devices(run: Run) -> set[str]:
    """Those that ran a step whose time no `takes` gave."""
    return {
        step.device
        for name, flow in run.flows.items()
        for step in flow.host.tasks
        if step.device not in run.study.scenario.known_times_ns(name)
    }


def _warnings(run: Run, replications: list[Summaries]) -> Iterator[str]:
    yield from run.study.warnings
    yield from run.warnings
    is_memory_scarce = run.study.scenario.memory_bandwidth and any(
        flow.stream.generate or any(flow.log.optional["bandwidth_ns"])
        for flow in run.flows.values()
    )
    for name, flow in run.flows.items():
        if not flow.arrived:
            yield f"stream {name}: no request arrived"
        is_stranded = not flow.stream.model and CPU not in run.study.scenario.known_times_ns(name)
        if (
            is_stranded
            and flow.stream.fallback != "none"
            and replications[0]["streams"][name]["failed"]
        ):
            yield f"stream {name}: cannot fall back to the CPU, as `takes` has no time for it"
        if not flow.stream.model and is_memory_scarce:
            yield f"stream {name}: takes none of the `memory_bandwidth`, as it has no `model`"
        for doubt in mlperf.doubts(flow.stream, [each["streams"][name] for each in replications]):
            yield f"stream {name}: {doubt}"
    scenario = run.study.scenario
    for name, replay in run.study.replays.items():
        yield from (f"stream {name}: {doubt}" for doubt in replay.doubts)
        if replay.rebased:
            yield (
                f"stream {name}: no replayed time is within the run, so they are counted from "
                f"the earliest; they span {DURATION.format(int(replay.times_ns[-1]), 4)}"
            )
        start_ns = scenario.streams[name].arrival.start
        if unused := int((replay.times_ns + start_ns >= scenario.duration).sum()):
            yield f"stream {name}: {unused:,} of the replayed times are after the duration"
    yield from _weak_expectations(scenario, replications)
    modelled = _modelled_devices(run)
    for name, station in run.stations.items():
        has_costs = {"latency", "datasheet"} & station.driver.device.model_fields_set
        if station.usage.steps and not has_costs and name in modelled:
            yield f"device {name} has no `latency`, so its work takes no time"
        if held := station.hardware.timeline.held_down:
            yield f"device {name} is {held} throughout, as its `compute.driver` says that it is"
        yield from station.hardware.timeline.complaints(run.end_ns - 1)


def _weak_expectations(scenario: Scenario, replications: list[Summaries]) -> Iterator[str]:
    """Those that could be met however badly the stream did."""
    by_stream = defaultdict(list)
    for wanted in scenario.expectations():
        if wanted.name in scenario.streams:
            by_stream[wanted.name].append(wanted.metric_name)
    for name, bounded in by_stream.items():
        for metric in bounded:
            if metric in _OF_MISSES and scenario.streams[name].deadline is None:
                yield f"stream {name} has no `deadline`, so its {metric} is always 0"
        figures = [each["streams"][name] for each in replications]
        lost = sum(each["failed"] + each["dropped"] for each in figures)
        times = [metric for metric in bounded if metric.startswith(_OF_ANSWERS)]
        if lost and times and _OF_LOSSES.isdisjoint(bounded):
            yield (
                f"stream {name}: {lost:,} of its requests failed or were dropped, which does not "
                f"count against {' or '.join(dict.fromkeys(times))}; expect `availability` too"
            )
