"""Making seeded cases from the operation table."""

from drivers.kit.generation import by_name
from drivers.kit.generation.blocks import (
    LINKED_OPERATIONS,
    Block,
    Chains,
    Refused,
    Variant,
    block_case,
    blocks,
    long_graph,
    short_graph,
)
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.graphs import LAYERS, Accepts, Forms, chain_case, random_graph_case
from drivers.kit.generation.hard import HardSeries, Kind, Theme
from drivers.kit.generation.recipes import USUAL_CASES, case_count
from drivers.kit.generation.single import flavours_of, single_case, sketch, testable_operations

__all__ = [
    "LAYERS",
    "LINKED_OPERATIONS",
    "USUAL_CASES",
    "Accepts",
    "Block",
    "Chains",
    "Flavour",
    "Forms",
    "HardSeries",
    "Kind",
    "Refused",
    "Theme",
    "Unsuitable",
    "Variant",
    "block_case",
    "blocks",
    "by_name",
    "case_count",
    "chain_case",
    "flavours_of",
    "long_graph",
    "random_graph_case",
    "short_graph",
    "single_case",
    "sketch",
    "testable_operations",
]
