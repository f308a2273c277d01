"""A wrong fold is caught whichever layer, operation and side it is about."""

import pytest

from drivers import CpuDriver
from drivers.cpu.registry import reference_kernels
from hal import Configurable, interpret
from tests.support.kit_checks import run_all


class SwapsOperands(CpuDriver):
    """Takes `constant OP layer` for `layer OP constant`, if the constant has channels."""

    def __init__(self, layer, operation):
        super().__init__()
        self._layer, self._operation = layer, operation

    def prepare_with(self, model, options):
        def is_folded(op):
            first, second = op.inputs[:2]
            producer = model.main.producers.get(second.index)
            if producer is None or len(model.main.consumers[second.index]) > 1:
                return False
            is_layer = model.operations[producer].base_type.name == self._layer
            return is_layer and first.is_constant and first.size == first.dims[-1] > 1

        def configure(op, arithmetic):
            run = reference_kernels()[op.type].configure(op, arithmetic)
            return (lambda x, y: run(y, x)) if is_folded(op) else run

        types = [op.type for op in model.operations if op.type.name == self._operation]
        changed = dict.fromkeys(types, Configurable(configure))
        return interpret(model, {**reference_kernels(), **changed})


@pytest.mark.parametrize(
    ("layer", "operation", "case"),
    [("TRANSPOSE_CONV_2D", "DIV", 4), ("BATCH_MATMUL", "SUB", 6), ("DEPTHWISE_CONV_2D", "SUB", 11)],
)
def test_a_fold_that_swaps_its_operands_fails(layer, operation, case):
    name = f"block/layer-then-arithmetic/float32/{case}"

    [failure] = run_all(SwapsOperands(layer, operation), name).failures

    assert {name.removeprefix("litert.") for name in failure.outcome.blamed} == {layer, operation}
