"""A configuration at a precision: its sizes in memory, and the model of any pass through it."""

from __future__ import annotations

import functools
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from hal.enums import OperationType
from hal.errors import BadInput, HalWarning
from hal.formats.decoders import layers
from hal.formats.decoders.config import MAX_CONTEXT, Config, read_config
from hal.formats.decoders.sketch import DecoderPrecision, Sketch, absent, matrix
from hal.formats.model_paths import config_file, model_name
from hal.io.files import StrPath, errors_inside
from hal.model import Dims, Graph, Model, NoMatch, Shapes, meaning_of
from hal.names import parse_enum

_USUAL_CONTEXT = 128


@dataclass(frozen=True, eq=False)
class Decoder:
    """A language model without its weights."""

    name: str
    config: Config
    precision: DecoderPrecision

    def model(
        self, tokens: int, context: int, *, head: bool = True, span: int | None = None
    ) -> Model:
        """One pass over `tokens` new tokens, which attend to `context` tokens, themselves included.

        Its input is their embeddings, which runtimes look up on the host. The operations have the
        same indices at any size, and those of the `head`, which gives the logits, come last.
        A `span` replaces the number of tokens that the layers with a window attend to.
        """
        return _model(self, tokens, context, head, span)

    @property
    def parameters(self) -> int:
        return self._totals[0]

    @property
    def weight_bytes(self) -> int:
        """With the embeddings, every expert, and the scales of quantised weights."""
        return self._totals[1]

    def cache_bytes(self, context: int) -> int:
        """The keys and values of so many tokens. A layer with a window keeps only that."""
        kept = sum(layers * min(context, window or context) for window, layers in self._windows)
        return kept * self._bytes_per_token_and_layer

    @cached_property
    def cache_readers(self) -> frozenset[int]:
        """The indices of the operations that multiply by cached keys or values."""
        short, long = (
            [op for _, graph in _pieces(self, 1, context, head=False) for op in graph.operations]
            for context in (1, 2)
        )
        return frozenset(
            index
            for index, (op, grown) in enumerate(zip(short, long, strict=True))
            if op.type is OperationType.BATCH_MATMUL and op.inputs[1].shape != grown.inputs[1].shape
        )

    @property
    def window(self) -> int | None:
        """That of the layers which have a sliding window, if any has."""
        return next((window for window, _ in self._windows if window), None)

    @property
    def longest_context(self) -> int | None:
        """What the configuration says that the model was made for."""
        return self.config.max_position_embeddings or None

    def check_context(self, context: int) -> None:
        """Refuse more tokens than the model can hold, and warn of more than it was made for."""
        longest = self.longest_context
        has_table = self.config.family.extra_positions is not None
        limit = longest if longest and has_table else MAX_CONTEXT
        if context > limit:
            raise BadInput(f"{self.name} can hold {limit:,} tokens, not {context:,}")
        if longest and context > longest:
            message = f"{self.name} was made for {longest:,} tokens, and is costed at {context:,}"
            warnings.warn(message, HalWarning, stacklevel=2)

    def chosen_model(self, dims: Dims | None, shapes: Shapes | None) -> Model:
        """The pass that `--dim sequence=N --dim context=N` asks for."""
        hint = "a decoder's sizes are `--dim sequence=N`, its new tokens, and `--dim context=N`"
        if shapes:
            raise NoMatch.of("shapes", next(iter(shapes)), hint)
        sizes = {}
        for name, size in (dims or {}).items():
            meaning = meaning_of(name) or name.lower()
            if meaning not in ("sequence", "context") and (meaning, size) != ("batch", 1):
                raise NoMatch.of("dims", name, hint)
            if size < 1:
                raise BadInput(f"`{name}` must be at least 1, not {size}")
            sizes[meaning] = size
        tokens = sizes.get("sequence", 1)
        context = sizes.get("context", tokens if tokens > 1 else _USUAL_CONTEXT)
        if context < tokens:
            raise BadInput(f"a `context` of {context:,} cannot hold {tokens:,} new tokens")
        self.check_context(context)
        if "context" not in sizes and tokens == 1:
            message = f"{self.name} is taken to decode one token in a context of {context}; {hint}"
            warnings.warn(message, HalWarning, stacklevel=2)
        return self.model(tokens, context)

    @cached_property
    def _windows(self) -> list[tuple[int | None, int]]:
        """Each window, with the number of layers that have it."""
        every = range(self.config.num_hidden_layers)
        return list(Counter(map(self.config.window_of, every)).items())

    @cached_property
    def _bytes_per_token_and_layer(self) -> int:
        return absent(self.precision, 2, self.config.kv_heads, self.config.head_size).nbytes

    @cached_property
    def _totals(self) -> tuple[int, int]:
        config, width = self.config, self.config.hidden_size
        sketches = [sketch for sketch, _ in _pieces(self, 1, 1, head=True)]
        tables = []
        if not config.tie_word_embeddings:
            tables.append(matrix(self.precision, config.vocab_size, width))
        if (extra := config.family.extra_positions) is not None:
            tables.append(absent(self.precision, (self.longest_context or 0) + extra, width))
        return (
            sum(s.parameters for s in sketches) + sum(table.size for table in tables),
            sum(s.weight_bytes for s in sketches) + sum(table.packed_nbytes for table in tables),
        )


def read_decoder(path: StrPath, precision: str | None) -> Decoder:
    """The decoder of a `config.json`, or of the folder that holds one."""
    config = read_config(config_file(path))
    if precision is None:
        raise BadInput(
            "a decoder's configuration needs a precision",
            where=path,
            hint=f"pass `--precision`, or give a stream `precision`: {', '.join(DecoderPrecision)}",
        )
    decoder = Decoder(model_name(path), config, parse_enum(DecoderPrecision, precision))
    with errors_inside(path):
        # Counting draws each kind of layer, which shows whether its sizes are within the limits.
        _ = decoder.parameters
    return decoder


@functools.lru_cache(maxsize=16)
def _model(decoder: Decoder, tokens: int, context: int, head: bool, span: int | None) -> Model:
    graphs = [graph for _, graph in _pieces(decoder, tokens, context, head=head, span=span)]
    return Model(
        Graph.chained(graphs, "embeddings", "logits" if head else "hidden"), name=decoder.name
    )


def _pieces(
    decoder: Decoder, tokens: int, context: int, *, head: bool, span: int | None = None
) -> list[tuple[Sketch, Graph]]:
    """The layers and the head, in order. Layers that are alike are drawn once."""
    config = decoder.config

    @functools.cache
    def layer(window: int | None, has_experts: bool) -> tuple[Sketch, Graph]:
        sketch = Sketch(decoder.precision, tokens, config.hidden_size)
        reach = (span or min(context, window + tokens - 1)) if window else context
        return sketch, sketch.graph(layers.layer(sketch, config, reach, has_experts=has_experts))

    every = range(config.num_hidden_layers)
    pieces = [layer(config.window_of(each), config.has_experts_in(each)) for each in every]
    if head:
        sketch = Sketch(decoder.precision, tokens, config.hidden_size)
        pieces.append((sketch, sketch.graph(layers.head(sketch, config))))
    return pieces
