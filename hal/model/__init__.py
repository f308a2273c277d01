"""What is computed: operands, graphs and models, the builder, and a model's inputs."""

from hal.model.blocks import Blocks, block_counts
from hal.model.builder import ModelBuilder
from hal.model.graph import (
    Graph,
    Node,
    Operation,
    Source,
    describe_operation,
    indices_of,
    with_inner_operations,
)
from hal.model.inputs import checked_input, checked_inputs, random_inputs
from hal.model.limits import MAX_MODEL_FILE_BYTES, MAX_OPERANDS, MAX_RANK
from hal.model.model import Fragment, Model
from hal.model.operand import (
    DTYPES,
    QUANTIZED_TYPES,
    SHAPED_TYPES,
    Array,
    Operand,
    PartialShape,
    Shape,
    cast_exactly,
    format_shape,
)
from hal.model.sizes import (
    Dims,
    NoMatch,
    Shapes,
    meaning_of,
    parse_shape,
    warn_of_assumed_sizes,
    with_sizes,
)
from hal.model.unknown import UNKNOWN

__all__ = [
    "DTYPES",
    "MAX_MODEL_FILE_BYTES",
    "MAX_OPERANDS",
    "MAX_RANK",
    "QUANTIZED_TYPES",
    "SHAPED_TYPES",
    "UNKNOWN",
    "Array",
    "Blocks",
    "Dims",
    "Fragment",
    "Graph",
    "Model",
    "ModelBuilder",
    "NoMatch",
    "Node",
    "Operand",
    "Operation",
    "PartialShape",
    "Shape",
    "Shapes",
    "Source",
    "block_counts",
    "cast_exactly",
    "checked_input",
    "checked_inputs",
    "describe_operation",
    "format_shape",
    "indices_of",
    "meaning_of",
    "parse_shape",
    "random_inputs",
    "warn_of_assumed_sizes",
    "with_inner_operations",
    "with_sizes",
]
