"""A scenario with everything that it names loaded, ready to be run any number of times."""

from __future__ import annotations

import functools
import hashlib
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from drivers.loading import permit_code
from drivers.models import is_zoo_source
from drivers.simulated.spec import Source, open_document, with_devices
from drivers.sizing import ModelChoice, SizedModel, first_unmatched, load_sized
from hal import BadInput, Model, ModelBuilder, Options
from hal.formats.decoders import Decoder, read_decoder
from hal.formats.model_paths import config_file, is_decoder
from hal.io.document import Document
from hal.io.files import errors_inside, read_bytes
from hal.model import MAX_MODEL_FILE_BYTES
from hal.plugins import names_class
from hal.runtime.planning import resolve_pins
from sim.scenario.generation import Generate
from sim.scenario.limits import check_limits
from sim.scenario.overrides import overridden
from sim.scenario.replay import Replay, read_replay
from sim.scenario.spec import Scenario

_FILE_KEYS = (
    ("model",),
    ("arrival", "replay"),
    ("generate", "prompt", "replay"),
    ("generate", "tokens", "replay"),
)


class LoadedModel(NamedTuple):
    sized: SizedModel
    sha256: str

    @property
    def model(self) -> Model:
        return self.sized.model


class LoadedDecoder(NamedTuple):
    decoder: Decoder
    generate: Generate
    """With the lengths that it replays."""
    warnings: Sequence[str]


