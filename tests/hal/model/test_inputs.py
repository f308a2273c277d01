import numpy as np
import pytest

from drivers import CpuDriver
from hal import BadInput, ModelBuilder, Runtime

IMAGE = np.zeros((1, 4, 5, 3), np.float32)


def sum_of_images(count):
    b = ModelBuilder()
    images = [b.input(IMAGE.shape) for _ in range(count)]
    return b.build(b.add(images[0], images[-1]))


@pytest.mark.parametrize(
    ("count", "given", "words"),
    [
        (1, [IMAGE], "*inputs"),
        (2, [IMAGE, IMAGE], "*inputs"),
        (2, {"a": IMAGE, "b": IMAGE}, "*inputs"),
        (1, IMAGE[0], "add a batch axis"),
        (1, IMAGE.transpose(0, 3, 1, 2), "put the channels last"),
        (1, [[1, 2], [3]], "rows of different lengths"),
        (1, IMAGE.astype(np.uint8), "holds uint8, but the model takes float32"),
    ],
    ids=["list-of-one", "list-of-two", "dict", "no-batch", "nchw", "ragged", "pixels"],
)
def test_a_wrong_input_is_told_what_to_change(count, given, words):
    with pytest.raises(BadInput) as raised:
        Runtime([CpuDriver()]).run(sum_of_images(count), given)
    assert words in f"{raised.value} {raised.value.hint}"
