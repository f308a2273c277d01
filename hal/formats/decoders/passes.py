"""The cost of a pass of any size, from those of a few sizes that are really built and planned.

Cost is close to linear in the new tokens and in the context. So it is taken at powers of two, and
interpolated between them. Prediction, calibration and simulation all do so, and therefore agree.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import NamedTuple

from hal.errors import BadInput, HalWarning
from hal.formats.decoders.config import MAX_CONTEXT
from hal.formats.decoders.decoder import Decoder
from hal.model import Model, limits

_COMPILED_CHUNK = 128
"""A graph that is compiled for a fixed context reads a fixed number of tokens too."""
_MOST_TOKENS = 2048
_ELEMENT_BYTES = 2


class Pass(NamedTuple):
    """The arguments of `Decoder.model`."""

    tokens: int
    context: int
    head: bool = True
    span: int | None = None

    def model(self, decoder: Decoder) -> Model:
        return decoder.model(self.tokens, self.context, head=self.head, span=self.span)

    def blend(self, decoder: Decoder) -> Blend:
        """A few passes that stand for this one. Their weights add up to 1.

        Past the most tokens that a graph can hold, the line is extended, by a negative weight.
        """
        return {
            Pass(tokens, context, self.head, span): share * other_share
            for context, span, share in self._reaches(decoder.window)
            for tokens, other_share in _tokens_around(decoder, self.tokens, max(context, span or 0))
        }

    def _reaches(self, window: int | None) -> list[tuple[int, int | None, float]]:
        """Contexts and spans, with their weights.

        A window's span grows with the new tokens. Unless it is held, cost is not linear in those.
        """
        contexts = _around(self.context, window)
        if not window or self.tokens == 1:
            return [(context, None, share) for context, share in contexts]
        if (whole_span := window + self.tokens - 1) >= self.context:
            return [(context, context, share) for context, share in contexts]
        return [
            (context, span, share * other_share)
            for context, share in contexts
            for span, other_share in _around(whole_span)
        ]


Blend = dict[Pass, float]
"""A cost, as the sum of those of some passes, each times its weight."""


def prefill_chunks(
    prompt: int, chunk: int | None = None, fixed_context: int | None = None
) -> Iterator[Pass]:
    """The passes that read a prompt. Only the last needs logits."""
    size = chunk or (_COMPILED_CHUNK if fixed_context else prompt)
    for done in range(0, prompt, size):
        end = min(done + size, prompt)
        yield Pass(end - done, fixed_context or end, head=end == prompt)


class Generation(NamedTuple):
    """A prompt, and an answer of so many tokens."""

    prompt: int
    tokens: int
    fixed_context: int | None = None
    chunk: int | None = None

    def check(self, decoder: Decoder) -> None:
        for name, count in zip(("prompt", "tokens", "context", "chunk"), self, strict=True):
            if count is not None and not (isinstance(count, Integral) and 0 < count <= MAX_CONTEXT):
                raise BadInput(f"`{name}` must be from 1 to {MAX_CONTEXT:,} tokens, not {count}")
        if self.fixed_context and self.prompt > self.fixed_context:
            raise BadInput(
                f"a prompt of {self.prompt:,} tokens does not fit in a context of "
                f"{self.fixed_context:,}"
            )
        decoder.check_context(self.fixed_context or self.prompt + self.tokens - 1)

    def warn_of_overflow(self) -> None:
        if self.fixed_context and self.prompt + self.tokens - 1 > self.fixed_context:
            message = (
                f"the prompt and the answer overflow the context of {self.fixed_context:,} tokens; "
                "the oldest are taken to be dropped at no cost"
            )
            warnings.warn(message, HalWarning, stacklevel=3)

    def prefill(self, decoder: Decoder) -> Blend:
        """The time to the first token."""
        return _total(decoder, prefill_chunks(self.prompt, self.chunk, self.fixed_context))

    def decoding(self, decoder: Decoder) -> Blend:
        """The mean time of the tokens after the first, or that of a second if there are none."""
        growing = range(self.prompt + 1, self.prompt + max(self.tokens, 2))
        contexts = [self.fixed_context] if self.fixed_context else growing
        total = _total(decoder, (Pass(1, context) for context in contexts))
        return {each: weight / len(contexts) for each, weight in total.items()}


def _total(decoder: Decoder, passes: Iterable[Pass]) -> Blend:
    total: Blend = defaultdict(float)
    for each in passes:
        for planned, weight in each.blend(decoder).items():
            total[planned] += weight
    return dict(total)


def _around(size: int, bend: int | None = None) -> list[tuple[int, float]]:
    """The powers of two on either side of `size`, with their weights. `bend` counts as one."""
    low = 1 << (size.bit_length() - 1)
    if bend and low < bend < 2 * low:
        return _between(size, low, bend) if size < bend else _between(size, bend, 2 * low)
    return _between(size, low, 2 * low)


def _tokens_around(decoder: Decoder, tokens: int, context: int) -> list[tuple[int, float]]:
    score_bytes = decoder.config.num_attention_heads * context * _ELEMENT_BYTES
    fitting = min(max(limits.MAX_TENSOR_BYTES // score_bytes, 2), _MOST_TOKENS)
    most = 1 << (fitting.bit_length() - 1)
    return _around(tokens) if tokens <= most else _between(tokens, most // 2, most)


def _between(size: int, low: int, high: int) -> list[tuple[int, float]]:
    share = (size - low) / (high - low)
    return [(low, 1 - share), (high, share)] if share else [(low, 1.0)]
