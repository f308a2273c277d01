"""Chains put each operation after each other one, and options may come at execution."""

import itertools

import numpy as np
import pytest

from drivers import CpuDriver
from drivers.kit import Verdict
from drivers.kit.generation import Chains, Flavour
from hal import DeviceError, OperandType, Supported, Unsupported
from tests.support.kit_checks import every_check
from tests.support.kit_drivers import Function

FLOAT32 = Flavour(OperandType.TENSOR_FLOAT32)
FEW = ("CONV_2D", "MAX_POOL_2D", "ADD", "TRANSPOSE", "CONCATENATION")


def outcomes(prefix, driver):
    return (check.run(driver) for check in every_check() if check.name.startswith(prefix))


def first_failure(prefix, driver):
    return next(o for o in outcomes(prefix, driver) if o.verdict is Verdict.FAILED)


def sequences(model, length):
    """The names of the operations along each path of this length."""
    paths = [[op] for op in model.operations]
    for _ in range(length - 1):
        readers = model.main.consumers
        paths = [[*p, model.operations[i]] for p in paths for i in readers[p[-1].output.index]]
    return {tuple(op.type.name for op in path) for path in paths}


class Few(CpuDriver):
    """`run(model, execute, inputs)` is an execution."""

    def __init__(self, run, names=FEW):
        super().__init__()
        self._run, self._names = run, names

    def supports(self, op):
        return Supported() if op.type.name in self._names else Unsupported("not one of the few")

    def prepare_with(self, model, options):
        execute = super().prepare_with(model, options).execute
        return Function(lambda inputs: self._run(model, execute, inputs))


def test_every_pair_of_a_few_operations_comes_in_the_first_chains():
    chains = Chains(FEW, FLOAT32, seed=0)

    models = [chains.case(number, lambda model: True).model for number in range(25)]

    assert set().union(*(sequences(m, 2) for m in models)) == set(itertools.product(FEW, repeat=2))


def test_a_wrong_rewrite_of_three_operations_is_found_and_blamed():
    pattern = ("TRANSPOSE", "MAX_POOL_2D", "CONCATENATION")

    def run(model, execute, inputs):
        return [-x if pattern in sequences(model, 3) else x for x in execute(inputs)]

    assert first_failure("chain/float32", Few(run)).blamed == pattern


def test_inputs_that_are_bound_in_the_order_of_their_use_are_found():
    def run(model, execute, inputs):
        used = list(dict.fromkeys(o for op in model.operations for o in op.inputs))
        by_use = dict(zip(sorted(model.inputs, key=used.index), inputs, strict=True))
        return execute([np.resize(by_use[operand], operand.shape) for operand in model.inputs])

    assert "elements are wrong" in first_failure("chain/float32", Few(run)).message


def test_a_chain_is_the_same_whichever_came_before():
    first, second = Chains(FEW, FLOAT32, seed=0), Chains(FEW, FLOAT32, seed=0)
    first.case(2, lambda model: True)

    assert str(first.case(5, lambda model: True)) == str(second.case(5, lambda model: True))


def ignores_late_axes(model, execute, inputs):
    return [x * 0 + inputs[0].max() if len(inputs) > 1 else x for x in execute(inputs)]


def raises_for_late_axes(model, execute, inputs):
    if len(inputs) > 1:
        raise DeviceError("the axes must be constant")
    return execute(inputs)


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        (lambda model, execute, inputs: execute(inputs), Verdict.PASSED),
        (ignores_late_axes, Verdict.FAILED),
        (raises_for_late_axes, Verdict.UNSUPPORTED),
    ],
)
def test_axes_that_are_an_input_must_be_followed_or_refused(run, verdict):
    [outcome] = outcomes("REDUCE_MAX/late-options", Few(run, ["REDUCE_MAX"]))

    assert outcome.verdict is verdict


def adds_to_its_last_result():
    """For long sums and for graphs, neither of which the `reuse` checks have."""
    kept = {}

    def run(model, execute, inputs):
        outputs = execute(inputs)
        is_hit = len(model.operations) > 2 or model.inputs[0].shape[-1] > 1000
        earlier, kept[execute] = kept.get(execute), outputs
        return list(map(np.add, outputs, earlier)) if earlier and is_hit else outputs

    return Few(run)


@pytest.mark.parametrize("prefix", ["chain/float32", "block/residual", "CONV_2D/float32/sizes"])
def test_a_fault_of_the_second_execution_is_found_and_told_as_one(prefix):
    failure = first_failure(prefix, adds_to_its_last_result())

    assert failure.message.startswith("right at first, but after an execution on other inputs")


@pytest.mark.parametrize("type", ["float32", "float16", "quant8_asymm"])
def test_a_fault_at_one_real_width_of_four_joined_tensors_is_found(type):
    def run(model, execute, inputs):
        widths = [tensor.shape[-1] for tensor in model.operations[0].args.tensors]
        return [np.roll(x, 4) if widths == [228] * 4 else x for x in execute(inputs)]

    assert first_failure(f"CONCATENATION/{type}/widths", Few(run)).blamed == ("CONCATENATION",)
