"""Seeded random graphs of cheap float operations."""

from hal import ModelBuilder

UNARY = ["RELU", "TANH", "LOGISTIC", "ABS"]
BINARY = ["MAXIMUM", "MINIMUM"]


def random_graph(rng, count, *, chain=False, shape=(1, 2, 2, 4)):
    """`count` operations, each reading the one before it if `chain`, or else any earlier ones."""
    b = ModelBuilder("random")
    tensors = [b.input(shape)]
    read = set()
    for _ in range(count):
        name = rng.choice(UNARY if chain else UNARY + BINARY)
        recent = tensors[-1:] if chain else tensors[-6:]
        operands = [rng.choice(recent) for _ in range(1 if name in UNARY else 2)]
        read.update(operands)
        tensors.append(b.apply(name, *operands))
    return b.build(*(tensor for tensor in tensors[1:] if tensor not in read))
