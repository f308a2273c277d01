"""Matrix products."""

import math
import string
from collections.abc import Sequence

from hal.formats.onnx.drafting import Tensor, broadcast_to, gather, matmul, reduce, require
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.shapes import positions


@lowering("MatMul")
def matrix_product(node: Node) -> Tensor:
    return matmul(*node.inputs())


@lowering("Gemm")
def general_product(node: Node) -> Tensor:
    x, y, bias = node.x, node.input(1), node.optional(2)
    alpha, beta = node["alpha"], node["beta"]
    require(y.rank == 2 and (x.rank == 2 or node.version >= 29), "it multiplies matrices")
    require(x.dtype.kind == "f" or alpha % 1 == beta % 1 == 0, "it scales integers by a fraction")
    result = matmul(
        x.moved(-1, -2) if node["transA"] and x.rank > 1 else x,
        y.moved(0, 1) if node["transB"] else y,
    )
    if alpha != 1:
        result *= alpha
    if bias is None or beta == 0:
        return result
    return result + (bias if beta == 1 else bias * beta)


@lowering("Det")
def determinant(node: Node) -> Tensor:
    return Tensor(node.draft, node.draft.add("onnx.DETERMINANT", node.x.natural))


@lowering("Einsum")
def einsum(node: Node) -> Tensor:
    """Contracts the inputs in turn, each pair as one matrix product."""
    inputs = node.inputs()
    terms, wanted = _subscripts(node["equation"], [x.rank for x in inputs])
    operands = [_without_repeats(*pair) for pair in zip(inputs, terms, strict=True)]
    result, labels = operands[0]
    for position, (x, own) in enumerate(operands[1:], start=2):
        needed = wanted + "".join(later for _, later in operands[position:])
        result, labels = _contracted(result, labels, x, own, needed)
    result, labels = _summed(result, labels, wanted)
    return _ordered(result, labels, wanted)


def _subscripts(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """A label for each axis of each input and of the output. Those of `...` are not letters."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    is_spelt = set(f"{left}{right}".replace("...", "")) <= set(f"{string.ascii_letters},")
    require(is_spelt and len(terms) == len(ranks), f"`{equation}` is no equation for its inputs")
    spare = [
        rank - len(term) + 3 if "..." in term else 0
        for term, rank in zip(terms, ranks, strict=True)
    ]
    dots = "".join(chr(0x100 + axis) for axis in range(max(spare)))
    terms = [
        term.replace("...", dots[len(dots) - n :]) for term, n in zip(terms, spare, strict=True)
    ]
    once = sorted(label for label in string.ascii_letters if left.count(label) == 1)
    wanted = right.replace("...", dots) if arrow else dots + "".join(once)
    fits = list(map(len, terms)) == list(ranks) and set(wanted) <= set("".join(terms))
    require(fits and len(set(wanted)) == len(wanted), f"`{equation}` does not fit its inputs")
    return terms, wanted


def _without_repeats(x: Tensor, labels: str) -> tuple[Tensor, str]:
    """A label that a term has twice takes a diagonal."""
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        first, last = labels.index(repeated), labels.rindex(repeated)
        others = [axis for axis in range(x.rank) if axis not in (first, last)]
        size = x.length(first)
        require(size == x.length(last), f"the axes `{repeated}` differ in size")
        flat = x.transposed([*others, first, last]).reshaped((*map(x.length, others), size * size))
        x = gather(flat, Tensor.constant(x.draft, positions(size) * (size + 1)), -1)
        labels = "".join(labels[axis] for axis in others) + repeated
    return x, labels


def _summed(x: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return reduce("REDUCE_SUM", x, axes, keep=False), "".join(c for c in labels if c in needed)


def _ordered(x: Tensor, labels: str, wanted: str) -> Tensor:
    return x.transposed([labels.index(label) for label in wanted])


def _contracted(x: Tensor, of_x: str, y: Tensor, of_y: str, needed: str) -> tuple[Tensor, str]:
    (x, of_x), (y, of_y) = _summed(x, of_x, needed + of_y), _summed(y, of_y, needed + of_x)
    sizes = dict(zip(of_x, x.dims, strict=True))
    sizes |= {c: n for c, n in zip(of_y, y.dims, strict=True) if sizes.get(c, 1) == 1}
    batch = "".join(c for c in of_x if c in of_y and c in needed)
    inner = "".join(c for c in of_x if c in of_y and c not in needed)
    rows, columns = ("".join(c for c in own if c not in batch + inner) for own in (of_x, of_y))

    def as_matrices(tensor: Tensor, labels: str, *groups: str) -> Tensor:
        order = batch + "".join(groups)
        full = broadcast_to(_ordered(tensor, labels, order), [sizes[c] for c in order])
        return full.reshaped(math.prod(sizes[c] for c in group) for group in (*batch, *groups))

    product = matmul(as_matrices(x, of_x, rows, inner), as_matrices(y, of_y, inner, columns))
    labels = batch + rows + columns
    return product.reshaped(sizes[label] for label in labels), labels
