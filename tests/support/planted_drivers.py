"""Bugs outside the kernels: in fusion, in memory planning and in keeping the contract."""

import ctypes
import time
from dataclasses import replace

import numpy as np

from drivers import CpuDriver
from hal import (
    Capabilities,
    DeviceError,
    ExecutionPreference,
    FusedActivation,
    OperationType,
    PreparedModel,
    Unsupported,
)
from hal.model.graph import Graph
from hal.operations.parameters import int_scalars
from tests.support.kit_drivers import Altered, Function
from tests.support.planted_kernels import same_padding_on_the_wrong_side


class Wrapping(CpuDriver):
    """Subclasses change the model in `rewrite`, or its execution in `wrap`."""

    name = "planted"

    def rewrite(self, model):
        return model

    def wrap(self, model, prepared):
        return prepared

    def prepare_with(self, model, options):
        return self.wrap(model, super().prepare_with(self.rewrite(model), options))


def has(model, operation_type):
    return any(op.type is operation_type for op in model.operations)


class BadConvAddFusion(Wrapping):
    """Fuses an ADD into the convolution before it, and loses the convolution's activation."""

    def rewrite(self, model):
        operands = list(model.operands)
        for op in model.operations:
            readers = [model.operations[i].type for i in model.main.consumers[op.output.index]]
            if op.type is OperationType.CONV_2D and readers == [OperationType.ADD]:
                [activation] = op.inputs[op.spans["activation"]]
                [operands[activation.index]] = int_scalars(FusedActivation.NONE)
        return replace(model, main=model.main.with_operands(operands))


class ReusesALiveBuffer(Wrapping):
    """Lets RELU work in place, even where a later operation still reads its input."""

    def rewrite(self, model):
        renamed, nodes = {}, []
        for node in model.main.nodes():
            nodes.append(node._replace(inputs=[renamed.get(i, i) for i in node.inputs]))
            if node.type is OperationType.RELU:
                renamed[node.inputs[0]] = node.outputs[0]
        boundary = [[o.index for o in side] for side in (model.inputs, model.outputs)]
        return replace(model, main=Graph(model.operands, nodes, *boundary))


class ReusesItsOutputBuffer(Wrapping):
    def wrap(self, model, prepared):
        if not has(model, OperationType.SUB) or not model.outputs[0].is_sized:
            return prepared
        buffers = [np.empty(output.dims, output.dtype) for output in model.outputs]

        def run(inputs):
            for buffer, result in zip(buffers, prepared.execute(inputs), strict=True):
                buffer[...] = result
            return buffers

        return Function(run)


class KeepsTheFirstShape(Wrapping):
    def wrap(self, model, prepared):
        shapes = []

        def run(inputs):
            results = prepared.execute(inputs)
            shapes.append(results[0].shape)
            return [np.resize(results[0], shapes[0]), *results[1:]]

        return Function(run) if has(model, OperationType.ABS) else prepared


class ClaimsWhatItCannotPrepare(Wrapping):
    def rewrite(self, model):
        if has(model, OperationType.TILE) and model.outputs[0].rank > 3:
            raise DeviceError("rank 4 is not implemented")
        return model


class GivesFloat64(Wrapping):
    def wrap(self, model, prepared):
        if not has(model, OperationType.EXP):
            return prepared
        return Function(lambda inputs: [x.astype(np.float64) for x in prepared.execute(inputs)])


class ReadsRawMemory(Wrapping):
    """Hands the address of an input to its device, as if every array were C-contiguous."""

    def wrap(self, model, prepared):
        return Function(lambda xs: prepared.execute([x.ravel("K").reshape(x.shape) for x in xs]))


class CachesByShape(Wrapping):
    """Takes two models of the same shapes and scales for the same model."""

    def __init__(self):
        super().__init__()
        self._compiled = {}

    def wrap(self, model, prepared):
        scalars = [o.data.item() for o in model.operands if o.value is not None and o.size == 1]
        key = repr((model.operations, model.operands, scalars, len(model.inputs), model.relaxed))
        return self._compiled.setdefault(key, prepared)


class ForgetsWeightsInItsCache(Wrapping):
    class Cacheable(PreparedModel):
        def __init__(self, prepared):
            self._prepared = prepared

        def execute(self, inputs):
            return self._prepared.execute(inputs)

        def to_cache(self):
            return b"the graph, without its weights"

    def prepare_with(self, model, options):
        if options.cached:
            zeroed = [
                o if o.value is None or o.size == 1 else replace(o, value=0 * o.data)
                for o in model.operands
            ]
            model = replace(model, main=model.main.with_operands(zeroed))
        return self.Cacheable(super().prepare_with(model, options))


class FailsWhenLate(Wrapping):
    def prepare_with(self, model, options):
        if options.timeout_ns is not None and options.timeout_ns < 1000:
            raise DeviceError("no time")
        return super().prepare_with(model, options)


class DeclaresZeroCost(Wrapping):
    def capabilities(self):
        return Capabilities.uniform(exec_time=0, power_usage=0)


class EstimatesInSeconds(Wrapping):
    def estimate(self, work):
        return 0.002


class AnswersWithBools(Wrapping):
    def supports(self, op):
        return True


class HasNoVersion(Wrapping):
    version = ""


class IsWrongAtLowPower(Wrapping):
    def prepare_with(self, model, options):
        prepared = super().prepare_with(model, options)
        if options.preference is not ExecutionPreference.LOW_POWER:
            return prepared
        return Function(lambda inputs: [np.round(x, 1) for x in prepared.execute(inputs)])


class EndsLoopsQuietly(Wrapping):
    def wrap(self, model, prepared):
        return Function(list) if has(model, OperationType.WHILE) else prepared


class RunsOutOfSlots(Wrapping):
    """Preparing uses up something that `supports` looks at."""

    def __init__(self):
        super().__init__()
        self._prepared = []

    def supported_operations(self, model):
        if self._prepared.count(model) >= 2:
            return [Unsupported("out of slots")] * len(model.operations)
        return super().supported_operations(model)

    def rewrite(self, model):
        self._prepared.append(model)
        return model


class WrongInOneLayer(Altered):
    """Pads on the wrong side, in the one such layer of MobileNet v2 that halves 28 to 14."""

    def __init__(self):
        def change(op, reference):
            halves_28 = (op.args.x.dims[1], op.output.dims[1]) == (28, 14)
            return same_padding_on_the_wrong_side(op, reference) if halves_28 else reference(op)

        super().__init__("DEPTHWISE_CONV_2D", change)


class Crashes(Altered):
    def __init__(self):
        super().__init__("NEG", lambda op, reference: lambda x: ctypes.string_at(0))


class Hangs(Altered):
    def __init__(self):
        super().__init__("NEG", lambda op, reference: lambda x: time.sleep(600))
