import json
import subprocess
import sys

import numpy as np

from drivers import CpuDriver
from drivers.kit import conform
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.single import single_case
from hal import Arithmetic, OperandType, PaddingCode, declaration_of
from hal.formats.json.model import model_to_json
from tests.support.kit_checks import failures

SIGNED = Flavour(OperandType.TENSOR_QUANT8_ASYMM_SIGNED)

THIRD_PARTY = """
import math
import numpy as np
from drivers import CpuDriver, kernel
from hal import Operand, Rules, interpret, operation
from hal.operations.parameters import Ints, Weights
from hal.operations.type_sets import FLOAT, QUANT8

@operation("acme.SHIFTED_LOG", types=FLOAT)
def shifted_log(rules: Rules, x: Operand, gains: Weights, axes: Ints, by: int, beta: float = 1.0):
    rules.output(x.type)
    rules.shape(gains, x.dims[-1:])
    rules.require(len(axes) == 1, "takes one axis")
    rules.axis(axes[0], len(x.dims))
    return x.dims

@operation("acme.HALVE", types=QUANT8)
def halve(rules: Rules, x: Operand):
    rules.output(x.type)
    return x.dims

@operation("acme.OUTER", types=QUANT8)
def outer(rules: Rules, x: Operand, y: Operand):
    rules.output_like(x)
    return math.prod(x.dims), math.prod(y.dims)

@kernel("acme.OUTER")
def outer_reference(op, arithmetic):
    # A `y` like a large case's `x` would make gigabytes.
    assert op.output.size < 10**7
    return lambda x, y: np.bitwise_xor.outer(x.ravel(), y.ravel().astype(x.dtype))

@kernel("acme.SHIFTED_LOG")
def reference(op, arithmetic):
    args = op.args
    return lambda x: args.beta * args.gains.data * np.roll(np.log(x), args.by, args.axes)

kernel("acme.HALVE")(lambda op, arithmetic: lambda x: x // 2)

class IgnoresBeta(CpuDriver):
    def prepare_with(self, model, options):
        if model.operations[0].type.name != "acme.SHIFTED_LOG":
            return super().prepare_with(model, options)
        def wrong(x, gains, axes, by, beta):
            return gains * np.roll(np.log(x), by, axes)
        return interpret(model, {model.operations[0].type: wrong})
"""


def contents(case):
    return model_to_json(case.model), [value.tolist() for value in case.inputs]


def test_a_case_depends_on_its_seed_and_on_nothing_else():
    add = declaration_of("ADD")
    first = contents(single_case(add, SIGNED, 4, seed=1))
    single_case(add, SIGNED, 5, seed=1)

    assert contents(single_case(add, SIGNED, 4, seed=1)) == first
    assert contents(single_case(add, SIGNED, 4, seed=2)) != first


def test_convolutions_cover_their_forms():
    cases = [single_case(declaration_of("CONV_2D"), SIGNED, n, seed=3) for n in range(48)]
    arguments = [case.model.operations[0].args for case in cases]

    def seen(feature):
        return {feature(args) for args in arguments}

    assert len(seen(lambda args: args.activation)) == 4
    assert len(seen(lambda args: args.layout)) == 2
    assert seen(lambda args: args.padding) > set(PaddingCode)
    assert seen(lambda args: args.stride) >= {(1, 1), (2, 2), (1, 2), (2, 1)}
    assert seen(lambda args: args.dilation) >= {(1, 1), (2, 2), (1, 2)}
    assert seen(lambda args: bool(args.filter.channel_scales)) == {False, True}
    assert seen(lambda args: args.x.zero_point) >= {-128, 127}
    assert any(np.mean(case.outputs[0].value == 127) > 0.02 for case in cases)


def test_an_operation_that_a_driver_declares_is_tested_without_a_recipe(tmp_path):
    (tmp_path / "acme.py").write_text(THIRD_PARTY)
    command = ["conform", "acme.py:IgnoresBeta", "--only", "acme.*", "--in-process", "--json"]

    # In a process of its own, as an operation cannot be taken out of the table again.
    done = subprocess.run(
        [sys.executable, "-m", "nnhal", *command], cwd=tmp_path, capture_output=True, text=True
    )

    report = json.loads(done.stdout)
    assert list(report["blamed"]) == ["acme.SHIFTED_LOG"]
    assert (report["not_run"], report["unsupported"]) == (0, 0)
    assert report["matrix"]["acme.HALVE"]["quant8_asymm"]["passed"] >= 6
    assert report["matrix"]["acme.SHIFTED_LOG"]["float16"]["passed"] >= 1


def test_exact_tells_arithmetic_modes_apart():
    settings = {"exact": "xnnpack", "only": "CONV_2D/quant8_asymm/?"}

    assert conform(CpuDriver(arithmetic=Arithmetic.XNNPACK), **settings).ok
    wrong = failures(conform(CpuDriver(arithmetic=Arithmetic.NNAPI), **settings))
    assert wrong
    assert all("the tolerance is atol 0; atol 1 would pass" in text for text in wrong.values())
