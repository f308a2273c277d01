"""A scenario with everything that it names loaded, ready to be run any number of times."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from drivers.config.document import Document
from drivers.loading import permit_code
from drivers.models import is_zoo_source, load_model
from drivers.simulated.platform import Source, open_document, over_platform, with_devices
from hal import limits as model_limits
from hal.errors import BadInput
from hal.files import errors_inside, read_bytes
from hal.model import Model
from hal.names import suggest
from hal.plugins import names_class
from sim.arrivals import Times, read_replay
from sim.limits import MAX_OUTAGES, MAX_REQUESTS
from sim.scenario import Scenario
from sim.wildcards import expand_wildcards


class LoadedModel(NamedTuple):
    model: Model
    sha256: str


@dataclass(frozen=True)
class Study:
    name: str
    scenario: Scenario
    document: Document
    """What the scenario was read from, which knows the file and line of each value."""
    models: Mapping[str, LoadedModel]
    replays: Mapping[str, Times]
    """Like `models`, by stream."""
    allow_code: bool

    def code_at(self, *path: str) -> str:
        """A built-in's name as it is, and a user's class by a path that holds from here."""
        mention = self.document.nearest(path)
        spec = str(mention.value)
        if not names_class(spec):
            return spec
        permit_code(mention, self.allow_code)
        return str(mention.folder / spec) if ".py:" in spec else spec


def load_study(
    source: Source, overrides: Mapping[str, Any] | None = None, *, allow_code: bool = False
) -> Study:
    """Read a scenario, with `overrides` by key path: `{"streams.camera.fallback": "cpu"}`."""
    document = open_document(source, "scenario")
    name = document.file.stem if document.file else "scenario"
    document = with_devices(_overridden(document, expand_wildcards(source, overrides or {})))
    scenario = document.validate(Scenario)
    _check_outages(scenario, document)

    models, replays = {}, {}
    for stream_name, stream in scenario.streams.items():
        path = ("streams", stream_name)
        with errors_inside(document.where((*path, "model"))):
            models[stream_name] = _load(stream.model, document.nearest((*path, "model")).folder)
        if stream.arrival.replay is not None:
            folder = document.nearest((*path, "arrival", "replay")).folder
            replays[stream_name] = read_replay(folder / stream.arrival.replay)
    study = Study(name, scenario, document, models, replays, allow_code)
    check_request_count(
        sum(_expected_requests(study, stream) for stream in scenario.streams),
        document.where(("duration",)),
    )
    return study


def check_request_count(count: float, where: str) -> None:
    if count > MAX_REQUESTS:
        raise BadInput(
            f"the run would have about {count:.3g} requests; the limit is {MAX_REQUESTS:,}",
            where=where,
            hint="shorten the `duration`, and use `replications` for a larger sample",
        )


def _overridden(document: Document, overrides: Mapping[str, Any]) -> Document:
    values = {key: Document.of(value, "overrides") for key, value in overrides.items()}
    if "platform" in values:
        document = document.with_value(["platform"], values.pop("platform"))
    document = over_platform(document)
    for key, value in values.items():
        path = [part.strip() for part in key.split(".")]
        # Otherwise a misspelt name would quietly add a device that costs nothing.
        if len(path) > 2 and path[0] in ("devices", "streams"):
            known = document.entries.get(path[0], Document({})).entries
            if path[1] not in known:
                message = f"unknown {path[0][:-1]} `{path[1]}`"
                raise BadInput(message, where=value.place, hint=suggest(path[1], known))
        document = document.with_value(path, value)
    return over_platform(document)


def _expected_requests(study: Study, name: str) -> float:
    """For a closed loop, only the first round: the rest depends on the plan."""
    scenario, each = study.scenario, 1.0
    while (arrival := scenario.streams[name].arrival).after is not None:
        each *= arrival.probability * (arrival.mean_fan_out or arrival.fan_out)
        name = arrival.after
    each *= arrival.requests_at_once
    if rate_hz := arrival.periodic or arrival.poisson:
        return each * max(rate_hz * (arrival.end_ns(scenario.duration) - arrival.start) / 1e9, 1)
    return each * (len(study.replays[name]) if name in study.replays else arrival.clients or 1)


def _check_outages(scenario: Scenario, document: Document) -> None:
    periods_ns: dict[tuple[str | int, ...], int] = {
        ("faults", position, "every"): fault.every
        for position, fault in enumerate(scenario.faults)
        if fault.every and not (fault.times and fault.times <= MAX_OUTAGES)
    }
    for name, device in scenario.devices.items():
        if uptime_ns := device.availability.mean_uptime:
            path = ("devices", name, "availability", "mean_uptime")
            periods_ns[path] = uptime_ns + device.availability.restart
    for place, period_ns in periods_ns.items():
        if (count := scenario.duration / period_ns) > MAX_OUTAGES:
            message = f"would make about {count:.3g} faults; the limit is {MAX_OUTAGES:,}"
            raise BadInput(message, where=document.where(place))


def _load(source: str, folder: Path) -> LoadedModel:
    if is_zoo_source(source):
        return _load_zoo(source)
    path = folder / source
    contents = read_bytes(path, model_limits.MAX_MODEL_FILE_BYTES)
    return _load_file(path, hashlib.sha256(contents).hexdigest())


@functools.lru_cache(maxsize=8)
def _load_file(path: Path, sha256: str) -> LoadedModel:
    return LoadedModel(load_model(path, allow_unknown=True).with_input_shapes(), sha256)


@functools.lru_cache(maxsize=8)
def _load_zoo(source: str) -> LoadedModel:
    model = load_model(source).with_input_shapes()
    digest = hashlib.sha256(repr((model.operations, model.operands)).encode())
    for operand in model.operands:
        if operand.value is not None:
            digest.update(operand.value.tobytes())
    return LoadedModel(model, digest.hexdigest())
