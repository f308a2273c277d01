"""Fourier transforms."""

from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE
from hal.operations.parameters import Ints
from hal.operations.requirements import require_min_rank
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import FLOAT32


@declare("litert.RFFT2D", ELEMENTWISE, since=FLOAT32)
def rfft2d(rules: Rules, x: Operand, lengths: Ints = (1, 8)) -> list[Shape]:
    """The Fourier transform over the last two axes, as its real and its imaginary part.

    Those axes are first cut, or padded with zeros, to `lengths`. Along the last one, only the
    frequencies from zero up are given.
    """
    rules.output(x.type)
    rules.output(x.type)
    require_min_rank(rules, x, 2)
    rules.require(
        len(lengths) == 2 and all(n > 0 and n & (n - 1) == 0 for n in lengths),
        f"`lengths` must be two powers of two, not {lengths}",
    )
    height, width = lengths
    return [(*x.dims[:-2], height, width // 2 + 1)] * 2
