"""Declaring an operation from outside, and the mistakes that are made in doing so."""

import re

import numpy as np
import pytest

from drivers import CpuDriver, kernel
from drivers.cpu import registry
from hal import InvalidModel, ModelBuilder, Operand, OperandType, Rules, declaration_of, operation
from hal.operations import table
from hal.operations.parameters import Weights

FLOAT32, INT32 = OperandType.TENSOR_FLOAT32, OperandType.TENSOR_INT32
UINT8 = OperandType.TENSOR_QUANT8_ASYMM


@pytest.fixture(autouse=True)
def forget_the_vendors_operations():
    yield
    for declaration in table.declarations():
        if declaration.name.startswith("mine."):
            del table._TABLE[declaration.name.upper()]
            registry._KERNELS.pop(declaration.type, None)


def test_plain_annotations_give_lists_weights_and_optional_tensors():
    @operation("mine.MIX", types={FLOAT32})
    def mix(
        rules: Rules,
        tensors: tuple[Operand, ...],
        order: tuple[int, ...],
        gain: Weights | None = None,
    ):
        rules.output_like(tensors[0])
        return (len(order), *tensors[0].dims)

    @kernel("mine.MIX")
    def mix_kernel(op, arithmetic):
        gain = 1 if op.args.gain is None else op.args.gain.data
        return lambda tensors: gain * np.stack([tensors[i] for i in op.args.order])

    b = ModelBuilder()
    x = b.input([1])
    model = b.build(b.mine_mix([x, [5.0]], [1, 0]), b.mine_mix([x], [0], gain=[3.0]))

    outputs = CpuDriver().prepare(model).execute([np.float32([2])])
    assert [output.tolist() for output in outputs] == [[[5], [2]], [[6]]]


@pytest.mark.parametrize(
    ("returned", "shapes"),
    [
        ((), [()]),
        ([2, 3], [(2, 3)]),
        ((None, None), [(None, None)]),
        (None, [None]),
        ([None, None], [None, None]),
        (((2,), [None, 3]), [(2,), (None, 3)]),
    ],
)
def test_shapes_can_be_lists_or_tuples_with_unknown_parts(returned, shapes):
    @operation("mine.SHAPED", types=FLOAT32)
    def shaped(rules: Rules, x: Operand):
        for _ in shapes:
            rules.output_like(x)
        return returned

    b = ModelBuilder()
    outputs = b.mine_shaped(b.input([1]))
    assert [y.shape for y in (outputs if len(shapes) > 1 else [outputs])] == shapes


def without_rules(x: Operand): ...
def unannotated(rules, x): ...
def with_text(rules, x: Operand, mode: str): ...
def with_optional_number(rules, x: Operand, size: int | None): ...
def with_star(rules, *tensors: Operand): ...
def with_two_lists(rules, xs: tuple[Operand, ...], ys: tuple[Operand, ...]): ...
def without_default(rules, x: Operand, *, size: int): ...
def with_a_builders_name(rules, x: Operand, out_scale: float): ...
def without_outputs(rules, x: Operand):
    return x.dims


