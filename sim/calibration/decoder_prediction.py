"""Each decoder's time to the first token and its pace after it, wholly on one device."""

from __future__ import annotations

from dataclasses import dataclass

from drivers import SimulatedDriver
from drivers.simulated.chips import warn_of_free_decoding
from hal import BadInput, Driver, Work
from hal.formats.decoders import Blend, Decoder, Generation, read_decoder
from hal.io.files import StrPath
from sim.calibration.networks import Sources, find_decoders
from sim.calibration.opening import open_driver
from sim.calibration.prediction import Estimator


@dataclass(frozen=True)
class GenerationTime:
    """What `predict_generation` gives for one decoder."""

    first_token_ms: float
    """The time to read the prompt, which gives the first token."""
    tokens_per_s: float
    """The pace after the first token."""
    latency_ms: float
    """The time of the whole answer."""


def predict_generation(
    models: Sources,
    device: StrPath | Driver,
    *,
    precision: str | None,
    prompt: int,
    tokens: int,
    context: int | None = None,
    chunk: int | None = None,
    allow_code: bool = False,
) -> dict[str, GenerationTime]:
    """How long each decoder takes to answer `prompt` tokens with `tokens` more, by name.

    `models` is a `config.json`, its folder, a folder of such folders, or a list of those. `context`
    is the size of a cache that is fixed rather than growing, and `chunk` the most of the prompt
    that one pass reads. `device` and `allow_code` are as for `drivers.load_driver`.
    """
    generation = Generation(prompt, tokens, context, chunk)
    decoders = [read_decoder(path, precision) for path in find_decoders(models).values()]
    for decoder in decoders:
        generation.check(decoder)
    with open_driver(device, allow_code=allow_code) as driver:
        estimator = Estimator(driver)
        times = {decoder.name: _time(decoder, generation, estimator) for decoder in decoders}
        if isinstance(driver, SimulatedDriver):
            warn_of_free_decoding(driver.name, driver.device)
    estimator.warn()
    generation.warn_of_overflow()
    return times


def _time(decoder: Decoder, generation: Generation, estimator: Estimator) -> GenerationTime:
    def total_ms(blend: Blend) -> float:
        return sum(
            weight * estimator.latency_ms(decoder.name, Work.of(size.model(decoder)))
            for size, weight in blend.items()
        )

    first_ms, each_ms = map(total_ms, (generation.prefill(decoder), generation.decoding(decoder)))
    if each_ms <= 0:
        raise BadInput("the device states no costs, so a token takes no time", hint="add `latency`")
    return GenerationTime(first_ms, 1000 / each_ms, first_ms + (generation.tokens - 1) * each_ms)
