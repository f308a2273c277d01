"""Blocks reach a fused kernel in the forms that real models give it, and go through its cache."""

import numpy as np
import pytest

from drivers import CpuDriver
from drivers.kit.generation import Flavour, by_name
from hal import Layout, OperandType
from hal.fusions import find_fusions
from tests.support.kit_checks import run_all
from tests.support.kit_drivers import Function


def fused(block, numbers, name):
    """Each fused operation that these cases hold, with its model."""
    for number in numbers:
        model = by_name.whole_block(block, Flavour(OperandType.TENSOR_FLOAT32), number, 0).model
        for fusion in find_fusions(model.operations, model.main.outputs, [name]):
            yield fusion.operation.args, model


def test_a_fused_normalisation_reads_a_part_of_a_tensor():
    found = fused("layer-norm", range(100, 104), "nnhal.LAYER_NORM")

    sources = {m.operations[m.main.producers[args.x.index]].type.name for args, m in found}

    assert sources == {"SLICE", "SPLIT"}


def test_a_fused_attention_gets_a_mask_for_each_sequence():
    found = fused("padded-attention", range(8), "nnhal.ATTENTION")

    assert {args.masks[0].shape[0] for args, _ in found} == {2}


class ForgetfulCache(CpuDriver):
    """A graph that comes from the cache gives its outputs negated."""

    def prepare_with(self, model, options):
        execute = super().prepare_with(model, options).execute
        sign = -1 if options.cached and len(model.operations) > 2 else 1
        prepared = Function(lambda inputs: [sign * x for x in execute(inputs)])
        prepared.to_cache = lambda: b"compiled"
        return prepared


def test_a_graph_that_is_wrong_only_from_the_cache_fails():
    report = run_all(ForgetfulCache(), "block/attention/float32")

    messages = {result.outcome.message.partition(":")[0] for result in report.failures}
    assert messages == {"right at first, but prepared from its cache"}


@pytest.mark.parametrize("confuses", [True, False])
def test_a_program_that_is_shared_between_layouts_fails(confuses):
    class Sharing(CpuDriver):
        def __init__(self):
            super().__init__()
            self._layouts = {}

        def prepare_with(self, model, options):
            [op] = model.operations
            first = self._layouts.setdefault(model.name, op.args.layout)
            execute = super().prepare_with(model, options).execute
            is_wrong = confuses and first is Layout.NHWC is not op.args.layout
            return Function(lambda x: [np.flip(y) if is_wrong else y for y in execute(x)])

    assert run_all(Sharing(), "DEPTHWISE_CONV_2D/layouts").ok is not confuses
