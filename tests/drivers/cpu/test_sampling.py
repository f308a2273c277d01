import numpy as np
import pytest

from drivers import CpuDriver
from hal import BadInput, ModelBuilder


def draw(logits, seeds, samples=4000):
    b = ModelBuilder()
    logits = np.array(logits, np.float32)
    model = b.build(b.random_multinomial(b.input(logits.shape), samples, seeds))
    return CpuDriver().prepare(model).execute([logits])[0]


def test_each_row_is_drawn_from_its_own_softmax():
    chances = np.array([[0.1, 0.2, 0.7], [0.5, 0.4, 0.1]])

    classes = draw(np.log(chances) + np.array([[1000], [-1000]]), [1, -2])

    shares = [np.bincount(row) / len(row) for row in classes]
    np.testing.assert_allclose(shares, chances, atol=0.025)


@pytest.mark.parametrize("other", [[0, 1], [1, 0]])
def test_the_seeds_alone_decide_the_draws(other):
    first, again, different = (draw([[0, 0]], seeds).tolist() for seeds in ([0, 0], [0, 0], other))

    assert first == again != different


def test_a_class_whose_logit_is_not_finite_is_never_drawn():
    assert set(draw([[-np.inf, 0, np.nan, 0, np.inf]], [1, 2]).ravel()) == {1, 3}


def test_a_row_with_nothing_to_draw_is_an_error():
    with pytest.raises(BadInput, match="no finite value"):
        draw([[0, 0], [-np.inf, np.nan]], [1, 2])


def test_sparse_projections_are_the_dense_bits_as_numbers():
    b = ModelBuilder()
    seeds = np.random.default_rng(0).random((3, 4))
    kinds = ("dense", "sparse_deprecated", "sparse")
    model = b.build(*(b.lsh_projection(seeds, [12, 345, 6789], None, kind) for kind in kinds))

    bits, numbers, disjoint = CpuDriver().prepare(model).execute([])

    assert numbers.tolist() == [int("".join(map(str, row)), 2) for row in bits.reshape(3, 4)]
    assert (disjoint - numbers).tolist() == [0, 16, 32]
