import math
from fractions import Fraction

import pytest

from drivers import activation_range, explicit_padding, multiplier_and_shift
from hal import BadInput, FusedActivation, Operand, OperandType, PaddingCode


@pytest.mark.parametrize(
    ("arguments", "amounts"),
    [
        ((PaddingCode.SAME, (224, 224), (3, 3), (2, 2)), (0, 1, 0, 1)),
        (("same", (5, 7), (3, 4), (1, 1)), (1, 1, 1, 2)),
        (("SAME", (9, 9), (3, 3), (1, 1), (2, 4)), (2, 2, 4, 4)),
        (("SAME", (8, 8), (1, 1), (4, 4)), (0, 0, 0, 0)),
        ((PaddingCode.VALID, (8, 8), (3, 3), (1, 1)), (0, 0, 0, 0)),
        (((1, 2, 3, 4), (8, 8), (3, 3), (1, 1)), (1, 2, 3, 4)),
    ],
)
def test_padding_is_spelt_out_with_the_odd_element_after(arguments, amounts):
    assert explicit_padding(*arguments) == amounts


def test_an_activations_range_is_in_stored_values_and_within_the_type():
    fine = Operand(OperandType.TENSOR_QUANT8_ASYMM_SIGNED, scale=0.01, zero_point=-20)
    coarse = Operand(OperandType.TENSOR_QUANT8_ASYMM, scale=0.25, zero_point=100)

    assert activation_range(FusedActivation.RELU6, fine) == (-20, 127)
    assert activation_range("relu1", fine) == (-120, 80)
    assert activation_range("relu6", coarse) == (100, 124)
    assert activation_range("none", coarse) == (0, 255)
    assert activation_range("relu") == (0, math.inf)


@pytest.mark.parametrize("scale", [0.5, 0.75, 1, 3.3, 1e-5, 1 - 2**-40])
def test_a_multiplier_and_a_shift_give_the_scale_to_31_bits(scale):
    multiplier, shift = multiplier_and_shift(scale)

    assert 2**30 <= multiplier < 2**31
    assert abs(multiplier - Fraction(scale) / Fraction(2) ** (shift - 31)) <= 0.5


@pytest.mark.parametrize(
    "call",
    [
        lambda: multiplier_and_shift(-1),
        lambda: multiplier_and_shift(math.nan),
        lambda: explicit_padding("SAME", (1, 8, 8, 3), (3, 3), (1, 1)),
        lambda: explicit_padding("SAME", (None, 8), (3, 3), (1, 1)),
        lambda: activation_range("gelu"),
    ],
)
def test_a_mistaken_argument_is_refused(call):
    with pytest.raises(BadInput):
        call()
