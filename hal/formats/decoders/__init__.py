"""Language models that are known only by a Hugging Face `config.json` and a precision."""

from hal.formats.decoders.decoder import Decoder, read_decoder
from hal.formats.decoders.passes import Blend, Generation, Pass, prefill_chunks
from hal.formats.decoders.sketch import DecoderPrecision

__all__ = [
    "Blend",
    "Decoder",
    "DecoderPrecision",
    "Generation",
    "Pass",
    "prefill_chunks",
    "read_decoder",
]
