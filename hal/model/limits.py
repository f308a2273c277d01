"""Sizes past which a model is refused before anything is allocated for it."""

MAX_MODEL_FILE_BYTES = 1 << 30
MAX_TENSOR_BYTES = 1 << 30
# A constant is in memory already, or mapped, or absent.
MAX_CONSTANT_BYTES = 1 << 36
MAX_RANK = 16
MAX_OPERANDS = 2_000_000
MAX_OPERATIONS = 200_000
MAX_SUBGRAPH_DEPTH = 32
