"""Streams that generate tokens: a prefill, then a pass for each token, over a key-value cache."""

from sim.engine.generation.flow import GeneratingFlow
from sim.engine.generation.host import DecoderHost

__all__ = ["DecoderHost", "GeneratingFlow"]
