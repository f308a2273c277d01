"""Choosing and assuming the sizes that a model's inputs leave open."""

import pytest

from drivers import load_model
from hal import BadInput, HalWarning, ModelBuilder, Operand, read_model, write_model
from hal.model import parse_shape, warn_of_assumed_sizes, with_sizes
from hal.model.sizes import chosen_shapes


def model_with(**shapes):
    builder = ModelBuilder()
    inputs = [builder.input(shape, name=name) for name, shape in shapes.items()]
    return builder.build(*(builder.apply("RELU", x) for x in inputs))


def shapes_of(model):
    return [operand.shape for operand in model.outputs]


@pytest.mark.parametrize(
    ("declared", "dims", "expected"),
    [
        ([(None, None), (None, None)], {"sequence": 7}, [(None, 7), (None, 7)]),
        ([(None, None), (3,)], {"batch": 4}, [(4, None), (3,)]),
        ([(None,)], {"seq_len": 9}, [(9,)]),
        ([(1, 2), (None, 64)], {"sequence": 9}, [(1, 2), (9, 64)]),
        ([(1, None, None, 3)], {"width": 6, "height": 5}, [(1, 5, 6, 3)]),
    ],
)
def test_a_size_without_a_name_is_found_by_its_place_and_the_reading_told(declared, dims, expected):
    model = model_with(**{f"x{n}": shape for n, shape in enumerate(declared)})

    with pytest.warns(HalWarning, match=r"so it is taken as axis \d of input"):
        assert shapes_of(with_sizes(model, dims)) == expected


@pytest.mark.parametrize(
    ("declared", "dims", "shapes", "message", "hint"),
    [
        ([(None,)], {"batch": 4}, {}, "no unknown size `batch`", "--shape x0=N"),
        ([(None, 8)], {"sequence": 4}, {}, "no unknown size `sequence`", "--shape x0=Nx8"),
        ([(1, None)], {"sequnce": 4}, {}, "no unknown size `sequnce`", "mean `sequence`"),
        ([(1, 8)], {"batch": 4}, {}, "no unknown size `batch`", "[1, 8]"),
        ([(1, None), (1, 8, None)], {"sequence": 4}, {}, "axis 1 of .* or axis 2 of", "x1=1x8xN"),
        ([(1, None)], {"sequence": 0}, {}, "whole number from 1", ""),
        ([(1, None)], {"sequence": 2.5}, {}, "whole number from 1", ""),
        ([(1, None)], {}, {"y": "1x4"}, "no input `y`", "`x0` [1, ?]"),
        ([(1, None)], {}, {"x0": "2x4"}, r"cannot be \[2, 4\]", "leaves unknown"),
        ([(1, None)], {}, {"x0": "1x4", "0": "1x5"}, "two shapes", ""),
        ([(1, None)], {"sequence": 5}, {"x0": "1x4"}, "given as 4, but `sequence` is 5", ""),
    ],
)
@pytest.mark.filterwarnings("ignore::hal.HalWarning")
def test_a_choice_without_one_reading_is_refused(declared, dims, shapes, message, hint):
    model = model_with(**{f"x{n}": shape for n, shape in enumerate(declared)})

    with pytest.raises(BadInput, match=message) as refusal:
        with_sizes(model, dims, shapes)

    assert hint in (refusal.value.hint or "")


@pytest.mark.parametrize("written", ["2x3", "2X3", " 2 x 3 ", "2,3", "[2, 3]", "(2, 3)", [2, 3]])
def test_a_shape_is_read_as_people_write_it(written):
    assert parse_shape(written) == (2, 3)


@pytest.mark.parametrize("written", ["", "2x", "2x-1", "?x3", "2.5", [2, None], [True], 2.0])
def test_what_is_no_shape_is_refused(written):
    with pytest.raises(BadInput, match="is not a shape"):
        parse_shape(written)


@pytest.mark.parametrize("shape", [(None,), (1, None), (None, None, 8), None])
def test_assuming_a_size_that_is_not_the_batch_warns(shape):
    with pytest.warns(HalWarning, match=r"input 0 \(x\) has the shape .* `--shape x="):
        warn_of_assumed_sizes(model_with(x=shape).inputs)


def test_assuming_the_batch_does_not_warn(recwarn):
    warn_of_assumed_sizes(model_with(x=(None, 8)).inputs)

    assert not recwarn


@pytest.mark.parametrize("suffix", [".json", ".tflite"])
def test_a_file_is_read_with_the_shapes_given(tmp_path, suffix):
    write_model(model_with(a=(None, None), b=(None, 2)), path := tmp_path / f"model{suffix}")

    assert shapes_of(read_model(path, shapes={"a": [3, 5]})) == [(3, 5), (None, 2)]
    assert shapes_of(load_model(path, shapes={"1": "4x2"})) == [(None, None), (4, 2)]


def test_a_built_in_model_has_no_signature():
    with pytest.raises(BadInput, match="no signature `decode`"):
        load_model("zoo:mobilenet_v2_uint8", signature="decode")


def named(name, *sizes):
    names = tuple(size if isinstance(size, str) else None for size in sizes)
    shape = tuple(None if isinstance(size, str) else size for size in sizes)
    return Operand("TENSOR_FLOAT32", shape, name=name, size_names=names)


DECODER = [
    named("ids", "batch_size", "length"),
    named("mask", "batch_size", "past + length"),
    named("cache", "batch_size", "past", 8),
]


def test_sizes_with_one_name_are_equal_and_a_sum_of_names_is_worked_out(recwarn):
    shapes = chosen_shapes(DECODER, {"past": 0}, {"ids": "2x5"})

    assert (shapes, len(recwarn)) == ([(2, 5), (2, 5), (2, 0, 8)], 0)
    with pytest.raises(BadInput, match="is given as 3, but is 2 elsewhere"):
        chosen_shapes(DECODER, shapes={"ids": "2x5", "cache": "3x1x8"})


def test_a_name_that_inputs_share_gets_one_warning(recwarn):
    warn_of_assumed_sizes([named("ids", 1, "length"), named("mask", 1, "length")])

    assert len(recwarn) == 1


def test_the_usual_name_finds_the_files_own():
    with pytest.warns(HalWarning, match="no size `batch`, so it is taken as `batch_size`$"):
        assert chosen_shapes(DECODER, {"batch": 4})[0] == (4, None)


@pytest.mark.parametrize(
    ("sizes", "warns"),
    [(("N", 3), False), (("unk__7", 3), False), ((9, "batch"), False), (("frames", 80), True)],
)
def test_a_name_tells_whether_a_size_is_the_batch(recwarn, sizes, warns):
    warn_of_assumed_sizes([named("x", *sizes)])

    assert bool(recwarn) == warns


@pytest.mark.parametrize("name", ["ids", "serving_default_ids:0", "0"])
def test_an_input_is_known_by_its_name_in_the_signature_too(name):
    ids = Operand("TENSOR_INT32", (1, None), name="serving_default_ids:0", alias="ids")

    assert chosen_shapes([ids], shapes={name: "1x9"}) == [(1, 9)]
