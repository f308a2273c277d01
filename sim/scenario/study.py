"""A scenario with everything that it names loaded, ready to be run any number of times."""

from __future__ import annotations

import functools
import hashlib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from drivers.loading import permit_code
from drivers.models import is_zoo_source, load_model
from drivers.simulated.spec import Source, open_document, with_devices
from hal import BadInput, Model, Options
from hal.io.document import Document
from hal.io.files import StrPath, errors_inside, read_bytes
from hal.model import MAX_MODEL_FILE_BYTES
from hal.plugins import names_class
from hal.runtime.planning.pins import resolve_pins
from sim.scenario.limits import check_limits
from sim.scenario.overrides import overridden
from sim.scenario.replay import Times, read_replay
from sim.scenario.spec import Scenario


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

    @property
    def objects(self) -> list[tuple[str, ...]]:
        """The keys at which a Python caller gave a model or a policy itself, not its name."""
        keys = ("model", "placement", "scheduler")
        paths = [("streams", name, key) for name in self.scenario.streams for key in keys]
        values = {path: self.document.get(path) for path in (("scheduler",), *paths)}
        return [path for path, item in values.items() if item and not isinstance(item.value, str)]

    def policy_at(self, *path: str) -> Any:
        """The placement or scheduler there, if any. A user's file gets a path that holds here."""
        mention = self.document.get(path)
        if mention is None or not (isinstance(mention.value, str) and names_class(mention.value)):
            return mention and mention.value
        permit_code(mention, self.allow_code)
        return str(mention.folder / mention.value) if ".py:" in mention.value else mention.value

    def options_of(self, name: str) -> Options:
        """What a stream asks of the runtime."""
        stream = self.scenario.streams[name]
        placement = self.policy_at("streams", name, "placement")
        with errors_inside(self.document.where(("streams", name))):
            return Options(
                devices=stream.devices,
                placement=placement,
                fallback=stream.fallback,
                custom=stream.custom,
                pins=stream.pins,
                relaxed=stream.relaxed,
                preference=stream.preference,
                priority=stream.priority,
                recovery=stream.recovery,
                retries=stream.retries,
                backoff_ns=stream.backoff,
                watchdog_ns=stream.watchdog,
            )

    def check_output(self, path: StrPath) -> None:
        """Refuse to write over a file that the study was read from."""
        if Path(path).resolve() in {file.resolve() for file in self._input_files()}:
            hint = "this option writes a file: give it another name"
            raise BadInput(
                "the scenario reads this file, which would be lost", where=path, hint=hint
            )

    def _input_files(self) -> Iterator[Path]:
        yield from self.document.files()
        for name in self.scenario.streams:
            for key in (("model",), ("arrival", "replay")):
                if mention := self.document.get(("streams", name, *key)):
                    yield mention.folder / str(mention.value)


def load_study(
    source: Source,
    overrides: Mapping[str, object] | None = None,
    *,
    seed: int | None = None,
    allow_code: bool = False,
) -> Study:
    """Read a scenario, with `overrides` by key path: `{"streams.camera.fallback": "cpu"}`."""
    written = open_document(source, "scenario")
    document = with_devices(overridden(written, overrides or {}))
    if seed is not None:
        document = document.with_value(["seed"], Document.of(seed))
    scenario = document.validate(Scenario)

    models, replays = {}, {}
    for name, stream in scenario.streams.items():
        model_key, replay_key = ("streams", name, "model"), ("streams", name, "arrival", "replay")
        with errors_inside(document.where(model_key)):
            models[name] = _load(document.nearest(model_key))
        if stream.arrival.replay is not None:
            with errors_inside(document.where(replay_key)):
                folder = document.nearest(replay_key).folder
                replays[name] = read_replay(folder / stream.arrival.replay)
    check_limits(scenario, document, replays)

    title = written.file.stem if written.file else "scenario"
    study = Study(title, scenario, document, models, replays, allow_code)
    for name in scenario.streams:
        _check_options(study, name)
    return study


def _check_options(study: Study, name: str) -> None:
    """The runtime checks these too, but only once a run has begun, and it knows no lines."""
    options = study.options_of(name)
    where = study.document.where(("streams", name, "pins"))
    with errors_inside(where), warnings.catch_warnings(action="ignore"):
        resolve_pins(study.models[name].model, study.scenario.devices, options.pins)


def _load(mention: Document) -> LoadedModel:
    if isinstance(mention.value, Model):
        return _hashed(mention.value)
    if is_zoo_source(mention.value):
        return _load_zoo(mention.value)
    path = mention.folder / mention.value
    return _load_file(path, hashlib.sha256(read_bytes(path, MAX_MODEL_FILE_BYTES)).hexdigest())


# Every point of a sweep loads the same few models.
@functools.lru_cache(maxsize=8)
def _load_file(path: Path, sha256: str) -> LoadedModel:
    return LoadedModel(load_model(path, allow_unknown=True).with_input_shapes(), sha256)


@functools.lru_cache(maxsize=8)
def _load_zoo(source: str) -> LoadedModel:
    return _hashed(load_model(source))


def _hashed(model: Model) -> LoadedModel:
    """A model that has no file is known by its structure and its weights."""
    model = model.with_input_shapes()
    digest = hashlib.sha256(repr((model.operations, model.operands)).encode())
    for operand in model.operands:
        if operand.value is not None:
            digest.update(operand.value.tobytes())
    return LoadedModel(model, digest.hexdigest())