MISTAKES = {
    "first parameter must be `rules`": lambda: operation("mine.A")(without_rules),
    "`x` must be annotated Operand": lambda: operation("mine.A")(unannotated),
    "`mode` must be annotated": lambda: operation("mine.A")(with_text),
    "`size` must be annotated": lambda: operation("mine.A")(with_optional_number),
    "a list is `tuple[Operand, ...]`": lambda: operation("mine.A")(with_star),
    "only one list": lambda: operation("mine.A")(with_two_lists),
    "needs a default": lambda: operation("mine.A")(without_default),
    "cannot be called `out_scale`": lambda: operation("mine.A")(with_a_builders_name),
    "must name a tensor parameter": lambda: operation("mine.A", typed_by="y")(without_outputs),
    "must be tensor types": lambda: operation("mine.A", types=OperandType.FLOAT32),
    "in that letter case, not `mine.a`": lambda: operation("mine.a"),
    "`operation` needs a name": lambda: operation(without_outputs),
    "`kernel` needs an operation": lambda: kernel(without_outputs),
    "litert.GELU is already declared": lambda: operation("litert.GELU")(without_outputs),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistaken_declaration_is_refused_at_once(message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        MISTAKES[message]()


def test_a_declaration_must_state_its_outputs():
    operation("mine.SILENT")(without_outputs)
    b = ModelBuilder()
    with pytest.raises(TypeError, match=r"mine\.SILENT must call `rules\.output`"):
        b.mine_silent(b.input([1]))
    with pytest.raises(InvalidModel, match="outputs are not yet known"):
        b.mine_silent(b.input(None))


def test_running_a_definition_again_replaces_it():
    for factor in (2, 3):

        @operation("mine.TIMES")
        def times(rules: Rules, x: Operand, by: int = factor):
            rules.output_like(x)
            return x.dims

        @kernel("mine.TIMES")
        def times_kernel(op, arithmetic):
            return lambda x: x * op.args.by

    b = ModelBuilder()
    model = b.build(b.mine_times(b.input([1])))
    assert CpuDriver().prepare(model).execute([np.float32([1])])[0].tolist() == [3]
    with pytest.raises(ValueError, match="already has a reference kernel"):
        kernel("mine.TIMES")(lambda op, arithmetic: abs)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("GELU", "did you mean `litert.GELU`?"),
        ("CONV2D", "did you mean `CONV_2D`?"),
        ("absent.RELU", "declares the operations of `absent`"),
        ("FROB", "docs/operations.md"),
        (5000, "docs/operations.md"),
    ],
)
def test_an_unknown_operation_gets_a_hint(name, hint):
    with pytest.raises(InvalidModel) as refusal:
        declaration_of(name)
    assert hint in refusal.value.hint


def test_the_wrong_number_of_operands_gets_their_order():
    with pytest.raises(InvalidModel) as refusal:
        declaration_of("CONV_2D").signature.match([])
    assert refusal.value.hint == (
        "in order: x, filter, bias, padding (1 or 4), stride (2), activation, "
        "then optionally layout, dilation (2)"
    )


def test_out_scale_goes_to_the_output_whose_scale_is_open():
    b = ModelBuilder()
    heatmaps = b.input((1, 2, 2, 1), UINT8, scale=1)
    boxes = b.input((1, 4), OperandType.TENSOR_QUANT16_ASYMM, scale=0.125)
    scores, points = b.heatmap_max_keypoint(heatmaps, boxes, out_scale=0.1)
    assert (scores.scale, points.scale) == (np.float32(0.1), 0.125)


def test_out_zero_point_can_be_given_alone():
    b = ModelBuilder()
    y = b.concatenation([b.input([1], UINT8, scale=2, zero_point=3)], 0, out_zero_point=7)
    assert (y.scale, y.zero_point) == (2, 7)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"out_type": INT32}, "`out_type` cannot be TENSOR_INT32"),
        ({"out_scale": 1}, "must have scale 2 and zero point 3"),
        ({"out_zero_point": 0}, "must have scale 2 and zero point 3"),
    ],
)
def test_a_choice_that_no_output_can_follow_is_refused(choice, message):
    b = ModelBuilder()
    with pytest.raises(InvalidModel, match=message):
        b.relu(b.input([1], UINT8, scale=2, zero_point=3), **choice)


def test_a_pair_is_height_and_width_also_as_operands():
    b = ModelBuilder()
    x, height = b.input((1, 4, 4, 1)), b.input((), OperandType.INT32)
    model = b.build(b.max_pool_2d(x, size=1, stride=(height, b.input((), OperandType.INT32))))

    inputs = [np.zeros(x.shape, np.float32), np.array(4, np.int32), np.array(1, np.int32)]
    assert CpuDriver().prepare(model).execute(inputs)[0].shape == (1, 1, 4, 1)
    with pytest.raises(InvalidModel) as refusal:
        b.max_pool_2d(x, stride=(1, 2, 3))
    assert "(height, width)" in refusal.value.hint
