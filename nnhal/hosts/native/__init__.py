"""Building the C libraries, and the way by which their calls reach Python."""

from nnhal.hosts.native.calls import Bridge, fill_table, text_at, words_at
from nnhal.hosts.native.compiler import compile_library
from nnhal.hosts.native.sources import embedding_source, render

__all__ = [
    "Bridge",
    "compile_library",
    "embedding_source",
    "fill_table",
    "render",
    "text_at",
    "words_at",
]
