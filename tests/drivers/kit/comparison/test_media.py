"""Images and WAV files become a model's inputs, and `compare` says how."""

import wave

import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile

from drivers.kit.comparison.executions import Executions
from hal import BadInput, HalWarning, ModelBuilder, OperandType

PIXELS = np.uint8([[[0, 51, 255], [255, 0, 102]], [[51, 51, 51], [0, 0, 0]]])


@pytest.fixture(autouse=True)
def in_a_folder_with_an_image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("photo.PNG")


def read(path, *inputs, scaling=None):
    """Each execution's tensors, and the notes. An input is the arguments of `b.input`."""
    b = ModelBuilder()
    operands = [b.input(shape, *rest[:1], **dict(*rest[1:])) for shape, *rest in inputs]
    executions = Executions(
        b.build(*(b.reshape(x, [-1]) for x in operands)), path, None, 0, scaling
    )
    return list(executions), list(executions.notes)


def test_pixels_span_a_quantised_input():
    signed = OperandType.TENSOR_QUANT8_ASYMM_SIGNED, {"scale": 1 / 255, "zero_point": -128}

    [[x]], notes = read("photo.PNG", ([1, 2, 2, 3], *signed))

    assert np.array_equal(x[0], PIXELS.astype(int) - 128)
    assert notes == ["Images are read as RGB, resized to 2 by 2, and scaled to 0..1"]


def test_the_scaling_of_a_float_input_is_a_guess_unless_it_is_given():
    with pytest.warns(HalWarning, match="pixels are taken as -1..1"):
        [[guessed]], _ = read("photo.PNG", ([1, 2, 2, 3],))
    [[given]], _ = read("photo.PNG", ([1, 2, 2, 3],), scaling="0..255")

    assert guessed[0, 0, 0] == pytest.approx([-1, -0.6, 1])
    assert given[0] == pytest.approx(PIXELS)


def test_channels_go_first_where_the_model_has_them_and_imagenet_scales_each():
    [[x]], _ = read("photo.PNG", ([1, 3, 2, 2],), scaling="imagenet")

    assert x[0, :, 0, 0] == pytest.approx([-0.485 / 0.229, -0.256 / 0.224, 0.594 / 0.225], rel=1e-5)


def test_a_photo_is_turned_upright_and_sixteen_bits_are_scaled():
    turned = Image.Exif()
    turned[0x0112] = 3
    Image.fromarray(np.uint16([[0, 0x3333], [0, 0xFFFF]])).save("deep.png", exif=turned)

    [[x]], _ = read("deep.png", ([1, 2, 2, 1],), scaling="0..255")

    assert x[0, ..., 0] == pytest.approx(np.array([[255, 0], [51, 0]]))


def test_each_image_of_a_folder_is_an_execution_and_other_inputs_are_made_up(tmp_path):
    (tmp_path / "cats").mkdir()
    Image.new("P", (9, 5)).save("cats/1.gif")

    executions, notes = read(".", ([4],), ([1, 8, 8, 3],), scaling="0..1")

    assert [[x.shape for x in inputs] for inputs in executions] == [[(4,), (1, 8, 8, 3)]] * 2
    assert notes[0] == "The files are input 1, and the other inputs are made up"


def test_images_beside_the_tensors_that_were_made_from_them_are_left_alone():
    np.save("photo.npy", np.ones((1, 2, 2, 3), np.float32))

    executions, notes = read(".", ([1, 2, 2, 3],))

    assert (len(executions), notes) == (1, [])


@pytest.mark.parametrize(
    "samples",
    [
        np.int16([16384, -32768, 0]),
        np.uint8([192, 0, 128]),
        np.float32([0.5, -1, 0]),
        np.int32([[2**31 - 1, 0], [-(2**31), -(2**31)], [5, -5]]),
    ],
)
def test_sound_of_any_width_is_mixed_scaled_and_padded(samples):
    wavfile.write("yes.wav", 16_000, samples)

    [[x]], notes = read("yes.wav", ([1, 4],))

    assert x[0] == pytest.approx([0.5, -1, 0, 0])
    assert notes[0].endswith("16,000 Hz, cut or padded to 4 samples, and scaled to -1..1")


def test_a_waveform_of_unknown_length_takes_the_whole_file():
    with wave.open("24-bit.wav", "wb") as file:
        file.setparams((1, 3, 8000, 0, "NONE", ""))
        file.writeframes(b"\0\0\x40" * 5)

    [[x]], _ = read("24-bit.wav", ([None, None],))

    assert x.tolist() == [[0.5] * 5]


@pytest.mark.parametrize(
    ("path", "shape", "scaling", "message"),
    [
        ("text.jpg", [1, 2, 2, 3], "0..1", "text.jpg: cannot read the file"),
        ("text.wav", [1, 8], None, "text.wav: cannot read the file"),
        ("absent.png", [1, 2, 2, 3], "0..1", "No such file"),
        ("text.wav", [1, 49, 10, 1], None, "not the shape of a waveform"),
        ("photo.PNG", [1, 640], None, "not the shape of an image"),
        ("photo.PNG", [1, 2, 2, 1], "imagenet", "for three channels"),
        ("photo.PNG", [1, 2, 2, 3], "1..0", "is no scaling"),
        (None, [4], "0..1", "the inputs have none"),
    ],
)
def test_a_file_or_a_scaling_that_does_not_fit_is_named(tmp_path, path, shape, scaling, message):
    for name in ("text.jpg", "text.wav"):
        (tmp_path / name).write_text("no such thing")

    with pytest.raises(BadInput, match=message):
        read(path, (shape,), scaling=scaling)


def test_a_small_file_of_a_huge_image_is_refused_before_it_is_decoded(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 13000 13000 255\n")

    with pytest.raises(BadInput, match="13,000 by 13,000 pixels"), pytest.warns(RuntimeWarning):
        read("huge.pgm", ([1, None, None, 3],))


def test_an_image_of_floats_is_refused_and_not_read_as_black():
    Image.fromarray(np.full((2, 2), 0.5, np.float32)).save("depth.tiff")

    with pytest.raises(BadInput, match="the pixels are floats"):
        read("depth.tiff", ([1, 2, 2, 1],))