@dataclass(frozen=True)
class Study:
    name: str
    scenario: Scenario
    document: Document
    """What the scenario was read from, which knows the file and line of each value."""
    models: Mapping[str, LoadedModel]
    replays: Mapping[str, Replay]
    """Like `models`, by stream."""
    generations: Mapping[str, LoadedDecoder]
    allow_code: bool
    overrides: Mapping[str, object]
    """What was set over the scenario's own values, by key path."""

    @property
    def warnings(self) -> list[str]:
        """What was assumed in reading the models."""
        told = [(name, each.sized.warnings) for name, each in self.models.items()]
        told += ((name, each.warnings) for name, each in self.generations.items())
        return [f"stream {name}: {text}" for name, texts in told for text in texts]

    def policy_at(self, *path: str) -> Any:
        """The placement or scheduler there, if any. A user's file gets a path that holds here."""
        mention = self.document.get(path)
        if mention is None or not (isinstance(mention.value, str) and names_class(mention.value)):
            return mention and mention.value
        permit_code(mention, self.allow_code)
        return str(mention.folder / mention.value) if ".py:" in mention.value else mention.value

    def options_of(self, name: str) -> Options:
        """What a stream asks of the runtime."""
        return self._options[name]

    @functools.cached_property
    def _options(self) -> dict[str, Options]:
        return {name: self._read_options(name) for name in self.scenario.streams}

    def _read_options(self, name: str) -> Options:
        stream = self.scenario.streams[name]
        placement = self.policy_at("streams", name, "placement")
        timed = None if stream.custom else list(self.scenario.known_times_ns(name))
        with errors_inside(self.document.where(("streams", name))):
            return Options(
                devices=stream.devices or timed or None,
                executor=stream.executor,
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

    files = data_files(document)

    @functools.cache  # Many streams may have one model.
    def load(source: Model | Path | str, choice: str) -> LoadedModel:
        return _load(source, scenario.choice, json.loads(choice))

    models, replays, generations = {}, {}, {}
    for name, stream in scenario.streams.items():
        model_key, replay_key = ("streams", name, "model"), ("streams", name, "arrival", "replay")
        choice = stream.choice
        if stream.generate:
            generations[name] = _generation(scenario, document, name, files)
            prompt, tokens, context, _ = generations[name].generate.largest
            choice["dims"] = {"sequence": 1, "context": context or prompt + tokens - 1}
        with errors_inside(document.where(model_key)):
            model = files.get(model_key) or document.nearest(model_key).value
            models[name] = load(model if stream.model else _stand_in(), json.dumps(choice))
        if replay_key in files:
            with errors_inside(document.where(replay_key)):
                length_ns = scenario.duration - stream.arrival.start
                replays[name] = read_replay(files[replay_key], length_ns, stream.arrival.column)
    if error := first_unmatched(scenario.choice, (each.sized for each in models.values())):
        where = document.where(error.choice[:1] if error.choice[0] == "signature" else error.choice)
        raise BadInput(f"no stream can take it; {error}", where=where, hint=error.hint)
    replayed = {name: each.times_ns for name, each in replays.items()}
    check_limits(scenario, document, replayed, {n: g.generate for n, g in generations.items()})

    title = written.file.stem if written.file else "scenario"
    settings = dict(overrides or {})
    study = Study(title, scenario, document, models, replays, generations, allow_code, settings)
    for name in scenario.streams:
        _check_options(study, name)
    return study


def data_files(document: Document) -> dict[tuple[str, ...], Path]:
    """The models and replays that a scenario names, by key."""
    files: dict[tuple[str, ...], Path] = {}
    file_at = functools.cache(_file_at)  # Many streams may name one.
    for name in document.nearest(("streams",)).entries:
        for key in (("streams", name, *below) for below in _FILE_KEYS):
            mention = document.get(key)
            if mention and isinstance(mention.value, str) and not is_zoo_source(mention.value):
                files[key] = file_at(mention.file, mention.value, key[-1] == "model")
    return files


def _file_at(written_in: Path | None, text: str, is_model: bool) -> Path:
    path = Document(text, file=written_in).folder / text
    return config_file(path) if is_model and is_decoder(path) else path


def files_read(source: Source, overrides: Mapping[str, object]) -> set[Path]:
    """Those that a scenario is made of, and its models and replays."""
    document = with_devices(overridden(open_document(source, "scenario"), overrides))
    return {file.resolve() for file in (*document.files(), *data_files(document).values())}


def _check_options(study: Study, name: str) -> None:
    """The runtime checks these too, but only once a run has begun, and it knows no lines."""
    if not (options := study.options_of(name)).pins:
        return
    where = study.document.where(("streams", name, "pins"))
    with errors_inside(where), warnings.catch_warnings(action="ignore"):
        resolve_pins(study.models[name].model, study.scenario.devices, options.pins)


def _generation(
    scenario: Scenario, document: Document, name: str, files: Mapping[tuple[str, ...], Path]
) -> LoadedDecoder:
    stream, model_key = scenario.streams[name], ("streams", name, "model")
    with errors_inside(document.where(model_key)):
        path = files.get(model_key)
        if path is None or (path.exists() and not is_decoder(path)):
            hint = "name a Hugging Face `config.json`, or the folder that holds it"
            raise BadInput("only a decoder's configuration can `generate`", hint=hint)
        decoder = _decoder(path, _file_digest(path), stream.precision or scenario.precision)
    generate = stream.generate
    assert generate
    for part in ("prompt", "tokens"):
        if (key := ("streams", name, "generate", part, "replay")) in files:
            with errors_inside(document.where(key)):
                lengths = getattr(generate, part).read_from(files[key])
            generate = generate.model_copy(update={part: lengths})
    where = document.where(("streams", name, "generate"))
    with errors_inside(where), warnings.catch_warnings(record=True, action="always") as caught:
        generate.largest.check(decoder)
        generate.largest.warn_of_overflow()
    return LoadedDecoder(decoder, generate, [str(each.message) for each in caught or ()])


@functools.lru_cache(maxsize=8)
def _decoder(path: Path, sha256: str, precision: str | None) -> Decoder:
    """It keeps the graphs that it has built, which every point of a sweep needs again."""
    return read_decoder(path, precision)


@functools.cache
def _stand_in() -> Model:
    """What is planned for a stream that has only `takes`."""
    builder = ModelBuilder()
    return builder.build(builder.relu(builder.input((1,))))


def _file_digest(path: Path) -> str:
    return hashlib.sha256(read_bytes(path, MAX_MODEL_FILE_BYTES)).hexdigest()


def _load(source: Model | Path | str, shared: ModelChoice, own: ModelChoice) -> LoadedModel:
    if isinstance(source, Model):
        return _hashed(load_sized(source, shared, own))
    sha256 = _file_digest(source) if isinstance(source, Path) else None
    return _load_named(source, sha256, json.dumps([shared, own]))


# Every point of a sweep loads the same few models. The choices are text, so that they are a key.
@functools.lru_cache(maxsize=8)
def _load_named(source: Path | str, sha256: str | None, choices: str) -> LoadedModel:
    sized = load_sized(source, *json.loads(choices))
    return LoadedModel(sized, sha256) if sha256 else _hashed(sized)


def _hashed(sized: SizedModel) -> LoadedModel:
    """A model that has no file is known by its structure and its weights."""
    digest = hashlib.sha256(repr((sized.model.operations, sized.model.operands)).encode())
    for operand in sized.model.operands:
        if operand.value is not None:
            digest.update(operand.value.tobytes())
    return LoadedModel(sized, digest.hexdigest())
