import io
import random
import zipfile

import numpy as np
import pytest

from hal import BadInput, ModelBuilder
from hal.formats.tensor_files import read_inputs, write_tensors

# The warning itself is tested with signatures.
pytestmark = pytest.mark.filterwarnings("ignore:the arrays' names leave their order in doubt")

LEFT = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
RIGHT = LEFT + 10


@pytest.fixture
def model():
    b = ModelBuilder()
    return b.build(b.sub(b.input([1, 2, 3], name="left"), b.input([1, 2, 3], name="right")))


def assert_reads(paths, model):
    left, right = read_inputs(paths, model)
    assert (left.dtype, left.tolist(), right.tolist()) == ("f4", LEFT.tolist(), RIGHT.tolist())


@pytest.mark.parametrize(
    "saved",
    [LEFT.astype(np.float64), np.asfortranarray(LEFT), LEFT.astype(">f4")],
    ids=["float64", "fortran", "big-endian"],
)
def test_an_array_reads_the_same_however_it_is_stored(model, tmp_path, saved):
    np.save(tmp_path / "a.npy", saved)
    np.save(tmp_path / "b.npy", RIGHT)
    assert_reads([tmp_path / "a.npy", tmp_path / "b.npy"], model)


@pytest.mark.parametrize(
    "arrays", [{"right": RIGHT, "left": LEFT}, {"z": LEFT, "a": RIGHT}], ids=["named", "in order"]
)
def test_an_archive_holds_all_the_inputs(model, tmp_path, arrays):
    np.savez_compressed(tmp_path / "x.npz", **arrays)
    assert_reads([tmp_path / "x.npz"], model)


def test_one_model_s_outputs_can_be_another_s_inputs(model, tmp_path):
    write_tensors(tmp_path / "x.npz", [LEFT, RIGHT])
    assert_reads([tmp_path / "x.npz"], model)


@pytest.mark.parametrize(
    ("arrays", "message", "hint"),
    [
        ({"right": RIGHT, "lfet": LEFT}, "the model has no input `lfet`", "`left`, `right`"),
        ({"left": LEFT}, "the model takes 2 inputs, not 1", "right TENSOR_FLOAT32 [1, 2, 3]"),
        ({"a": LEFT, "b": RIGHT[0]}, "input 1 (right): has shape [2, 3]", "batch axis"),
        ({"a": LEFT, "b": np.array([{}])}, "the file holds pickled Python objects", "numbers"),
    ],
    ids=["misspelt", "too few", "no batch", "pickled"],
)
def test_a_mistake_names_the_file(model, tmp_path, arrays, message, hint):
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(BadInput) as caught:
        read_inputs([tmp_path / "x.npz"], model)
    assert f"x.npz: {message}" in str(caught.value)
    assert hint in caught.value.hint


def test_a_header_that_claims_more_than_the_file_holds_is_refused(model, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
    )
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
        archive.writestr("b.npy", header.getvalue())
    with pytest.raises(BadInput, match="too short for its shape"):
        read_inputs([tmp_path / "x.npz"], model)


def test_a_damaged_archive_is_read_or_cleanly_refused(model, tmp_path):
    path, rng = tmp_path / "x.npz", random.Random(0)
    np.savez_compressed(path, LEFT, RIGHT)
    original, refused = path.read_bytes(), 0
    for _ in range(200):
        damaged = bytearray(original)
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        path.write_bytes(damaged)
        try:
            assert_reads([path], model)
        except BadInput:
            refused += 1
    assert 50 < refused < 200
