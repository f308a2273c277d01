"""Cases of the blocks that drivers fuse, rewrite and plan memory for."""

from drivers.kit.generation.blocks.chains import LINKED_OPERATIONS, Chains
from drivers.kit.generation.blocks.net import Refused, Variant
from drivers.kit.generation.blocks.table import Block, block_case, blocks
from drivers.kit.generation.blocks.written.memory import long_graph, short_graph

__all__ = [
    "LINKED_OPERATIONS",
    "Block",
    "Chains",
    "Refused",
    "Variant",
    "block_case",
    "blocks",
    "long_graph",
    "short_graph",
]
