"""Small drivers with scripted answers, and small models, for testing the runtime's rules."""

import numpy as np

from drivers import CpuDriver
from hal import (
    Capabilities,
    DeviceStatus,
    Driver,
    Estimate,
    ModelBuilder,
    PreparedModel,
    Supported,
    Unsupported,
)

MS = 1_000_000
X = np.array([[-2.0, -0.5, 0.5, 2.0]], np.float32)
CHAIN_ANSWER = 1 / (1 + np.exp(-np.tanh(np.maximum(X, 0))))


def chain(shape=(1, 4), **settings):
    """RELU, TANH, LOGISTIC."""
    b = ModelBuilder("chain")
    return b.build(b.logistic(b.tanh(b.relu(b.input(shape)))), **settings)


def placed(plan_or_result):
    return [(step.device, list(step.operations)) for step in plan_or_result.steps]


def moves(result):
    return [(event.source, event.target, event.kind) for event in result.fallbacks]


class Scripted(Driver):
    """Computes as the oracle does. Each call takes the next of its errors; None succeeds."""

    def __init__(
        self,
        name,
        only=None,
        *,
        speed=0.5,
        power=None,
        invoke_ns=None,
        operation_ns=0,
        byte_ns=0,
        compile_ns=0,
        power_w=None,
        prepare_errors=(),
        execute_errors=(),
        **identity,
    ):
        self.name = name
        self.only = only
        self.declared = Capabilities.uniform(speed, power or speed)
        self.costs = invoke_ns, operation_ns, byte_ns, compile_ns, power_w
        self.prepare_errors = list(prepare_errors)
        self.execute_errors = list(execute_errors)
        self.state = DeviceStatus.AVAILABLE
        self.crashes = 0
        self.prepared = []
        self.executed = []
        vars(self).update(identity)

    def status(self):
        return self.state

    def restarts(self):
        return self.crashes

    def capabilities(self):
        return self.declared

    def supports(self, op):
        if self.only is None or op.type.name in self.only:
            return Supported()
        return Unsupported(f"{op.type.name} is not implemented")

    def estimate(self, work):
        invoke_ns, operation_ns, byte_ns, compile_ns, power_w = self.costs
        if invoke_ns is None:
            return None
        by_type = operation_ns if isinstance(operation_ns, dict) else {}
        each_ns = [
            by_type.get(op.type.name, 0) if by_type else operation_ns for op in work.operations
        ]
        transfer_ns = byte_ns * sum(o.nbytes for o in (*work.inputs, *work.outputs))
        return Estimate(
            dispatch_ns=invoke_ns,
            operations_ns=tuple(each_ns),
            transfer_ns=transfer_ns,
            compile_ns=compile_ns,
            power_w=power_w,
        )

    def prepare(self, model):
        _raise_next(self.prepare_errors)
        return _Prepared(self, CpuDriver().prepare(model))

    def prepare_with(self, model, options):
        self.prepared.append(options)
        return self.prepare(model)


class _Prepared(PreparedModel):
    def __init__(self, driver, inner):
        self.driver = driver
        self.inner = inner

    def execute(self, inputs):
        return self.inner.execute(inputs)

    def execute_with(self, inputs, options):
        self.driver.executed.append((inputs, options))
        _raise_next(self.driver.execute_errors)
        return self.inner.execute_with(inputs, options)

    def to_cache(self):
        return b"compiled"


def cpu(**settings):
    return Scripted("cpu", speed=1.0, **settings)


def _raise_next(errors):
    if errors and (error := errors.pop(0)):
        raise error
