import numpy as np
import pytest

from drivers.simulated.spec.ranks import merged_rank
from drivers.simulated.spec.support import Supports
from hal import Layout, ModelBuilder


def operation(name, shapes, *arguments, **options):
    b = ModelBuilder()
    return b.build(b.apply(name, *map(b.input, shapes), *arguments, **options)).operations[0]


def refusal(op, **keys):
    return Supports.model_validate(keys).refusal(op, relaxed=False)


def convolution(shape, **options):
    weights = np.zeros((8, 3, 3, 5), np.float32)
    return operation("CONV_2D", [shape], weights, np.zeros(8, np.float32), **options)


@pytest.mark.parametrize(
    ("key", "most", "what"),
    [
        ("max_batch", 2, "batch"),
        ("max_channels", 8, "channel count"),
        ("max_dimension", 30, "dimension"),
    ],
)
def test_each_limit_holds_in_either_layout(key, most, what):
    for op in (convolution((2, 30, 20, 5)), convolution((2, 5, 30, 20), layout=Layout.NCHW)):
        assert refusal(op, **{key: most}) is None
        assert (
            refusal(op, **{key: most - 1}) == f"a {what} of {most} is over the limit of {most - 1}"
        )


def test_an_operations_own_limit_replaces_that_one_general_limit():
    conv, tanh = convolution((2, 30, 20, 5)), operation("litert.TANH", [(2, 8)])
    wider = {"max_channels": 4, "limits": {"conv_2d": {"max_channels": 8}}}
    assert refusal(conv, **wider) is None and refusal(tanh, **wider)
    assert "batch" in refusal(conv, **wider, max_batch=1)
    assert refusal(tanh, limits={"TANH": {"max_channels": 4}})


WINDOWS = (1, 8, 7, 8, 7, 96)


@pytest.mark.parametrize(
    ("op", "rank"),
    [
        (operation("litert.TRANSPOSE", [WINDOWS], (0, 1, 3, 2, 4, 5)), 4),
        (operation("litert.TRANSPOSE", [(2, 3, 4, 5, 6, 7)], (5, 4, 3, 2, 1, 0)), 6),
        (operation("litert.TRANSPOSE", [(2, 3, 1, 5, 6, 7)], (4, 5, 0, 2, 1, 3)), 2),
        (operation("litert.ADD", [WINDOWS, WINDOWS]), 1),
        (operation("litert.ADD", [(1, 64, 3, 49, 49), (64, 1, 49, 49)]), 3),
        (operation("litert.MUL", [(2, 3, 2, 3, 2), (2, 1, 2, 1, 2)]), 5),
        (operation("litert.SOFTMAX", [WINDOWS]), 3),
        (operation("litert.MEAN", [WINDOWS], (2, 4)), 5),
        (operation("litert.MEAN", [WINDOWS], (-1, 4)), 2),
        (operation("litert.SLICE", [(64, 49, 3, 3, 32)], (0,) * 5, (64, 49, 1, 3, 32)), 3),
        (operation("litert.BATCH_MATMUL", [(2, 3, 4, 5, 6), (2, 3, 4, 6, 5)]), 3),
        (operation("litert.ADD", [(2, 3, None, 5, 6)] * 2), None),
    ],
)
def test_axes_that_are_treated_alike_merge(op, rank):
    assert merged_rank(op) == rank
    assert (refusal(op, max_rank=4, merge_axes=True) is None) == ((rank or 9) <= 4)
    assert "rank" in refusal(op, max_rank=4)
